"""Dates and times as people write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time
from functools import cached_property

from streams.readers.base import Ambiguous, brief

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_CLOCK = r"(?P<clock>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
_ZONE = r" ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
_DAYS = (
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    r"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2(?P<year>\d{4}|(?<=/)\d\d)",
    r"(?:[a-z]{3,9}, )?(?P<day>\d\d?)[- /](?P<month>[a-z]{3,9})[- /](?P<year>\d{4}|\d\d)",
    r"(?:[a-z]{3,9}, )?(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_DATES = [re.compile(rf"{day}(?:(?:T|,? +){_CLOCK}{_ZONE})?", re.I | re.A) for day in _DAYS]
_TIME = re.compile(_CLOCK, re.I | re.A)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.A)
_COULD_BE_DATE = re.compile(r"(?:[a-z]{3,9}[,.]? ){0,2}\d+[-/.:, ]", re.I | re.A)
_EITHER_ORDER = re.compile(rb"(?<![\w/.-])(\d\d?)([-/])(\d\d?)\2(?:\d{4}|(?<=/)\d\d)(?![\d/-])")


class Dates:
    """Reads dates. Whether 01/02/2024 is in January is settled once, by looking ahead."""

    def __init__(self, day_first: bool | None, preview: Callable[[], Iterable[bytes]]) -> None:
        self.day_first = day_first
        self._preview = preview

    def parse(self, text: str) -> date | time | None:
        """The date, time or both that the text spells, if any. Zoned times become UTC."""
        if not _COULD_BE_DATE.match(text):
            return None
        if found := _TIME.fullmatch(text):
            return _clock(found["clock"], found["half"])
        if _ISO.fullmatch(text):  # The usual spelling, at a tenth of the cost.
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                return None
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
        if found is None:
            return None
        parts = found.groupdict()
        if "first" in parts:
            day = self._in_settled_order(text, parts["year"], parts["first"], parts["second"])
        else:
            day = _day(parts["year"], parts["month"], parts["day"])
        if day is None or not parts["clock"]:
            return day
        clock = _clock(parts["clock"], parts["half"])
        return None if clock is None else _moment(day, clock, parts["zone"])

    def _in_settled_order(self, text: str, year: str, first: str, second: str) -> date | None:
        readings = {True: _day(year, second, first), False: _day(year, first, second)}
        if readings[True] == readings[False]:
            return readings[True]
        if self.day_first is None:
            self.day_first = self._order_ahead
        if self.day_first is None:
            if all(readings.values()):
                advice = "write dates as year-month-day, or set day_first"
                raise Ambiguous(f"{brief(text)} may have the day or the month first; {advice}")
            self.day_first = readings[True] is not None
        if readings[self.day_first] is None:
            leading = "day" if self.day_first else "month"
            raise ValueError(f"{brief(text)} does not fit this source's {leading}-first dates")
        return readings[self.day_first]

    @cached_property
    def _order_ahead(self) -> bool | None:
        """Whether the first date that fits only one order has its day first."""
        for data in self._preview():
            for found in _EITHER_ORDER.finditer(data):
                first, second = int(found[1]), int(found[3])
                if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                    return first > 12
        return None


def _day(year: str, month: str, day: str) -> date | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # As strptime does.
    try:
        return date(century + int(year), _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None


def _clock(digits: str, half: str | None) -> time | None:
    hour, rest = digits.split(":", 1)
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    try:
        return time.fromisoformat(f"{hours:02}:{rest}")
    except ValueError:
        return None


def _moment(day: date, clock: time, zone: str | None) -> datetime | None:
    if not zone:
        return datetime.combine(day, clock)
    try:
        offset = zone if zone[0] in "+-" else "Z"
        return datetime.fromisoformat(f"{day}T{clock}{offset}").astimezone(UTC)
    except (ValueError, OverflowError):
        return None
