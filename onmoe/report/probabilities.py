"""The report's charts of a classifier's probabilities."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from onmoe.report.charts import GREY, HALF_WIDTH, OWN, learner_colours, new_axes
from onmoe.runtime.scoring.history import History
from onmoe.runtime.scoring.scores import BASE_RATE, NO_CHANGE, ONMOE, RANK_SHARES, Scores

RARE = 0.2  # Below this share of the rows, a class needs logarithmic axes.
_DOTS, _MOST_POINTS = 10, 400


def _square(x: str, y: str) -> Axes:
    axes = new_axes(HALF_WIDTH, 4.2)
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1.03), ylim=(0, 1.03))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid()
    return axes


def calibration(history: History) -> Axes:
    """Of the predicted class."""
    axes = _square("Probability given to the prediction", "Predictions that were right")
    rows, confidence, right = history.calibration[:, history.calibration[0] > 0]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(confidence / rows, right / rows, color=OWN, linewidth=1)
    areas = 8 + 300 * rows / rows.sum()
    axes.scatter(confidence / rows, right / rows, areas, color=OWN, clip_on=False, zorder=3)
    return axes


def rate(scores: Scores) -> float:
    """The share of rows that are of the sought one of two classes."""
    others, sought = (rows.sum() for rows in scores.ranked(ONMOE))
    return float(sought / max(sought + others, 1))


def rare_calibration(scores: Scores, name: str) -> Axes:
    """Of a rare class. Each dot holds about as many of its rows, so all are about as sure."""
    axes, (others, sought) = (
        _square(f"Probability given to {name}", f"Rows that were {name}"),
        scores.ranked(ONMOE),
    )
    dots = (sought.cumsum() - sought) * min(_DOTS, max(sought.sum() // 5, 1)) // sought.sum()
    dots = np.unique(dots.clip(max=dots[sought > 0].max()), return_inverse=True)[1]
    weights = others + sought, sought, (others + sought) * RANK_SHARES
    rows, found, expected = (np.bincount(dots, weight) for weight in weights)
    given, share = expected / rows, found / rows
    lowest = min(given.min(), share.min()) / 2
    axes.set(xscale="log", yscale="log", xlim=(lowest, 1.2), ylim=(lowest, 1.2))
    axes.plot([lowest, 1], [lowest, 1], color=GREY, linestyle="--", linewidth=1)
    errors = 2 * np.sqrt(share * (1 - share) / rows)
    axes.errorbar(given, share, errors, color=OWN, marker="o", markersize=5, linewidth=1)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if lowest > 0.003 else (1,)))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.2g}%" if share < 1 else "100%")
        axis.set_minor_formatter(ticker.NullFormatter())
    return axes


def precision_and_recall(scores: Scores, name: str) -> Axes:
    axes = _square(
        f"Recall: share of {name} that is flagged", f"Precision: flagged rows that are {name}"
    )
    for learner, shade in learner_colours(scores.learners).items():
        if learner not in (NO_CHANGE, BASE_RATE):
            precision, recall = scores.precision_and_recall(learner)
            levels = np.linspace(recall[0], recall[-1], _MOST_POINTS)
            shown = np.unique(recall.searchsorted(levels).clip(max=len(recall) - 1))
            x, y = np.r_[0, recall[shown]], np.r_[precision[0], precision[shown]]
            axes.step(x, y, color=shade, label=learner, linewidth=2 if learner == ONMOE else 1.2)
    axes.axhline(rate(scores), color=GREY, linestyle="--", linewidth=1, label=BASE_RATE)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.4,
    )
    return axes
