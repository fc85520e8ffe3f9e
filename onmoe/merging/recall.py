"""The rows in a model's memory, taken back from its encoding to their raw values."""

from typing import Any

import numpy as np
from scipy import signal, sparse

from onmoe.kernels import encoding, layout, mixture, scale
from onmoe.kernels.encoding import ALWAYS, RARE
from onmoe.kernels.features import PROMOTION_ROWS, TOLERANCE
from onmoe.kernels.scale import STRAIN_RATE
from onmoe.passes import Lessons
from onmoe.state import State


def tracked(state: State) -> np.ndarray:
    return state["features"][: state.count("features")]


def held(state: State) -> np.ndarray:
    """The numbers of the rows in memory, except those in units that a scale has given up."""
    events = state["events"][: state.count("events")]
    rescaled = events["row"][events["kind"] == layout.RESCALED].max(initial=0)
    return np.arange(max(state.count("oldest"), rescaled), state.count("learned"))


def remembered(state: State) -> Lessons:
    """The `held` rows, with a column for each `tracked` feature."""
    core, features, numbers = state["core"], tracked(state), held(state)
    past = state["memory"][numbers % len(state["memory"])]
    offsets = np.r_[0, past["count"].cumsum()]
    places = np.arange(offsets[-1]) + (past["start"] - offsets[:-1]).repeat(past["count"])
    inputs, shape = state["past_inputs"][places], (len(past), state.count("weight_rows"))
    encoded = sparse.csr_array((inputs["value"].astype(float), inputs["row"], offsets), shape)
    by_input = encoded.tocsc()
    columns = [_column(state, feature, by_input, numbers[0]) for feature in features]
    rows, values = (np.concatenate(part) for part in zip(*columns, ([], []), strict=True))
    ends = np.cumsum([0, *(len(present) for present, _ in columns)])
    matrix = sparse.csc_array((values, rows.astype(int), ends), (len(past), len(features)))

    targets = past["target"].astype(float)
    if not core["classify"]:
        settling = mixture.TARGET_WARM_UP, mixture.TARGET_TOLERANCE
        targets = _unscaled(targets, core["target"], state.count("learned"), len(past), *settling)
    return Lessons(features["key"], matrix.tocsr(), targets, past["weight"].astype(float))


def flag_value(features: Any) -> Any:
    """What stands for a flag that is set. A category's key already holds its hash."""
    return np.where(features["key"] & 1, 0.0, features["first"])


def absent_is_zero(features: Any, learned: int) -> Any:
    """Whether a flag that is not set was more often given as zero than left out."""
    left_out = learned - features["hits"] - np.where(features["numeric"], 0, features["zeros"])
    return features["zeros"] > left_out


def unsquashed(heights: np.ndarray, knee: Any) -> np.ndarray:
    sizes = abs(heights).clip(knee, 1.999 * knee)
    return np.where(abs(heights) < knee, heights, np.copysign(knee / (2 - sizes / knee), heights))


def _column(state: State, feature: Any, by_input: Any, first: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which a feature is present, and its values there."""

    def entries(weight_row: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*by_input.indptr[weight_row : weight_row + 2])
        return by_input.indices[span], by_input.data[span]

    learned, length = state.count("learned"), by_input.shape[0]
    rows, values = entries(feature["value_row"]) if feature["numeric"] else (np.zeros(0, int), [])
    if len(rows):
        z = _standardised(state, feature, by_input, rows, np.asarray(values))
        # The row that made it numeric was encoded again once its scale had seen it. That row is
        # in memory if the first row of all is, or if chance cannot explain the wait for a value.
        is_new = int(first == 0 or rows[0] * feature["hits"] > 20 * learned)
        seen = min(feature["hits"], len(rows) + PROMOTION_ROWS) if is_new else feature["hits"]
        warm_up = float(state["tuning"]["warm_up"])
        values = _unscaled(z, feature["scale"], seen, is_new, warm_up, TOLERANCE)
        # Rounding errors must not spoil whole numbers, which the encoding knows by exact value.
        size = np.sqrt(feature["scale"]["variance"]) * (1 + abs(z))
        values = np.where(abs(values - values.round()) < 1e-4 * size, values.round(), values)

    as_flag = rows[0] if len(rows) else length  # the rows before it was numeric
    flagged = entries(feature["flag_row"])[0]
    flagged = flagged[flagged < as_flag]
    hits = feature["hits"] - (feature["zeros"] + len(rows) if feature["numeric"] else 0)
    # Until its first entry it was either never there, or so nearly always that it got none.
    always = min(
        flagged[0] if len(flagged) else as_flag, (hits - len(flagged)) / float(ALWAYS) - first
    )
    if not feature["numeric"] and hits >= ALWAYS * learned:
        always = length
    flagged = np.union1d(flagged, np.arange(round(max(always, 0))))
    zeros = np.zeros(0, int)
    if absent_is_zero(feature, learned):
        zeros = np.delete(np.arange(as_flag), flagged)
    flags = np.full(len(flagged), flag_value(feature))
    return np.r_[zeros, flagged, rows], np.r_[np.zeros(len(zeros)), flags, values]


def _standardised(
    state: State, feature: Any, by_input: Any, rows: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    if feature["knots"]:
        hats = by_input[:, feature["value_row"] + 1 : feature["value_row"] + 1 + layout.KNOTS]
        bent = (hats @ np.arange(layout.KNOTS))[rows] / ((layout.KNOTS - 1) / 2) - 1
        return encoding.BEND * bent / (1 - abs(bent))
    frequency = min(feature["hits"] / state.count("learned"), RARE)
    return unsquashed(heights / np.sqrt(frequency / RARE), state["tuning"]["knee"])


def _unscaled(
    z: np.ndarray, now: Any, seen: float, late: int, warm_up: float, tolerance: float
) -> np.ndarray:
    """The latest values that a scale has taken in, found by running `scale.observe` backwards.

    It has `seen` so many in all. Each was standardised just before it was taken in, except the
    first `late`, just after.
    """
    later, is_late = np.arange(len(z))[::-1], np.arange(len(z)) < late
    squares = np.minimum(z * z, scale.WINSOR**2)
    # The strain saw a late value before the scale had moved toward it.
    felt = squares * (1 + is_late * (1 + squares) / warm_up)
    start = 1.0 if seen <= len(z) + PROMOTION_ROWS else felt[:256].mean()
    strain = signal.lfilter([STRAIN_RATE], [1, STRAIN_RATE - 1], felt - start) + start
    strained = (strain <= 1 / tolerance) | (strain >= tolerance)
    counts = (now["count"] if now["count"] < warm_up else seen) - later
    if now["count"] > warm_up and not strained.any():  # settled by a merge, whose rows came later
        counts = later + np.inf
    moved = (counts <= warm_up) | (strained & (now["count"] > warm_up))
    rate = moved / counts.clip(2, warm_up)

    clipped = np.where(counts > 4, z.clip(-scale.WINSOR, scale.WINSOR), z)
    shrink = np.sqrt(  # the spread before each value over the spread after it
        np.where(is_late, (1 - rate * squares / (1 - rate)).clip(0), 1 / (1 + rate * clipped**2))
        / (1 - rate)
    )
    after = np.sqrt(now["variance"]) * np.r_[shrink[:0:-1].cumprod()[::-1], 1]
    shift = rate * clipped * after * np.where(is_late, 1 / (1 - rate), shrink)
    center_before = now["center"] - shift[::-1].cumsum()[::-1]
    return center_before + np.where(is_late, shift + z * after, z * after * shrink)
