"""The weight matrix as a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmoe.extras import need


def plot_weights(weights: np.ndarray | Sequence[Mapping], ax: Any = None) -> Any:
    """Draw rows against experts, darker for more weight, and return the matplotlib axes.

    `weights` is a batch model's `weights(X)`, or a list of an online model's `weights_one(x)`.
    """
    pyplot = need("matplotlib.pyplot", "plot")
    rows = [row if isinstance(row, Mapping) else dict(enumerate(row)) for row in weights]
    experts = list(dict.fromkeys(expert for row in rows for expert in row))
    if not experts:
        raise ValueError("There are no weights to plot")
    ax = ax or pyplot.subplots(layout="constrained")[1]
    matrix = [[row.get(expert, 0.0) for expert in experts] for row in rows]
    image = ax.imshow(matrix, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_xticks(range(len(experts)), map(str, experts), parse_math=False)
    ax.locator_params(axis="y", integer=True)
    ax.set(xlabel="expert", ylabel="row")
    ax.figure.colorbar(image, ax=ax, label="weight")
    return ax
