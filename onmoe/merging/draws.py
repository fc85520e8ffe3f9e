"""Rows drawn from a model's gates, which stand for the rows that have left its memory."""

import numpy as np
from scipy import sparse, special
from sklearn.metrics import pairwise_distances_argmin

from onmoe import passes
from onmoe.engine import Engine
from onmoe.kernels import layout
from onmoe.kernels.gaussian import COVARIANCE, HEADER, MASS, MEAN
from onmoe.kernels.step import PREDICT
from onmoe.merging import recall
from onmoe.passes import Lessons
from onmoe.state import State

RARE_CLASS_ROWS = 8  # drawn for a class that no real row shows
TEMPLATES = 1024
SLACK = 2.0  # how much rarer in memory than in the stream a region must be, to count as forgotten


def drawn(
    model: Engine, remembered: Lessons, real: Lessons, wanted: int, rng: np.random.Generator
) -> Lessons:
    """Rows that top the `real` ones up to `wanted`, and more for forgotten regions and classes.

    Each model labels its own draws. Among the draws of several, a point comes from each in
    proportion to its density there, so the labels are those of their gate-weighted mixture.
    """
    state = model._state
    stream, forgotten = _shares(state)
    room = min(wanted, model.n_rows - len(remembered))
    topping = min(room, max(wanted - len(remembered), 0))
    gaussians, shares = _finest(state)
    faded = rng.poisson(room * forgotten[:, None] * shares / max(1 - forgotten.sum(), 0.5))
    if model._classify:
        lost = np.setdiff1d(np.arange(shares.shape[1]), real.targets).astype(int)
        faded[gaussians[:, lost, HEADER, MASS].argmax(axis=0), lost] += RARE_CLASS_ROWS
    counts = np.stack([faded, rng.poisson(topping * (stream - forgotten)[:, None] * shares)])
    if not counts.any():
        return remembered[:0]

    kinds, experts, classes = counts.nonzero()
    counts = counts[counts > 0]
    values = _values(state, remembered, gaussians[experts, classes], counts, rng)
    lessons = Lessons(remembered.keys, values, np.zeros(counts.sum()), np.ones(counts.sum()))
    answers = passes.run(model, PREDICT, lessons)
    if model._classify:
        # A drawn label keeps the model's doubts. Where its nets have forgotten, its gates have not.
        labels = rng.gumbel(np.log(answers + 1e-30)).argmax(axis=1)
        lessons.targets[:] = np.where(kinds.repeat(counts), labels, classes.repeat(counts))
    else:
        lessons.targets[:] = answers[:, 0]
    return lessons


def _shares(state: State) -> tuple[np.ndarray, np.ndarray]:
    """Each expert's share of the stream, and the part of it that memory no longer stands for."""
    rows = state["experts"]["rows"][: state.count("experts")] + 1
    winners = state["memory"]["experts"][recall.held(state) % len(state["memory"]), 0]
    stream, memory = rows / rows.sum(), np.bincount(winners, minlength=len(rows)) / len(winners)
    return stream, (stream - SLACK * memory).clip(0)


def _finest(state: State) -> tuple[np.ndarray, np.ndarray]:
    """Each expert's Gaussians, one for each class, and their shares of its rows."""
    experts, classes = state.count("experts"), state.count("classes")
    if not classes:
        return state["gates"][::2, None][:experts], np.ones((experts, 1))
    gaussians = state["class_gates"][:experts, :classes]
    counts = state["class_counts"][:experts, :classes] * (gaussians[..., HEADER, MASS] > 0)
    return gaussians, counts / (counts.sum(axis=1, keepdims=True) + 1e-30)


def _values(
    state: State,
    remembered: Lessons,
    gaussians: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Draw points of the view, and state them as raw rows.

    A feature with no dimension to itself is copied from the nearest remembered row.
    """
    features, dims, learned = recall.tracked(state), state.count("dims"), state.count("learned")
    means, covariances = gaussians[:, MEAN, :dims], gaussians[:, COVARIANCE::2][:, :dims, :dims]
    variances, axes = np.linalg.eigh(covariances.astype(float))
    roots = axes * np.sqrt(variances.clip(0))[:, None]
    offsets = np.concatenate(
        [rng.normal(size=(n, dims)) @ root.T for n, root in zip(counts, roots, strict=True)]
    )
    means = means.repeat(counts, axis=0)
    spreads = np.linalg.norm(roots, axis=2).repeat(counts, axis=0)

    places = abs(features["dim"]).astype(int)
    alone = (places > 0) & (np.bincount(places)[places] == 1)
    own, dim = features[alone], places[alone] - 1
    z = recall.unsquashed((means + offsets)[:, dim], state["tuning"]["knee"])
    numbers = own["scale"]["center"] + z.clip(-10, 10) * np.sqrt(own["scale"]["variance"])
    numbers[rng.random(z.shape) > own["hits"] / learned] = np.nan
    # A flag is set in the top share of the draws, which keeps its frequency and correlations.
    frequency = (means[:, dim] / state["tuning"]["flag_height"]).clip(0, 1)
    is_set = special.ndtr(-offsets[:, dim] / (spreads[:, dim] + 1e-9)) < frequency
    unset = np.where(recall.absent_is_zero(own, learned), 0.0, np.nan)
    table = np.where(own["numeric"], numbers, np.where(is_set, recall.flag_value(own), unset))

    copied = remembered.values[_nearest(state, means + offsets, rng)].tocoo()
    kept, (rows, columns) = ~alone[copied.col], np.nonzero(~np.isnan(table))
    where = np.r_[copied.row[kept], rows], np.r_[copied.col[kept], alone.nonzero()[0][columns]]
    return sparse.csr_array((np.r_[copied.data[kept], table[rows, columns]], where), copied.shape)


def _nearest(state: State, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places among the held rows."""
    numbers, dims = recall.held(state), points.shape[1]
    if not dims:
        return rng.integers(len(numbers), size=len(points))
    candidates = rng.permutation(len(numbers))[:TEMPLATES]
    group, lane = np.divmod(numbers[candidates] % len(state["memory"]), layout.GROUP)
    views = state["points"][group, 1 : 1 + dims, lane]
    return candidates[pairwise_distances_argmin(points, views.astype(float))]
