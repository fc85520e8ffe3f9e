"""The commands, and the one place where an error becomes a line and an exit status."""

import os
import sys
from collections.abc import Sequence

import typer

from onmoe.cli import terminal
from onmoe.cli.inspecting import inspect
from onmoe.cli.merging import merge
from onmoe.cli.predicting import predict
from onmoe.cli.running import run

app = typer.Typer(
    help="Learn from data streams with online mixtures of experts.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, predict, inspect, merge):
    app.command()(command)

# The readers give advice in the words of `streams.read`.
_FLAGS = {
    "or set day_first": "or pass --day-first or --month-first",
    "set decimal": "pass --decimal",
    "or name its folder": "or name its folder with --folder",
    "; remove it, or ask to skip bad rows": "",
    "use MoERegressor": "pass --task regression",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(arguments or ["--help"], prog_name="onmoe", standalone_mode=False) or 0
    except typer.TyperException as error:
        terminal.say(f"error: {error.format_message()}")
        return 2
    except (ValueError, OSError, ImportError, MemoryError) as error:
        terminal.say(f"error: {_explained(error)}")
        return 1
    finally:
        _flush()


def _explained(error: Exception) -> str:
    from streams import BadRow

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = str(error) or type(error).__name__
    for words, flag in _FLAGS.items():
        message = message.replace(words, flag)
    return message + "; --skip-bad-rows skips such rows" * isinstance(error, BadRow)


def _flush() -> None:
    """Leave nothing unwritten for Python to complain about as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
