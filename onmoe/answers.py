"""Results in the caller's own kind of container: its frame library's, or numpy's."""

import importlib.util
from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river.utils import dataframe

from onmoe.inputs.frames import as_frame


def series(X: Any, values: np.ndarray, name: str = "prediction") -> Any:
    frame = as_frame(X)
    return values if frame is None else dataframe.to_native_series(values, name=name, like=frame)


def table(X: Any, names: list[Any], values: np.ndarray) -> Any:
    frame = as_frame(X)
    return values if frame is None else dataframe.to_native_frame(values, like=frame, columns=names)


def labels(X: Any, classes: list[Hashable], codes: np.ndarray) -> Any:
    """Labels with their own types. Code -1, for no prediction yet, is None."""
    frame, kinds = as_frame(X), set(map(type, classes))
    choices = np.fromiter([*classes, None], object, len(classes) + 1)
    if frame is not None and not frame.implementation.is_pandas_like():
        mixed = len(kinds) > 1 and frame.implementation.is_polars()
        native = nw.new_series(
            "prediction",
            choices.tolist(),
            nw.Object if mixed else None,
            backend=frame.implementation,
        )
        return native[codes % len(choices)].to_native()
    if kinds in ({int}, {float}, {bool}) and codes.min(initial=0) >= 0:
        choices = np.array(classes)
    return series(frame, choices[codes])


def new_table(columns: dict[Hashable, np.ndarray]) -> Any:
    """A table where the caller gave none to follow: pandas' if it is installed, else Arrow's."""
    if importlib.util.find_spec("pandas"):
        return importlib.import_module("pandas").DataFrame(columns)
    return importlib.import_module("pyarrow").table({str(name): c for name, c in columns.items()})
