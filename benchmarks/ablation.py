"""What each part adds: the error of the model without it, over the error of the whole model."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from onmoe.kernels import layout

from benchmarks import command, data, drift, scoring
from benchmarks.data import TASKS, Stream
from benchmarks.runner import PLAIN, Replay, Trial
from streams.scenarios import SCENARIOS


@dataclass
class Without(Replay):
    parts: tuple[int, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)

    def build(self, stream: Stream, trial: Trial = PLAIN, **settings: Any) -> Any:
        model = super().build(stream, trial, **self.settings)
        model._state["core"]["without"] = sum(1 << part for part in self.parts)
        return model


LATEST = layout.RECENT, layout.FOLLOWER
VARIANTS = {
    "nothing": Without(),
    "KBE's error term": Without(parts=(layout.ERROR_TERM,)),
    "density gates (random routes)": Without(parts=(layout.GATES,)),
    "hierarchy (flat search)": Without(parts=(layout.HIERARCHY,)),
    "routed experts, with their Gaussians": Without(settings={"experts": 0}),
    "routed nets": Without(parts=(layout.ROUTED,)),
    "class Gaussians": Without(parts=(layout.DENSITY,)),
    "tracker": Without(parts=(layout.TRACKER,)),
    "concept net": Without(parts=(layout.CONCEPT,)),
    "stored concepts (KBE in time)": Without(settings={"concepts": 1}),
    "linear member": Without(parts=(layout.LINEAR,)),
    "neighbours": Without(parts=(layout.NEAR, layout.NEIGHBOURS)),
    "recent labels": Without(parts=LATEST),
    "all but one net of 1,024 units": Without(fast=True, parts=LATEST, settings={"hidden": 1024}),
}
DRIFTS = {"local": "error", "recurring": drift.EXCESS, "returning_region": drift.BACK}


def measures(variant: Without, suite: list[Stream], seeds: int) -> pd.Series:
    found = {
        (stream.task, stream.name): command.over_seeds(partial(variant.error, stream), seeds)
        for stream in suite
    }
    for name, measure in DRIFTS.items():
        for task in TASKS:
            scenario = SCENARIOS[f"{name}_{task}"]()
            loss = drift.losses(variant, data.from_scenario(name, scenario), seeds)
            found[name.replace("_", " "), task] = drift.measure(scenario, task, loss)[measure]
    for stream in suite:
        found["time", stream.name] = variant.seconds(stream[:5000])
    return pd.Series(found)


def main(argv: list[str] | None = None) -> None:
    args = command.parser(__doc__, "streams", "seeds").parse_args(argv)
    suite = data.suite(args.shared, args.streams)
    results = {name: measures(variant, suite, args.seeds) for name, variant in VARIANTS.items()}
    whole, rows = results.pop("nothing"), []
    for name, found in results.items():
        ratios = found.combine(whole, scoring.error_ratio)
        means = ratios.groupby(level=0, sort=False).agg(scoring.mean_ratio)
        on_suite = ratios[ratios.index.isin(TASKS, level=0)]
        most = f"{on_suite.idxmax()[1]} {on_suite.max():.2f}"
        rows.append({"without": name, **means.map("{:.3f}".format), "most on": most})
    command.table("Over the whole model's: geometric means of ratios clipped to [1/4, 4]", rows)


if __name__ == "__main__":
    main()
