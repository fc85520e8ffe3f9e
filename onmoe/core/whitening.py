"""The running Gaussian of the whole stream's views, which the linear members rest on."""

from onmoe.core.encoding import features
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates import gaussian, routing
from onmoe.core.gates.gaussian import CROSS, HEADER, MASS, RESPONSE
from onmoe.core.parts import ByHead, saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

WINDOW = 4000.0

NEEDS = "memory"
# The ridge: a constant, and a part that shrinks with the rows seen.
SETTINGS = {"floor": ByHead(0.005, 1.8e-4), "ridge": ByHead(7.0, 1.7)}
ARRAYS = {"stream": saved("f4", *gaussian.axes())}


@kernel
def absorb(m: Handle, response: float, weight: float) -> None:
    stream, dims = m.stream, m.features.dims
    gaussian.absorb(stream, dims, m.views[NOW], response, weight, WINDOW)
    if gaussian.is_stale(stream, dims):
        ridge = m.whitening.floor + m.whitening.ridge / stream[HEADER, MASS]
        gaussian.refresh(stream, dims, stream, 0.0, ridge)


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    routing.move(m, m.stream, features.own_dim(m, slot))


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    m.stream[HEADER, RESPONSE] = (m.stream[HEADER, RESPONSE] - shift) / stretch
    m.stream[HEADER, MASS] *= stretch < 1e3
    for dim in range(m.features.dims):
        m.stream[CROSS, dim] /= stretch
