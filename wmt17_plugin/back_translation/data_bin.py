"""Part of `out_folder`."""

from wmt17_plugin.back_translation.out_folder import DataBin

__all__ = ["DataBin"]
