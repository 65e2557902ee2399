"""Hyper-specialisation (section 3.2.3): more training, on the text that matters to a user."""
