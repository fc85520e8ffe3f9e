"""One file for each command: its options, and its work if that is short."""
