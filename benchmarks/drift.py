"""Run river learners over the drift scenarios: error, recovery and returning concepts.

To add your own, pass --learners onmoe my_module:my_function, where the function takes no
arguments and returns a new river classifier or regressor.
"""

from __future__ import annotations

import pkgutil
from argparse import ArgumentTypeError
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from river import base

from benchmarks import command, data, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.rivals import RIVALS
from benchmarks.runner import Replay, RowLoop, Runner, Trial
from streams.scenarios import SCENARIOS, Scenario

WINDOW = 200
SPILL_ROWS = 2_000
EXCESS, SPILL = "excess after a return", "rise elsewhere"
LEFT, BACK = "region before it left", "region once back"


def learner(name: str) -> tuple[str, Runner]:
    """A rival by its name, or the user's learner given as module:callable."""
    if name in RIVALS:
        return name, RIVALS[name]
    try:
        build = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        hint = f"give module:callable or one of {', '.join(RIVALS)}"
        raise ArgumentTypeError(f"cannot import {name} ({error}); {hint}") from error
    if not callable(build) or not isinstance(model := build(), base.Classifier | base.Regressor):
        raise ArgumentTypeError(f"{name}() must return a river classifier or regressor")
    task = CLASSIFICATION if isinstance(model, base.Classifier) else REGRESSION
    return name, RowLoop(lambda *_: build(), (task,), cache=False)


def suits(runner: Runner, stream: Stream) -> bool:
    if stream.task not in runner.tasks:
        return False
    if stream.task == CLASSIFICATION and isinstance(runner, RowLoop):
        return len(set(stream.y)) <= 2 or runner.build(stream, Trial())._multiclass
    return True


def losses(runner: Runner, stream: Stream, seeds: int) -> np.ndarray:
    """Each row's 0/1 or squared loss. For onmoe it is the mean over seeds."""
    trials = [Trial(seed=1 + i) for i in range(seeds if isinstance(runner, Replay) else 1)]
    return np.mean([runner.residuals(stream, trial) ** 2 for trial in trials], axis=0)


def measure(
    scenario: Scenario, task: str, loss: np.ndarray, control_loss: np.ndarray | None = None
) -> command.Row:
    def error(loss: np.ndarray) -> float:
        return float(scoring.error_of_loss(task, loss.mean()))

    ideal = scoring.residuals(task, scenario.y, scenario.ideal) ** 2
    # Swapping these rows' noise for the average keeps a run of bad luck from looking like drift.
    steady = loss - ideal + ideal.mean()
    row = {
        "error": error(loss),
        "noise floor": error(ideal),
        "rows to recover": np.median(scoring.recovery_times(steady, scenario.changes, WINDOW)),
    }
    if scenario.region is None and scenario.returns:
        after = np.concatenate([np.arange(len(loss))[r : r + WINDOW] for r in scenario.returns])
        row[EXCESS] = error(loss[after]) - error(ideal[after])
    if scenario.region is not None and scenario.returns:
        inside = np.flatnonzero(scenario.region)
        row[LEFT] = error(steady[inside[inside < scenario.returns[0]][-WINDOW:]])
        row[BACK] = error(steady[inside[inside >= scenario.returns[0]][:WINDOW]])
    if scenario.region is not None and control_loss is not None:
        start = scenario.changes[0]
        elsewhere = start + np.flatnonzero(~scenario.region[start : start + SPILL_ROWS])
        row[SPILL] = error(loss[elsewhere]) / error(control_loss[elsewhere]) - 1
    return row


def plot(stream: Stream, scenario: Scenario, losses: dict[str, np.ndarray], folder: Path) -> None:
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    axes = figure.subplots(subplot_kw={"title": stream.name.replace("_", " "), "xlabel": "row"})
    for change in scenario.changes:
        marker = axes.axvline(change, color="0.8", linewidth=0.8)
    marker.set_label("change")
    tops = []
    for i, (name, loss) in enumerate(losses.items()):
        curve = scoring.error_of_loss(stream.task, scoring.rolling_mean(loss, WINDOW))
        axes.plot(np.arange(len(curve)) + WINDOW, curve, label=name, linewidth=1, zorder=99 - i)
        tops.append(curve[WINDOW:].max())  # The first rows' error would flatten the rest
    ideal = scoring.error(stream.task, scoring.residuals(stream.task, scenario.y, scenario.ideal))
    axes.axhline(ideal, color="black", linestyle=":", label="noise floor")
    unit = "RMSE" if stream.task == REGRESSION else "error in %"
    axes.set(ylabel=f"{unit}, last {WINDOW} rows", xlim=(0, len(stream)), ylim=(0, 1.1 * max(tops)))
    figure.legend(loc="outside right upper", frameon=False)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{stream.name}.png", dpi=120)


def report(results: pd.DataFrame) -> None:
    """The first learner's recovery is shown. Regions need many draws, which the hazards make."""
    first = results[results.learner == results.learner[0]].set_index("scenario")
    recovery = first["rows to recover"].replace(np.inf, "never")
    floors = results.groupby("scenario")["noise floor"].first()
    command.table(
        "Drift scenarios", _by_learner(results, "error").join([floors, recovery]).reset_index()
    )
    if EXCESS not in results:
        return
    excess = _by_learner(results.dropna(subset=EXCESS), EXCESS)
    command.table("A concept returns", excess.reset_index())
    if "onmoe" in excess and (rivers := excess.filter(regex="^river-")).size:
        is_met = excess.onmoe <= rivers.min(axis=1) / 3
        command.on_each("At most a third of the best river learner's", is_met.index, is_met)


def _by_learner(results: pd.DataFrame, column: str) -> pd.DataFrame:
    return results.pivot_table(column, "scenario", "learner", sort=False)


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "seeds", "plots", data=False)
    usual = [learner(name) for name in ("onmoe", "river-arf10", "river-ht", "river-linear")]
    parser.add_argument("--learners", nargs="+", type=learner, default=usual, metavar="LEARNER")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    args = parser.parse_args(argv)
    rows = []
    for name in args.scenarios:
        scenario = SCENARIOS[name]()
        stream = data.from_scenario(name, scenario)
        curves = {}
        for label, runner in args.learners:
            if suits(runner, stream):
                curves[label] = losses(runner, stream, args.seeds)
                measures = measure(scenario, stream.task, curves[label])
                rows.append({"scenario": name, "learner": label, **measures})
        if curves:
            plot(stream, scenario, curves, args.plots)
    if not rows:
        parser.error("none of these learners suits the task of these scenarios")
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
