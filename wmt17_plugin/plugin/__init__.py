"""What the plugin adds to fairseq. Importing this package registers all of it.

Each module is named for what it registers: `architecture`, `criterion`, `optimizer`, `scheduler`,
`tasks` and `bpe`. `generator` puts our search into fairseq's commands, and `trainer` the divergence
monitor. `patches` has the hooks that these need, and is the only place where fairseq is changed for
a feature.
"""

from wmt17_plugin.plugin import command_line, criterion, patches, tasks  # noqa: F401

command_line.import_second_plugin()  # last, since it may build on our parts
