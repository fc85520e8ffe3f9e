"""Opening a source, settling its task, and saying how it is read."""
