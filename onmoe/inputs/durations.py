"""Spans of time as people write them."""

import datetime
import re
from typing import Any

from onmoe.inputs.values import plain

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w wk week weeks",
        2_629_746: "mo month months",
        31_556_952: "y yr year years",
    }.items()
    for spelling in spellings.split()
}
_TERM = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-zA-Z]+)\s*")


def seconds_in(name: str, duration: Any) -> float:
    """The seconds in a `timedelta`, or in text such as "7d", "90min" or "1h 30m"."""
    duration = plain(duration)
    if isinstance(duration, datetime.timedelta):
        if duration < datetime.timedelta(0):
            raise ValueError(f"{name} must not be negative, but is {duration}")
        return duration.total_seconds()
    if not isinstance(duration, str):
        raise TypeError(f'{name} must be a timedelta or text such as "7d", not {duration!r}')
    terms = _TERM.findall(duration)
    # "M" is minutes to some and months to others.
    if (
        not terms
        or _TERM.sub("", duration)
        or any(u == "M" or u.lower() not in _SECONDS for _, u in terms)
    ):
        raise ValueError(
            f'{name} must be like "7d", in ms, s, min, h, d, w, mo or y, not {duration!r}'
        )
    return sum(float(number) * _SECONDS[unit.lower()] for number, unit in terms)
