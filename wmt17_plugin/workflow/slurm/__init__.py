"""Running the stages as Slurm jobs."""
