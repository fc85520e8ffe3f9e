"""From what a user names to the readers for it."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, get_args
from urllib.parse import unquote

from streams import catalogue, download
from streams.cells.dates import Dates
from streams.errors import StreamError
from streams.readers import libsvm
from streams.readers.arff import Arff
from streams.readers.base import Kind, Reader, Request, Row, Task
from streams.readers.delimited import Delimited
from streams.readers.delve_folder import DelveFolder, is_delve
from streams.readers.iterable import Iterated
from streams.readers.jsonl import JsonLines
from streams.readers.parquet import Parquet, is_parquet
from streams.readers.text import Block, Text
from streams.readers.workbook import WORKBOOK_SUFFIXES, Sheet
from streams.stream import Stream

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    ".arff": "arff",
}
_REFUSED = {
    r"\.(names|info|prior)": "describes a data set; read the data file beside it",
    r"\.(tar|tgz|7z|rar|zst|lz4)": "is packed in a way that is not read; unpack it",
    r"\.(feather|arrow|orc|avro|pkl|np[yz]|h5|db|sqlite)": "is not text; save it as Parquet or CSV",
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
    types: Mapping[str, Kind | None] | None = None,
    categorical: str | Iterable[str] = (),
    missing: str | float | Iterable[str | float] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    id: str | None = None,
) -> Stream:
    """Open a file, a directory, a glob, a catalogue name or "-" for standard input.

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
    types
        "number", "text" or "time" by column, in place of what its values suggest. None only asks
        for a column that would be left out, such as a pandas index.
    categorical
        Columns that are text as typed, even if they hold numbers.
    missing
        More values that stand for a missing one, such as -200 or "none".
    encoding, sheet
        A text file's encoding, and which sheet of a workbook to read instead of the first.
    id
        The column that names each event. It is read as typed, and since labels may then come in
        another source, this one need not have the `target`.

    Raises
    ------
    StreamError
        Here or while iterating, for any problem with the source.
    """
    chosen = [("task", task, get_args(Task)), ("decimal", decimal, (".", ","))]
    chosen += [(f"the type of {n!r}", kind, get_args(Kind)) for n, kind in (types or {}).items()]
    for what, choice, choices in chosen:
        if choice not in (None, *choices):
            raise StreamError(f"{what} must be {' or '.join(map(repr, choices))}, not {choice!r}")
    try:
        "".encode(encoding)
    except LookupError:
        raise StreamError(f"{encoding!r} is not an encoding", "encoding") from None
    request = Request(
        *(target, _texts(drop), _texts(ignore), labelled, task),
        types={str(name): kind for name, kind in (types or {}).items()},
        categorical=_texts(categorical),
        missing=_texts(missing),
        skip_bad_rows=skip_bad_rows,
        header=header,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        id=id,
    )
    name = os.fspath(source)
    if paths := _paths(name):
        return _Files(paths, request, day_first).stream("standard input" if name == "-" else name)
    entry = catalogue.lookup(name)
    if entry.load:
        data = download.river_dataset(name, entry.load())
        parts = [partial(Iterated, name, data, entry.task)]
        files = [data.path] if hasattr(data, "path") else []
        return Stream(name, parts, request, Dates(day_first, tuple), files=files)
    paths = [*download.locate(entry, folder, _count)]
    return _Files(paths, request, day_first, entry).stream(name)


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(map(str, [given] if isinstance(given, str | int | float) else given))


def _paths(name: str) -> list[Path | None]:
    """The files that a name stands for, None being standard input; none for a catalogue name."""
    if name == "-":
        return [None]
    name = os.path.expanduser(name)
    if os.path.isdir(name) and not is_delve(Path(name)):
        if name in catalogue.PUBLISHED:
            return []
        # Spark and Dask keep their own records under names that start with an underscore.
        below = glob.glob("**", root_dir=name, recursive=True)
        inside = (os.path.join(name, path) for path in below if not re.search(r"(^|/)_", path))
        if not (matches := [path for path in inside if is_parquet(Path(path))]):
            raise StreamError(f"{name} holds no Parquet; name its files, as in {name}/*.csv")
    elif os.path.exists(name):
        return [Path(name)]
    else:
        matches = list(filter(os.path.isfile, glob.glob(name, recursive=True)))
    return [Path(match) for match in sorted(matches, key=_natural_order)]


def _natural_order(name: str) -> list[str | int]:
    """Puts batch2 before batch10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _count(entry: catalogue.Entry, paths: list[Path]) -> download.Counts:
    stream = _Files([*paths], Request(), None, entry).stream(entry.name)
    n_rows, classes = 0, set()
    for _, y in stream.batches():
        n_rows += len(y) - y.null_count
        if entry.n_classes:
            classes.update(y.unique().to_pylist())
    return n_rows, len(stream.columns), len(classes) or None


class _Files:
    """Opens the files of one source, which share their options and their order of dates."""

    def __init__(
        self,
        paths: list[Path | None],
        request: Request,
        day_first: bool | None,
        entry: catalogue.Entry | None = None,
    ) -> None:
        self._paths, self._request, self._entry = paths, request, entry
        texts = (Text(path, request.encoding, request.skip_bad_rows) for path in paths)
        self._pipes = {text.path: text for text in texts if text.live}
        self._dates = Dates(day_first, self._preview)

    def stream(self, name: str) -> Stream:
        files = [DelveFolder(p).files if is_delve(p) else [p] for p in self._paths if p]
        return Stream(
            name,
            [partial(self._open, path) for path in self._paths],
            self._request,
            self._dates,
            files=[file for group in files for file in group],
            n_rows=self._entry.n_rows if self._entry else None,
            live=any(path is None or not path.is_dir() for path in self._pipes),
        )

    def _text(self, path: Path | None) -> Text:
        if path and path.suffix.lower() in WORKBOOK_SUFFIXES:
            return Sheet(path, self._request.sheet)
        return self._pipes.get(path) or Text(path, self._request.encoding)

    def _preview(self) -> Iterator[bytes]:
        for path in self._paths:
            if path and is_parquet(path):
                yield from Parquet(path).texts()
            else:
                yield from (block.data for block in self._text(path).preview())

    def _open(self, path: Path | None) -> Reader:
        # A publisher's file is known by its name, wherever it lies.
        known = self._entry or catalogue.by_file(path.name if path else "")
        reader = self._reader(path, known.columns if known else ())
        if known and (self._entry or tuple(reader.columns) == known.columns):
            if known.target in reader.columns:
                reader.declared_target = known.target
            reader.tasks[reader.named_target() or reader.last_column()] = known.task
            reader.unused = known.unused
        if path in self._pipes:
            reader.unreadable = self._pipes[path].problems
        folders = _folder_values(path) if path else {}
        reader.folders = {name: v for name, v in folders.items() if name not in reader.columns}
        reader.sample |= {name: [value] for name, value in reader.folders.items()}
        return reader

    def _reader(self, path: Path | None, names: tuple[str, ...]) -> Reader:
        if path and is_delve(path):
            return DelveFolder(path)
        if path and is_parquet(path):
            return Parquet(path)
        text = self._text(path)
        for suffixes, cause in _REFUSED.items():
            if re.fullmatch(suffixes, text.suffix):
                raise StreamError(f"{text.name} {cause}")
        if not text.head().data.strip():
            raise StreamError(f"{text.name} is empty")
        match "delimited" if text.separator else _FORMATS.get(text.suffix) or _sniff(text.head()):
            case "jsonl":
                return JsonLines(text)
            case "arff":
                return Arff(text)
            case "libsvm":
                return libsvm.Libsvm(text)
        return Delimited(text, self._request, names)


def _folder_values(path: Path) -> Row:
    """The columns that a partitioned table keeps in the names of its folders, as in city=Lyon."""
    names = takewhile(lambda name: "=" in name[1:], (up.name for up in path.absolute().parents))
    values: Row = {}
    for name, text in (map(unquote, name.split("=", 1)) for name in reversed([*names])):
        value = None if text == "__HIVE_DEFAULT_PARTITION__" else text
        values[name] = int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else value
    return values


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
