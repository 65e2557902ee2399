"""What steers a training, apart from fairseq."""
