"""The synthetic English-German corpus of the demo."""
