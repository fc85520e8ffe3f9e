"""What a raw value means: the cells that stand for it in the kernels.

A column is known by a hash of its name alone, and a category by a hash of its text, so neither the
order of columns nor the way that rows arrive can change a model.
"""

import datetime
import decimal
import enum
import math
import numbers
import re
import sys
import unicodedata
import uuid
import zlib
from collections.abc import Hashable, Mapping
from hashlib import blake2b
from typing import Any, cast

import numpy as np

from onmoe.core import calendar
from onmoe.core.batch import CATEGORY, NUMBER, SPELLING
from onmoe.inputs import spelling

Reading = tuple[float, int]  # a cell's value and kind
Moment = datetime.date | datetime.time

CALENDAR_PARTS = "hour", "weekday", "season"
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_TRUTHS = {"True": True, "False": False}  # as Dask and pandas spell bools among strings
_WORDS = re.compile(r"\w+").findall
_HAS_SPACE = re.compile(r"\S\s+\S").search
_IS_COUNT = re.compile(r"0|[1-9][0-9]{0,17}").fullmatch
_GOLDEN = 0x9E3779B97F4A7C15
_HASHERS = {size: blake2b(digest_size=size) for size in (6, 8)}  # quicker to copy than to make
_IS_CODE = re.compile(r"0\d+").fullmatch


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


def _spelled(name: Any) -> str:
    """Text that is the same for equal names, in any process."""
    name = plain(name)
    if isinstance(name, tuple):
        return f"({','.join(map(_spelled, name))})"
    if isinstance(name, frozenset):
        return f"{{{','.join(sorted(map(_spelled, name)))}}}"
    if isinstance(name, str):
        return str.__repr__(name)
    return repr(int(name) if isinstance(name, int | float) and name % 1 == 0 else name)


def _digest(text: str, size: int) -> int:
    hasher = _HASHERS[size].copy()
    hasher.update(text.encode("utf-8", "surrogatepass"))
    return int.from_bytes(hasher.digest(), "little")


def column_key(name: Hashable) -> int:
    """An even 64-bit hash."""
    return (_digest(_spelled(name), 8) - (1 << 63)) & ~1


def calendar_keys(name: Hashable) -> list[int]:
    """The keys of the parts of a column of dates."""
    return [column_key((name, "calendar", part)) for part in CALENDAR_PARTS]


def id_key(id: Any) -> int:
    """An event's id as an even hash that is not zero. 7 and "7" are one id."""
    if type(id) is not int:
        if type(id) is not str and (is_missing(id) or not isinstance(id, Hashable)):
            raise ValueError(f"An id must be a string, a number or the like, not {id!r}")
        id = str(id) if isinstance(id, str | uuid.UUID) else _spelled(id)
        id = int(id) if id < ":" and _IS_COUNT(id) else id
    if type(id) is int and 0 <= id < 10**18:  # no two of these collide
        mixed = (id + 1) * _GOLDEN % (1 << 63)
        return (mixed ^ mixed >> 32) * 2 - (1 << 63) or 2
    return (_digest(str(id), 8) - (1 << 63)) & ~1 or 2


def category(text: str) -> float:
    """A 48-bit hash, which a float holds exactly."""
    return float(_digest(text, 6))


def word(text: str) -> float:
    """A quicker hash than a category's, since a row may have hundreds."""
    return float(zlib.crc32(text.encode(errors="surrogatepass")) * _GOLDEN >> 16 & (1 << 48) - 1)


def words_in(text: str) -> list[str]:
    """The words of a text that has a space in it, in lower case."""
    if text.isalnum() or not _HAS_SPACE(text):
        return []
    return _WORDS(unicodedata.normalize("NFKC", text).casefold())


def of_text(text: str) -> list[Reading] | Moment:
    """A string is a category, unless it spells a number or a time.

    The usual spelling of a number means just that number. Any other keeps its identity too.
    """
    meant = _TRUTHS[text] if text in _TRUTHS else spelling.meaning(text)
    if meant is None:
        return [(category(text), CATEGORY)]
    if isinstance(meant, Moment):
        return meant
    if _IS_CODE(text):
        return [(float(meant), NUMBER), (category(text), CATEGORY)]
    if repr(meant) == text:
        return of_number(meant)
    return [(float(meant), NUMBER), (category(text), SPELLING)]


def of_number(number: Any) -> list[Reading]:
    """A whole number too long for a float keeps its digits as its spelling."""
    if abs(number) < spelling.EXACT or isinstance(number, float) or number != int(number):
        return [(float(number), NUMBER)]
    return [(float(number), NUMBER), (category(str(int(number))), SPELLING)]


def scalar(name: Hashable, value: Any) -> Any:
    """A value as None, a string, a finite number, a date or a time. Any other is refused."""
    value = plain(value)
    if isinstance(value, str):
        return str.__str__(value)
    if is_missing(value):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, float | int | numbers.Real | decimal.Decimal):
        if abs(cast(float, value)) > sys.float_info.max:
            raise ValueError(f"Feature {name!r} is infinite; give None for a missing value")
        return value
    if type(value).__name__ == "Period":  # pandas'
        return value.start_time
    if isinstance(value, bytes | enum.Enum | uuid.UUID):
        return str(value)
    raise TypeError(
        f"Feature {name!r} is a {type(value).__name__}; "
        "a value must be a number, string, bool, date or time, or missing"
    )


def as_name(value: Any) -> str:
    """A scalar as the text of a category, so that 7, 7.0 and "7" are one."""
    if isinstance(value, str | bool | datetime.date | datetime.time):
        return str(value)
    return str(int(value)) if value == int(value) else repr(float(value))


def microseconds(moment: datetime.date) -> tuple[int, int]:
    """Since 1970 on the moment's own clock, and how far that is ahead of UTC.

    This is the one rule for zones: the calendar of its own clock, the order of its instant.
    """
    days = moment.toordinal() - _EPOCH.toordinal()
    if not isinstance(moment, datetime.datetime):
        return days * 86_400_000_000, 0
    seconds = ((days * 24 + moment.hour) * 60 + moment.minute) * 60 + moment.second
    offset = moment.utcoffset() if moment.tzinfo else None
    return seconds * 1_000_000 + moment.microsecond, offset // _MICROSECOND if offset else 0


def titled(x: Mapping[Hashable, Any]) -> dict[str, float]:
    """A row as numbers under titles such as "price", "at (hour)" and "town=Oslo"."""
    found: dict[str, float] = {}
    for name, given in x.items():
        value = scalar(name, given)
        if isinstance(value, str) and (meant := spelling.meaning(value)) is not None:
            value = meant
        if isinstance(value, datetime.date | datetime.time):
            parts = calendar_parts(value)
            found |= {
                f"{name} ({part})": float(n) for part, n in zip(CALENDAR_PARTS, parts, strict=False)
            }
        elif isinstance(value, str):
            found[f"{name}={value}"] = 1.0
        elif value is not None:
            found[str(name)] = float(value)
    return found


def calendar_parts(moment: Moment) -> tuple[float, ...]:
    """The hour, and unless it is only a time of day, the weekday and the season."""
    if isinstance(moment, datetime.date):
        return calendar.parts(microseconds(moment)[0])
    return calendar.parts(((moment.hour * 60 + moment.minute) * 60 + moment.second) * 1_000_000)[:1]


def instant(name: str, value: Any) -> float:
    """Seconds since 1970 in UTC. A number is taken for that already; NaN if it is missing."""
    value = scalar(name, value)
    if isinstance(value, str) and (meant := spelling.meaning(value)) is not None:
        value = meant
    if isinstance(value, datetime.date):
        wall_clock, offset = microseconds(value)
        return (wall_clock - offset) / 1e6
    if isinstance(value, str | datetime.time):
        raise ValueError(f"{name} must be a date with or without a time, or seconds, not {value!r}")
    return math.nan if value is None else float(value)


def moment_at(seconds: float) -> datetime.datetime:
    """The inverse of `instant`, without a zone."""
    return _EPOCH + datetime.timedelta(seconds=seconds)
