"""The model file: an uncompressed npz archive of the state's arrays and a JSON header."""

import ast
import contextlib
import datetime
import decimal
import json
import os
import secrets
import shutil
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from onmoe import integrity
from onmoe.kernels import layout
from onmoe.state import State

VERSION = 1

# Labels that are not Python literals, and how to read them back from `str(label)`.
_READERS: dict[str, Any] = {
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": decimal.Decimal,
    "literal": ast.literal_eval,
}


class ModelFileError(ValueError):
    """A file that is not a whole onmoe model which this version can read."""


class Contents(NamedTuple):
    parameters: dict[str, Any]
    labels: list[Hashable]
    titles: dict[int, str]
    notes: dict[str, Any]
    state: State


def _spell(label: Hashable) -> tuple[str, str]:
    kind = type(label).__name__
    kind, text = (kind, str(label)) if kind in _READERS else ("literal", repr(label))
    with contextlib.suppress(ValueError, SyntaxError):
        if _READERS[kind](text) == label:
            return kind, text
    raise TypeError(
        f"The label {label!r} cannot be saved without pickle. Use strings, numbers, bools, "
        "dates or tuples as labels, or pickle the model"
    )


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    states = [state for state in (contents.state, contents.state.twin) if state]
    header = {
        "format": "onmoe",
        "version": VERSION,
        "parameters": contents.parameters,
        "labels": [_spell(label) for label in contents.labels],
        "titles": sorted(contents.titles.items()),
        "notes": contents.notes,
        "capacities": [state.saved_capacities() for state in states],
    }
    text = json.dumps(header, default=_plain_number).encode()
    arrays: dict[str, Any] = {"header": np.frombuffer(text, np.uint8)}
    for prefix, state in zip(("", "twin/"), states, strict=False):
        arrays |= {prefix + name: array for name, array in state.saved().items()}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _plain_number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"notes must hold only what JSON can, not {value!r}")
    return value.item()


def read(path: str | os.PathLike[str]) -> Contents:
    with open(path, "rb") as file, refusing(path), np.lib.npyio.NpzFile(file) as archive:
        header = json.loads(archive["header"].tobytes())
        integrity.require(header["format"] == "onmoe", "its header names another format")
        if header["version"] > VERSION:
            raise ModelFileError(
                f"{path} has format version {header['version']}, from a newer onmoe; "
                f"this one reads up to version {VERSION}, so upgrade it"
            )
        integrity.require(header["version"] == VERSION, "its format version is unknown")
        state = None
        for prefix, capacities in reversed(
            list(zip(("", "twin/"), header["capacities"], strict=False))
        ):
            saved = {name: archive[prefix + name] for name in layout.SAVED}
            integrity.check(saved, capacities, state)
            state = State(saved, capacities, state)
        if state is None:
            raise ValueError("it holds no arrays")
        labels = [_READERS[kind](text) for kind, text in header["labels"]]
        integrity.require(
            len(set(labels)) == len(labels) == state.count("labels"),
            "its labels are not its classes",
        )
        titles = {int(key): str(title) for key, title in header["titles"]}
        return Contents(dict(header["parameters"]), labels, titles, dict(header["notes"]), state)


@contextlib.contextmanager
def refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Damage can surface in zip, numpy, JSON or a check, as nearly any exception."""
    try:
        yield
    except ModelFileError:
        raise
    except Exception as error:
        raise ModelFileError(f"{path} is not an onmoe model, or is damaged: {error}") from error
