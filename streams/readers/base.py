"""What every reader is asked, and what it hands back."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from streams.cells.numbers import Numbers
from streams.errors import StreamError

Task = Literal["classification", "regression"]
Kind = Literal["number", "text", "time"]
Row = dict[Any, Any]

TARGET_NAMES = ("target", "label", "class")
SAMPLE_ROWS = 200
WIDEST_FILLED = 256  # A sparse row of more columns is not filled in with its zeros.
_MOST_NAMES_SHOWN = 60


@dataclass
class Chunk:
    """Consecutive rows, as columns or as dicts, with their lines and what is wrong on which."""

    values: dict[str, pa.Array] | list[Row]
    lines: Sequence[int]
    problems: dict[int, ValueError] = field(default_factory=dict)
    is_open: bool = False  # Whether the last row has no line end, and so may be half written.


@dataclass(frozen=True)
class Request:
    """The arguments of `streams.read` that say which columns are wanted, and how to read them."""

    target: str | None = None
    drop: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    labelled: bool = True
    task: Task | None = None
    types: Mapping[str, Kind | None] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    skip_bad_rows: bool = False
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    id: str | None = None


class Reader:
    """One open file. A subclass sets what its format declares, and yields chunks."""

    unit = "line"
    is_typed = True  # Whether the format tells strings from numbers.
    n_rows: int | None = None
    declared_target: str | None = None
    unused: tuple[str, ...] = ()  # Columns that are no features.

    def __init__(self, name: str) -> None:
        self.name, self.numbers = name, Numbers(".")
        self.columns: list[str] = []
        self.kinds: dict[str, Kind] = {}  # As declared; other columns are typed by their sample.
        self.sample: dict[str, Sequence[Any]] = {}
        self.categorical: list[str] = []
        self.tasks: dict[str | None, Task | None] = {}  # As declared, by target.
        self.remarks: list[str] = []
        self.unreadable: dict[int, ValueError] = {}  # Lines left out since the last chunk.
        self.folders: Row = {}  # The values that folders such as city=Lyon give to every row.

    @property
    def names(self) -> list[str]:
        return [*self.folders, *self.columns]

    def named_target(self) -> str | None:
        named = (find(name, self.names) for name in TARGET_NAMES)
        return self.declared_target or next(filter(None, named), None)

    def last_column(self) -> str | None:
        return next((name for name in reversed(self.columns) if name not in self.unused), None)

    def may_hold(self, name: str) -> bool:
        """Whether a column that is not listed can still turn up."""
        return False

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """Every row, with its target and without the dropped columns."""
        raise NotImplementedError

    def no_such_column(self, name: str) -> StreamError:
        shown = ", ".join(self.names[:_MOST_NAMES_SHOWN])
        if (hidden := len(self.names) - _MOST_NAMES_SHOWN) > 0:
            shown += f" and {hidden:,} more, up to {self.columns[-1]}"
        return StreamError(f"{self.name} has no column {name!r}; its columns are: {shown}")


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name, or the only one that differs from it in case and outer spaces."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def by_column(rows: Iterable[Row]) -> dict[str, Sequence[Any]]:
    columns: dict[str, Any] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return columns


def parse_lines(lines: Iterator[tuple[int, str]], parse: Callable[[str], Row | None]) -> Chunk:
    """A chunk of dicts, for formats with a row a line. `parse` gives None for a comment."""
    rows, problems = {}, {}
    for number, line in lines:
        try:
            if (row := parse(line)) is not None:
                rows[number] = row
        except ValueError as problem:
            problems[number] = problem
    return Chunk(list(rows.values()), list(rows), problems)
