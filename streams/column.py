"""One column of a source: its kind, and the values that its cells then have."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, time
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onmoe.inputs.spelling import EXACT, number_in, time_in
from streams.cells.dates import Dates, dotted_clock, readings
from streams.cells.looks import BLANKS, BOOLS, MISSING_WORDS, PADDED, look, tidy
from streams.readers.arrays import cast, converted, spelled, to_list
from streams.readers.base import SAMPLE_ROWS, Chunk, Kind, Reader

_INFINITE = re.compile(r"[+-]?inf(inity)?")
_COMPACT_DATE = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)$")
_DIGITS = re.compile(r"\d{3,}")
_FEW_CODES = 20


class Column:
    """Unless it is told its kind, a column finds it from its first distinct values.

    It holds numbers, or times, if at least half of them are such and under a tenth are codes
    such as 12A3. A leading zero, or 3.1 beside 3.10, shows that digits are codes too.
    """

    def __init__(self, name: str, dates: Dates, missing: Sequence[str], is_label: bool) -> None:
        self.name, self._dates, self._missing, self._is_label = name, dates, missing, is_label
        self.missing_numbers = {n for text in missing if (n := number_in(text)) is not None}
        self.kind: Kind | None = None
        self._is_forced = self._has_dotted_clocks = self._may_be_padded = False
        self._cells_to_see = SAMPLE_ROWS
        self._seen: set[Any] = set()
        self._looks: Counter[str] = Counter()

    def declare(self, kind: Kind, is_forced: bool = False) -> None:
        self.kind, self._is_forced, self._cells_to_see = kind, is_forced, 0

    def observe(self, cells: Iterable[Any], reader: Reader) -> None:
        """Take in more of the first cells. A pipe's column may change its kind as they come."""
        if self._cells_to_see <= 0:
            return
        for cell in islice(cells, self._cells_to_see):
            if (found := self._look(cell, reader)) != "missing":
                self._cells_to_see -= 1
                self._looks[found] += cell not in self._seen
                self._seen.add(cell)
        if self._seen:
            self.kind = self._likely_kind()
            # Postal codes may start with a zero only further down.
            is_digits = all(_DIGITS.fullmatch(str(cell)) for cell in self._seen)
            self._may_be_padded = is_digits or self._is_label
        if self._is_label and self.kind:  # Labels must stay as they are, and dates are no labels.
            self.declare("text" if self.kind == "time" else self.kind)

    def _look(self, cell: Any, reader: Reader) -> str:
        if not isinstance(cell, str):
            is_time = isinstance(cell, date | time)
            return "missing" if cell is None or cell != cell else "time" if is_time else "number"
        found = "missing" if cell.strip() in self._missing else look(cell)
        if found == "time" and dotted_clock(cell) and not any(readings(cell)):
            self._has_dotted_clocks = True
        return "code" if reader.is_typed and found not in ("missing", "time", "dotted") else found

    def _likely_kind(self) -> Kind:
        looks, total = self._looks, len(self._seen)
        times = looks["time"] and looks["time"] + looks["dotted"]
        codes = looks["code"] + (0 if times else looks["dotted"])
        numbers = looks["number"] + (0 if looks["word"] else looks["bool"])
        if 10 * codes >= total or 2 * max(times, numbers) < total:
            return "text"
        if times > numbers:
            return "time"
        few = {str(cell).strip() for cell in self._seen} if total <= _FEW_CODES else ()
        has_twins = any(re.fullmatch(r"\d+\.\d*[1-9]", text) and f"{text}0" in few for text in few)
        return "text" if looks["padded"] or has_twins else "number"

    def value(self, cell: Any, reader: Reader) -> Any:
        """What one cell stands for; None if it is missing."""
        self.observe([cell], reader)
        return self._value(cell, reader)

    def _value(self, cell: Any, reader: Reader) -> Any:
        if self.kind == "time" and self._is_forced and _COMPACT_DATE.match(spelled(cell)):
            cell = spelled(cell)  # A typed format holds 20240131 as a number.
        value = self._parsed(cell, reader) if isinstance(cell, str) else cell
        if type(value) is bool or not isinstance(value, int | float):
            return value
        if value != value or value in self.missing_numbers:
            return None
        if abs(value) > sys.float_info.max:
            raise ValueError("the number is infinite")
        if self._is_forced and self.kind == "text":
            return spelled(value)
        return float(value) if abs(value) < EXACT else value

    def _parsed(self, cell: str, reader: Reader) -> Any:
        cell.encode()  # Refuses half of a surrogate pair, which JSON can spell.
        text, kind, is_typed = tidy(cell), self.kind, reader.is_typed
        lowered = text.lower()
        if text in self._missing or (text in BLANKS and not is_typed):
            return None
        if lowered in MISSING_WORDS and (kind == "time" or not (is_typed or kind == "text")):
            return None
        if self._may_be_padded and PADDED.fullmatch(text):
            self.kind = self.kind if self._is_label else "text"
            return cell if is_typed else text
        value: Any = None
        if kind == "time":
            dashed = _COMPACT_DATE.sub(r"\1-\2-\3", text) if self._is_forced else text
            value = (self._has_dotted_clocks and dotted_clock(text)) or self._dates.parse(dashed)
        elif kind == "number" and (self._is_forced or not is_typed):
            value = float(text) if _INFINITE.fullmatch(lowered) else BOOLS.get(lowered)
            value = reader.numbers.parse(text, self.name) if value is None else value
        return value if value is not None else cell if is_typed else text

    def read(self, cells: pa.Array, reader: Reader, chunk: Chunk) -> pa.Array:
        """The values of many cells: by Arrow where it gives the same, else one by one."""
        if self._cells_to_see > 0:
            self.observe(cells.drop_null()[:SAMPLE_ROWS].to_pylist(), reader)
        if cells.type != pa.string():
            values = self._checked(cells)
        elif self.kind == "text":
            values = self._texts(cells, reader)
        elif self.kind == "time":
            values = self._times(cells)
        else:
            values = None if reader.is_typed else self._numbers(cells, reader.numbers.decimal)
        if values is None:
            return converted(cells, partial(self._value, reader=reader), self.name, chunk)
        return values

    def _texts(self, cells: pa.Array, reader: Reader) -> pa.Array:
        if reader.is_typed:
            return _without(cells, self._missing)
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFC"), "\N{NO-BREAK SPACE}", " ")
        return _without(pc.utf8_trim_whitespace(cells), [*BLANKS, *self._missing])

    def _times(self, cells: pa.Array) -> pa.Array | None:
        cells = _without(cells, self._missing)
        if pc.starts_with(cells, "0000").true_count:  # Arrow has a year 0, but Python has none.
            return None
        if (pc.min(pc.binary_length(cells)).as_py() or 0) <= len("2024-01-31"):
            return cast(cells, pa.date32())
        if (moments := cast(cells, pa.timestamp("us"), pa.timestamp("us", "UTC"))) is None:
            return None
        # Other offsets than UTC's stay in their text, since an array has only one.
        return (
            cells if moments.type.tz and not pc.all(pc.ends_with(cells, "Z")).as_py() else moments
        )

    def _numbers(self, cells: pa.Array, decimal: str | None) -> pa.Array | None:
        texts = _without(cells, self._missing)
        if decimal == ",":  # A point is then a thousands mark, which must make the cast fail.
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
        if (numbers := cast(texts, pa.float64())) is None:
            texts = _without(pc.ascii_trim_whitespace(texts), [*BLANKS, "NA", "NULL", "null"])
            numbers = cast(texts, pa.float64())
        if numbers is None:
            return None
        if self._may_be_padded and pc.match_substring_regex(texts, r"^0\d+$").true_count:
            return None
        if (abs(numbers.to_numpy(zero_copy_only=False)) >= EXACT).any():
            is_digits = pc.all(pc.ascii_is_decimal(pc.utf8_ltrim(texts, "-"))).as_py()
            numbers = cast(texts, pa.int64(), pa.uint64()) if is_digits else None
        return None if numbers is None else self._checked(numbers)

    def _checked(self, cells: pa.Array) -> pa.Array | None:
        """Numbers as floats where that is exact, with null for what is missing."""
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            return cells.cast(pa.float64()) if cells.type == pa.null() else cells
        numbers = cells.to_numpy(zero_copy_only=False).astype(float, copy=False)
        if (self._is_forced and self.kind != "number") or np.isinf(numbers).any():
            return None
        is_missing = np.isnan(numbers)
        for code in self.missing_numbers:
            is_missing |= numbers == code
        if pa.types.is_integer(cells.type) and (abs(numbers) >= EXACT).any():
            return pc.if_else(is_missing, None, cells)
        return pa.array(numbers, mask=is_missing if is_missing.any() else None)

    def to_list(self, values: pa.Array) -> list[Any]:
        """What `read` gave, with the numbers and times that an array could hold only as text."""
        found = to_list(values)
        if values.type != pa.string() or self.kind == "text":
            return found
        restored = {text: self._restored(text) for text in set(found) if text}
        return [restored.get(text, text) for text in found]

    def _restored(self, text: str) -> Any:
        value = time_in(text) if self.kind == "time" else number_in(text)
        if value is None or PADDED.fullmatch(text):
            return text
        return float(value) if type(value) is int and abs(value) < EXACT else value


def _without(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    if not missing or not (found := pc.is_in(cells, pa.array(missing))).true_count:
        return cells
    return pc.if_else(found, None, cells)
