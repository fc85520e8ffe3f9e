"""Opinions from the order of the targets alone: autocorrelation.

They are the last target, the base's estimate plus its last error, and the same plus

    mean error += (error - mean error) * RATE
"""

from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle

RATE = 0.17

HEAD, READS_ORDER = "regression", True
OPINIONS = "last target", "last error", "mean error"
STATE = {"last": "f8", "error": "f8", "mean_error": "f8"}


@inlined
def consult(m: Handle, seat: int) -> None:
    held, base = m.recent_targets, m.opinions[m.pool.base, 0]
    m.opinions[seat, 0], m.opinions[seat + 1, 0] = held.last, base + held.error
    m.opinions[seat + 2, 0] = base + held.mean_error


@inlined
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    held = m.recent_targets
    held.last, held.error = target, target - m.opinions[m.pool.base, 0]
    held.mean_error += (held.error - held.mean_error) * RATE * min(weight, 1.0)


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    held = m.recent_targets
    held.last = (held.last - shift) / stretch
    held.error, held.mean_error = held.error / stretch, held.mean_error / stretch
