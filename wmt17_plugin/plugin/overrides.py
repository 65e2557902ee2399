from wmt17_plugin.fast.precision import decode_in as decode_in
