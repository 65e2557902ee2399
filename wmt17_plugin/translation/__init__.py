"""Model folders: making them from checkpoints, translating with them and adapting them."""
