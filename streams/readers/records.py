"""Lines of delimited text as rows of cells, whatever their quotes are like."""

import csv
import re
from collections.abc import Iterable, Iterator

from streams.cells.looks import is_word, look
from streams.readers.text import LONGEST_ROW, Block

Record = tuple[int, list[str]]  # A line number, and the cells of the row that starts there.

SPACES = " "  # As a separator: any run of white space.
MOST_LINES_IN_CELL = 1000


def open_quote(text: str, separator: str) -> str:
    """The quoted cell inside which the text ends, if any. The quote of `5" disk` opens none."""
    quoted = re.finditer(rf'(?<![^{separator}\n]) *+"(?:[^"]++|"")*+("?)', text)
    return next((cell[0] for cell in quoted if not cell[1]), "")


def whole_rows(blocks: Iterable[Block], separator: str) -> Iterator[Block]:
    """The blocks, joined where a quoted cell runs from one into the next."""
    held = None
    for block in blocks:
        block, held = held.joined(block) if held else block, None
        is_odd = not block.is_last and b'"' in block.data and block.data.count(b'"') % 2
        cell = open_quote(block.data.decode(), separator) if is_odd else ""
        # One stray quote must not hold up a pipe for good, nor pull a whole file into memory.
        if cell and cell.count("\n") <= MOST_LINES_IN_CELL and len(block.data) <= LONGEST_ROW:
            held = block
        elif block.n_lines:
            yield block
    if held:
        yield held


def records(block: Block, separator: str, problems: dict[int, ValueError]) -> Iterator[Record]:
    """The rows that have anything in them, however irregular."""
    lines = (whole := block.data.decode()).split("\n")
    # A program that quotes a cell for its separator leaves no quote stray.
    opening, cell = rf'"(?<![^{separator}\n]")', rf'[^"{separator}\n]*+[{separator}][^"\n]*+'
    is_strict = re.search(rf'{opening}{cell}"[{separator}\n]', whole)
    index = 0
    while index < block.n_lines:
        number, line, used = block.first_line + index, lines[index], 1
        if separator == SPACES:
            line = line.replace("\t", " ").strip()
        cells = line.split(None if separator == SPACES else separator)
        if '"' in line:
            spans = bool(open_quote(line, separator))
            text = (lines[i] + "\n" for i in range(index, block.n_lines)) if spans else [line]
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=spans)
            try:
                quoted = next(reader)
                spanned = lines[index : index + reader.line_num]
                if is_strict or not _are_rows(spanned, separator, len(quoted)):
                    cells, used = quoted, reader.line_num
            except csv.Error as error:
                if separator != "\t":  # Many programs write tabs without quoting anything.
                    cells, problems[number] = [], ValueError(f"a quote is not closed ({error})")
        if any(map(str.strip, cells)) and not line.startswith("```"):
            yield number, cells
        index += used


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether lines between two quotes are rows, each like the first, and not one long cell."""
    rows = [line.split(separator) for line in lines if line]
    if len(rows) < 2 or width < 2 or any(len(row) != width for row in rows):
        return False
    # Pieces of prose start with a space, and are words where the real cells are not.
    unquoted = (cells for cells in zip(*rows, strict=True) if '"' not in cells[0])
    columns = [[cell for cell in cells if look(cell) != "missing"] for cells in unquoted]
    agree = all(len({(is_word(c), c[0] == " ") for c in cells}) < 2 for cells in columns)
    is_alike = any(len({*cells}) < len(cells) or not any(map(is_word, cells)) for cells in columns)
    return separator == "\t" or (agree and is_alike and max(len(rows), width) > 2)
