"""The `wmt17` command: one small module for each subcommand."""
