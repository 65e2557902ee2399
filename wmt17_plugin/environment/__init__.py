"""What is installed around us: checking it, and adding fairseq where it is missing."""
