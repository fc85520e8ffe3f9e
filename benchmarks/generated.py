"""Production-like tables of any size, for timing. No constant was tuned on them."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

START = pd.Timestamp("2024-01-01")
Table = tuple[pd.DataFrame, np.ndarray]


def names(numbers: np.ndarray) -> pd.Series:
    """Whole numbers as text IDs."""
    return "k" + pa.array(numbers).cast(pa.string()).to_pandas()


def seconds(rows: int, first: int) -> np.ndarray:
    """About one a second, unevenly, since rows at even steps would be taken for one series."""
    return first + np.sort(np.random.default_rng([first, rows]).uniform(0, rows, rows))


def orders(rows: int, customers: int = 5000, first: int = 0) -> Table:
    """From second `first` on: a time, two IDs and seven numbers, with a target."""
    random = np.random.default_rng(first)
    customer, depot = random.integers(customers, size=rows), random.integers(40, size=rows)
    X = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(seconds(rows, first), "s").round("us"),
            "customer": names(customer),
            "depot": names(depot),
            **{f"x{i}": random.normal(size=rows) for i in range(7)},
        }
    )
    return X, (20 + 4 * np.sin(customer) + depot / 10 + X.x0 + random.normal(size=rows)).to_numpy()


def sales(series: int, days: int) -> Table:
    """Daily counts by shop, with a weekly season and promotions, in time order."""
    random = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(series * days), series)
    promoted = random.random(len(day)) < 0.1
    mean = random.lognormal(2, size=series)[shop] * (1 + 0.5 * (day % 7 > 4)) * (1 + promoted)
    X = {"time": START + pd.to_timedelta(day, "D"), "shop": names(shop), "promoted": 1.0 * promoted}
    return pd.DataFrame(X), random.poisson(mean).astype(float)
