"""Cleaning, encoding, sampling and sharding sentence pairs."""
