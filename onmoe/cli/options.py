"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(help: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    if names:  # Only flags are named here, and they take no value.
        settings.setdefault("metavar", " ")
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


def _reading(help: str, *names: str, **settings: Any) -> Any:
    return option(help, *names, panel="Reading", **settings)


Source = Annotated[
    str, typer.Argument(help="A file, a quoted glob, a catalogue name, or - for standard input.")
]
ModelFile = Annotated[Path, typer.Argument(help="A saved model.")]
Json = Annotated[bool, option("Print the result as one JSON object.", "--json")]

Drop = Annotated[
    list[str] | None, _reading("Columns to leave out, joined by commas.", metavar="COLUMNS")
]
SkipBadRows = Annotated[bool, _reading("Count bad rows instead of stopping.", "--skip-bad-rows")]
Header = Annotated[
    bool | None, _reading("Whether the first row holds names.", "--header/--no-header")
]
DayFirst = Annotated[bool | None, _reading("How to read 01/02/2024.", "--day-first/--month-first")]
Decimal = Annotated[str | None, _reading("The decimal mark: a dot or a comma.", metavar="MARK")]
Encoding = Annotated[str, _reading("The text's encoding, such as cp1252.", metavar="NAME")]
Missing = Annotated[
    list[str] | None, _reading("A value that stands for none; may be repeated.", metavar="VALUE")
]
Categorical = Annotated[
    list[str] | None, _reading("Columns of names or codes, joined by commas.", metavar="COLUMNS")
]
Sheet = Annotated[str | None, _reading("A workbook's sheet; by default the first.", metavar="NAME")]
Folder = Annotated[Path | None, _reading("Where catalogue files lie.", metavar="FOLDER")]

Predictions = Annotated[
    str | None,
    option(
        "Write each row's prediction here; - is standard output.", panel="Output", metavar="FILE"
    ),
]
Format = Annotated[
    Literal["csv", "jsonl"] | None,
    option("For predictions. By default the suffix decides; a pipe gets jsonl.", panel="Output"),
]
Probabilities = Annotated[
    bool, option("Add a classifier's probabilities.", "--probabilities", panel="Output")
]
Intervals = Annotated[bool, option("Add a regressor's intervals.", "--intervals", panel="Output")]
