"""Translating a file into a file of the same format.

    bytes → text → parser → skeleton and segments → translator → spliced text → bytes

A format's parser only finds the text. Each *segment*, such as a paragraph, a cell or a message, is
translated whole, and its translation is spliced into the source. All the rest, the *skeleton*, is
never written anew, and so stays byte for byte.
"""
