"""The number or the time that a string spells, where that takes no option and no context.

These functions are asked about every distinct string, so they turn words and IDs away first.
"""

import functools
import math
import re
from datetime import date, datetime, time, timedelta

#: The offsets of the zones that mail, logs and Java call by name.
ZONES = {
    name: offset
    for offset, names in {
        "+00:00": "Z UT UTC GMT WET",
        "+01:00": "CET WEST BST",
        "+02:00": "CEST EET",
        "+03:00": "EEST MSK",
        "+09:00": "JST KST",
        "+10:00": "AEST",
        "+11:00": "AEDT",
        "-04:00": "EDT",
        "-05:00": "EST CDT",
        "-06:00": "CST MDT",
        "-07:00": "MST PDT",
        "-08:00": "PST",
    }.items()
    for name in names.split()
}

EXACT = 1 << 53  # Whole numbers from here on lose digits as floats.
_LONGEST_NUMBER = 308  # Characters; a whole number of this length still fits a float.
_NUMBER = re.compile(r"[+-]?(?:(\d++)|(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)", re.A).fullmatch

_SHORTEST_TIME, _LONGEST_TIME = len("9:30"), 64
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_MONTH_STARTS = "|".join(name[:3] for name in _MONTH_NAMES.split())
_MONTH = rf"(?P<month>(?:{_MONTH_STARTS})[a-z]{{0,6}})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_NEAR_YEAR = r"(?P<year>(?:1[7-9]|2[01])\d\d)"  # Without a day, 4711-03 is rather a code.
_SECOND = r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
_CLOCK = rf"(?P<hour>\d\d?)[:.](?P<minute>\d\d){_SECOND}(?: ?(?P<half>[AP]M))?"
_ZONE = rf"(?: ?(?:(?:UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)|(?P<zone>{'|'.join(ZONES)})))?"
_AT = rf"(?:(?:[T:_]|,? +(?:at )?){_CLOCK}{_ZONE})?"
_SPELLINGS = (
    rf"(?=\d+:){_CLOCK}",
    rf"{_YEAR}([-/]|\.(?=\d\d\.\d\d))(?P<month>\d\d?)\2(?P<day>\d\d?){_AT}",
    rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_NEAR_YEAR}{_AT}",
    rf"{_WEEKDAY}{_DAY}\.?[- /]?{_MONTH},?[- /]?(?P<year>\d{{4}}|(?<=[- /])\d\d){_AT}",
    rf"{_WEEKDAY}{_MONTH}[- ]{_DAY},?[- ]{_YEAR}{_AT}",
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}",  # As C and Java print it.
    rf"{_NEAR_YEAR}[-/M](?P<month>\d\d)",
    rf"(?P<month>\d\d)[-/]{_NEAR_YEAR}",
    rf"{_NEAR_YEAR}[- ]{_MONTH}(?:[- ]{_DAY}{_AT})?",
    rf"{_MONTH},?[- /](?P<year>\d{{4}}|(?<=-)\d\d)",  # Jan-24 is a spreadsheet's January 2024.
    rf"{_NEAR_YEAR}[- ]?Q(?P<quarter>[1-4])",
    rf"Q(?P<quarter>[1-4])[- ]{_NEAR_YEAR}",
    # With dots, only a clock that can pass for neither a date nor a version.
    r"(?P<hour>\d\d)\.(?P<minute>00|1[3-9]|[2-5]\d)\.00",
)
_ISO = re.compile(
    r"(\d{4}-(?:\d\d-\d\d|W\d\d(?:-\d)?))|(?:\d{4}-\d\d-\d\d[T ]|\d{8}T(?=\d{4}))\d\d[\d:.+Z-]*",
    re.A,
).fullmatch
_COULD_BE_TIME = re.compile(
    r"(?:\d{4}|\d\d?)(?:[-/:]\d\d?(?!\d)|\.\d\d?\.\d\d|(?:[- ]?Q|M|-W)\d)|\d\d[-/]\d{4}$|\d{8}T"
    rf"|Q[1-4][- ]|{_WEEKDAY}(?:\d{{1,4}}+(?:st|nd|rd|th)?\.?[- /]?(?:{_MONTH_STARTS})"
    rf"|(?:{_MONTH_STARTS})[a-z]{{0,6}}+[-/., ]+\d)",
    re.I | re.A,
).match
_IS_PLAIN_WORD = re.compile(r"[A-Za-z_]++\d*+").fullmatch  # As most IDs are.


def meaning(text: str) -> int | float | date | time | None:
    """The number that the text spells, or else the time."""
    if _IS_PLAIN_WORD(text):
        return None
    return time_in(text) if (number := number_in(text)) is None else number


def number_in(text: str) -> int | float | None:
    """The finite number that a plain decimal spelling stands for, such as "-3.5" or "02134".

    Digits alone give an exact `int`. Spaces, marks between thousands and units give None.
    """
    if text >= ":" or len(text) > _LONGEST_NUMBER or not (found := _NUMBER(text)):
        return None  # Signs, the point and digits all sort before the colon; letters do not.
    if found[1]:
        return int(text)
    number = float(text)
    return number if math.isfinite(number) else None


def time_in(text: str) -> date | datetime | time | None:
    """The date, the time of day or both that the text spells beyond doubt, else None.

    A month, quarter or week is its first day. A time with a zone keeps its own clock and offset.
    Numbers, versions and dates such as 01/02/2024, whose order is a convention, give None.
    """
    if not _SHORTEST_TIME <= len(text) <= _LONGEST_TIME:
        return None
    if found := _ISO(text):
        try:
            return date.fromisoformat(text) if found[1] else datetime.fromisoformat(text)
        except ValueError:
            pass  # It may be 24:00, or have dots in its clock.
    if text.isdigit() or not _COULD_BE_TIME(text):
        return None
    for pattern in _patterns():
        if found := pattern.fullmatch(text):
            try:
                return _assemble({part: s for part, s in found.groupdict().items() if s})
            except (ValueError, OverflowError):  # Such as the 31st of February.
                return None
    return None


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    """Compiled on first use, which keeps the import quick."""
    return [re.compile(spelling, re.I | re.A) for spelling in _SPELLINGS]


def _assemble(parts: dict[str, str]) -> date | datetime | time:
    if "hour" not in parts:
        return _day(parts)
    hour = int(parts["hour"])
    if "half" in parts and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    rest = f"{parts['minute']}:{parts.get('second', '00')}"
    ends_the_day = (hour, rest) == (24, "00:00")
    offset = parts.get("offset") or ZONES.get(parts.get("zone", "").upper(), "")
    clock = time.fromisoformat(f"{0 if ends_the_day else hour:02}:{rest}{offset}")
    if "year" not in parts:
        return clock
    return datetime.combine(_day(parts), clock) + timedelta(days=ends_the_day)


def _day(parts: dict[str, str]) -> date:
    year = full_year(parts["year"])
    if "quarter" in parts:
        return date(year, 3 * int(parts["quarter"]) - 2, 1)
    month = _MONTHS.get(parts["month"].lower()) or int(parts["month"])
    return date(year, month, int(parts.get("day", 1)))


def full_year(digits: str) -> int:
    """A year of two digits lies from 1969 to 2068, as for `strptime`."""
    year = int(digits)
    return year if len(digits) > 2 else year + (2000 if year < 69 else 1900)
