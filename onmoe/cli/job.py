"""What `onmoe run` was asked to do."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from onmoe.cli.session import Model

Task = Literal["classification", "regression"]


@dataclass
class Job:
    source: str
    target: str | None
    task: Task | None
    seed: int | None
    delay: int | None
    fast: bool
    compare: bool
    resume: Path | None
    from_start: bool
    workers: int | None
    scheduler: str | None
    json: bool
    predictions: str | None
    format: str | None
    probabilities: bool
    intervals: bool
    save: Path | None
    checkpoint: float
    report: Path | None
    drop: list[str] | None
    skip_bad_rows: bool
    header: bool | None
    day_first: bool | None
    decimal: str | None
    encoding: str
    missing: list[str] | None
    categorical: list[str] | None
    sheet: str | None
    folder: Path | None

    def __post_init__(self) -> None:
        if self.compare and self.resume:
            raise ValueError("--compare cannot go with --resume: river's learners are not saved")
        if self.from_start and not self.resume:
            raise ValueError("--from-start needs --resume")

    @property
    def implied_task(self) -> Task | None:
        return "classification" if self.probabilities else "regression" if self.intervals else None

    @property
    def reading(self) -> dict[str, Any]:
        return reading(vars(self))

    def new_model(self, task: Task | None) -> "Model":
        from onmoe import MoEClassifier, MoERegressor

        kind: Any = MoEClassifier if task == "classification" else MoERegressor
        return (kind.fast if self.fast else kind)(seed=self.seed or 0, delay=self.delay or 0)

    def check_agrees_with(self, model: "Model", task: str) -> None:
        """A resumed model keeps its settings."""
        for name, saved in {"task": task, "seed": model.seed, "delay": model.delay}.items():
            if getattr(self, name) not in (None, saved):
                raise ValueError(f"--{name} cannot change on --resume: {self.resume} has {saved}")
        if self.fast and model.memory:
            raise ValueError(f"--fast cannot change on --resume: {self.resume} was made without it")


def reading(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments for `streams.read` among a command's options."""
    single = "skip_bad_rows", "header", "day_first", "decimal", "encoding", "sheet", "folder"
    repeated = {name: options[name] or [] for name in ("drop", "categorical")}
    # Commas join values, except in one number such as -99,9.
    values = (re.findall(r"^-?\d+,\d+$|[^,]+", given) for given in options["missing"] or ())
    missing = [value for some in values for value in some]
    return {name: options[name] for name in single} | repeated | {"missing": missing}


def check_margins(task: str, probabilities: bool, intervals: bool) -> None:
    if probabilities and task == "regression":
        raise ValueError("--probabilities is for classification; regression has --intervals")
    if intervals and task == "classification":
        raise ValueError("--intervals is for regression; classification has --probabilities")
