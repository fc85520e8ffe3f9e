"""What the two papers' benchmark commands share."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

import streams


def parser(doc: str | None, sets: Iterable[str], rows: Sequence[str]) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=doc)
    options.add_argument("shared", type=Path, help="the folder that holds originals/")
    options.add_argument("--sets", nargs="+", choices=list(sets), help="default: all")
    options.add_argument("--only", nargs="+", choices=rows, default=rows, help="rows to measure")
    options.add_argument("--quick", action="store_true", help="a small run; not the protocol")
    return options


def load(*paths: Path) -> tuple[pd.DataFrame, pd.Series]:
    """The rows of these files, one after another."""
    xs, ys = zip(*(pair for path in paths for pair in streams.read(path)), strict=True)
    return pd.DataFrame(xs), pd.Series(ys)


def show(title: str, columns: Sequence[object], rows: dict[str, Sequence[str]]) -> None:
    """Print a Markdown table."""
    lines = [["", *map(str, columns)], *([name, *cells] for name, cells in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)
