"""The old place of `manifest.Dictionary`, until its callers have moved."""

from wmt17_plugin.translation.manifest import Dictionary as Dictionary
