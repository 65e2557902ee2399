"""Experiments that measure one part of the recipe at a time. scripts/ablate.sh runs them."""
