"""Running shell scripts in a work folder, each once, on this machine or on Slurm.

A `Stage` is one call of a script. Its cache key is a digest of all that its result depends on,
and its record says under which key it last ran. `engines.run` runs the stages whose records are
out of date, after those that they need. Nothing here knows of translation.
"""
