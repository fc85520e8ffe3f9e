"""`onmoe run` at work, in this process or on a cluster."""
