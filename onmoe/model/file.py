"""The model file: an uncompressed npz archive of the state's arrays and a JSON header."""

import ast
import contextlib
import dataclasses
import datetime
import decimal
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from onmoe import atomic
from onmoe.core import layout
from onmoe.core.parts import require
from onmoe.errors import ModelFileError
from onmoe.inputs.values import plain
from onmoe.model.model import Model
from onmoe.model.names import Names
from onmoe.model.settings import Settings
from onmoe.model.state import State

VERSION = 2

# Values that are not Python literals, and how to read them back from `str(value)`.
_READERS: dict[str, Any] = {
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Timestamp": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": decimal.Decimal,
    "seconds": lambda text: datetime.timedelta(seconds=float(text)),
    "literal": ast.literal_eval,
}


def _spell(value: Any, is_vital: bool = True) -> Any:
    """A value as JSON that keeps its type. One that is only shown to people may become text."""
    value = plain(value)
    if type(value) is str:
        return value
    kind = "seconds" if isinstance(value, datetime.timedelta) else type(value).__name__
    text = str(value.total_seconds() if kind == "seconds" else value)
    kind, text = (kind, text) if kind in _READERS else ("literal", repr(value))
    with contextlib.suppress(ValueError, SyntaxError):
        if _READERS[kind](text) == value:
            return kind, text
    if not is_vital:
        return str(value)
    raise TypeError(
        f"{value!r} cannot be saved without pickle. Use strings, numbers, bools, dates or tuples "
        "as labels and names, or pickle the model"
    )


def unspell(spelled: Any) -> Any:
    """The inverse of how a label, a name or a parameter is written."""
    return spelled if type(spelled) is str else _READERS[spelled[0]](spelled[1])


def write(path: str | os.PathLike[str], model: Model) -> None:
    """Save a model that nothing is changing."""
    state, names = model.state, model.names
    header = {
        "format": "onmoe",
        "version": VERSION,
        "parameters": {
            f.name: _spell(getattr(model.settings, f.name)) for f in dataclasses.fields(Settings)
        },
        "strings_are_names": model.reader.strings_are_names,
        "labels": [_spell(label) for label in model.classes.labels],
        "columns": [
            [key, _spell(name, False), kind] for key, (name, kind) in names.columns.items()
        ],
        "titles": sorted(names.titles.items()),
        "series": [[_spell(value, False) for value in values] for values in names.series],
        "notes": model.notes,
        "parts": list(map(layout.name_of, layout.PARTS)),
        "capacities": state.saved_capacities(),
    }
    text = json.dumps(header, default=_plain_number).encode()
    arrays: dict[str, Any] = {"header": np.frombuffer(text, np.uint8), **state.saved()}
    with atomic.replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _plain_number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"notes must hold only what JSON can, not {value!r}")
    return value.item()


def read(path: str | os.PathLike[str]) -> Model:
    """A model of any format version up to this one. Nothing in the file is trusted or run."""
    with open(path, "rb") as file, _refusing(path), np.lib.npyio.NpzFile(file) as archive:
        header = json.loads(archive["header"].tobytes())
        require(header["format"] == "onmoe", "its header names another format")
        if header["version"] > VERSION:
            raise ModelFileError(
                f"{path} has format version {header['version']}, from a newer onmoe; "
                f"this one reads up to version {VERSION}, so upgrade it"
            )
        labels = list(map(unspell, header["labels"]))
        require(len(set(labels)) == len(labels), "a label is there twice")
        if header["version"] == 1:
            from onmoe.model import migration

            model = migration.from_version_1(header, archive, labels)
        else:
            require(header["version"] == VERSION, "its format version is unknown")
            model = _assemble(header, archive, labels)
        model.notes = dict(header["notes"])
        return model


def _assemble(header: Mapping[str, Any], archive: Mapping[str, np.ndarray], labels: list) -> Model:
    settings = Settings(**{name: unspell(value) for name, value in header["parameters"].items()})
    parts = [part for part in layout.PARTS if layout.name_of(part) in header["parts"]]
    require(len(parts) == len(header["parts"]), "it has parts that this version does not know")
    blank, capacities = State(settings), header["capacities"]
    for name, size in capacities.items():
        growth = layout.GROWS[name]
        require(
            type(size) is int and size >= blank.capacities[name],
            f"it has too little room for {name}",
        )
        require(
            not growth.doubles or size & (size - 1) == 0, f"its room for {name} is no power of two"
        )
    saved, shapes = {}, blank.shapes(blank.capacities | capacities, blank.declared)
    for name in (
        name for part in parts for name in layout.arrays_of(part) if name in blank.saved()
    ):
        array = saved[name] = archive[name]
        require(
            (array.dtype, array.shape) == (blank[name].dtype, shapes[name]),
            f"{name} has the wrong shape",
        )
    for name, fields in settings.records.items():
        for field, value in fields.items():
            require(saved[name][field] == value, "its parameters do not match its arrays")
    state = State(settings, saved, capacities, [part for part in layout.PARTS if part not in parts])
    state.check()
    names = Names(
        {int(key): (unspell(name), str(kind)) for key, name, kind in header["columns"]},
        {int(key): str(title) for key, title in header["titles"]},
        [tuple(map(unspell, values)) for values in header["series"]],
    )
    require(len(labels) == state.count("core", "labels"), "its labels are not its classes")
    require(len(names.series) == state.count("series", "count"), "its series are not all named")
    model = Model(settings, state, bool(header["strings_are_names"]))
    model.adopt(labels, names)
    return model


@contextlib.contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Damage can surface in zip, numpy, JSON or a check, as nearly any exception."""
    try:
        yield
    except ModelFileError:
        raise
    except Exception as error:
        raise ModelFileError(f"{path} is not an onmoe model, or is damaged: {error}") from error
