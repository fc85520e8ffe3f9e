"""onmoe on streams with IDs, late labels or many series, beside the pipelines used on them."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks import command
from benchmarks.field import accuracy, ahead, quantiles, rivals, speed

SECTIONS = (
    accuracy.peers,
    accuracy.events,
    accuracy.series,
    ahead.totals,
    quantiles.quantiles,
    speed.speed,
)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.field", description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that has field/, or field/ itself")
    parser.add_argument("--streams", nargs="+", metavar="NAME", help="only these streams")
    parser.add_argument(
        "--refits", nargs="+", type=int, default=rivals.REFITS, help="how often trees are refitted"
    )
    parser.add_argument("--rows", type=int, default=100_000, help="the prefix timed through dicts")
    command.run_sections(parser, {section.__name__: section for section in SECTIONS}, argv)


if __name__ == "__main__":
    main()
