"""`onmoe serve`: a `service` keeps a job going, `app` is its HTTP, and `server` listens."""
