"""The value that a cell of text spells. Each cell is typed by itself, never by its column."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

from streams.readers.base import Ambiguous, brief
from streams.readers.dates import Dates

_BLANKS = {"", "?", "nan", "-nan", "<na>", "nat", r"\n"}
_SHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_MISSING_WORDS = {"na", "n/a", "null"}  # Among labels that are words, these may be classes.
_CONSTANTS = dict.fromkeys(_BLANKS | _SHEET_ERRORS | _MISSING_WORDS) | {
    "true": True,
    "false": False,
}
MISSING = [case(text) for text in _BLANKS | _MISSING_WORDS for case in (str.lower, str.upper)]
_PLAIN = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.I | re.A)
_UNITS = "%|[$€£¥]|°[CF]?| (?:[kmμ]?g|[kcm]?m|[mμn]?s|min|h|m?[lL]|lbs?|k?Wh?|[kMG]B|USD|EUR|GBP)"
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[+-])?(?P<money>[$€£¥])? ?(?P<inner_sign>-)?"
    r"(?P<digits>\d[\d.,' ]{0,60}?|[.,]\d+)(?P<power>[eE][+-]?\d+)?"
    rf" ?(?P<unit>{_UNITS})?(?(open)\)|(?P<minus>-)?)",
    re.A,
)
_WITH_MARK = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?", re.A),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?", re.A),
}
_LONG_CODE = re.compile(r"\d{16,}", re.A)  # More digits than a float keeps apart.


class Cells:
    """Types the cells of one file, whose decimal mark and units it remembers."""

    def __init__(self, dates: Dates, decimal: str | None = None) -> None:
        self.dates = dates
        self.decimal = decimal
        self.labels_are_words = False
        self._units: dict[str, str] = {}

    def settle_decimal(self, sample: Iterable[str], separator: str) -> None:
        """Take the decimal mark from the numbers that can be read in only one way."""
        marked = dict.fromkeys(text for text in sample if "." in text or "," in text)
        dressed = (_DRESSED.fullmatch(_ascii_forms(text)) for text in islice(marked, 2000))
        digits = [found["digits"] for found in dressed if found]
        votes = Counter(marks[0] for marks in map(_marks, digits) if len(marks) == 1)
        if self.decimal is None and (votes or separator == ","):
            self.decimal = "," if votes[","] > votes["."] else "."
        # Semicolons hint at decimal commas, and so at 1.234 for a thousand and more.
        doubtful = (text for text in digits if "." in text and len(_marks(text)) == 2)
        if self.decimal is None and separator == ";" and (example := next(doubtful, None)):
            raise _doubt(example, "point")

    def settle_labels(self, sample: Iterable[str]) -> None:
        self.labels_are_words = any(is_word(text) for text in sample)

    def value(self, text: str, column: str = "") -> Any:
        """A float, bool, date, time, datetime or str, or None for a missing value."""
        text = tidy(text)
        if (lowered := text.lower()) in _CONSTANTS:
            return _CONSTANTS[lowered]
        number = self.number(text, column)
        return number if number is not None else self.dates.parse(text) or text

    def label(self, text: str, column: str = "") -> Any:
        """Like a value, except that dates stay text and long codes keep every digit."""
        text = tidy(text)
        if (lowered := text.lower()) in _CONSTANTS:
            is_class = self.labels_are_words and lowered in _MISSING_WORDS
            return text if is_class else _CONSTANTS[lowered]
        if _LONG_CODE.fullmatch(text):
            return int(text) if len(text) < 20 and int(text) < 2**63 else text
        number = self.number(text, column)
        return text if number is None else number

    def number(self, text: str, column: str) -> float | None:
        if _PLAIN.fullmatch(text) and (self.decimal != "," or "." not in text):
            return float(text)
        found = _DRESSED.fullmatch(_ascii_forms(text))
        if not found or not (marks := _marks(found["digits"])):
            return None
        unit = (found["money"] or found["unit"] or "").strip()
        if unit and self._units.setdefault(column, unit) != unit:
            return None  # 500 g among kilograms is not 500.
        if self.decimal is None and len(marks) == 2 and "," in found["digits"]:
            raise _doubt(text, "comma")
        if self.decimal is None and marks == [","]:
            self.decimal = ","
        mark = self.decimal if self.decimal in marks else marks[0]
        digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
        number = float(digits + (found["power"] or "")) / (100 if unit == "%" else 1)
        negative = found["open"] or "-" in found.group("sign", "inner_sign", "minus")
        return -number if negative else number


def tidy(text: str) -> str:
    """The text without differences that nobody can see."""
    if not text.isascii():
        text.encode()  # Refuses half of a surrogate pair, which JSON can spell.
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


def is_missing(text: str) -> bool:
    return _CONSTANTS.get(text.strip().lower(), text) is None


def is_word(text: str) -> bool:
    """Whether the cell is plain text, as a column's name would be."""
    try:
        return isinstance(Cells(Dates(True, tuple), ".").value(text), str)
    except ValueError:  # A month-first date.
        return False


def _doubt(text: str, mark: str) -> Ambiguous:
    advice = "set decimal to '.' or ','"
    return Ambiguous(f"{brief(text)} may have a decimal {mark} or a thousands {mark}; {advice}")


def _marks(digits: str) -> list[str]:
    """The decimal marks with which the digits make a number."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]


def _ascii_forms(text: str) -> str:
    if text.isascii():
        return text.strip()
    text = unicodedata.normalize("NFKC", text).strip()
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
