"""A model that knows no framework: its state, its file, merging and explanation."""
