"""What a raw value means: the keys and numbers that stand for it in the kernels.

A feature is known by a hash of its name alone, so neither the order of columns nor the way that
rows arrive can change a model. Key bit 0 marks a column of categories, whose number is the hash
of the category.
"""

import datetime
import decimal
import enum
import hashlib
import math
import numbers
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

_CACHED = 1 << 18


class Part(NamedTuple):
    """One thing that a value says. A date says three."""

    key: int
    number: float
    title: str

    @property
    def feature(self) -> int:
        """The key under which the kernels track it."""
        return self.key ^ (int(self.number) << 1) if self.key & 1 else self.key


def plain(value: Any) -> Any:
    """A numpy scalar as the Python scalar that it stands for."""
    if not isinstance(value, np.generic):
        return value
    return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).item()


def is_missing(value: Any) -> bool:
    """None, or a scalar that is not equal to itself, as NaN, NaT and pandas' NA are."""
    if value is None or not isinstance(value, Hashable):
        return value is None
    return (same := value == value) is not True and same is not np.True_


def _spelling(name: Any) -> str:
    """Text that is the same for equal names, in any process."""
    name = plain(name)
    if isinstance(name, tuple):
        return f"({','.join(map(_spelling, name))})"
    if isinstance(name, frozenset):
        return f"{{{','.join(sorted(map(_spelling, name)))}}}"
    if isinstance(name, str):
        return str.__repr__(name)
    return repr(int(name) if isinstance(name, int | float) and name % 1 == 0 else name)


def _digest(text: str, size: int) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()
    return int.from_bytes(digest, "little")


def _key(name: Hashable) -> int:
    return (_digest(_spelling(name), 8) - (1 << 63)) & ~1


def _category(text: Any) -> float:
    if not isinstance(text, str):
        raise TypeError("not a category")
    return float(_digest(text, 6))


class _Memo(dict):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, argument: Any) -> Any:
        if len(self) > _CACHED:
            self.clear()
        result = self[argument] = self._function(argument)
        return result


KEYS = _Memo(_key)
CATEGORIES = _Memo(_category)


def calendar(name: Hashable, **numbers: Any) -> Iterator[Part]:
    """The parts of a date or time, or of a column of them."""
    for unit, number in numbers.items():
        yield Part(KEYS[name, "calendar", unit], number, f"{name} ({unit})")


def hour_of(hour: Any, minute: Any, second: Any) -> Any:
    return hour + minute / 60 + second / 3600


def parts(name: Hashable, value: Any) -> list[Part]:
    """Type one value by itself."""
    value = plain(value)
    if isinstance(value, str):
        return [Part(KEYS[name] | 1, CATEGORIES[value], f"{name}={value}")]
    if is_missing(value):
        return [Part(KEYS[name], math.nan, str(name))]
    if isinstance(value, datetime.date):
        clock = (
            (value.hour, value.minute, value.second)
            if isinstance(value, datetime.datetime)
            else (0, 0, 0)
        )
        season = value.toordinal() - datetime.date(value.year, 1, 1).toordinal() + 1
        return list(calendar(name, hour=hour_of(*clock), weekday=value.isoweekday(), season=season))
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float | int | numbers.Real | decimal.Decimal):
        if value == value and abs(cast(float, value)) > sys.float_info.max:
            raise ValueError(f"Feature {name!r} is infinite; give None for a missing value")
        return [Part(KEYS[name], float(value), str(name))]
    if isinstance(value, datetime.time):
        return list(calendar(name, hour=hour_of(value.hour, value.minute, value.second)))
    if isinstance(value, bytes | enum.Enum | uuid.UUID):
        return parts(name, str(value))
    raise TypeError(
        f"Feature {name!r} is a {type(value).__name__}; "
        "a value must be a number, string, bool, date or time, or missing"
    )


def row_parts(x: Any) -> Iterator[Part]:
    return (part for name, value in x.items() for part in parts(name, value))


def unpack(x: Any, keys: list[int], numbers: list[float]) -> None:
    """Append the keys and numbers of a row's parts, without making a `Part` of a plain value."""
    if not hasattr(x, "items"):
        raise TypeError(f"x must be a dict of features, not a {type(x).__name__}")
    for name, value in x.items():
        kind = type(value)
        if (kind is float or kind is int) and -1e308 < value < 1e308:
            keys.append(KEYS[name])
            numbers.append(value)
        elif kind is str:
            keys.append(KEYS[name] | 1)
            numbers.append(CATEGORIES[value])
        else:
            for key, number, _ in parts(name, value):
                keys.append(key)
                numbers.append(number)
