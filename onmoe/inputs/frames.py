"""Columns of pandas, Polars and Arrow frames as numpy arrays."""

import math
import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from onmoe.core import calendar
from onmoe.inputs import values


def as_frame(X: Any) -> nw.DataFrame | None:
    """X as a narwhals frame, or None if it is no frame."""
    if X is None or isinstance(X, np.ndarray | list):
        return None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def matrix_of(frame: nw.DataFrame) -> np.ndarray:
    """A frame of numbers, with NaN for gaps."""
    if frame.implementation.is_pandas_like():
        return frame.to_native().to_numpy(float, na_value=math.nan)
    return np.asarray(frame.to_numpy(), float)


def dicts_of(frame: nw.DataFrame) -> list[dict]:
    if frame.implementation.is_pandas_like():  # its own `to_dict` takes the columns apart
        rows = frame.to_native().to_numpy(object).tolist()
    else:
        rows = frame.rows()
    names = frame.columns
    return [dict(zip(names, row, strict=True)) for row in rows]


def numbers_of(series: nw.Series) -> np.ndarray:
    """Numbers or bools, with NaN for gaps."""
    numbers = series.to_numpy()
    return numbers if numbers.dtype.kind in "biuf" else series.cast(nw.Float64).to_numpy()


def microseconds_of(series: nw.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Since 1970 on a column's own clock and in UTC, and where it has gaps."""

    def counted(column: nw.Series) -> np.ndarray:
        return np.asarray(column.to_numpy(), "M8[us]")

    series = series.cast(nw.Datetime("us")) if series.dtype == nw.Date else series
    wall_clock = instant = counted(
        series.dt.replace_time_zone(None) if _has_zone(series) else series
    )
    if _has_zone(series):
        instant = counted(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
    is_missing = np.isnat(instant)
    return np.where(is_missing, 0, wall_clock.view(np.int64)), instant.view(np.int64), is_missing


def _has_zone(series: Any) -> bool:
    return series.dtype.time_zone is not None


def calendar_of(microseconds: np.ndarray) -> tuple[np.ndarray, ...]:
    """`calendar.parts`, worked out once for each run of equal times."""
    is_new = np.r_[True, microseconds[1:] != microseconds[:-1]][: len(microseconds)]
    runs = is_new.cumsum() - 1
    return tuple(part[runs] for part in calendar.parts(microseconds[is_new]))


def instants_of(name: str, given: Any) -> np.ndarray:
    """A column of times in seconds since 1970, with NaN for gaps."""
    if isinstance(given, nw.Series) and given.dtype in (nw.Datetime, nw.Date):
        _, instant, is_missing = microseconds_of(given)
        return np.where(is_missing, math.nan, instant / 1e6)
    if isinstance(given, np.ndarray) and given.dtype.kind == "M":
        return np.where(np.isnat(given), math.nan, given.astype("M8[us]").view(np.int64) / 1e6)
    distinct, codes = (
        factorize(given) if isinstance(given, nw.Series) else factorize_objects(list(given))
    )
    return np.array([values.instant(name, value) for value in distinct], float)[codes]


def holds_text(series: nw.Series) -> bool:
    """narwhals judges a pandas object column by its first rows, but later ones may differ."""
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return False
    if not series.implementation.is_pandas_like():
        return True
    native = series.to_native()
    held = native if series.dtype == nw.String else getattr(native.dtype, "categories", native)
    return sys.modules["pandas"].api.types.infer_dtype(held) == "string"


def factorize(series: nw.Series) -> tuple[list[Any], np.ndarray]:
    """A column's distinct values, None among them, and each row's place in that list."""
    if not (holds_text(series) or series.dtype.is_integer() or series.dtype == nw.Boolean):
        return factorize_objects(series.to_list())
    column = series.to_arrow()
    if hasattr(column, "combine_chunks"):
        column = column.combine_chunks()
    if hasattr(column, "dictionary_decode"):
        column = column.cast(
            column.type.value_type if "view" not in str(column.type) else "large_string"
        )
    if "view" in str(column.type):  # Arrow encodes a null in a view as an empty string
        column = column.cast("large_string")
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def factorize_objects(cells: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The same for any values. Only strings are merged, as equal values may differ in meaning."""
    places: dict[Any, int] = {}
    codes = [
        places.setdefault(cell if type(cell) is str else row, len(places))
        for row, cell in enumerate(cells)
    ]
    return [cells[key] if type(key) is int else key for key in places], np.array(codes, np.intp)
