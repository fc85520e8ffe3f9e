"""Checks on the files that a command will write, made before any work is done."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

Name = str | os.PathLike[str]


def identity(path: Name) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    real = os.path.realpath(path)  # Also resolves new/../data.csv before `new` is made.
    try:
        status = os.stat(real)
    except OSError:
        return real
    return status.st_dev, status.st_ino


def are_same(one: Name | None, other: Name | None) -> bool:
    return one is not None and other is not None and identity(one) == identity(other)


def prepare(outputs: Mapping[str, Name | None], inputs: Iterable[Name | None]) -> None:
    """Refuse outputs, given by flag, that would destroy something; make their folders."""
    taken = {identity(path): "an input" for path in inputs if path}
    with contextlib.suppress(OSError, ValueError, AttributeError):  # It may be closed.
        status = os.fstat(sys.stdin.fileno())
        taken[status.st_dev, status.st_ino] = "standard input"
    paths = {}
    for flag, name in outputs.items():
        if not name:
            continue
        path = Path(name)
        if str(path) == "-" or (path.exists() and not path.is_file()):
            # Predictions are streamed, but other outputs would take a device's place.
            if flag != "--predictions" or path.is_dir():
                raise ValueError(f"{flag} needs the name of a file, and {path} is not one")
        elif owner := taken.get(identity(path)):
            raise ValueError(f"{flag} {path} would overwrite {owner}; choose another name")
        else:
            taken[identity(path)], paths[flag] = f"the file of {flag}", path
    for flag, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"{flag} {path} cannot be written: permission denied")
