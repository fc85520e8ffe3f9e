"""Checks on the files that a command will write, made before any work is done."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

Name = str | os.PathLike[str]


def identity(path: Name) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def prepare(outputs: Mapping[str, Name | None], inputs: Iterable[Name | None]) -> None:
    """Refuse outputs, given by flag, that would destroy something; make their folders."""
    taken = {identity(path): "an input" for path in inputs if path}
    with contextlib.suppress(OSError, ValueError, AttributeError):  # It may be closed.
        status = os.fstat(sys.stdin.fileno())
        taken[status.st_dev, status.st_ino] = "standard input"
    paths = {flag: Path(path) for flag, path in outputs.items() if path}
    for flag, path in list(paths.items()):
        is_device = str(path) == "-" or (path.exists() and not path.is_file())
        if is_device and flag == "--predictions" and not path.is_dir():
            del paths[flag]  # Predictions are streamed; other outputs replace their file.
        elif is_device:
            raise ValueError(f"{flag} needs the name of a file, and {path} is not one")
        elif (owner := taken.setdefault(identity(path), f"the file of {flag}")) != (
            f"the file of {flag}"
        ):
            raise ValueError(f"{flag} {path} would overwrite {owner}; choose another name")
    for flag, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"{flag} {path} cannot be written: permission denied")
