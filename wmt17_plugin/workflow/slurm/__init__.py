"""Running the stages as Slurm jobs.

`jobs.py` makes a job or an array of each stage and submits them through `commands.py`. On a node,
`job.py` runs the stage's script. On the login node, `following.py` watches until all have ended.
"""
