"""What has been served since the last label, and so which pool should answer next.

Members that read the order of the rows are right to be trusted only while labels keep coming as
they usually do. So the order-blind pool answers after a row that was learned without having been
served, and once more predictions are unanswered than is usual.
"""

from onmoe.core import chance
from onmoe.core.encoding.inputs import NOW
from onmoe.core.events import packing, waiting
from onmoe.core.events.waiting import NOTE, NOTES, TAUGHT
from onmoe.core.pool import LATE, NEXT, RECENT
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

NOTES_KEPT, TIMED_NOTES_KEPT = 1024, 1 << 18
VOTE_WORDS = 1 << 21  # about the most that waiting votes take
MOST_HORIZON = 2000
LIKENESS_RATE = 0.2
ALIKE = 0.05  # of the usual squared distance between the sketches of two rows

STATE = {
    "count": "i8",
    "unanswered": "i8",  # different rows since the last label
    "allowance": "f8",  # how many of those are usual
    "is_prompt": "i8",  # nothing was learned between the last label and its prediction
    "digests": ("i8", 2),  # of the first and the latest unanswered row
    "contexts": ("i8", 2),
    "sketch": ("f8", 2),  # of the latest, to know it again after a pipeline has changed it
    "distance": "f8",
    "likeness": "f8",  # how often of late a learned row was like the one just served
    "answered_at": "i8",  # `count` at the last label
    "epoch": "i8",  # of the target's units
    "restated_from": "i8",  # earlier rows were served under offsets that mean something else
}


@inlined
def repeated_context(m: Handle) -> int:
    """The context in which the current row has been served since the last label, or -1."""
    held, digest = m.served, m.work.digest
    for which in range(2 if held.unanswered else 0):
        if held.digests[which] == digest:
            return held.contexts[which]
    slot = waiting.find(m, digest) if held.unanswered > 2 else -1
    return m.events[slot].context if slot >= 0 and m.events[slot].serial > held.answered_at else -1


@inlined
def next_context(m: Handle, has_id: bool) -> int:
    held, clock = m.served, m.clock
    if clock.delay > 0 or clock.delay_rows > 0:
        is_usual = has_id or held.unanswered < held.allowance + clock.delay_rows * (
            held.allowance > 0
        )
        return LATE if is_usual else RECENT
    if held.unanswered + 0.5 < held.allowance:
        return NEXT if held.is_prompt else LATE
    return RECENT


@inlined
def needs_note(m: Handle) -> bool:
    """The first row after a prompt label needs none, and unanswered ones are not pushed out."""
    held, store = m.served, m.waiting
    if held.is_prompt and not held.unanswered and not (m.clock.delay > 0 or m.clock.delay_rows > 0):
        return False
    is_full = store.lengths[NOTES] >= _notes_kept(m)
    return not is_full or m.events[store.first[NOTES] - 1].serial <= held.answered_at


@inlined
def _notes_kept(m: Handle) -> int:
    return TIMED_NOTES_KEPT if m.clock.delay > 0 else NOTES_KEPT + m.clock.delay_rows


@inlined
def keeps_votes(m: Handle) -> bool:
    """The pool needs only a sample of the votes of many waiting rows."""
    rows, columns = m.head.vote_count(m)
    words = 2 * rows * columns * (m.waiting.lengths[0] + m.waiting.lengths[1])
    return m.core.learned > 0 and chance.uniform_at(m, -m.served.count) * words < VOTE_WORDS


@inlined
def count(m: Handle, context: int) -> None:
    """The current row, which is encoded, has been served."""
    held = m.served
    if not held.unanswered:
        held.digests[0], held.contexts[0] = m.work.digest, context
    held.digests[1], held.contexts[1] = m.work.digest, context
    held.count, held.unanswered = held.count + 1, held.unanswered + 1
    first, second = m.encoded[NOW].sketch[0], m.encoded[NOW].sketch[1]
    held.distance += (_distance(m) - held.distance) / min(held.count, 64)
    held.sketch[0], held.sketch[1] = first, second


@inlined
def _distance(m: Handle) -> float:
    own, latest = m.encoded[NOW].sketch, m.served.sketch
    return min((own[0] - latest[0]) ** 2 + (own[1] - latest[1]) ** 2, 100.0)


@kernel
def keep(m: Handle, key: int, state: int, context: int, with_votes: bool) -> int:
    """Store the row that has just been served; return its slot."""
    if state == NOTE and m.waiting.lengths[NOTES] >= _notes_kept(m):
        waiting.remove(m, m.waiting.first[NOTES] - 1)
    with_cells = state != NOTE and (state != TAUGHT or m.keys.count > 0)
    slot = waiting.add(m, key, state, packing.pack(m, with_cells, with_votes))
    event = m.events[slot]
    event.serial, event.learned = m.served.count, m.core.learned & 0xFFFFFFFF
    event.position, event.context = min(m.served.unanswered, 0xFFFF), context
    if state != NOTE and (m.clock.suspect or m.clock.leapt):
        event.context += waiting.DOUBTED
    event.expected = m.head.expected(m) if m.core.learned else 0.0
    return slot


@inlined
def find_note(m: Handle) -> int:
    """The note of the row whose label has come, or -1.

    In a pipeline, a row is learned with other values than it was served with. Then only its place
    in the queue can tell.
    """
    store, digest = m.waiting, m.work.digest
    if not store.lengths[NOTES]:
        return -1
    oldest, is_due = store.first[NOTES] - 1, store.lengths[NOTES] == m.clock.delay_rows + 1
    if m.clock.delay_rows and is_due:
        slot = waiting.find(m, digest)
        return oldest if slot < 0 or m.events[oldest].key in (0, digest) else slot
    slot = waiting.find(m, digest)
    return slot if slot >= 0 and m.events[slot].state == NOTE else -1


@inlined
def is_latest(m: Handle) -> bool:
    """Whether the encoded current row is the last one served, or a pipeline's version of it."""
    held = m.served
    if not held.unanswered:  # as when bagging teaches a row again
        return held.digests[1] == m.work.digest and held.is_prompt != 0
    is_alike = _distance(m) <= ALIKE * held.distance
    # A pipeline's early rows change much, and an unrelated row is alike now and then by chance.
    held.likeness += (is_alike - held.likeness) * LIKENESS_RATE
    return held.digests[1] == m.work.digest or held.likeness > (0.3 if is_alike else 0.6)


@kernel
def answered(m: Handle, position: int, staleness: int) -> None:
    """A label has come for the unanswered row at this position; 0 if it was not served."""
    held, core = m.served, m.core
    if position:
        wanted = min(position, 1.5 * held.allowance + 1)
        held.allowance = max(wanted, 0.98 * held.allowance)
        lag = min(staleness, MOST_HORIZON)
        core.horizon += (lag > core.horizon) * ((lag - core.horizon + 15) >> 4) - (
            lag < core.horizon
        )
    else:
        held.allowance = 0.0
    held.is_prompt, held.digests[1] = position > 0 and staleness == 0, m.work.digest
    held.unanswered, held.answered_at = 0, held.count
