"""Scoring translations with sacreBLEU, and testing whether a difference is significant."""
