"""What each part adds: the error of the model without it, on the suite, the field and hazards."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import command, data, drift, scoring
from benchmarks.data import TASKS
from benchmarks.field import data as field
from benchmarks.field import ours
from benchmarks.hazards import cases
from onmoe.core import layout
from onmoe.core.gates import routing
from onmoe.model.model import Model
from streams import scenarios

WHOLE = "nothing"
MOST_ROWS = 120_000  # Longer field streams are run only when they are named


@dataclasses.dataclass(frozen=True)
class Without:
    """Opinions that get no say, other parameters, and settings of the state by record and field."""

    opinions: tuple[str, ...] = ()
    parameters: Mapping[str, int] = dataclasses.field(default_factory=dict)
    settings: Mapping[tuple[str, str], float] = dataclasses.field(default_factory=dict)

    def applied_to(self, model: Any) -> Any:
        """A new model like this one, less the part."""
        usual = model.engine.settings
        without = tuple(
            name for name, _ in layout.seats_of(usual.head, True) if name in self.opinions
        )
        engine = Model(dataclasses.replace(usual, without=without, **self.parameters))
        for (record, name), value in self.settings.items():
            engine.state[record][name] = value
        return model.of(engine)

    def build(self, task: str, seed: int) -> Any:
        return self.applied_to(cases.default(task, seed))


def _each_member() -> dict[str, Without]:
    seats = [seat for head in layout.HEADS for seat in layout.seats_of(head, True)]
    return {
        layout.name_of(member): Without(tuple(name for name, owner in seats if owner is member))
        for member in layout.MEMBERS
    }


VARIANTS = {
    WHOLE: Without(),
    "gates, and all that needs them": Without(parameters={"experts": 0}),
    "density (random routes)": Without(settings={("routing", "search"): routing.RANDOM}),
    "hierarchy (flat search)": Without(settings={("routing", "search"): routing.FLAT}),
    "KBE's error term": Without(settings={("routed", "error_weight"): 0}),
    "stored concepts": Without(parameters={"concepts": 1}),
    **_each_member(),
}


def returning_concept(task: str, build: cases.Build, seed: int) -> float:
    """The error just after a concept returns, over the noise floor."""
    scenario = scenarios.recurring(task, seed=seed)  # type: ignore[arg-type]
    predictions = build(task, seed).replay(scenario.X, scenario.y)
    found = drift.measure(scenario, task, scoring.residuals(task, scenario.y, predictions) ** 2)
    return 1 + found[drift.EXCESS] / found["noise floor"]


HAZARDS = {
    "sorted by class": [cases.sorted_by_class],
    **{
        title: [partial(case, task) for task in TASKS]
        for title, case in {
            "sorted by a feature": cases.sorted_by_feature,
            "region back": cases.returning_region,
            "local drift": cases.local_drift,
            "concept back": returning_concept,
        }.items()
    },
}


def errors(variant: Without, suite: list[data.Stream], timed: list[field.Stream]) -> pd.Series:
    """By kind of stream, and stream."""
    found = {}
    for stream in suite:
        predictions = variant.build(stream.task, 1).replay(stream.X, stream.y)
        found[stream.task, stream.name] = cases.error(stream.task, predictions, stream.y)
    for table in timed:
        predictions = ours.replay(table, variant.applied_to(ours.build(table)))
        found[table.kind, table.name] = table.loss(predictions)
    return pd.Series(found)


def hazards(variant: Without, draws: int) -> dict[str, float]:
    return {
        title: np.mean([case(variant.build, seed) for case in both for seed in range(draws)])
        for title, both in HAZARDS.items()
    }


def ablate(args: Namespace) -> None:
    suite = [s for s in data.suite(args.shared) if not args.streams or s.name in args.streams]
    timed = [
        stream
        for stream in field.load(args.shared)
        if (stream.name in args.streams if args.streams else len(stream) <= MOST_ROWS)
    ]
    whole, rows = errors(VARIANTS[WHOLE], suite, timed), []
    for name in dict.fromkeys([WHOLE, *args.without]):
        found = whole if name == WHOLE else errors(VARIANTS[name], suite, timed)
        ratios = found.combine(whole, scoring.error_ratio)
        means = ratios.groupby(level=0, sort=False).agg(scoring.mean_ratio).map("{:.3f}".format)
        most = f"{ratios.idxmax()[1]} {ratios.max():.2f}" if ratios.max() > 1 else ""
        costs = {
            title: f"{cost:.2f}" for title, cost in hazards(VARIANTS[name], args.draws).items()
        }
        rows.append({"without": name, **means, "most on": most, **costs})
    command.table("Without each part", rows)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "streams")
    parser.add_argument("--without", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="PART")
    parser.add_argument("--draws", type=int, default=4, help="of each generated hazard")
    ablate(parser.parse_args(argv))


if __name__ == "__main__":
    main()
