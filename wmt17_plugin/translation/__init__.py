"""Trained models at rest: the model folder, and what a checkpoint says."""
