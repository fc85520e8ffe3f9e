"""The options that several commands share, in groups."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from onmoe.runtime.answers import Wanted

Task = Literal["classification", "regression"]
Source = Annotated[
    str, typer.Argument(help="A file, a quoted glob, a catalogue name, or - for standard input.")
]
ModelFile = Annotated[Path, typer.Argument(help="A saved model.")]


def option(help: str, metavar: str | None = None, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, **more)


def flag(help: str, names: str, panel: str | None = None) -> Any:
    return typer.Option(names, help=help, metavar=" ", rich_help_panel=panel)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each parameter that is a dataclass spread into options for typer."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }

    @functools.wraps(command, assigned=["__name__", "__doc__"])
    def spread(**given: Any) -> None:
        built = {
            name: group(
                **{field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**built, **given)

    parameters = [
        inner.replace(kind=inner.KEYWORD_ONLY)
        for name, outer in own.items()
        for inner in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [outer]
        )
    ]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del spread.__wrapped__
    return spread


def _delay(text: str | None) -> Any:
    if text and text.startswith("-"):
        raise typer.BadParameter("it must not be negative.")
    return int(text) if text and text.isdecimal() else text


def _levels(text: str | None) -> tuple[float, ...]:
    try:
        levels = tuple(dict.fromkeys(map(float, text.split(",")))) if text else ()
    except ValueError:
        levels = (0,)
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"--quantiles takes levels between 0 and 1, as in 0.1,0.9, not {text}")
    return levels


Json = Annotated[bool, flag("Print the result as one JSON object.", "--json")]
Target = Annotated[
    str | None, option("The label's column; by default target, label, class or the last.", "COLUMN")
]
Checkpoint = Annotated[
    float, option("Seconds between checkpoints.", "SECONDS", "Output", min=0.01, max=1e6)
]
Probabilities = Annotated[bool, flag("Add each class's probability.", "--probabilities", "Output")]
Quantiles = Annotated[
    str | None, option("Add a regressor's quantiles, such as 0.1,0.5,0.9.", "LEVELS", "Output")
]
Categorical = Annotated[
    list[str] | None, option("Columns of names or codes, joined by commas.", "COLUMNS", "Reading")
]


@dataclass
class Learning:
    """A model's parameters. None leaves one to a saved model, or at its default."""

    task: Annotated[Task | None, option("classification or regression.", "NAME", "Model")] = None
    time: Annotated[str | None, option("The column that is the clock.", "COLUMN", "Model")] = None
    delay: Annotated[
        str | None,
        option(
            "How late labels come: rows, or with --time such as 7d.",
            "N|7d",
            "Model",
            callback=_delay,
        ),
    ] = None
    series: Annotated[
        list[str] | None, option("The columns that name a series.", "COLUMNS", "Model")
    ] = None
    timeout: Annotated[
        str | None, option("How long an event may wait for its label.", "7d", "Model")
    ] = None
    timeout_label: Annotated[
        str | None, option("The label of an event that waits so long.", "LABEL", "Model")
    ] = None
    fast: Annotated[bool, flag("Use the cheapest configuration.", "--fast", "Model")] = False
    seed: Annotated[int | None, option("The model's seed; 0 by default.", "N", "Model")] = None


@dataclass
class Reading:
    """Arguments of `streams.read`."""

    id: Annotated[
        str | None, option("The column of event ids, copied to the output.", "COLUMN", "Reading")
    ] = None
    drop: Annotated[
        list[str] | None, option("Columns to leave out, joined by commas.", "COLUMNS", "Reading")
    ] = None
    categorical: Categorical = None
    missing: Annotated[
        list[str] | None,
        option("A value that stands for none; may be repeated.", "VALUE", "Reading"),
    ] = None
    skip_bad_rows: Annotated[
        bool, flag("Count bad rows instead of stopping.", "--skip-bad-rows", "Reading")
    ] = False
    header: Annotated[
        bool | None, flag("Whether the first row holds names.", "--header/--no-header", "Reading")
    ] = None
    day_first: Annotated[
        bool | None, flag("How to read 01/02/2024.", "--day-first/--month-first", "Reading")
    ] = None
    decimal: Annotated[
        str | None, option("The decimal mark: a dot or a comma.", "MARK", "Reading")
    ] = None
    encoding: Annotated[str, option("The text's encoding, such as cp1252.", "NAME", "Reading")] = (
        "utf-8"
    )
    sheet: Annotated[
        str | None, option("A workbook's sheet; by default the first.", "NAME", "Reading")
    ] = None
    folder: Annotated[Path | None, option("Where catalogue files lie.", "FOLDER", "Reading")] = None

    @property
    def arguments(self) -> dict[str, Any]:
        # Commas join values, except in one number such as -99,9.
        values = (re.findall(r"^-?\d+,\d+$|[^,]+", given) for given in self.missing or ())
        lists = {"drop": self.drop or [], "categorical": self.categorical or []}
        return vars(self) | lists | {"missing": [value for some in values for value in some]}


@dataclass
class Output:
    """Where predictions go, and what goes with a regressor's."""

    predictions: Annotated[
        str | None, option("Write each prediction here; - is standard output.", "FILE", "Output")
    ] = None
    format: Annotated[
        Literal["csv", "jsonl"] | None,
        option("By default the suffix decides; a pipe gets jsonl.", panel="Output"),
    ] = None
    intervals: Annotated[bool, flag("Add a regressor's intervals.", "--intervals", "Output")] = (
        False
    )
    quantiles: Quantiles = None

    def wanted(self, task: str, probabilities: bool = False) -> "Wanted":
        from onmoe.runtime.answers import Wanted

        if probabilities and task == "regression":
            raise ValueError("--probabilities is for classification; regression has --intervals")
        if (self.intervals or self.quantiles) and task == "classification":
            name = "--intervals" if self.intervals else "--quantiles"
            raise ValueError(f"{name} is for regression; classification has --probabilities")
        return Wanted(probabilities, self.intervals, _levels(self.quantiles))
