"""The `wmt17` command. Each subcommand parses its arguments, calls one function, and prints.

`main.py` lists them, and imports only the one that is called. It also turns a `UserError` into a
message and an exit status. `options.py` has the options and path types that they share.
"""
