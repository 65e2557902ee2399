from wmt17_plugin.compat.patches import replaces as replaces
