"""What a refused frame says, whatever its size."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onmoe

FRAMES = {
    "pandas": lambda numbers: pd.DataFrame({"a": numbers, "town": "Oslo"}),
    "polars": lambda numbers: pl.DataFrame({"a": numbers}),
    "objects": lambda numbers: pd.DataFrame({"a": numbers}, dtype=object),
    "decimals": lambda numbers: pd.DataFrame({"a": map(Decimal, numbers)}),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("rows", [5, 500])
def test_an_infinite_value_is_refused_by_its_row(frame, rows):
    model, numbers = onmoe.MoERegressor(), np.where(np.arange(rows) == 3, -np.inf, 1.5)
    with pytest.raises(ValueError, match="'a' is infinite in row 3;"):
        model.learn_many(FRAMES[frame](numbers), np.ones(rows))
    assert model.n_rows == 0
