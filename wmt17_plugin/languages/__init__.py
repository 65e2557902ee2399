"""Which language a code names, and which a text is in."""
