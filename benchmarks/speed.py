"""The cost of a row (one prediction and one update) through every interface, beside the rivals."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks import command, data, overheads, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.moa import Moa
from benchmarks.rivals import FAST, ONMOE, PEERS, VOWPAL_WABBIT
from benchmarks.runner import Runner

MOA = {CLASSIFICATION: "moa-arf100", REGRESSION: "moa-soknl"}
OURS: dict[str, Runner] = {
    "onmoe dicts": ONMOE.through_dicts,
    "onmoe replay": ONMOE,
    "fast dicts": FAST.through_dicts,
    "fast replay": FAST,
}
CHEAP_PEERS = "river-linear", "river-ht", "vw"
# Forests get a shorter prefix: their trees are still small there, but Java is not yet at its best.
SLOW_SHARE = 10
MARKS = {
    "onmoe dicts": ("C3", "o"),
    "onmoe replay": ("C3", "*"),
    "fast dicts": ("C1", "o"),
    "fast replay": ("C1", "*"),
    "river-linear": ("C0", "s"),
    "river-ht": ("C0", "v"),
    "river-arf10": ("C0", "^"),
    "vw": ("C2", "P"),
    "moa-arf100": ("0.3", "^"),
    "moa-soknl": ("0.3", "D"),
}


def costs(stream: Stream, rows: int) -> command.Row:
    runners = OURS | {name: PEERS[name] for name in CHEAP_PEERS}
    row = {n: r.microseconds(stream[:rows]) for n, r in runners.items() if stream.task in r.tasks}
    for name in ["river-arf10", *([MOA[stream.task]] if Moa.python else [])]:
        row[name] = PEERS[name].microseconds(stream[: rows // SLOW_SHARE])
    return {"stream": stream.name, "task": stream.task, **row}


def errors(stream: Stream, shared: Path) -> command.Row:
    ours = {"onmoe": ONMOE.error(stream), "fast": FAST.error(stream)}
    return {**ours, **data.published_errors(shared, stream)}


def rivals(args: Namespace) -> None:
    streams = data.suite(args.shared, args.streams)
    title = f"µs a row on the first {args.rows:,} rows ({args.rows // SLOW_SHARE:,} for forests)"
    cost = command.table(title, [costs(stream, args.rows) for stream in streams])
    for ours, theirs, times in [
        ("onmoe dicts", "river-arf10", 5),
        *(("onmoe replay", name, 100) for name in MOA.values()),
        ("fast dicts", "river-linear", 2),
        ("fast dicts", "vw", 2),
        ("fast replay", "river-ht", 2),
    ]:
        if theirs not in cost:
            print(f"- **Not measured.** {ours} against {theirs}.")
            continue
        speed_up = (cost[theirs] / cost[ours]).dropna()
        target = f"{ours} {times}x faster than {theirs} ({_spread(speed_up)})"
        command.on_each(target, cost.stream[speed_up.index], speed_up >= times)
    speed_up = cost["river-linear"] / cost["onmoe dicts"]
    target = "onmoe dicts 2x faster than river-linear in the mean"
    command.verdict(target, scoring.mean_ratio(speed_up) >= 2, _spread(speed_up))

    error = pd.DataFrame([errors(stream, args.shared) for stream in streams])
    _fast_accuracy(error)
    plot(cost, error, args.plots / "error_against_cost.png")


def native_loop(args: Namespace) -> None:
    (stream,) = data.suite(args.shared, ["elec2"])
    ours, theirs = FAST.microseconds(stream), VOWPAL_WABBIT.native_microseconds(stream)
    row = {"fast replay": ours, "Vowpal Wabbit's own loop, from its cache": theirs}
    command.table("µs a row on all of elec2", [row])
    command.verdict("2x faster", theirs / ours >= 2, f"{theirs / ours:.2f}x")


def plot(cost: pd.DataFrame, error: pd.DataFrame, path: Path) -> None:
    """Error ratio against cost, each a geometric mean over a task's streams."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    best_peer = error.drop(columns=["onmoe", "fast"]).min(axis=1)
    marks = {}
    panels = figure.subplots(1, cost.task.nunique(), sharey=True, squeeze=False)[0]
    for axes, (task, timed) in zip(panels, cost.groupby("task"), strict=True):
        for name, microseconds in timed.select_dtypes("number").dropna(axis=1).items():
            ratios = error[name.split()[0]].combine(best_peer, scoring.error_ratio)[timed.index]
            point = scoring.mean_ratio(microseconds), scoring.mean_ratio(ratios)
            colour, marker = MARKS[name]
            marks[name] = axes.scatter(*point, 70, colour, marker=marker, zorder=3)
        axes.axhline(1, color="0.7", linestyle=":")
        axes.set(xscale="log", yscale="log", xlabel="µs a row", ylim=(0.35, 4.5))
        axes.set_title(f"{task.capitalize()}, {len(timed)} streams")
        axes.margins(x=0.15)
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_yticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
        axes.set_yticks([], minor=True)
    panels[0].set_ylabel("error over the best peer's on each stream")
    labels = [name.replace("fast", "onmoe .fast()") for name in marks]
    figure.legend(marks.values(), labels, loc="outside right upper", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    print(f"\nThe plot is {path}.")


def _fast_accuracy(error: pd.DataFrame) -> None:
    rows = []
    for peer in error.columns.intersection(CHEAP_PEERS):
        ratios = error["fast"].combine(error[peer], scoring.error_ratio).dropna()
        mean, wins = scoring.mean_ratio(ratios), (ratios < 1).sum()
        rows.append({"peer": peer, "mean error ratio": mean, "wins": wins, "of": len(ratios)})
    results = command.table("The error of .fast() over each peer's, on whole streams", rows)
    better = (results["mean error ratio"] < 1) & (results.wins > results.of / 2)
    command.on_each("More accurate in the mean and on most streams", results.peer, better)


def _spread(speed_ups: pd.Series) -> str:
    return f"mean {scoring.mean_ratio(speed_ups):.1f}x, least {speed_ups.min():.1f}x"


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "streams", "plots", "moa-python")
    parser.add_argument("--rows", type=int, default=15_000, help="the prefix that is timed")
    sections = {s.__name__: s for s in (rivals, native_loop, *overheads.SECTIONS)}
    command.run_sections(parser, sections, argv)


if __name__ == "__main__":
    main()
