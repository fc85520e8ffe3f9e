"""Which columns drive a model, and which have drifted, as the rows in its memory show."""

from collections.abc import Hashable

import numpy as np

from onmoe.core.encoding import features
from onmoe.inputs.batches import Rows
from onmoe.model import passes, remembered
from onmoe.model.model import Model

PROBED_ROWS, PROBED_COLUMNS = 256, 64
DRIFT_ROWS, DRIFT_FEATURES = 512, 512


def column_names(model: Model) -> np.ndarray:
    """For each feature, the column that it comes from. Histories and lags count as their column."""
    tracked = model.state["tracked"][: model.state.count("features", "count")]
    known, titles = model.reader.columns, model.names.titles
    names = np.empty(len(tracked), object)
    for slot, (key, column) in enumerate(tracked[["key", "column"]].tolist()):
        names[slot] = (
            known[column][0] if column in known else titles.get(key, "other").partition("=")[0]
        )
    return names


def _numbered(names: np.ndarray) -> tuple[list[Hashable], np.ndarray]:
    places: dict[Hashable, int] = {}
    codes = np.array([places.setdefault(name, len(places)) for name in names], int)
    return list(places), codes


def _ranked(names: list[Hashable], sizes: np.ndarray) -> dict[Hashable, float]:
    return {names[i]: float(sizes[i]) for i in np.argsort(-sizes, kind="stable") if sizes[i] >= 0}


def importances(model: Model) -> dict[Hashable, float]:
    """Each column's share of how far the latest predictions move when it is taken from another row.

    A model without memory has only the sizes of its weights to go by. The caller holds the locks.
    """
    state, (names, columns) = model.state, _numbered(column_names(model))
    places, sizes = remembered.latest(state, 1 << 16), np.full(len(names), -1.0)
    if len(places) < 2:
        tracked = state["tracked"][: len(columns)]
        share = (tracked["hits"] / max(state.count("core", "learned"), 1)).clip(0, 1)
        squares = np.square(state["tracker_weights"], dtype=float).sum(axis=1)
        flags = squares[tracked["flag_row"]] * share * (1 - share)
        numbers = squares[tracked["value_row"]] * share * tracked["numeric"]
        sizes = np.sqrt(np.bincount(columns, flags + numbers, len(names)))
        return _ranked(names, sizes / (sizes.sum() or 1))
    past = remembered.recall(state, np.random.default_rng(0).permutation(places)[:PROBED_ROWS])
    probe, rows, units = _probe(model), past.rows, past.records["unit"][:, None]
    before, owners = passes.predict(probe, rows), np.arange(len(rows)).repeat(np.diff(rows.offsets))
    counts = np.bincount(columns[past.slots], minlength=len(names))
    for column in np.argsort(-counts, kind="stable")[
        : min(PROBED_COLUMNS, np.count_nonzero(counts))
    ]:
        moved = (owners + (columns[past.slots] == column)) % len(rows)
        order = moved.argsort(kind="stable")
        swapped = Rows(rows.cells[order], moved[order].searchsorted(np.arange(len(rows) + 1)))
        sizes[column] = abs((passes.predict(probe, swapped) - before) * units).sum(axis=1).mean()
    # An offset is the work of the series' own past, which their columns share, or of the anchor.
    source = state.count("anchor", "key") or state.count("clock", "column")
    sources = model.settings.series_columns or model.reader.columns.get(source, ())[:1]
    if shared := [names.index(name) for name in sources if name in names]:
        offsets = abs(np.diff(past.records["offset"])).mean()
        sizes[shared] = (sizes[shared].clip(0).sum() + offsets) / len(shared)
    return _ranked(names, np.where(sizes < 0, -1, sizes / (sizes.clip(0).sum() or 1)))


def _probe(model: Model) -> Model:
    """The model as it answers rows that bring their derived values along, before any offset."""
    state = model.state.with_own_scratch()
    changed = {
        "derived": ("count", 0),
        "keys": ("count", 0),
        "anchor": ("key", 0),
        "regression": ("signed", 1),
    }
    for name, (field, value) in changed.items():
        state.table.lend(**{name: state[name].copy()})
        state[name][field] = value
    probe = Model(model.settings, state)
    probe.adopt(model.classes.labels, probe.names)
    return probe


def drift(model: Model) -> dict[Hashable, float]:
    """For each column, the largest gap between the distributions of its latest and earlier values.

    It runs from 0 to 1, and chance alone makes it about 0.05. The caller holds the locks.
    """
    state, (names, columns) = model.state, _numbered(column_names(model))
    learned = state.count("core", "learned")
    latest = remembered.latest(state, min(DRIFT_ROWS, learned // 2))
    earlier = (
        remembered.sampled(state) if model.settings.experts else remembered.latest(state, learned)
    )
    earlier = (
        earlier[state["memory_rows"]["number"][earlier] < learned - len(latest)]
        if len(latest)
        else latest
    )
    if not len(earlier):
        return {}
    now, before = (
        remembered.recall(state, places)
        for places in (latest, earlier[:: 1 + len(earlier) // 4096])
    )
    tracked, sizes = state["tracked"][: len(columns)], np.full(len(names), -1.0)
    shares = [
        np.bincount(past.slots, minlength=len(columns)) / len(past.rows) for past in (now, before)
    ]
    gaps, is_given = abs(shares[0] - shares[1]), tracked["origin"] == features.GIVEN
    numbers = np.flatnonzero(is_given & (tracked["numeric"] > 0) & (np.minimum(*shares) > 0.1))
    for slot in numbers[:DRIFT_FEATURES]:
        samples = [past.rows.cells["value"][past.slots == slot] for past in (now, before)]
        if tracked["zeros"][slot]:  # while it was a flag, its zeros were not kept
            lengths = len(now.rows), len(before.rows)
            samples = [
                np.pad(s, (0, max(n - len(s), 0))) for s, n in zip(samples, lengths, strict=True)
            ]
            gaps[slot] = 0
        gaps[slot] = max(gaps[slot], _largest_gap(*samples))
    np.maximum.at(sizes, columns[is_given], gaps[is_given])
    return _ranked(names, sizes)


def _largest_gap(one: np.ndarray, other: np.ndarray) -> float:
    """Between two empirical distribution functions."""
    both = np.r_[one, other]
    first, second = (np.sort(s).searchsorted(both, "right") / len(s) for s in (one, other))
    return abs(first - second).max()
