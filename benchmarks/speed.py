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
from benchmarks.release import release
from benchmarks.rivals import FAST, ONMOE, PEERS, VOWPAL_WABBIT
from benchmarks.runner import Runner

OURS: dict[str, Runner] = {
    "onmoe dicts": ONMOE.through_dicts,
    "onmoe replay": ONMOE,
    "fast dicts": FAST.through_dicts,
    "fast replay": FAST,
}
TIMED_PEERS = "river-linear", "river-ht", "vw", "river-arf10"
# Ours, theirs, and the least speed-up that is the target on every stream
PAIRS = [
    ("onmoe dicts", "river-arf10", 5),
    ("onmoe replay", "river-arf10", 5),
    ("onmoe dicts", "river-linear", None),
    ("fast dicts", "river-linear", None),
    ("fast dicts", "vw", 2),
    ("fast replay", "river-ht", None),
]
MOA = {CLASSIFICATION: "moa-arf100", REGRESSION: "moa-soknl"}
MOA_STREAMS = "elec2", "weather", "bike"
MARKS = {
    "onmoe dicts": ("C3", "o"),
    "onmoe replay": ("C3", "*"),
    "fast dicts": ("C1", "o"),
    "fast replay": ("C1", "*"),
    "river-linear": ("C0", "s"),
    "river-ht": ("C0", "v"),
    "river-arf10": ("C0", "^"),
    "vw": ("C2", "P"),
}


def costs(stream: Stream) -> command.Row:
    runners = OURS | {name: PEERS[name] for name in TIMED_PEERS}
    row = {name: r.microseconds(stream) for name, r in runners.items() if stream.task in r.tasks}
    return {"stream": stream.name, "task": stream.task, **row}


def errors(stream: Stream, shared: Path) -> command.Row:
    ours = {"onmoe": ONMOE.error(stream), "fast": FAST.error(stream)}
    return {**ours, **data.published_errors(shared, stream)}


def rivals(args: Namespace) -> None:
    streams = data.suite(args.shared, args.streams)
    cost = command.table("µs a row on the suite", [costs(s[: args.rows]) for s in streams])
    error = pd.DataFrame([errors(stream, args.shared) for stream in streams])
    rows, targets, by_stream = [], [], cost.set_index("stream")
    for ours, theirs, least in (pair for pair in PAIRS if pair[1] in cost):
        speed_ups = (by_stream[theirs] / by_stream[ours]).dropna()
        ratios = error[ours.split()[0]].combine(error[theirs], scoring.error_ratio).dropna()
        row = {"onmoe": ours, "µs": scoring.mean_ratio(by_stream[ours][speed_ups.index])}
        row |= {"against": theirs, **command.spread(speed_ups)}
        rows.append(row | {"error over theirs": scoring.mean_ratio(ratios)})
        if least:
            targets.append((f"{ours}, {least} times as fast as {theirs}", speed_ups >= least))
    command.table("Against stream learners", rows)
    for target, met in targets:
        command.on_each(target, met.index, met)
    plot(cost, error, args.plots / "error_against_cost.png")


def native_loop(args: Namespace) -> None:
    rows = []
    for stream in data.suite(args.shared, args.streams):
        ours, theirs = FAST.microseconds(stream), VOWPAL_WABBIT.native_microseconds(stream)
        rows.append({"stream": stream.name, "fast replay": ours, "Vowpal Wabbit": theirs})
    cost = pd.DataFrame(rows).set_index("stream")
    speed_ups = cost["Vowpal Wabbit"] / cost["fast replay"]
    row = {**cost.agg(scoring.mean_ratio), **command.spread(speed_ups)}
    command.table("Against Vowpal Wabbit's native loop", [row])
    command.mean_speed_up("`.fast()`", speed_ups, 2)


def moa(args: Namespace) -> None:
    if Moa.python is None:
        command.not_measured("MOA", "it needs --moa-python")
        return
    rows = []
    for stream in data.suite(args.shared, args.streams or MOA_STREAMS):
        prefix, peer = stream[: args.moa_rows], MOA[stream.task]
        ours, theirs = ONMOE.microseconds(prefix), PEERS[peer].microseconds(prefix)
        row = {"stream": stream.name, "rows": len(prefix), "`replay`": ours, "peer": peer}
        rows.append(row | {"its µs": theirs, "speed-up": theirs / ours})
    command.table("Against MOA", rows)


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


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "streams", "plots", "moa-python")
    parser.add_argument("--rows", type=int, default=10_000, help="the prefix that is timed")
    parser.add_argument("--moa-rows", type=int, default=20_000, help="the same for MOA")
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    sections = {s.__name__: s for s in (rivals, native_loop, moa, release, *overheads.SECTIONS)}
    command.run_sections(parser, sections, argv)


if __name__ == "__main__":
    main()
