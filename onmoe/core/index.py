"""A hash index over records that have a `key`. It is scratch, and is refilled after a load.

`links` holds a link for each record, the buckets, and whether it has been filled. A link is a
place plus one.
"""

import numpy as np

from onmoe.jit.compiler import inlined, kernel


def length(records: int, sparseness: int = 1) -> int:
    return records + sparseness * records + 2


@inlined
def _bucket(records: np.ndarray, links: np.ndarray, key: int) -> int:
    return len(records) + (((key >> 8) & 0x7FFFFFFF) * (len(links) - len(records) - 1) >> 31)


@inlined
def find(records: np.ndarray, links: np.ndarray, key: int) -> int:
    """The place of the record with this key, or -1."""
    place = links[_bucket(records, links, key)] - 1
    while place >= 0 and records[place].key != key:
        place = links[place] - 1
    return place


@inlined
def add(records: np.ndarray, links: np.ndarray, place: int) -> None:
    bucket = _bucket(records, links, records[place].key)
    links[place], links[bucket] = links[bucket], place + 1


@kernel
def remove(records: np.ndarray, links: np.ndarray, place: int) -> None:
    """Take a record out of the index, if it is in it."""
    link = _bucket(records, links, records[place].key)
    while links[link] != 0 and links[link] != place + 1:
        link = links[link] - 1
    if links[link] != 0:
        links[link] = links[place]


@kernel
def fill(records: np.ndarray, links: np.ndarray, count: int) -> None:
    """Index the first records, unless that has been done. A key of zero marks a free record."""
    if count and links[len(links) - 1] == 0:
        for place in range(count):
            if records[place].key != 0:
                add(records, links, place)
    links[len(links) - 1] = 1
