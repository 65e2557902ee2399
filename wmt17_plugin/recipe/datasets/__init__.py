"""Getting the bundled configs' corpora, when there is no --data."""
