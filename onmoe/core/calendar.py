"""The calendar, in arithmetic alone, so that it serves kernels, Python numbers and arrays alike.

Days are counted from 1970. A year is reckoned from March, which puts the leap day last.
"""

from typing import Any

from onmoe.jit.compiler import inlined, kernel

DAY = 86_400.0
_ERA, _EPOCH = 146_097, 719_468  # days in 400 years; and from the year 0 to 1970


@inlined
def day_number(year: Any, month: Any, day: Any) -> Any:
    year = year - (month <= 2)
    into_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return 365 * year + year // 4 - year // 100 + year // 400 + into_year - _EPOCH


@inlined
def year_and_month(days: Any) -> tuple[Any, Any]:
    era, into_era = (days + _EPOCH) // _ERA, (days + _EPOCH) % _ERA
    year = (into_era - into_era // 1460 + into_era // 36_524 - into_era // (_ERA - 1)) // 365
    from_march = (5 * (into_era - (365 * year + year // 4 - year // 100)) + 2) // 153
    return 400 * era + year + (from_march >= 10), (from_march + 2) % 12 + 1


@inlined
def day_at(seconds: float) -> int:
    return int(min(max(seconds // DAY, -1e9), 1e9))


@kernel
def month_number(seconds: float) -> int:
    year, month = year_and_month(day_at(seconds))
    return 12 * year + month


@kernel
def day_of_month(seconds: float) -> int:
    months = month_number(seconds) - 1
    return day_at(seconds) - day_number(months // 12, months % 12 + 1, 1) + 1


@inlined
def parts(microseconds: Any) -> tuple[Any, Any, Any]:
    """The hour with its fraction, the weekday from 1 for Monday, and the day of the year from 1."""
    days, seconds = microseconds // 86_400_000_000, microseconds // 1_000_000 % 86_400
    hour = seconds // 3600 + seconds // 60 % 60 / 60 + seconds % 60 / 3600
    return hour, (days + 3) % 7 + 1, days - day_number(year_and_month(days)[0], 1, 1) + 1
