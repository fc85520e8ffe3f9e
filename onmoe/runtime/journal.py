"""The requests since a model's last checkpoint, in files beside it.

A record is its length, its checksum, a byte for its kind, and the request. Each checkpoint begins
a new file, and removes the older ones once it is on disk. The files' names carry a token that is
in the model too, so that no other model takes them for its own.
"""

import glob
import os
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onmoe import atomic

_HEAD = struct.Struct("<II")


class Segment(NamedTuple):
    """One file of a journal."""

    token: str
    number: int

    def path(self, model: Path) -> Path:
        return model.with_name(f"{model.name}.{self.token}-{self.number}.journal")


def segments(model: Path) -> list[Segment]:
    """Those that lie beside a model, in order."""
    names = (path.name for path in model.parent.glob(f"{glob.escape(model.name)}.*.journal"))
    pattern = re.compile(rf"{re.escape(model.name)}\.([0-9a-f]+)-([0-9]+)\.journal")
    return sorted(Segment(m[1], int(m[2])) for name in names if (m := pattern.fullmatch(name)))


def read(path: Path) -> Iterator[tuple[int, bytes] | None]:
    """Each record's kind and request. None stands for an end that is not whole."""
    with open(path, "rb") as file:
        left = os.fstat(file.fileno()).st_size
        while left:
            length, checksum = _HEAD.unpack(file.read(_HEAD.size).ljust(_HEAD.size, b"\0"))
            left -= _HEAD.size + length
            record = file.read(length) if left >= 0 else b""
            if not record or zlib.crc32(record) != checksum:
                yield None
                return
            yield record[0], record[1:]


class Writer:
    """Appends to one file. What has been flushed outlives the process."""

    def __init__(self, path: Path) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        self._path, self._file = path, os.open(path, flags, 0o600)  # It holds users' raw rows.
        self._syncing = threading.Lock()
        self._is_new, self._is_synced, self._is_closed = True, True, False
        self._unwritten = bytearray()
        #: Whether the last flush failed, as on a full disk.
        self.is_stuck = False

    def append(self, kind: int, request: bytes) -> None:
        record = bytes([kind]) + request
        self._unwritten += _HEAD.pack(len(record), zlib.crc32(record)) + record

    def flush(self) -> None:
        while self._unwritten:
            self.is_stuck = True
            del self._unwritten[: os.write(self._file, self._unwritten)]
            self.is_stuck = self._is_synced = False

    def sync(self) -> None:
        """Make it outlive a power cut too. Another thread may do this."""
        with self._syncing:
            if not (self._is_synced or self._is_closed):
                self._is_synced = True
                os.fsync(self._file)
                if self._is_new:
                    atomic.sync_folder(self._path.parent)
                self._is_new = False

    def close(self) -> None:
        try:
            self.sync()
        finally:
            with self._syncing:
                if not self._is_closed:
                    os.close(self._file)
                self._is_closed = True
