"""Benchmarks and ablations. The scripts in scripts/dev run them."""
