"""The paper's recipe: from a config and raw text to trained and scored models.

`run.py` tells the story. It reads the config (`config.py`), makes clean copies of the corpora
(`corpora/`), and has `plan.py` list the stages, which `phases/` describes section by section of
the paper. `workflow` then runs their scripts. A work folder of an earlier release is first brought
up to date by `migrate.py`.
"""
