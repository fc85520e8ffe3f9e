"""Data streams from files, pipes and a catalogue, as rows or as Arrow batches."""

from streams.catalogue import Entry, datasets
from streams.errors import BadRow, StreamError
from streams.sources import read
from streams.stream import Stream

__all__ = ["BadRow", "Entry", "Stream", "StreamError", "datasets", "read"]
