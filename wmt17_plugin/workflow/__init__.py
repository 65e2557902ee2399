"""What runs the stages of a plan: this machine, or Slurm."""
