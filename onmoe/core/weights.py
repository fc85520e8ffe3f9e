"""From the user's weight to the size of a step.

    relative weight = weight / unit,  unit = E[weight^2] / E[weight]

So the heavy rows of a stream take ordinary steps, and the light ones smaller steps. The two
heaviest recent rows are left out of the unit, so that one wild weight stalls nothing. A row too
light to be worth a step is learned now and then with a larger one, which keeps the mean right.
"""

from onmoe.core import chance
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

LIGHTEST, HEAVIEST = 0.125, 4.0  # relative weights
SMALLEST, LARGEST = 1e-30, 1e30  # float32 holds them
WINDOW = 16384

STATE = {
    "unit": "f8",
    "inverse": "f8",
    "mean": "f8",
    "square": "f8",
    "rows": "f8",
    "heaviest": ("f8", 2),
}


@inlined
def relative(m: Handle, weight: float) -> float:
    return min(weight * m.weights.inverse, HEAVIEST) if m.weights.inverse else 1.0


@inlined
def admit(m: Handle, weight: float) -> float:
    """A row's relative weight, or zero if it is to be passed over."""
    if m.weights.unit == 0:
        observe(m, weight)
    size = relative(m, bounded(weight))
    return size if size >= LIGHTEST else LIGHTEST * (chance.uniform(m) * LIGHTEST < size)


@kernel
def observe(m: Handle, weight: float) -> None:
    """Take in a row's weight once it is learned, so that no opinion of it has changed before."""
    held, counted = m.weights, bounded(weight)
    if counted == held.unit == held.heaviest[0] and held.rows == WINDOW:
        return
    for place in range(2):
        top = max(held.heaviest[place] * (1 - 1 / WINDOW), min(held.heaviest[place], held.unit))
        held.heaviest[place], counted = max(top, counted), min(top, counted)
    if counted > 0:
        held.rows = min(held.rows + 1, WINDOW)
        held.mean += (counted - held.mean) / held.rows
        held.square += (counted * counted - held.square) / held.rows
    held.unit = held.square / held.mean if held.rows else bounded(weight)
    held.inverse = 1 / held.unit


@inlined
def bounded(weight: float) -> float:
    return min(max(weight, SMALLEST), LARGEST)


@inlined
def are_even(m: Handle) -> bool:
    return m.weights.square <= 1.001 * m.weights.mean**2
