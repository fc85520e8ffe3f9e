"""What a cell of text looks like. Its column decides what it is."""

import math
import re
import unicodedata
from typing import Literal

from onmoe.inputs.spelling import number_in
from streams.cells.dates import dotted_clock, readings
from streams.cells.numbers import Numbers

Look = Literal["missing", "bool", "number", "padded", "time", "dotted", "code", "word"]

#: Missing in any column.
BLANKS = (
    *("", "?", "NaN", "nan", "NaT", "<NA>", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
#: Missing among numbers and times, in any letter case. Among words, NA is North America.
MISSING_WORDS = {text.lower() for text in BLANKS} | {"na", "n/a", "null", "-nan"}
BOOLS = {"true": True, "false": False}
PADDED = re.compile(r"0[0-9]+")
_LONGEST_SEEN = 100


def look(text: str) -> Look:
    text = tidy(text)[:_LONGEST_SEEN]
    if (lowered := text.lower()) in MISSING_WORDS:
        return "missing"
    if PADDED.fullmatch(text):
        return "padded"
    if lowered in BOOLS:
        return "bool"
    if number_in(text) is not None:
        return "number"
    if (number := Numbers(".").parse(text)) is not None:
        return "number" if math.isfinite(number) else "code"
    if any(readings(text)) or dotted_clock(text):
        # 10.12.14 may as well be a version, but no version has a part such as 08.
        return "dotted" if re.fullmatch(r"[1-9]\d(\.[1-9]\d){2}", text) else "time"
    # <0.5 is a measurement out of range, which makes no code of its neighbours.
    return "code" if re.match(r"(?![<>]).*\d", text) else "word"


def is_word(text: str) -> bool:
    """Whether the cell is plain text, as a column's name would be."""
    return look(text) in ("word", "code")


def tidy(text: str) -> str:
    """The text without differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()
