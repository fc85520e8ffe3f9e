"""CSV, TSV and headerless tables such as UCI's .data files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from streams.readers.base import (
    EXACT_INTEGERS,
    Ambiguous,
    Chunk,
    Column,
    Reader,
    Request,
    StreamError,
)
from streams.readers.cells import MISSING, Cells, is_word, tidy
from streams.readers.columns import as_numbers, split_regular, transpose, typed
from streams.readers.layout import (
    SPACES,
    find_layout,
    is_units_row,
    open_quote,
    records,
    shows_layout,
)
from streams.readers.text import LONGEST_ROW, Block, Text

UCI_SUFFIXES = (".data", ".test", ".tra", ".tes")
_MOST_LINES_IN_CELL = 1000
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.I)
_SKIPPABLE = "remove it, or ask to skip bad rows"


class Delimited(Reader):
    """Arrow parses each regular block; the others are taken apart line by line."""

    def __init__(
        self,
        text: Text,
        cells: Cells,
        header: bool | None = None,
        target: str | None = None,
        names: Sequence[str] = (),
    ) -> None:
        """`names` are for a file that has no header and that many columns."""
        self.text, self.name, self.cells = text, text.name, cells
        head = text.head(shows_layout if text.live else lambda head: head.n_lines > 30)
        layout = find_layout(head, header, target, usual=text.suffix not in UCI_SUFFIXES)
        if layout is None:
            raise StreamError(f"{self.name} has no rows")
        self.layout = layout
        given = layout.header or (names if len(names) == layout.width else [""] * layout.width)
        self._names = [name or f"x{i}" for i, name in enumerate(given, 1)]
        if repeated := [name for name, count in Counter(self._names).items() if count > 1]:
            raise StreamError(f"{self.name} has several columns named {repeated[0]!r}")
        self._sample = [
            [row[i] for _, row in layout.sample if i < len(row)] for i in range(layout.width)
        ]
        # Spreadsheets pad rows with empty, unnamed columns.
        self._width = layout.width
        if layout.header or not text.live:
            filled = (
                name or "".join(c).strip() for name, c in zip(given, self._sample, strict=True)
            )
            self._width = max(i for i, content in enumerate(filled, 1) if content)
        self.columns = self._names[: self._width]
        try:
            cells.settle_decimal((c for _, row in layout.sample for c in row), layout.separator)
        except Ambiguous as doubt:
            raise StreamError(f"{self.name}: {doubt}") from None

    def chunks(self, request: Request) -> Iterator[Chunk]:
        if request.target in self._names:
            self.cells.settle_labels(self._sample[self._names.index(request.target)])
        # Only a guess at what Arrow can parse directly: a block that belies it is read as text.
        numeric = [
            name not in (request.target, *request.drop) and not any(map(is_word, sample[:20]))
            for name, sample in zip(self._names, self._sample, strict=True)
        ]
        has_units = self.layout.header is not None and is_units_row(self.layout.sample)
        for block in self._whole_rows():
            problems: dict[int, ValueError] = {}
            columns, lines = self._split(block, numeric, problems)
            if has_units and (line := self.layout.sample[0][0]) in lines:
                problems[line] = ValueError(f"this looks like a row of units; {_SKIPPABLE}")
            if block.is_last and lines and self._is_total(columns[0]):
                problems[lines[-1]] = ValueError(f"this looks like a row of totals; {_SKIPPABLE}")
            features: dict[str, Column] = {}
            chunk = Chunk(features, pa.nulls(len(lines)), lines, problems)
            for i, (name, column) in enumerate(zip(self._names, columns, strict=True)):
                if name == request.target:
                    chunk.labels = self._labels(column, name, chunk)
                elif name not in request.drop:
                    column = as_numbers(column, self.cells.decimal)
                    numeric[i] = pa.types.is_floating(column.type)
                    if i < self._width or column.null_count < len(lines):
                        convert = partial(self.cells.value, column=name)
                        features[name] = typed(column, name, convert, lines, problems)
            yield chunk

    def _labels(self, column: pa.Array, name: str, chunk: Chunk) -> Column:
        numbers = as_numbers(column, self.cells.decimal)
        if numbers is not column and (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_INTEGERS:
            return numbers
        if self.text.suffix in UCI_SUFFIXES and name == self.columns[-1]:
            column = pc.utf8_rtrim(column, ". ")  # C4.5 lets a row end in a full stop.
        convert = partial(self.cells.label, column=name)
        return typed(column, name, convert, chunk.lines, chunk.problems)

    def _is_total(self, first_column: pa.Array) -> bool:
        """Whether the last row, and no row of the sample above it, is called a total."""
        last = str(first_column[-1].as_py()).strip()
        seen = [cell.strip() for cell in self._sample[0][:-1]]
        if not _TOTAL.fullmatch(last) or last in seen or self.text.live:
            return False
        return bool(first_column.to_pylist().count(first_column[-1].as_py()) == 1)

    def _whole_rows(self) -> Iterator[Block]:
        """The blocks below the header, joined where a quoted cell runs from one into the next."""
        held = None
        for block in self.text.blocks():
            block = held.joined(block) if held else block.after(self.layout.last_header_line)
            held = None
            if self._ends_inside_cell(block):
                held = block
            elif block.n_lines:
                yield block
        if held:
            yield held

    def _ends_inside_cell(self, block: Block) -> bool:
        data = block.data
        if block.is_last or b'"' not in data or data.count(b'"') % 2 == 0:
            return False
        cell = open_quote(data.decode(), self.layout.separator)
        # One stray quote must not hold up a pipe for good, nor pull a whole file into memory.
        is_stray = cell.count("\n") > _MOST_LINES_IN_CELL or len(data) > LONGEST_ROW
        return bool(cell) and not is_stray

    def _split(
        self, block: Block, numeric: list[bool], problems: dict[int, ValueError]
    ) -> tuple[list[pa.Array], Sequence[int]]:
        if columns := self._split_regular(block, numeric):
            return columns, range(block.first_line, block.first_line + block.n_lines)
        width, header = self.layout.width, self.layout.header
        rows, lines = [], []
        for line, row in records(block, self.layout.separator, problems):
            if len(row) < self._width or "".join(row[width:]).strip():
                problems[line] = ValueError(f"expected {self._width} fields, found {len(row)}")
            elif not (header and tidy(row[0]) == header[0] and list(map(tidy, row)) == header):
                rows.append(row if len(row) == width else (row + [""] * width)[:width])
                lines.append(line)
        return transpose(rows, width), lines

    def _split_regular(self, block: Block, numeric: list[bool]) -> list[pa.Array] | None:
        separator, data = self.layout.separator, block.data
        if b'"' in data:
            last_line = data[data.rfind(b"\n", 0, -1) + 1 :].decode()
            spaced = separator == SPACES or re.search(rb' "(?![%b\n])' % separator.encode(), data)
            if spaced or open_quote(last_line, separator):
                return None
        if separator == SPACES:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        split = partial(split_regular, block._replace(data=data), separator=separator)
        decimal = self.cells.decimal or "."
        columns = split(numeric, decimal=decimal, missing=MISSING) if any(numeric) else None
        if columns and any(c.type == pa.float64() and not c.null_count for c in columns):
            return columns  # A number in each row proves that none is empty or a header.
        padding = re.escape(separator.encode()) + rb' \t"`'
        filler = rb"\n[%b]*\n" % padding
        if header := self.layout.header:  # As in files joined by cat.
            names = (re.escape(name.encode()) for name in header[:3])
            filler += rb"|\n[%b]*%b" % (padding, (rb"[%b]*" % padding).join(names))
        if re.search(filler, b"\n" + data):
            return None
        return columns or split([False] * len(numeric))
