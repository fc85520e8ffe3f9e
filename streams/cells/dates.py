"""The dates that take a look at their source: 01/02/2024 and 01.02.24."""

import re
from collections.abc import Callable, Iterable
from datetime import date, time
from functools import cached_property

from onmoe.inputs.spelling import full_year, time_in
from streams.errors import StreamError, brief

_SLASHED = r"(\d\d?)([-/])(\d\d?)\2(\d{4}|(?<=/)\d\d)(?![\d/-])"
_EITHER_ORDER = re.compile(rf"{_SLASHED}(.*)", re.A)
_DOTTED = re.compile(r"(\d\d)(\.)(\d\d)\.(\d\d)(?![\d.])(.*)", re.A)
_ANYWHERE = re.compile(rf"(?<![\w/.-]){_SLASHED}".encode())


def readings(text: str) -> tuple[date | time | None, date | time | None]:
    """What the text spells if the day comes first, and if the month does."""
    if not (found := _EITHER_ORDER.fullmatch(text) or _DOTTED.fullmatch(text)):
        return (moment := time_in(text)), moment
    first, mark, second, year, clock = found.groups()
    day_first = time_in(f"{full_year(year):04}-{second}-{first}{clock}")
    if mark == ".":
        return day_first, day_first
    return day_first, time_in(f"{full_year(year):04}-{first}-{second}{clock}")


def dotted_clock(text: str) -> date | time | None:
    return time_in(text.replace(".", ":")) if _DOTTED.fullmatch(text) else None


class Dates:
    """Reads dates. Whether 01/02/2024 is in January is settled once, by looking ahead."""

    def __init__(self, day_first: bool | None, preview: Callable[[], Iterable[bytes]]) -> None:
        self.day_first, self._preview = day_first, preview

    def parse(self, text: str) -> date | time | None:
        day_first, month_first = readings(text)
        if day_first == month_first:
            return day_first
        if self.day_first is None:
            self.day_first = self._order_ahead
        if self.day_first is None:
            if day_first and month_first:
                raise StreamError(f"{brief(text)} may have the day or the month first", "day_first")
            self.day_first = month_first is None
        if not (moment := day_first if self.day_first else month_first):
            leading = "day" if self.day_first else "month"
            raise ValueError(f"{brief(text)} does not fit this source's {leading}-first dates")
        return moment

    @cached_property
    def _order_ahead(self) -> bool | None:
        """Whether the first date that fits only one order has its day first."""
        for data in self._preview():
            for found in _ANYWHERE.finditer(data):
                first, second = int(found[1]), int(found[3])
                if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                    return first > 12
        return None
