"""The report's charts of a run over time and of its columns, and what all charts share."""

from collections.abc import Hashable

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onmoe.report.text import printable
from onmoe.runtime.scoring.history import History
from onmoe.runtime.scoring.scores import BASE_RATE, NO_CHANGE, NOVEL, ONMOE

WIDTH, HALF_WIDTH = 10.0, 4.9
OWN, GREY = "#1f5fbf", "#8a8f98"
RIVALS = "#e07b22", "#2e9e6b"
_SHARES_SHOWN, _LEAST_WINDOW, _MOST_BARS = 120, 100, 10


def new_axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def colour(number: int) -> tuple[float, float, float, float]:
    """An expert's colour in every chart: tab20's strong ten first, then its pale ten."""
    return colormaps["tab20"](2 * (number % 10) + number // 10 % 2)


def learner_colours(names: list[str]) -> dict[str, str]:
    """Ours first, then any rivals, and one baseline."""
    rivals = [name for name in names if name not in (ONMOE, NO_CHANGE, BASE_RATE)]
    baseline = NO_CHANGE if NO_CHANGE in names else BASE_RATE
    return {ONMOE: OWN, **dict(zip(rivals, RIVALS, strict=False)), baseline: GREY}


def window(history: History) -> int:
    """The bins that a rolling mean takes in."""
    wanted = max(history.used // 40, -(-_LEAST_WINDOW // history.width))
    return max(1, min(wanted, history.used // 4))


def _over_rows(history: History, height: float, label: str, width: float = WIDTH) -> Axes:
    axes = new_axes(width, height)
    axes.set(xlabel="Row", ylabel=label, xlim=(history.first_row, history.ends[-1]))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(int(width * 0.8), integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return axes


def rolling(history: History, kind: str, classify: bool) -> Axes:
    """Each learner's "loss" or "log loss"."""
    label = "Log loss" if kind == "log loss" else "Wrong labels" if classify else "RMSE"
    axes, settled = _over_rows(history, 3.0, label), []
    for name, shade in learner_colours(history.of_kind(kind)).items():
        curve = history.rolling((kind, name), window(history)) ** (1 if classify else 0.5)
        style = {"linewidth": 2, "zorder": 3} if name == ONMOE else {"linewidth": 1.2}
        axes.plot(history.ends, curve, color=shade, label=name, **style)
        later = curve[np.isfinite(curve)][window(history) :]
        settled += [later.max() if name == ONMOE else np.median(later)] if len(later) else []
    if classify and kind == "loss":
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    # The first rows, or a rival that diverges, must not flatten the curves that matter.
    ceiling = 2 * max(settled[:1] + settled[-1:], default=0) or np.inf
    axes.set_ylim(0, min(axes.get_ylim()[1], ceiling))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    axes.grid(axis="y")
    return axes


def in_charge(history: History, kind: str) -> Axes:
    """The share of rows that each expert or concept served."""
    axes = _over_rows(history, 2.6 if kind == "expert" else 1.7, "Share of rows")
    numbers = sorted(history.of_kind(kind))
    stride = -(-history.used // _SHARES_SHOWN)
    stride = max(stride, min(-(-_LEAST_WINDOW // history.width), history.used // 10))
    starts = np.arange(0, history.used, stride)
    counts = np.array([np.add.reduceat(history.sums[kind, n], starts) for n in numbers])
    # Where only a sample of the rows was assessed, each step lasts until the next that has any.
    starts, counts = starts[counts.any(axis=0)], counts[:, counts.any(axis=0)]
    shares = counts / counts.sum(axis=0)
    edges = [*(history.ends[starts] - history.width), history.ends[-1]]
    axes.stackplot(
        edges,
        np.pad(shares, [(0, 0), (0, 1)], "edge"),
        colors=[colour(n) for n in numbers],
        labels=numbers,
        step="post",
        linewidth=0,
    )
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if len(numbers) <= 20:
        spacing = {"handlelength": 0.8, "handletextpad": 0.3, "columnspacing": 0.9}
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=20, borderaxespad=0, **spacing)
    return axes


def _draw_share(axes: Axes, history: History, curve: np.ndarray, usual: float) -> None:
    axes.axhline(usual, color=GREY, linestyle="--", linewidth=1)
    is_known = np.isfinite(curve)
    axes.plot(history.ends[is_known], curve[is_known], color=OWN)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(axis="y")


def coverage(history: History, level: float) -> Axes:
    curve = history.rolling("covered", window(history), "bounded")
    axes = _over_rows(history, 4.2, "Targets inside their interval", HALF_WIDTH)
    _draw_share(axes, history, curve, level)
    axes.set_ylim(min(level - 0.15, np.nanpercentile(curve, 5)), 1.005)
    return axes


def novelty(history: History) -> Axes:
    curve = history.rolling("novel", window(history), "assessed")
    axes = _over_rows(history, 1.9, "Share of rows")
    _draw_share(axes, history, curve, 1 - NOVEL)
    axes.set_ylim(0, max(0.05, 1.05 * np.nanmax(curve)))
    return axes


def bars(sizes: dict[Hashable, float], label: str, usual: float | None = None) -> Axes:
    """The largest of some columns' sizes. Without a `usual` one, they are shares."""
    shown = list(sizes.items())[:_MOST_BARS]
    axes = new_axes(HALF_WIDTH, 0.7 + 0.22 * max(len(shown), 3))
    axes.barh(range(len(shown)), [size for _, size in shown], 0.7, color=OWN)
    axes.set_yticks(range(len(shown)), [printable(name, 28) for name, _ in shown])
    axes.set(xlabel=label, ylim=(max(len(shown), 3) - 0.5, -0.5))
    if usual is None:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    else:
        axes.axvline(usual, color=GREY, linestyle="--", linewidth=1)
        axes.set_xlim(0, 1)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return axes
