from wmt17_plugin.fast.network import checked as checked
