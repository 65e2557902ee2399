"""Experiments that measure one part of the recipe at a time. scripts/dev/ablate.sh runs them."""
