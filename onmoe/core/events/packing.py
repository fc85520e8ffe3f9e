"""A served row as 16-bit words: its derived values, its cells, and maybe the members' votes.

A number takes as many of its four words as are not zero, after a tag that has its kind, that
count and a code for its key. So a row of ten values takes about a hundred bytes.
"""

import numpy as np

from onmoe.core import chance, index
from onmoe.core.batch import LISTED, NUMBER
from onmoe.core.encoding import row
from onmoe.core.encoding.features import MAX_DERIVED
from onmoe.core.encoding.scale import LARGEST
from onmoe.core.parts import Arrays, record, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

CODES = 2047  # keys that have a code. Any other is spelled out
# Under the kind LISTED, the code says what else the number is.
OFFSET, UNIT, EMPHASIS, WALL_CLOCK, VOTES = range(5)

STATE = {"codes": "i8"}
WORK = {"has_votes": "i8"}
ARRAYS = {
    "coded_keys": saved(record(key="i8"), lambda s: CODES * bool(s.events)),
    "code_index": scratch("i4", lambda s: index.length(CODES * bool(s.events), 2)),
}


def check(a: Arrays) -> None:
    within("the count of coded keys", a.packing["codes"], 0, len(a.coded_keys))


@inlined
def most_words(m: Handle) -> int:
    rows, columns = m.head.vote_count(m)
    return 32 + MAX_DERIVED + 9 * m.work.cells + 2 * rows * (columns + 1)


@inlined
def _put_bits(words: np.ndarray, at: int, bits: int, count: int) -> int:
    for i in range(count):
        words[at + i] = (bits >> (48 - 16 * i)) & 0xFFFF
    return at + count


@inlined
def _signed(word: int) -> int:
    return (word ^ 0x8000) - 0x8000


@inlined
def _get_bits(words: np.ndarray, at: int, count: int) -> int:
    bits = 0
    for i in range(count):
        word = int(np.int64(words[min(at + i, len(words) - 1)]))
        bits |= (word if i else _signed(word)) << (48 - 16 * i)
    return bits


@kernel
def _put(words: np.ndarray, at: int, kind: int, code: int, value: float) -> int:
    bits = chance.bits(value)
    count = 4 if bits & 0xFFFF else 3 if bits & 0xFFFFFFFF else 2 if bits & 0xFFFFFFFFFFFF else 1
    words[at] = kind << 13 | (count - 1) << 11 | code
    return _put_bits(words, at + 1, bits, count)


@inlined
def _code(m: Handle, key: int) -> int:
    code = index.find(m.coded_keys, m.code_index, key)
    if code < 0 and m.packing.codes < CODES:
        code, m.coded_keys[m.packing.codes].key = m.packing.codes, key
        index.add(m.coded_keys, m.code_index, code)
        m.packing.codes += 1
    return code if code >= 0 else CODES


@kernel
def pack(m: Handle, with_cells: bool, with_votes: bool) -> int:
    """Write the current row at the end of the store; return how many words that took."""
    words, work, at = m.event_words[m.waiting.end :], m.work, 1
    words[0] = work.derived
    for j in range(work.derived):
        words[at] = m.derived_values[j] & 0xFFFF
        at += 1
    if work.offset != 0 or work.unit != 1:
        at = _put(words, _put(words, at, LISTED, OFFSET, work.offset), LISTED, UNIT, work.unit)
    if work.emphasis != 1:
        at = _put(words, at, LISTED, EMPHASIS, work.emphasis)
    if m.series.is_sought and work.wall_clock == work.wall_clock:
        at = _put(words, at, LISTED, WALL_CLOCK, work.wall_clock)
    for i in range(work.cells if with_cells else 0):
        cell, code = m.cells[i], _code(m, m.cells[i].key)
        at = _put(words, at, cell.kind, code, cell.value)
        at = _put_bits(words, at, cell.key, 4 * (code == CODES))
    m.waiting.widest = max(m.waiting.widest, work.cells * with_cells)
    if with_votes:
        rows, columns = m.head.vote_count(m)
        at = _put(words, at, LISTED, VOTES, float((m.served.epoch << 5 | rows) << 10 | columns))
        for i in range(rows):
            for j in range(columns):
                bits = np.int64(np.float32(m.votes[i, j]).view(np.int32))
                at = _put_bits(words, at, int(bits) << 32, 2)
    return at


@kernel
def unpack(m: Handle, slot: int, with_cells: bool) -> None:
    """Make an event the current row, as it was served. A note leaves the cells as they are."""
    work, event = m.work, m.events[slot]
    words = m.event_words[event.start : event.start + event.length]
    work.derived = min(words[0], m.derived.count, len(words) - 1) if len(words) else 0
    for j in range(work.derived):
        m.derived_values[j] = _signed(int(np.int64(words[1 + j])))
    work.offset, work.unit, work.emphasis, work.has_votes = 0.0, 1.0, 1.0, False
    work.stage, at, cells = row.DERIVED, 1 + work.derived, 0
    if with_cells:
        work.digest, work.wall_clock = 0, np.nan
    while at < len(words):
        kind, count, code = words[at] >> 13, (words[at] >> 11 & 3) + 1, words[at] & CODES
        value = float(np.int64(_get_bits(words, at + 1, count)).view(np.float64))
        value = value if abs(value) <= LARGEST else 0.0  # a file may hold anything
        at += 1 + count
        if kind != LISTED:
            cell = m.cells[min(cells, len(m.cells) - 1)]
            cell.kind, cell.value = kind, value if kind == NUMBER else min(max(value, -1e18), 1e18)
            cell.key = _get_bits(words, at, 4) if code == CODES else m.coded_keys[code].key
            at, cells = at + 4 * (code == CODES), min(cells + 1, len(m.cells))
        elif code == OFFSET:
            work.offset = value
        elif code == UNIT:
            work.unit = max(value, 1 / LARGEST)
        elif code == EMPHASIS:
            work.emphasis = min(max(value, 0.0), 4.0)
        elif code == WALL_CLOCK:
            work.wall_clock = value
        else:
            _unpack_votes(m, words[at:], int(min(max(value, 0.0), 1e15)))
            break
    if with_cells:
        work.cells = cells


@inlined
def _unpack_votes(m: Handle, words: np.ndarray, shape: int) -> None:
    """Votes are of no use once the target's units have moved. A later class gets its prior."""
    rows, columns = m.head.vote_count(m)
    kept = shape & 1023
    m.work.has_votes = (
        shape >> 10 == m.served.epoch << 5 | rows and len(words) >= 2 * rows * kept > 0
    )
    for i in range(rows if m.work.has_votes else 0):
        for j in range(m.votes.shape[1]):
            bits = _get_bits(words, 2 * (i * kept + j), 2) >> 32 if j < kept else 0
            vote = np.int32(bits).view(np.float32)
            m.votes[i, j] = 0.0 if kept <= j < columns else vote if abs(vote) < 1e30 else 0.0
