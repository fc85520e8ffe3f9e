"""The one compiled loop, which serves dicts, frames and replay."""

from typing import Any

from numba import types

from onmoe.kernels import cpython, features, intake, mixture, noise
from onmoe.kernels.compiler import entry, inlined
from onmoe.kernels.handle import Handle
from onmoe.kernels.layout import attach_batch, attach_model

# Modes. JUDGE teaches only the pool and the interval, from rows that the members never learn.
PREDICT, LEARN, JUDGE, SPAN = 1, 2, 4, 8
REPLAY = PREDICT | LEARN
# Results. WIDENED is DONE, with a new dimension in the view. After CRAMPED, the batch resumes
# once the model has been given more room. UNREAD is a dict that Python must unpack or refuse.
DONE, WIDENED, CRAMPED, UNREAD = range(4)

SIGNATURE = types.int64(*[types.float64] * 3, types.int64, cpython.OBJECT, *[types.float64] * 2)


@entry(holding_gil=True)
def run(
    model: float, twin: float, rows: float, mode: int, x: Any, target: float, weight: float
) -> int:
    """Run the dict `x` or, in a mode with SPAN, that of the batch without the GIL."""
    batch, thread = attach_batch(rows), 0
    if mode & SPAN:
        thread = cpython.release_gil()
    elif cpython.read_dict(batch, cpython.address_of(x)):
        batch.targets[0], batch.weights[0], batch.span[0], batch.span[1] = target, weight, 0, 1
    else:
        return UNREAD
    result = _run(attach_model(model), attach_model(twin), batch, mode & ~SPAN)
    cpython.take_gil(thread)
    return result


@inlined
def _run(m: Handle, twin: Handle, batch: Handle, mode: int) -> int:
    start, stop = batch.span[0], batch.span[1]
    held, dims = m.core.delay if mode == REPLAY else 0, m.core.dims
    _index(m)
    _index(twin)
    for i in range(start, stop + 1):
        batch.span[0] = i
        if mode & LEARN and not _learn_due(m, twin, held, i > start):
            return CRAMPED
        if i == stop:
            break
        m.work.wanted.count = intake.extent(batch, i)[1]
        if m.work.wanted.count > len(m.row):
            return CRAMPED
        intake.take(m, batch, i)
        if mode != LEARN and m.core.learned:
            mixture.consult(m)
        if mode & PREDICT:
            _answer(m, batch, i)
        if mode == JUDGE and batch.weights[i] > 0:
            mixture.validate(m, batch.targets[i], batch.weights[i])
            m.work.consulted = False
        if mode & LEARN and batch.weights[i] > 0:
            if not intake.has_room(m):
                return CRAMPED
            intake.store(m, batch.targets[i], batch.weights[i])
    return DONE if m.core.dims == dims else WIDENED


@inlined
def _index(m: Handle) -> None:
    if not m.work.indexed:
        for slot in range(m.core.features):
            features.enlist(m, slot)
        m.work.indexed = True


@inlined
def _learn_due(m: Handle, twin: Handle, held: int, taken: bool) -> bool:
    """Learn all but the last `held` rows of the queue; return False if that needs more room.

    With no delay, a row that was `taken` just now is the only one there, and is still current.
    """
    core = m.core
    while core.stored - core.learned > held:
        waiting = intake.queued(m, core.learned)
        if core.weight_rows == 0:
            mixture.start(m)
            if core.delay:
                mixture.start(twin)
        if core.delay:
            # The pool must judge opinions as stale as those served, so a lagging twin gives them.
            if twin.core.stored - twin.core.learned > core.delay:
                intake.load(twin, twin, intake.queued(twin, twin.core.learned))
                if not mixture.learn(twin, twin):
                    return False
            intake.load(twin, m, waiting)
            if not intake.has_room(twin):
                return False
            mixture.consult(twin)
        if core.delay or not taken:
            intake.load(m, m, waiting)
        if not mixture.learn(m, twin):
            return False
        if core.delay:
            told = intake.store(twin, waiting.target, waiting.weight)
            mixture.report(m, waiting, told)
            twin.work.consulted = False  # its opinions were pooled by other weights than its own
    return True


@inlined
def _answer(m: Handle, batch: Handle, i: int) -> None:
    core, result, pooled = m.core, batch.results[i], m.pooled
    result.expert = m.reached[0] if core.expert_budget and core.learned else -1
    result.concept = core.concept
    if core.classify:
        best, mass = -1, 0.0
        for c in range(core.classes):
            mass += pooled[c]
            best = c if best < 0 or pooled[c] > pooled[best] else best
        result.prediction, result.margin = best, pooled[best] / mass if best >= 0 else 0.0
        for c in range(core.classes if len(batch.probabilities) else 0):
            batch.probabilities[i, c] = pooled[c] / mass
    else:
        result.prediction = mixture.estimate(m)
        result.margin = noise.margin(m)
