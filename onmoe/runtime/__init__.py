"""A running job, for the command line and the server. Nothing here prints or handles a signal.

A `job.Job` is a model with its scores. `feed` gives it a source's lines and `requests` gives it
JSON, and a `store.Store` keeps it on disk.
"""
