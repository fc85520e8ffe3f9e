"""Numbers as people write them: with a decimal comma, marks between thousands, or a unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from onmoe.inputs.spelling import number_in
from streams.errors import StreamError, brief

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


class Numbers:
    """Reads the numbers of one file, whose decimal mark and units it remembers."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal = decimal
        self._units: dict[str, str] = {}

    def settle(self, rows: Iterable[list[str]], separator: str) -> None:
        """Take the decimal mark from the numbers that can be read in only one way."""
        marked = {c: i for row in rows for i, c in enumerate(row) if "." in c or "," in c}
        dressed = ((_dressed(cell), column) for cell, column in islice(marked.items(), 2000))
        # Three points make an address such as 192.168.100.200 more often than a number.
        columns = {n["digits"]: column for n, column in dressed if n and n[0].count(".") != 3}
        votes = Counter(marks[0] for marks in map(_marks, columns) if len(marks) == 1)
        if votes or separator == ",":
            self.decimal = "," if votes[","] > votes["."] else "."
        # Semicolons hint at decimal commas, and so at 1.234 for a thousand and more.
        is_open = separator == ";" and not votes
        if separator == self.decimal:  # "3,4" may be a list, unless its column has points too.
            with_commas = {column for text, column in columns.items() if "," in text}
            is_open = not any("." in text for text in columns if columns[text] in with_commas)
        doubtful = (text for text in columns if "." in text and len(_marks(text)) == 2)
        if is_open and (example := next(doubtful, None)):
            raise _doubt(example, "point")

    def parse(self, text: str, column: str = "") -> int | float | None:
        if (self.decimal != "," or "." not in text) and (plain := number_in(text)) is not None:
            return plain
        found = _dressed(text)
        if not found or not (marks := _marks(found["digits"])):
            return None
        unit = (found["money"] or found["unit"] or "").strip()
        if unit and self._units.setdefault(column, unit) != unit:
            return None  # 500 g among kilograms is not 500.
        if self.decimal is None and "," in found["digits"] and "," in marks:
            if "." in marks:
                raise _doubt(text, "comma")
            self.decimal = ","
        mark = self.decimal if self.decimal in marks else marks[0]
        digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
        number = float(digits + (found["power"] or "")) / (100 if unit == "%" else 1)
        negative = found["open"] or "-" in found.group("sign", "inner_sign", "minus")
        return -number if negative else number


def _doubt(text: str, mark: str) -> StreamError:
    return StreamError(f"{brief(text)} may have a decimal {mark} or a thousands {mark}", "decimal")


def _marks(digits: str) -> list[str]:
    """The decimal marks with which the digits make a number."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]


def _dressed(text: str) -> re.Match[str] | None:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _DRESSED.fullmatch(text.strip())
