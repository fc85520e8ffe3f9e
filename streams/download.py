"""A catalogue entry's files: from the user's folder, from the cache, or downloaded."""

import ftplib
import logging
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from streams.catalogue import Entry
from streams.errors import StreamError
from streams.readers.text import Text

Counts = tuple[int, int, int | None]  # Rows, features and classes.
Count = Callable[[Entry, list[Path]], Counts]

_FAILURES = (
    OSError,
    EOFError,
    ftplib.Error,
    HTTPException,
    ValueError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def cache_folder() -> Path:
    return Path(os.environ.get("ONMOE_CACHE") or user_cache_path("onmoe"))


def locate(entry: Entry, folder: str | os.PathLike[str] | None, count: Count) -> list[Path]:
    """The entry's files, checked by their counts: mirrors differ in bytes, so no checksum does."""
    folder = folder or os.environ.get("ONMOE_DATA")
    home = cache_folder() / entry.name
    places = [Path(folder).expanduser(), home] if folder else [home]
    if folder and not places[0].is_dir():
        raise StreamError(f"the data folder {folder} does not exist")
    copies = [f"{entry.name.replace('-', '')}.csv{suffix}" for suffix in (".gz", "")]
    for place in places:
        for names in filter(None, [*([copy] for copy in copies), entry.files]):
            if paths := _find_all(names, [place]):
                if problem := _mismatch(entry, count(entry, paths)):
                    raise StreamError(f"{paths[0]} {problem}; replace it, or read it by its path")
                return paths
    if not entry.downloads:
        by_hand = f"put {copies[0]}, with its label in the column target, in {places[0]}"
        raise StreamError(f"{entry.name} has no download; {by_hand}", "folder")
    try:
        return _install(entry, places, count)
    except _FAILURES as error:
        wanted = " and ".join(f"{url} as {home / name}" for name, url in entry.downloads.items())
        cause = getattr(error, "reason", error)
        raise StreamError(f"cannot get {entry.name} ({cause}); by hand, save {wanted}") from None


def _find_all(names: Iterable[str], places: list[Path]) -> list[Path]:
    """The shallowest path with each name, or nothing if one is absent."""
    paths = []
    for name in names:
        found = [path for place in places for path in place.rglob(name)]
        if not found:
            return []
        paths.append(min(found, key=lambda path: (len(path.parts), path)))
    return paths


def _mismatch(entry: Entry, found: Counts) -> str | None:
    expected = entry.n_rows, entry.n_features, entry.n_classes
    for got, wanted, what in zip(found, expected, ("rows", "features", "classes"), strict=True):
        if got != wanted:
            return f"has {got} {what}, but {entry.name} has {wanted}"
    return None


def _install(entry: Entry, places: list[Path], count: Count) -> list[Path]:
    """Fetch, unpack and check in a scratch folder, so that the cache gets only whole files."""
    home = places[-1]
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=home.parent) as temporary:
        scratch = Path(temporary)
        for name, url in entry.downloads.items():
            if at_hand := _find_all([name], places):
                shutil.copyfile(at_hand[0], scratch / name)
            else:
                _fetch(url, scratch / name)
            _unpack(scratch / name)
        if entry.pasted:
            parts = [scratch / name for name in entry.downloads]
            _paste(parts, scratch / entry.files[0], entry.n_rows)
        if not (paths := _find_all(entry.files, [scratch])):
            raise ValueError(f"the download has no {entry.files[0]}")
        if problem := _mismatch(entry, count(entry, paths)):
            raise ValueError(f"the download {problem}")
        home.mkdir(exist_ok=True)
        return [path.replace(home / path.name) for path in paths]


def _fetch(url: str, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)  # It would advise a checksum.
    pooch.retrieve(url, None, path.name, path.parent)


def _unpack(path: Path) -> None:
    """pooch's own unpacking lets a tar file write anywhere before Python 3.12."""
    if path.name.endswith(".zip"):
        shutil.unpack_archive(path, path.parent)
    elif path.name.endswith(".tar.gz"):
        with tarfile.open(path) as archive:
            for member in archive:
                place = (path.parent / member.name).resolve()
                is_inside = place.is_relative_to(path.parent.resolve())
                if is_inside and member.isfile() and (file := archive.extractfile(member)):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.write_bytes(file.read())


def _paste(parts: list[Path], path: Path, n_rows: int) -> None:
    def lines(part: Path) -> Iterable[str]:
        return (line for block in Text(part).blocks() for _, line in block.lines())

    with path.open("w", encoding="utf-8") as file:
        for pieces in islice(zip(*map(lines, parts), strict=True), n_rows):
            print(*" ".join(pieces).replace(",", " ").split(), sep=",", file=file)


def river_dataset(name: str, dataset: Any) -> Any:
    """The data set, downloaded by river if need be, but quietly and leaving nothing partial."""
    if getattr(dataset, "is_downloaded", True):
        return dataset
    home = dataset.path.parent
    before = set(home.glob("*"))
    try:
        dataset.download(verbose=False)
        if not dataset.is_downloaded:
            raise ValueError("its size is not the expected one")
    except BaseException as error:
        for path in set(home.glob("*")) - before:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not isinstance(error, _FAILURES):
            raise
        by_hand = f"save {dataset.url}, unpacked, as {dataset.path}"
        cause = getattr(error, "reason", error)
        raise StreamError(f"cannot get {name} ({cause}); by hand, {by_hand}") from None
    return dataset
