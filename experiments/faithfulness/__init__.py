"""What comes through `wmt17 translate`: sentences, numbers, tags, placeholders and terms."""
