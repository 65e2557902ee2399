"""What the plugin adds to fairseq. Importing this package registers all of it.

Each module is named for what it registers: `architecture`, `criterion`, `optimizer`, `tasks`,
`bpe`, and the schedulers `plateau_decay` and `linear_to_zero`. `generator` puts our search into
fairseq's commands, and `trainer` the divergence monitor. `patches` has the hooks that these need,
and is the only place where fairseq is changed for a feature.
"""

from wmt17_plugin.plugin import command_line, criterion, patches, tasks  # noqa: F401

command_line.import_second_plugin()  # last, since it may build on our parts
