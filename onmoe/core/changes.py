"""The latest changes that a user may want to know of."""

from onmoe.core.parts import Arrays, record, saved, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

KEPT = 64
KINDS = (
    "expert born",
    "concept born",
    "concept returned",
    "rescaled",
    "inputs changed",
    "relation changed",
)
EXPERT_BORN, CONCEPT_BORN, CONCEPT_RETURNED, RESCALED, INPUTS_CHANGED, RELATION_CHANGED = range(6)

STATE = {"count": "i8"}
# A subject is an expert, a concept or the key of a column. Zero is the target.
ARRAYS = {"change_log": saved(record(row="i8", time="f8", kind="i8", subject="i8"), KEPT)}


def check(a: Arrays) -> None:
    within("the count of changes", a.changes["count"], 0, KEPT)
    within("a change", a.change_log["kind"], 0, len(KINDS) - 1)


@inlined
def _make_room(m: Handle) -> None:
    """Drop the oldest of the commonest kind, so that routine never pushes out a rare alarm."""
    log, oldest, most = m.change_log, 0, 0
    for i in range(KEPT):
        alike = 0
        for other in log:
            alike += other.kind == log[i].kind
        if alike > most:
            oldest, most = i, alike
    for i in range(oldest, KEPT - 1):
        log[i] = log[i + 1]
    m.changes.count -= 1


@kernel
def note(m: Handle, kind: int, subject: int) -> None:
    if m.changes.count == KEPT:
        _make_room(m)
    change = m.change_log[m.changes.count]
    change.row, change.time = m.core.learned, m.clock.now - m.clock.shift
    change.kind, change.subject = kind, subject
    m.changes.count += 1


@kernel
def was_noted(m: Handle, kind: int, rows: int) -> bool:
    """Whether such a change has been logged within so many rows."""
    for change in m.change_log[: m.changes.count]:
        if change.kind == kind and change.row > m.core.learned - rows:
            return True
    return False
