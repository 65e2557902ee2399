"""`tests/unit/test_model.py` imports this from here."""

from wmt17_plugin.recipe.estimator import NetworkSize as NetworkSize
