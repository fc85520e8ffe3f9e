"""What the benchmark commands share: their arguments, Markdown tables and verdicts."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import scoring
from benchmarks.moa import CAPYMOA, Moa
from benchmarks.runner import Trial

Row = dict[str, Any]

_OPTIONS: dict[str, dict[str, Any]] = {
    "streams": {"nargs": "+", "metavar": "NAME", "help": "only these streams"},
    "seeds": {"type": int, "default": 3, "help": "onmoe's scores are means over this many seeds"},
    "plots": {"type": Path, "default": Path("build/plots"), "help": "the folder for plots"},
    "moa-python": {"type": Path, "help": f"a Python that has capymoa=={CAPYMOA}, to run MOA"},
}


def parser(description: str | None, *options: str, data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument(
            "shared", type=Path, help="the folder that has suite/, field/ and originals/"
        )
    else:
        parser.add_argument("shared", nargs="?", help="not read: these streams are generated")
    for option in options:
        parser.add_argument(f"--{option}", **_OPTIONS[option])
    return parser


def run_sections(
    parser: argparse.ArgumentParser,
    sections: Mapping[str, Callable[[argparse.Namespace], None]],
    argv: list[str] | None,
) -> None:
    parser.add_argument(
        "--only", nargs="+", choices=sections, default=sections, help="the sections to run"
    )
    args = parser.parse_args(argv)
    Moa.python = getattr(args, "moa_python", None)
    for name in args.only:
        sections[name](args)


def over_seeds(measure: Callable[[Trial], float], seeds: int, **trial: Any) -> float:
    return float(np.mean([measure(Trial(seed=seed, **trial)) for seed in range(1, seeds + 1)]))


def table(title: str, rows: Iterable[Row] | pd.DataFrame) -> pd.DataFrame:
    """Print the rows as a Markdown table, and return them."""
    frame = pd.DataFrame(rows)
    if not frame.empty:
        lines = [frame.columns, ["---"] * frame.shape[1], *frame.map(_cell).to_numpy()]
        print(f"\n### {title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n")
        print(flush=True)
    return frame


def verdict(target: str, met: bool, measured: str) -> None:
    print(f"- **{'Met' if met else 'Missed'}.** {target}: {measured}.", flush=True)


def not_measured(what: str, why: str) -> None:
    print(f"- **Not measured.** {what}: {why}.", flush=True)


def at_most(target: str, value: float, limit: float) -> None:
    verdict(f"{target} at most {_cell(limit)}", value <= limit, _cell(value))


def on_each(target: str, names: pd.Series, met: pd.Series) -> None:
    """The verdict on a target that every named row has to meet."""
    misses = "" if met.all() else f", not on {', '.join(names[~met])}"
    verdict(target, bool(met.all()), f"on {met.sum()} of {len(met)}{misses}")


def mean_ratios(results: pd.DataFrame, limits: Mapping[str, float]) -> None:
    for task, ratios in results.groupby("task")["error ratio"]:
        at_most(f"Mean error ratio in {task}", scoring.mean_ratio(ratios), limits[task])


def mean_speed_up(what: str, speed_ups: pd.Series, times: float) -> None:
    mean = scoring.mean_ratio(speed_ups)
    verdict(f"{what}, {times:g} times as fast in the mean", mean >= times, f"{mean:.2f}")


def spread(speed_ups: pd.Series) -> Row:
    """Of speed-ups that are indexed by stream."""
    mean = scoring.mean_ratio(speed_ups)
    return {"mean speed-up": mean, "least": speed_ups.min(), "least on": speed_ups.idxmin()}


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | int):
        return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e9 else f"{value:.4g}"
    return str(value)
