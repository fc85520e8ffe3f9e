"""Which columns name things: customers, routes, terminals. Those get histories.

Columns of text, columns of numbers and pairs of keys are all candidates. A candidate is on trial
until the last target seen with the same value tells more of the next than the model knew, and
more than the last one seen with a merely similar value does. The evidence is a likelihood ratio.

Two keys may name the same things, as sender and recipient do. If on a clock their pairs come back
reversed, the *mutual* pair, which has no direction, is a key too.
"""

from onmoe.core import chance, index
from onmoe.core.batch import CATEGORY, NUMBER, SPELLING
from onmoe.core.encoding import derived, features, scale
from onmoe.core.parts import Arrays, Record, record, require, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

MAX_CANDIDATES, MAX_PAIRED = 96, 6
TRIALS = 1 << 15  # values whose last target is remembered
TEXT, NUMERAL, PAIR, MUTUAL = range(4)
LEAST_VALUES, LEAST_REPEATS = 12, 8  # with fewer values, flags or hats say it all
FIRST_TRIAL, REST = 4096, 8  # rows; after them a candidate is tried on one stretch in REST
FREE_KEYS = 3  # on a clock, a pair that recurs needs no evidence while there are fewer keys
LEAST_ID_SPREAD = 100  # the standard deviation of whole numbers that may be IDs
LEAST_REVERSALS = 0.05  # of the rows of a pair
SIMILAR = 8  # ranges of a number
NOVELTY_ROWS, LEAST_NOVELTY = 200, 0.005

CANDIDATE = record(
    key="i8",
    kind="i4",
    source="i4",  # its row of facts once it has a history; 0 before
    first="i4",  # a pair's two candidates
    second="i4",
    rows="f8",
    repeats="f8",
    reversals="f8",  # rows of a pair that had been seen the other way round
    marks="i8",  # a bit for each value, by its hash
    values="f4",  # how many are set
    evidence="f4",
    control="f4",  # the evidence for similar values
    novelty="f4",  # recent share of values that were new
    similar=("f4", SIMILAR),
)
STATE = {"candidates": "i8", "count": "i8"}
SETTINGS = {"conviction": 12.0, "most_with_pairs": 5}  # nats
ARRAYS = {
    "candidates": saved(CANDIDATE, MAX_CANDIDATES),
    "chosen": saved("i4", derived.MAX_KEYS),
    "trials": saved(record(tag="u4", trace="f4"), lambda s: TRIALS * bool(s.memory)),
    "candidate_index": scratch("i4", index.length(MAX_CANDIDATES, 4)),
    "identities": scratch("i8", MAX_CANDIDATES),  # of the current row's values; 0 for none
    "ranges": scratch("i4", MAX_CANDIDATES),
}


def check(a: Arrays) -> None:
    count = a.keys["candidates"]
    within("the count of candidate keys", count, 0, MAX_CANDIDATES * bool(len(a.trials)))
    within("the count of keys", a.keys["count"], 0, min(count, derived.MAX_KEYS))
    for places in a.chosen, a.candidates["first"], a.candidates["second"]:
        within("a key", places, 0, max(count - 1, 0))
    sources = a.candidates["source"][a.chosen[: a.keys["count"]]]
    require(sources - derived.KEYS == range(len(sources)), "a key has another's facts")


@inlined
def category_key(column: int, digest: float) -> int:
    return (column | 1) ^ (int(digest) << 1)


@kernel
def identify(m: Handle) -> None:
    """Find the current row's value for each candidate."""
    candidates, identities = m.candidates, m.identities
    for c in range(m.keys.candidates):
        identities[c] = 0
    for i in range(m.work.cells):
        cell = m.cells[i]
        if cell.kind in (NUMBER, CATEGORY, SPELLING):
            c = index.find(candidates, m.candidate_index, cell.key)
            if c >= 0 and cell.kind == NUMBER:
                identities[c] = (cell.key | 1) ^ (chance.mix(0, chance.bits(cell.value)) << 1)
            elif c >= 0:
                identities[c] = category_key(cell.key, cell.value)
    for c in range(m.keys.candidates):
        first, second = identities[candidates[c].first], identities[candidates[c].second]
        if candidates[c].kind >= PAIR and first and second:
            identities[c] = chance.mix(first, second) | 1
            if candidates[c].kind == MUTUAL:
                either = min(identities[c], _reversed(m, candidates[c]))
                identities[c] = chance.mix(candidates[c].key, either) | 1


@inlined
def _reversed(m: Handle, pair: Record) -> int:
    """The identity of the current row's pair, with each value in the other's column."""
    swap = (m.candidates[pair.first].key | 1) ^ (m.candidates[pair.second].key | 1)
    return chance.mix(m.identities[pair.second] ^ swap, m.identities[pair.first] ^ swap) | 1


@inlined
def uses_words(m: Handle, column: int) -> bool:
    """A column whose texts all come again is one of categories, and its words add only cost."""
    c = index.find(m.candidates, m.candidate_index, column)
    return c < 0 or m.candidates[c].rows < NOVELTY_ROWS or m.candidates[c].novelty > LEAST_NOVELTY


@inlined
def add_values(m: Handle, count: int) -> int:
    """A flag for each number that is a name, and for each pair."""
    for k in range(m.keys.count):
        candidate, identity = m.candidates[m.chosen[k]], m.identities[m.chosen[k]]
        if candidate.kind != TEXT and identity:
            count = features.add_value(
                m, count, identity, 1.0, column_of(m, candidate), features.DERIVED
            )
    return count


@inlined
def column_of(m: Handle, candidate: Record) -> int:
    return m.candidates[candidate.second].key if candidate.kind >= PAIR else candidate.key


@kernel
def _nominate(m: Handle, key: int, kind: int, first: int, second: int) -> None:
    c = m.keys.candidates
    if c < MAX_CANDIDATES:
        candidate = m.candidates[c]
        candidate.key, candidate.kind, candidate.first, candidate.second = key, kind, first, second
        index.add(m.candidates, m.candidate_index, c)
        m.identities[c] = 0
        m.keys.candidates += 1


@inlined
def _look_at_columns(m: Handle) -> None:
    """Nominate new columns, and note in which range each number lies."""
    for i in range(m.work.cells):
        cell = m.cells[i]
        # Long IDs may be all one as floats, so that their column never becomes numeric.
        is_long = cell.kind == NUMBER and abs(cell.value) >= 2.0**53
        if cell.kind != NUMBER and cell.kind != CATEGORY:
            continue
        c = index.find(m.candidates, m.candidate_index, cell.key)
        slot = index.find(m.tracked, m.feature_index, cell.key) if cell.kind == NUMBER else -1
        numeric = slot >= 0 and m.tracked[slot].numeric
        if c >= 0:
            z = scale.standardise(m.tracked[slot].scale, cell.value) if numeric else 0.0
            m.ranges[c] = int(min(max(2 * z + SIMILAR / 2, 0.0), SIMILAR - 1.0))
            if cell.kind == NUMBER and not m.candidates[c].source:
                m.candidates[c].kind = NUMERAL
        elif cell.kind == CATEGORY:
            _nominate(m, cell.key, TEXT, 0, 0)
        elif (numeric or is_long) and m.keys.candidates < MAX_CANDIDATES * 2 // 3:
            _nominate(m, cell.key, NUMERAL, 0, 0)


@kernel
def try_candidates(m: Handle, target: float) -> int:
    """Weigh the evidence of a row for which `m.pooled` was predicted. Returns a new key, or -1."""
    keys, learned, convinced = m.keys, m.core.learned, -1
    if learned > FIRST_TRIAL and (learned >> 10) % REST and learned & 63:
        return -1
    _look_at_columns(m)
    identify(m)
    trace = m.head.trace(m, target)
    for c in range(keys.candidates):
        candidate, identity = m.candidates[c], m.identities[c]
        repeats = candidate.repeats + candidate.reversals
        hardly_repeats = candidate.rows > NOVELTY_ROWS and repeats < 0.002 * candidate.rows
        if identity == 0 or (hardly_repeats and identity & 0x1C):
            continue
        if candidate.kind == PAIR and m.clock.column and not m.series.column_count:
            _try_reversed(m, c)
        place, tag = _place_and_tag(identity)
        trial = m.trials[place]
        repeated = trial.tag == tag
        mark = 1 << (identity >> 20 & 63)
        candidate.values += candidate.marks & mark == 0
        candidate.rows, candidate.marks = candidate.rows + 1, candidate.marks | mark
        candidate.repeats += repeated
        candidate.novelty += (1 - repeated - candidate.novelty) / min(candidate.rows, 100)
        if repeated and not candidate.source:
            own = m.head.agreement(m, target, trial.trace)
            similar = m.head.agreement(m, target, candidate.similar[m.ranges[c]])
            candidate.evidence = max(candidate.evidence + own, 0.0)
            candidate.control = max(candidate.control + similar, 0.0)
            convinced = c if _is_convincing(m, candidate) else convinced
        trial.tag, trial.trace, candidate.similar[m.ranges[c]] = tag, trace, trace
    return convinced if keys.count < derived.MAX_KEYS else -1


@inlined
def _place_and_tag(identity: int) -> tuple[int, int]:
    return (identity >> 5) & (TRIALS - 1), (identity >> 32) & 0xFFFFFFFF


@inlined
def _try_reversed(m: Handle, c: int) -> None:
    pair, identity = m.candidates[c], _reversed(m, m.candidates[c])
    place, tag = _place_and_tag(identity)
    pair.reversals += m.trials[place].tag == tag and identity != m.identities[c]
    if pair.reversals > LEAST_REVERSALS * max(pair.rows, NOVELTY_ROWS):
        key = chance.mix(pair.key, MUTUAL)
        if index.find(m.candidates, m.candidate_index, key) < 0:
            _nominate(m, key, MUTUAL, pair.first, pair.second)


@inlined
def _is_numbering(m: Handle, candidate: Record) -> bool:
    """Whether its values are whole and widely spread, as IDs are, and a key is free."""
    slot = index.find(m.tracked, m.feature_index, candidate.key)
    if slot < 0 or m.keys.count >= FREE_KEYS:
        return False
    return m.tracked[slot].first % 1 == 0 and m.tracked[slot].scale.variance > LEAST_ID_SPREAD**2


@inlined
def _is_convincing(m: Handle, candidate: Record) -> bool:
    varied = candidate.values >= LEAST_VALUES
    on_clock = m.clock.column != 0
    is_name = candidate.kind == TEXT or (candidate.kind == NUMERAL and _is_numbering(m, candidate))
    if on_clock and varied and is_name and not m.series.step:
        return candidate.repeats >= LEAST_REPEATS
    if m.series.column_count and m.head.RESTATES:
        return False
    recurs = varied and candidate.rows > NOVELTY_ROWS and candidate.novelty < 0.5
    if on_clock and recurs and candidate.kind == PAIR and m.keys.count < FREE_KEYS:
        return True
    if candidate.kind >= PAIR and m.keys.count >= m.keys.most_with_pairs:
        return False
    if candidate.kind == MUTUAL:
        return varied
    proven = candidate.evidence > m.keys.conviction + 1.5 * candidate.control
    return proven and (varied or (on_clock and candidate.kind != NUMERAL))


@kernel
def choose(m: Handle, c: int) -> None:
    """Make a candidate a key, and its pairs with the earlier keys candidates."""
    keys, candidate = m.keys, m.candidates[c]
    for k in range(min(keys.count, MAX_PAIRED) if candidate.kind < PAIR else 0):
        other = m.candidates[m.chosen[k]]
        if other.kind < PAIR:
            _nominate(m, chance.mix(other.key, candidate.key), PAIR, m.chosen[k], c)
    candidate.source, m.chosen[keys.count] = derived.KEYS + keys.count, c
    keys.count += 1
