"""The commands, and the one place where an error becomes a line and an exit status."""

import io
import os
import sys
from collections.abc import Sequence

import typer

from onmoe import __version__
from onmoe.cli import terminal
from onmoe.cli.commands.forecast import forecast
from onmoe.cli.commands.inspect import inspect
from onmoe.cli.commands.merge import merge
from onmoe.cli.commands.predict import predict
from onmoe.cli.commands.run import run
from onmoe.cli.commands.serve import serve
from onmoe.cli.options import with_groups
from onmoe.errors import TooManyClasses

app = typer.Typer(
    help="Learn from data streams with online mixtures of experts.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, predict, forecast, serve, inspect, merge):
    app.command()(with_groups(command))

# What to do about a `StreamError`, by the argument of `streams.read` that would help.
_ADVICE = {
    "day_first": "write dates as year-month-day, or pass --day-first or --month-first",
    "decimal": "pass --decimal . or --decimal ,",
    "encoding": "pass --encoding, for example cp1252 or utf-16",
    "folder": "or name its folder with --folder",
    "skip_bad_rows": "--skip-bad-rows skips such rows",
    "target": "pass --target",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if [*arguments] == ["--version"]:
        print(f"onmoe {__version__}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may be beyond the locale's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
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
    from onmoe.runtime.position import SourceChanged
    from streams import StreamError

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, StreamError) and error.option in _ADVICE:
        return f"{error.cause}; {_ADVICE[error.option]}"
    if isinstance(error, TooManyClasses):
        return f"{error.problem}; if it is a quantity, pass --task regression"
    if isinstance(error, SourceChanged):
        return f"{error}; pass --from-start to learn all of it as a new source"
    return str(error) or type(error).__name__


def _flush() -> None:
    """Leave nothing unwritten for Python to complain about as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
