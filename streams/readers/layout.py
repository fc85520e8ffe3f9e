"""Where the table is in a file of delimited text: its separator, header and first row."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streams.cells.looks import is_word, look, tidy
from streams.readers.base import SAMPLE_ROWS, TARGET_NAMES, Request, find, folded
from streams.readers.records import MOST_LINES_IN_CELL, SPACES, Record, records
from streams.readers.text import Block

_SEPARATORS = "\t;|,"  # A tie goes to the first, since decimal commas also look regular.
_MOST_TITLE_ROWS = 30


@dataclass
class Layout:
    separator: str
    header: list[str] | None
    last_header_line: int
    sample: list[Record]
    width: int
    remarks: list[str]
    has_row_names: bool = False


def shows_layout(head: Block) -> bool:
    """Whether a pipe has sent enough to find its table: a row of data, whatever came above it."""
    layout = find_layout(head, Request())
    if layout is None or not layout.sample:
        return False
    return (
        (layout.width > 1 and layout.separator != SPACES)
        or len(layout.sample) > 3
        or not any(map(is_word, layout.sample[-1][1]))
    )


def find_layout(
    head: Block, request: Request, usual: bool = True, separator: str | None = None
) -> Layout | None:
    """Find the table. `usual` says whether files of this kind tend to have a header."""
    head = _sample(head)
    if declared := re.match(rb'"?sep=([\t;|,])"?\n', head.data):
        separator, head = declared[1].decode(), head.after(1)
    features = {folded(name) for name in request.types if name != request.target}
    if not request.labelled and features == {folded(head.data.partition(b"\n")[0].decode())}:
        separator = ","  # One column of text may be regular in any other mark.
    separator = separator or _separator(head)
    found = list(records(head, separator, {}))
    if not (rows := list(itertools.dropwhile(lambda r: _is_comment(r[1], found[-1][1]), found))):
        return None
    table = [cells for _, cells in rows]
    has_row_names = request.header is not False and _has_row_names(table, separator, head)
    start = 0 if has_row_names else _first_row(table, request.target)
    header = request.header or has_row_names
    if request.header is None and not header:
        header = _is_header(table[start], table[start + 1 :], request, usual)
    if not header:  # With no header to mark the table's start, only lone words pass for a title.
        start = next((i for i in range(start) if not _is_title(table[i])), start)
    line = rows[start][0]
    remarks = [f"the table is taken to start on line {line}"] * (line > found[0][0])
    if not header:
        return Layout(separator, None, line - 1, rows[start:], _usual_width(table[start:]), remarks)
    names = [""] * has_row_names + [" ".join(tidy(cell).split()) for cell in table[start]]
    names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes it.
    remarks += ["each row's first field is taken for its name, and left out"] * has_row_names
    line += "".join(table[start]).count("\n")
    return Layout(separator, names, line, rows[start + 1 :], len(names), remarks, has_row_names)


def _sample(head: Block) -> Block:
    """The first lines, up to the end of a quoted cell that runs on from them."""
    lines = head.data.split(b"\n", SAMPLE_ROWS + MOST_LINES_IN_CELL)[:-1]
    quotes = enumerate(itertools.accumulate(line.count(b'"') for line in lines), 1)
    lines = lines[: next((n for n, q in quotes if n >= SAMPLE_ROWS and q % 2 == 0), SAMPLE_ROWS)]
    return Block(b"\n".join([*lines, b""]), 1, len(lines))


def _has_row_names(table: list[list[str]], separator: str, head: Block) -> bool:
    """Whether each row starts with a name of its own that the header omits, as R writes it."""
    header, *rows = table
    if len(header) < 2 or not all(map(is_word, header)) or (rows and all(map(is_word, rows[0]))):
        return False
    is_wider = _usual_width(rows) == len(header) + 1 and any(row[-1].strip() for row in rows)
    # Between bare commas, the extra field is more likely half of a number.
    is_like_r = separator != "," or b'\n"' in head.data
    return is_wider and is_like_r and len({row[0] for row in rows}) == len(rows)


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
        n_lines = sum(1 + "".join(cells).count("\n") for cells in regular)
        return n_lines * (1.5 if splits_names else 1)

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
    return [c[column].strip() for c in table if column < len(c) and look(c[column]) != "missing"]


def _tops_numbers(cells: list[str], table: Sequence[list[str]]) -> bool:
    """Whether, for the only time, a word stands above numbers or dates, or a date above numbers."""
    table = [row for row in table[:40] if row != cells]  # A header may come again.
    for column, cell in enumerate(cells):
        unlike = {"bool", "number", "padded", *(("time", "dotted") if is_word(cell) else ())}
        if is_word(cell) or look(cell) == "time":
            below = _below(table, column)[:20]
            if cell.strip() not in below[:3] and 2 * sum(look(c) in unlike for c in below) > len(
                below
            ):
                return True
    return False


def _is_header(cells: list[str], table: list[list[str]], request: Request, usual: bool) -> bool:
    names = [cell.strip() for cell in cells if look(cell) != "missing"]
    words = {folded(name) for name in names if is_word(name)}
    expected = {folded(name) for name in (request.target, *request.types) if name}
    if words & expected or _tops_numbers(cells, table):
        return usual or all(map(is_word, names))
    if words & {*TARGET_NAMES}:
        return usual
    if all(map(is_word, names)):  # A name seldom comes again among its column's categories.
        others = [row for row in table if row != cells]
        columns = [(cell.strip(), _below(others, i)) for i, cell in enumerate(cells)]
        recur = [c in below for c, below in columns if c in below or len({*below}) < len(below) / 2]
        return usual and 2 * sum(recur) <= len(recur)
    return usual and _are_names([name for name in names if not is_word(name)], table)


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
    if any(i not in words and look(cell) != "missing" for i, cell in enumerate(first)):
        return False
    columns = {i: _below(rest, i) for i in words}
    units = [first[i] for i, below in columns.items() if below and not any(map(is_word, below))]
    return len(units) > 1 or any(unit.strip()[0] in "([" for unit in units)
