"""A vote among the last 64 to 128 rows, for clusters that move.

It learns nothing; `points.py` has the rows and the formula.
"""

from onmoe.core import points
from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle

HEAD, NEEDS, READS_ORDER, COST = "classification", "memory", True, 0.15
WEIGHT = 0.1


@inlined
def consult(m: Handle, seat: int) -> None:
    points.vote(m, points.list_latest(m, 2), m.opinions[seat])
