"""Opinions from the order of the labels alone: runs and cycles.

recent            += (one-hot label - recent) * RECENT_RATE
follower[before]  += (one-hot label - follower[before]) * FOLLOWER_RATE
"""

from onmoe.core import net
from onmoe.core.parts import Arrays, saved, within
from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, add_to_lane, block_count, blocks

RECENT_RATE, FOLLOWER_RATE = 0.3, 0.05
_TRACE = 1e-12  # keeps decaying frequencies out of the slow subnormal range

HEAD, READS_ORDER = "classification", True
OPINIONS = "recent", "follower"
STATE = {"last": "i8"}
ARRAYS = {"recent_shares": saved("f4", "outputs"), "followers": saved("f4", "classes", "outputs")}


def check(a: Arrays) -> None:
    within("the last class", a.recent_labels["last"], 0, len(a.followers) - 1)


@inlined
def consult(m: Handle, seat: int) -> None:
    net.copy(m, m.recent_shares, m.opinions[seat])
    net.copy(m, m.followers[m.recent_labels.last], m.opinions[seat + 1])


@inlined
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    recent, followers = blocks(m.recent_shares), blocks(m.followers[m.recent_labels.last])
    fast, slow = RECENT_RATE * min(weight, 1.0), FOLLOWER_RATE * min(weight, 1.0)
    for b in range(block_count(m.core.classes)):
        lane = int(target) - b * WIDTH
        recent[b] = add_to_lane(recent[b] * (1 - fast) + _TRACE, lane, fast)
        followers[b] = add_to_lane(followers[b] * (1 - slow) + _TRACE, lane, slow)
    m.recent_labels.last = int(target)
