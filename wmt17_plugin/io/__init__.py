"""Opening, decoding and writing files, and a reader for each corpus format."""
