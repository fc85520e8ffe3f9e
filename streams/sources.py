"""From what a user names to the readers for it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from streams import catalogue, download
from streams.readers import libsvm
from streams.readers.arff import Arff
from streams.readers.base import Reader, Request, StreamError, Task
from streams.readers.cells import Cells
from streams.readers.dates import Dates
from streams.readers.delimited import Delimited
from streams.readers.delve_folder import DelveFolder, is_delve
from streams.readers.iterable import Iterated
from streams.readers.jsonl import JsonLines
from streams.readers.parquet import Parquet
from streams.readers.text import Block, Text
from streams.stream import Stream

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    **dict.fromkeys([".names", ".info", ".prior"], "notes"),
    ".arff": "arff",
}


def read(
    source: str | os.PathLike[str],
    target: str | None = None,
    drop: str | Iterable[str] = (),
    *,
    ignore: Iterable[str] = (),
    labelled: bool = True,
    task: Task | None = None,
    skip_bad_rows: bool = False,
    folder: str | os.PathLike[str] | None = None,
    header: bool | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
) -> Stream:
    """Open a file, a DELVE directory, a glob, a catalogue name or "-" for standard input.

    Parameters
    ----------
    target
        The label's column. By default the one that the source declares, else the one called
        target, label or class, else the last.
    drop
        Columns to leave out.
    ignore
        Columns to leave out where they exist.
    labelled
        If False, every label is None, and `target` and `drop` are left out where they exist.
    task
        Overrides the declared task. For "regression", a label that is no number is a bad row.
    skip_bad_rows
        Count bad rows in `Stream.skipped` instead of stopping at the first.
    folder
        Where to look for a catalogue name's files before downloading; by default $ONMOE_DATA.
    header, day_first, decimal
        Whether a table has a header, whether 01/02/2024 is in February, and whether "." or ","
        is the decimal mark. By default each is worked out from the data.

    Raises
    ------
    StreamError
        Here or while iterating, for any problem with the source.
    """
    if task not in (None, "classification", "regression"):
        raise StreamError(f"task must be classification or regression, not {task!r}")
    if decimal not in (None, ".", ","):
        raise StreamError(f"decimal must be '.' or ',', not {decimal!r}")
    name = os.fspath(source)
    drop = (drop,) if isinstance(drop, str) else tuple(drop)
    request = Request(target, drop, labelled, task, tuple(ignore))
    make = partial(Stream, "standard input" if name == "-" else name, skip_bad_rows=skip_bad_rows)
    paths, entry, n_rows = _paths(name), None, None
    if not paths:
        entry = catalogue.lookup(name)
        if entry.load:
            data = download.river_dataset(name, entry.load())
            files = [data.path] if hasattr(data, "path") else []
            return make([partial(Iterated, name, data, entry.task)], request, files=files)
        paths, n_rows = [*download.locate(entry, folder, _count)], entry.n_rows
    opener = _Opener(paths, target, header, day_first, decimal, entry)
    return make(
        [partial(opener.open, path) for path in paths],
        request,
        files=[file for path in paths if path for file in _files(path)],
        n_rows=n_rows,
        live=any(path is None or not (path.is_file() or path.is_dir()) for path in paths),
    )


def _paths(name: str) -> list[Path | None]:
    """The files that a name stands for, None being standard input; none for a catalogue name."""
    if name == "-":
        return [None]
    name = os.path.expanduser(name)
    if os.path.isdir(name) and not is_delve(Path(name)):
        if name in catalogue.PUBLISHED:
            return []
        raise StreamError(f"{name} is a directory; name its files with a glob such as {name}/*.csv")
    if os.path.exists(name):
        return [Path(name)]
    matches = filter(os.path.isfile, glob.glob(name, recursive=True))
    return [Path(match) for match in sorted(matches, key=_natural_order)]


def _natural_order(name: str) -> list[str | int]:
    """Puts batch2 before batch10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _files(path: Path) -> list[Path]:
    return DelveFolder(path).files if is_delve(path) else [path]


def _count(entry: catalogue.Entry, paths: list[Path]) -> download.Counts:
    opener = _Opener(list(paths), entry=entry)
    stream = Stream(entry.name, [partial(opener.open, path) for path in paths], Request())
    n_rows, classes = 0, set()
    for _, y in stream.batches():
        n_rows += len(y) - y.null_count
        if entry.n_classes:
            classes.update(y.unique().to_pylist())
    return n_rows, len(stream.columns), len(classes) or None


@dataclass
class _Opener:
    """Opens the files of one source, which share their options and their order of dates."""

    paths: list[Path | None]
    target: str | None = None
    header: bool | None = None
    day_first: bool | None = None
    decimal: str | None = None
    entry: catalogue.Entry | None = None

    def __post_init__(self) -> None:
        self._texts = {path: Text(path) for path in self.paths}
        self._dates = Dates(self.day_first, self._preview)

    def _preview(self) -> Iterator[bytes]:
        for path, text in self._texts.items():
            if path and _is_parquet(path):
                yield from Parquet(path, self._dates).texts()
            else:
                yield from (block.data for block in text.preview())

    def open(self, path: Path | None) -> Reader:
        # A publisher's file is known by its name, wherever it lies.
        known = self.entry or catalogue.by_file(path.name if path else "")
        reader = self._reader(path, known.columns if known else ())
        if known and (self.entry or tuple(reader.columns) == known.columns):
            if known.target in reader.columns:
                reader.declared_target = known.target
            reader.tasks[reader.default_target()] = known.task
            reader.unused = known.unused
        return reader

    def _reader(self, path: Path | None, names: tuple[str, ...]) -> Reader:
        if path and is_delve(path):
            return DelveFolder(path)
        if path and _is_parquet(path):
            return Parquet(path, self._dates)
        text = self._texts[path]
        text = text if text.live else Text(path)  # Its head is then freed with its reader.
        head = text.head(lambda head: bool(head.data.strip()))
        if not head.data.strip():
            raise StreamError(f"{text.name} is empty")
        if b"\0" in head.data[:2]:
            raise StreamError(f"{text.name} is not UTF-8 text; save or export the file as UTF-8")
        cells = Cells(self._dates, self.decimal)
        match _FORMATS.get(text.suffix) or _sniff(head):
            case "jsonl":
                return JsonLines(text, cells)
            case "arff":
                return Arff(text)
            case "libsvm":
                return libsvm.Libsvm(text)
            case "notes":
                raise StreamError(f"{text.name} describes a data set; read the data file beside it")
        return Delimited(text, cells, self.header, self.target, names)


def _is_parquet(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15" or path.suffix.lower() in (".parquet", ".pq")


def _sniff(head: Block) -> str:
    """The format of a pipe, or of a file whose suffix does not tell."""
    lines = list(islice((line for _, line in head.lines() if line[0] not in "#%"), 20))
    if not lines:
        return "arff" if head.data.lstrip().startswith(b"%") else "delimited"
    if lines[0].lower().startswith(("@relation", "@attribute")):
        return "arff"
    if re.match(r"\{|\[\s*(\{|$)", lines[0]) or all(line[0] == "{" for line in lines[1:] or " "):
        return "jsonl"
    first_with_pairs = next((line for line in lines if " " in line or "\t" in line), "")
    is_libsvm = re.match(r"[-+.\d]", lines[0]) and libsvm.LINE.fullmatch(first_with_pairs)
    return "libsvm" if is_libsvm else "delimited"
