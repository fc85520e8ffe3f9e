"""Knowing an event that comes again: the same id with the same values."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from onmoe.runtime.packing import packed, unpacked

REMEMBERED = 500_000  # The latest events, at least; and at most twice as many.
_encode = msgspec.json.Encoder(order="sorted").encode


def fingerprint(*parts: Any) -> int:
    """A hash of JSON values, whatever the order of their keys."""
    return int.from_bytes(blake2b(_encode(parts), digest_size=8).digest())


class Retries:
    """The latest fingerprints, in two generations so that forgetting costs nothing."""

    def __init__(self, saved: list[str] | None = None) -> None:
        # Unlike sets, dicts of numbers are never searched by the garbage collector.
        generations = [dict.fromkeys(unpacked(text).tolist()) for text in saved or ()]
        self._older: dict[int, None] = generations[0] if saved else {}
        self._newer: dict[int, None] = generations[1] if saved else {}

    def __contains__(self, fingerprint: int) -> bool:
        return fingerprint in self._newer or fingerprint in self._older

    def add(self, fingerprints: Iterable[int]) -> None:
        for fingerprint in fingerprints:
            self._newer[fingerprint] = None
        if len(self._newer) >= REMEMBERED:
            self._older, self._newer = self._newer, {}

    def saved(self) -> list[str]:
        return [packed(np.fromiter(held, np.uint64)) for held in (self._older, self._newer)]
