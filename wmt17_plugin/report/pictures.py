"""`cli/translate.py` imports these from here."""

from wmt17_plugin.report.charts import attention_figure, save_figure

__all__ = ["attention_figure", "save_figure"]
