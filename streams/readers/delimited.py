"""CSV, TSV and headerless tables such as UCI's .data files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streams.cells.looks import tidy
from streams.cells.numbers import Numbers
from streams.errors import StreamError
from streams.readers.arrays import split_regular
from streams.readers.base import SAMPLE_ROWS, Chunk, Reader, Request
from streams.readers.layout import find_layout, is_units_row, shows_layout
from streams.readers.records import SPACES, open_quote, records, whole_rows
from streams.readers.text import Block, Text

UCI_SUFFIXES = (".data", ".test", ".tra", ".tes")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.I)
_PADDING = ",; \t"  # What spreadsheets and their converters leave at the end of a row.


class Delimited(Reader):
    """Arrow parses each regular block; the others are taken apart line by line."""

    is_typed = False

    def __init__(self, text: Text, request: Request, names: Sequence[str] = ()) -> None:
        """`names` are for a file that has no header and that many columns."""
        super().__init__(text.name)
        head = text.head(shows_layout if text.live else lambda head: head.n_lines > SAMPLE_ROWS)
        layout = find_layout(head, request, text.suffix not in UCI_SUFFIXES, text.separator)
        if layout is None:
            raise StreamError(f"{self.name} has no rows")
        self.text, self.layout, self.remarks = text, layout, [*text.remarks, *layout.remarks]
        given = layout.header or (names if len(names) == layout.width else [""] * layout.width)
        given = given if any(given) else _without_label(request, layout.width) or given
        cells = [[row[i] for _, row in layout.sample if i < len(row)] for i in range(layout.width)]
        used = ["".join([name, *c]).strip(_PADDING) for name, c in zip(given, cells, strict=True)]
        width = layout.width
        while width > 1 and not used[width - 1] and (layout.header or not text.live):
            width -= 1
        first = int(layout.has_row_names)
        self.columns = [name or f"x{i}" for i, name in enumerate(given[first:width], 1)]
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise StreamError(f"{self.name} has several columns named {repeated[0]!r}")
        self._is_last_unnamed = bool(layout.header and not given[width - 1].strip(_PADDING))
        self._first_cells, self._places = cells[0], slice(first, width)
        self.sample = dict(zip(self.columns, cells[self._places], strict=True))
        self._said: set[str] = set()
        self.numbers = Numbers(request.decimal)
        try:
            if not request.decimal:
                self.numbers.settle((row for _, row in layout.sample), layout.separator)
        except StreamError as doubt:
            raise StreamError(f"{self.name}: {doubt.cause}", doubt.option) from None

    def last_column(self) -> str | None:
        if self._is_last_unnamed:
            raise StreamError(f"the last column of {self.name} has no name", "target")
        return super().last_column()

    def chunks(self, request: Request) -> Iterator[Chunk]:
        layout, last = self.layout, self.columns[-1]
        has_units = layout.header is not None and is_units_row(layout.sample)
        blocks = (block.after(layout.last_header_line) for block in self.text.blocks())
        for block in whole_rows(blocks, layout.separator):
            problems: dict[int, ValueError] = {}
            columns, lines = self._split(block, problems)
            if has_units and (line := layout.sample[0][0]) in lines:
                problems[line] = ValueError("this looks like a row of units")
            if block.is_last and lines and self._is_total(columns[0]):
                problems[lines[-1]] = ValueError("this looks like a row of totals")
            named = zip(self.columns, columns[self._places], strict=True)
            values = {name: column for name, column in named if name not in request.drop}
            if self.text.suffix in UCI_SUFFIXES and last in values:
                values[last] = pc.utf8_rtrim(values[last], ". ")  # C4.5 may end a row in a stop.
            last_line = block.first_line + block.n_lines - 1
            is_open = block.is_open and last_line in lines[-1:]
            yield Chunk(values, lines, problems, is_open)

    def _is_total(self, first_column: pa.Array) -> bool:
        """Whether the last row, and no row of the sample above it, is called a total."""
        last = str(first_column[-1].as_py()).strip()
        seen = [cell.strip() for cell in self._first_cells[:-1]]
        if not _TOTAL.fullmatch(last) or last in seen or self.text.live:
            return False
        return bool(first_column.to_pylist().count(first_column[-1].as_py()) == 1)

    def _split(
        self, block: Block, problems: dict[int, ValueError]
    ) -> tuple[list[pa.Array], Sequence[int]]:
        if columns := self._split_regular(block):
            return columns, range(block.first_line, block.first_line + block.n_lines)
        width, header, rows = self._places.stop, self.layout.header, {}
        for line, row in records(block, self.layout.separator, problems):
            if (
                header
                and tidy(row[0]) in header[:2]
                and list(map(tidy, row)) in (header, header[1:])
            ):
                continue  # As in files joined by cat.
            if len(row) < width or "".join(row[width:]).strip(_PADDING):
                problems[line] = ValueError(f"expected {width} fields, found {len(row)}")
            else:
                rows[line] = row[:width]
                if "\n" in "".join(row):  # It may hide rows.
                    self._say_once("a quoted cell runs on from line {}, as others may", line)
        # Spreadsheets pad a table's end with such rows, but within it they may be data.
        data = block.data.rstrip(b'",;|\t\n') if block.is_last else block.data
        if empty := re.search(rb'(?m)^(?:""|[,;|\t])++\n', data):
            line = block.first_line + data.count(b"\n", 0, empty.start())
            self._say_once("line {} has no values and is left out, as others may be", line)
        cells = zip(*rows.values(), strict=True) if rows else [()] * width
        return [pa.array(column, pa.string()) for column in cells], list(rows)

    def _say_once(self, remark: str, line: int) -> None:
        if remark not in self._said:
            self._said.add(remark)
            self.remarks.append(remark.format(line))

    def _split_regular(self, block: Block) -> list[pa.Array] | None:
        separator, data = self.layout.separator, block.data
        if b'"' in data:
            last_line = data[data.rfind(b"\n", 0, -1) + 1 :].decode()
            mark = re.escape(separator.encode())
            is_spaced = separator == SPACES or re.search(rb'%b +"(?!["%b\n])' % (mark, mark), data)
            if is_spaced or open_quote(last_line, separator):
                return None
        if separator == SPACES:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        columns = split_regular(block._replace(data=data), self.layout.width, separator)
        if not columns or any(c.null_count < len(c) for c in columns[self._places.stop :]):
            return None
        # One column without a blank or its own name proves that no row is empty or a header.
        for column, name in zip(columns, self.layout.header or [""] * len(columns), strict=True):
            fillers = pa.array(["", name, "```", None])
            if not pc.is_in(pc.utf8_trim_whitespace(column), fillers).true_count:
                return columns
        return None


def _without_label(request: Request, width: int) -> list[str] | None:
    """The names of a headerless table that is as a model knows it, less its label's column."""
    names = [f"x{i}" for i in range(1, width + 2) if f"x{i}" != request.target]
    is_known = len(names) == width and {*names} <= {*request.types, *request.ignore}
    return names if is_known and not request.labelled else None
