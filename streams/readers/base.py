"""What every reader is asked, and what it hands back."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import pyarrow as pa

Task = Literal["classification", "regression"]
Row = dict[Any, Any]
Column: TypeAlias = pa.Array | list[Any]  # A list holds values of several types.

TARGET_NAMES = ("target", "label", "class")
EXACT_INTEGERS = 10**15  # Floats keep apart all whole numbers below this.
_MOST_NAMES_SHOWN = 60


class StreamError(ValueError):
    """A problem with a source that its user can fix. The message is one line."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


class BadRow(StreamError):
    """A problem with one row, which `skip_bad_rows` would skip."""


class Ambiguous(ValueError):
    """A value with two readings. The whole file is in doubt, so skipping its row is no cure."""


@dataclass
class Chunk:
    """Consecutive rows with their line numbers, and what is wrong on which line."""

    features: dict[str, Column] | list[Row]
    labels: Column
    lines: Sequence[int]
    problems: dict[int, ValueError] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """Which columns the caller wants, and in which role."""

    target: str | None = None
    drop: tuple[str, ...] = ()
    labelled: bool = True
    task: Task | None = None
    ignore: tuple[str, ...] = ()  # Dropped where they exist.


class Reader:
    """One open file. A subclass sets what its format declares, and yields chunks."""

    name: str
    columns: list[str]
    open_ended = False  # Whether later rows may bring columns that are not listed.
    unit = "line"
    n_rows: int | None = None
    declared_target: str | None = None
    unused: tuple[str, ...] = ()  # Columns that are no features.

    @cached_property
    def tasks(self) -> dict[str | None, Task | None]:
        """The declared task, by target."""
        return {}

    def default_target(self) -> str | None:
        named = (find(name, self.columns) for name in TARGET_NAMES)
        return self.declared_target or next(filter(None, named), None) or self.last_column()

    def last_column(self) -> str | None:
        return self.columns[-1] if self.columns else None

    def may_hold(self, name: str) -> bool:
        """Whether a column that is not listed can still turn up."""
        return False

    def chunks(self, request: Request) -> Iterator[Chunk]:
        raise NotImplementedError


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name, or the only one that differs from it in case and outer spaces."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def no_such_column(reader: Reader, name: str) -> StreamError:
    shown = ", ".join(reader.columns[:_MOST_NAMES_SHOWN])
    if (hidden := len(reader.columns) - _MOST_NAMES_SHOWN) > 0:
        shown += f" and {hidden:,} more, up to {reader.columns[-1]}"
    return StreamError(f"{reader.name} has no column {name!r}; its columns are: {shown}")


def in_column(name: str, problem: ValueError) -> ValueError:
    kind = Ambiguous if isinstance(problem, Ambiguous) else ValueError
    return kind(f"in column {name!r}, {problem}")


def brief(text: object) -> str:
    """A user's value, quoted and short enough for a message."""
    quoted = repr(text)
    return quoted if len(quoted) <= 60 else quoted[:57] + "..."


def parse_lines(
    lines: Iterator[tuple[int, str]], parse: Callable[[str], tuple[Row, Any] | None]
) -> Chunk:
    """A chunk of dicts, for formats with a row a line. `parse` gives None for a comment."""
    rows, labels, numbers, problems = [], [], [], {}
    for number, line in lines:
        try:
            parsed = parse(line)
        except ValueError as problem:
            problems[number] = problem
            continue
        if parsed is not None:
            rows.append(parsed[0])
            labels.append(parsed[1])
            numbers.append(number)
    return Chunk(rows, labels, numbers, problems)
