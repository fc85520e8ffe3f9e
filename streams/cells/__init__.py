"""What the text of a cell can spell, given its file's conventions."""
