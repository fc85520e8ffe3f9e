"""Opinions from the order of the targets alone.

Recent: the label frequencies, or the last target. Follower: what has come after the last label,
or the base estimate plus its last error. Near, for a regressor: the same with its mean error.
"""

from onmoe.kernels.compiler import inlined
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import WIDTH, add_to_lane, block_count, blocks
from onmoe.kernels.layout import FOLLOWER, NEAR, RECENT

RECENT_RATE, FOLLOWER_RATE, RESIDUAL_RATE = 0.3, 0.05, 0.17
_TRACE = 1e-12  # keeps decaying frequencies out of the slow subnormal range


@inlined
def consult(m: Handle) -> None:
    core = m.core
    if core.classify:
        for b in range(block_count(core.classes)):
            blocks(m.opinions)[RECENT, b] = blocks(m.recent)[b]
            blocks(m.opinions)[FOLLOWER, b] = blocks(m.followers)[core.last_label, b]
    else:
        m.opinions[RECENT, 0] = m.recent[0]
        m.opinions[FOLLOWER, 0] = m.work.base + core.residual
        m.opinions[NEAR, 0] = m.work.base + core.mean_residual


@inlined
def learn(m: Handle, target: float) -> None:
    core = m.core
    if core.classify:
        recent, followers = blocks(m.recent), blocks(m.followers[core.last_label])
        for b in range(block_count(core.classes)):
            lane = int(target) - b * WIDTH
            recent[b] = add_to_lane(recent[b] * (1 - RECENT_RATE) + _TRACE, lane, RECENT_RATE)
            followers[b] = add_to_lane(
                followers[b] * (1 - FOLLOWER_RATE) + _TRACE, lane, FOLLOWER_RATE
            )
        core.last_label = int(target)
    else:
        m.recent[0], core.residual = target, target - m.work.base
        core.mean_residual += (core.residual - core.mean_residual) * RESIDUAL_RATE
