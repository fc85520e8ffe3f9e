"""Where the table is in a file of delimited text: its separator, header and first row."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streams.readers.base import TARGET_NAMES, find
from streams.readers.cells import is_missing, is_word, tidy
from streams.readers.text import Block

Record = tuple[int, list[str]]  # A line number, and the cells of the row that starts there.

SPACES = " "  # As a separator: any run of white space.
_SEPARATORS = "\t;|,"  # A tie goes to the first, since decimal commas also look regular.
_SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 30


@dataclass
class Layout:
    separator: str
    header: list[str] | None
    last_header_line: int
    sample: list[Record]
    width: int


def open_quote(text: str, separator: str) -> str:
    """The quoted cell inside which the text ends, if any. The quote of `5" disk` opens none."""
    quoted = re.finditer(rf'(?<![^{separator}\n]) *+"(?:[^"]++|"")*+("?)', text)
    return next((cell[0] for cell in quoted if not cell[1]), "")


def records(block: Block, separator: str, problems: dict[int, ValueError]) -> Iterator[Record]:
    """The rows that have anything in them, however irregular."""
    lines = block.data.decode().split("\n")
    index = 0
    while index < block.n_lines:
        number, line, used = block.first_line + index, lines[index], 1
        if separator == SPACES:
            line = line.replace("\t", " ").strip()
        cells = []
        if '"' not in line:
            cells = line.split(None if separator == SPACES else separator)
        else:
            spans = bool(open_quote(line, separator))
            text = (lines[i] + "\n" for i in range(index, block.n_lines)) if spans else [line]
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=spans)
            try:
                cells, used = next(reader), reader.line_num
            except csv.Error as error:
                problems[number] = ValueError(f"a quote is not closed properly ({error})")
        if any(map(str.strip, cells)) and not line.startswith("```"):
            yield number, cells
        index += used


def shows_layout(head: Block) -> bool:
    """Whether a pipe has sent enough to find its table: a row of data, whatever came above it."""
    layout = find_layout(head)
    if layout is None or not layout.sample:
        return False
    return (
        (layout.width > 1 and layout.separator != SPACES)
        or len(layout.sample) > 3
        or not any(map(is_word, layout.sample[-1][1]))
    )


def find_layout(
    head: Block, header: bool | None = None, target: str | None = None, usual: bool = True
) -> Layout | None:
    """Find the table. `usual` says whether files of this kind tend to have a header."""
    lines = head.data.split(b"\n", _SAMPLE_LINES)[:-1]
    head = Block(b"\n".join([*lines, b""]), 1, len(lines))
    if declared := re.match(rb'"?sep=([\t;|,])"?\n', head.data):
        separator, head = declared[1].decode(), head.after(1)
    else:
        separator = _separator(head)
    rows = list(records(head, separator, {}))
    rows = list(itertools.dropwhile(lambda row: _is_comment(row[1], rows[-1][1]), rows))
    if not rows:
        return None
    table = [cells for _, cells in rows]
    start = _first_row(table, target)
    if header is None:
        header = _is_header(table[start], table[start + 1 :], target, usual)
    if header:
        names = [" ".join(tidy(cell).split()) for cell in table[start]]
        names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes it.
        last_line = rows[start][0] + "".join(table[start]).count("\n")
        return Layout(separator, names, last_line, rows[start + 1 :], len(names))
    # With no header to mark the table's start, only lone words can pass for a title.
    start = next((i for i in range(start) if not _is_title(table[i])), start)
    return Layout(separator, None, rows[start][0] - 1, rows[start:], _usual_width(table[start:]))


def _is_title(cells: list[str]) -> bool:
    return len(filled := _filled(cells)) == 1 and is_word(cells[min(filled)])


def _is_comment(cells: list[str], last_row: list[str]) -> bool:
    return cells[0].startswith(("#", "|")) and len(cells) != len(last_row)


def _usual_width(table: Sequence[list[str]]) -> int:
    counts = Counter(map(len, table))
    return max(counts, key=lambda width: (counts[width], width == len(table[0]), width), default=1)


def _separator(head: Block) -> str:
    def regularity(separator: str) -> float:
        table = [cells for _, cells in records(head, separator, {})]
        split = [cells for cells in table if len(cells) > 1]
        width = _usual_width(split)
        regular = [cells for cells in split if len(cells) == width]
        if not regular or (len(table[-1]) == 1 and 2 * len(split) <= len(table)):
            return 0
        splits_names = not any(cell.strip()[:1].isdigit() for cell in regular[0])
        return len(regular) * (1.5 if splits_names else 1)

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    if max(scores.values()):
        return max(scores, key=scores.__getitem__)
    # Spaces separate only where they part numbers; otherwise this is one column of text.
    table = [cells for _, cells in records(head, SPACES, {})]
    parted = [c for c in table if len(c) > 1 and not all(map(is_word, c)) and ":" not in c[1]]
    return SPACES if parted and 2 * len(parted) >= len(table) else ","


def _filled(cells: list[str]) -> set[int]:
    return {i for i, cell in enumerate(cells) if cell.strip()}


def _first_row(table: list[list[str]], target: str | None) -> int:
    """The header or first row, below any title, export details or group names."""
    body = table[len(table) // 2 :]
    width = _usual_width(body)
    used = set().union(*(_filled(cells) for cells in body if len(cells) == width))
    top = range(min(len(table), _MOST_TITLE_ROWS))
    wide = [i for i in top if 2 * len(_filled(table[i]) & used) > len(used)]
    wordy = [i for i in wide if all(is_word(table[i][j]) for j in _filled(table[i]))]
    for i in wordy:
        if target and find(target, table[i]) and not find(target, table[wide[0]]):
            return i
    for i in wide:
        is_full = used - {0} <= _filled(table[i])
        if i in wordy and is_full and _tops_numbers(table[i], table[i + 1 :]):
            return i
        if len(table[i]) == width and (is_full or i not in wordy):
            break  # This could be part of the table, so it must not be passed over.
    return next((i for i in wide if len(table[i]) > max(used)), 0)


def _below(table: Sequence[list[str]], column: int) -> list[str]:
    return [c[column].strip() for c in table if column < len(c) and not is_missing(c[column])]


def _tops_numbers(cells: list[str], table: Sequence[list[str]]) -> bool:
    """Whether some word stands, for the only time, above a column of numbers or dates."""
    table = [row for row in table if row != cells]  # A header may come again.
    for column in (i for i, cell in enumerate(cells) if is_word(cell)):
        below = _below(table, column)[:20]
        if cells[column].strip() not in below[:3] and 2 * sum(map(is_word, below)) < len(below):
            return True
    return False


def _is_header(cells: list[str], table: list[list[str]], target: str | None, usual: bool) -> bool:
    names = [cell.strip() for cell in cells if not is_missing(cell)]
    words = [name.casefold() for name in names if is_word(name)]
    if len(words) == len(names):
        others = [row for row in table if row != cells]
        recur = all(cell.strip() in _below(others, i) for i, cell in enumerate(cells))
        return _tops_numbers(cells, table) or (usual and not (recur and len(table) > 20))
    names_target = bool({*TARGET_NAMES, (target or "").casefold()} & set(words))
    numbers = [name for name in names if not is_word(name)]
    return usual and (names_target or _are_names(numbers, table) or _tops_numbers(cells, table))


def _are_names(numbers: list[str], table: list[list[str]]) -> bool:
    """Numbers can be names too: a run of years, or the 0, 1, 2 that pandas writes."""
    first = int(numbers[0]) if re.fullmatch(r"0|(19|20)\d\d", numbers[0]) else -1
    if first < 0 or len(numbers) < 2 or numbers != [str(first + i) for i in range(len(numbers))]:
        return False
    return first > 0 or len(numbers) > 4 or any("." in cell for row in table[:1] for cell in row)


def is_units_row(sample: Sequence[Record]) -> bool:
    """Whether the first row has only words, above several columns that have none."""
    if len(sample) < 3:
        return False
    first, *rest = (cells for _, cells in sample)
    words = [i for i, cell in enumerate(first) if is_word(cell)]
    if any(i not in words and not is_missing(cell) for i, cell in enumerate(first)):
        return False
    columns = {i: _below(rest, i) for i in words}
    units = [first[i] for i, below in columns.items() if below and not any(map(is_word, below))]
    return len(units) > 1 or any(unit.strip()[0] in "([" for unit in units)
