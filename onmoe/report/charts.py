"""The report's charts of a run over time, and of its confidence."""

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onmoe.report.history import History

WIDTH, HALF_WIDTH = 10.0, 4.9
OWN, GREY = "#1f5fbf", "#8a8f98"
_RIVALS = "#e07b22", "#2e9e6b"
_SHARES_SHOWN, _LEAST_WINDOW = 120, 100


def new_axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def colour(number: int) -> tuple[float, float, float, float]:
    """An expert's colour in every chart: tab20's strong ten first, then its pale ten."""
    return colormaps["tab20"](2 * (number % 10) + number // 10 % 2)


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


def rolling_error(history: History, classify: bool) -> Axes:
    axes = _over_rows(history, 3.0, "Wrong labels" if classify else "RMSE")
    own, *rivals, baseline = history.of_kind("loss")
    colours = {own: OWN, **dict(zip(rivals, _RIVALS, strict=False)), baseline: GREY}
    settled = []
    for name, shade in colours.items():
        curve = history.rolling(("loss", name), window(history)) ** (1 if classify else 0.5)
        style = {"linewidth": 2, "zorder": 3} if name == own else {"linewidth": 1.2}
        axes.plot(history.ends, curve, color=shade, label=name, **style)
        later = curve[np.isfinite(curve)][window(history) :]
        settled += [later.max() if name == own else np.median(later)] if len(later) else []
    if classify:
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
    shares = counts / np.maximum(counts.sum(axis=0), 1)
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


def calibration(history: History) -> Axes:
    axes = new_axes(HALF_WIDTH, 4.2)
    rows, confidence, right = history.calibration[:, history.calibration[0] > 0]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(confidence / rows, right / rows, color=OWN, linewidth=1)
    areas = 8 + 300 * rows / rows.sum()
    axes.scatter(confidence / rows, right / rows, areas, color=OWN, clip_on=False, zorder=3)
    axes.set(xlabel="Probability given to the prediction", ylabel="Predictions that were right")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set(xlim=(0, 1.03), ylim=(0, 1.03))
    axes.grid()
    return axes


def coverage(history: History, level: float) -> Axes:
    axes = _over_rows(history, 4.2, "Targets inside their interval", HALF_WIDTH)
    axes.axhline(level, color=GREY, linestyle="--", linewidth=1)
    curve = history.rolling("covered", window(history))
    axes.plot(history.ends, curve, color=OWN)
    axes.set_ylim(min(level - 0.15, np.nanpercentile(curve, 5)), 1.005)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(axis="y")
    return axes
