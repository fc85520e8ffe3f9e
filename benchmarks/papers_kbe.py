"""The K-best-experts paper's tables II to IV: python -m benchmarks.papers_kbe ../shared"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

import onmoe.sklearn
from benchmarks.papers_common import load, parser, show
from streams import delve


class Task(NamedTuple):
    """A data set under the settings of the paper's table I."""

    file: str
    pool: int
    experts: dict[int, int]  # by training size
    k: int
    hidden_units: int
    published: str
    note: str = ""


KIN = {64: 14, 128: 12, 256: 10}
TASKS = {
    "boston": Task("housing.data", 250, {32: 4, 64: 8, 128: 10}, 2, 5, "II", "13 inputs, not 8"),
    "kin-32fm": Task("kin32fm_half.csv.gz", 2047, KIN, 3, 8, "III", "half of the cases"),
    "kin-32nh": Task(
        "kin32nh_minmax.csv.gz", 4096, KIN, 3, 12, "IV", "noisier than the paper's kin-32nm"
    ),
}
PUBLISHED = {
    "II": {
        "kbe": (0.405, 0.239, 0.206),
        "osm": (0.124, 0.061, 0.027),
        "knn-cv-1": (0.522, 0.425, 0.344),
        "mlp-ese-1": (0.407, 0.258, 0.210),
        "hme-el-1": (0.322, 0.210, 0.162),
        "lin-2": (0.525, 0.326, 0.281),
    },
    "III": {
        "kbe": (0.290, 0.201, 0.165),
        "osm": (0.021, 0.016, 0.011),
        "knn-cv-1": (0.705, 0.618, 0.544),
        "mlp-ese-1": (0.187, 0.124, 0.105),
        "hme-el-1": (0.272, 0.181, 0.136),
        "lin-2": (0.182, 0.124, 0.107),
    },
    "IV": {
        "kbe": (1.112, 0.898, 0.803),
        "osm": (0.183, 0.104, 0.086),
        "knn-cv-1": (0.965, 0.926, 0.910),
        "mlp-ese-1": (0.936, 0.886, 0.813),
        "hme-el-1": (1.115, 0.919, 0.846),
        "lin-2": (1.444, 1.001, 0.847),
    },
}
# Our nearest row to each published one. `kbe` also gives `osm`, and `defaults` a soft row.
COUNTERPARTS = {"kbe": "kbe", "osm": "osm", "knn-cv-1": "knn", "mlp-ese-1": "mlp", "lin-2": "ridge"}
ROWS = "kbe", "defaults", "knn", "mlp", "ridge", "engine"


def knn(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Nearest neighbours, with their number chosen by leave-one-out error."""
    index = NearestNeighbors(n_neighbors=len(y) - 1).fit(X)
    left_out = y[index.kneighbors(return_distance=False)].cumsum(axis=1) / np.arange(1, len(y))
    k = 1 + np.square(left_out - y[:, None]).sum(axis=0).argmin()
    return y[index.kneighbors(queries, k, return_distance=False)].mean(axis=1)


def committee(hidden_units: int, seed: int) -> TransformedTargetRegressor:
    """Five MLPs, each stopped early on its own third of the rows."""
    settings = {"activation": "tanh", "learning_rate_init": 0.02, "n_iter_no_change": 15}
    settings |= {"early_stopping": True, "validation_fraction": 1 / 3, "alpha": 1.0}
    members = [
        (str(i), MLPRegressor(hidden_layer_sizes=hidden_units, random_state=seed + i, **settings))
        for i in range(5)
    ]
    return TransformedTargetRegressor(VotingRegressor(members), transformer=StandardScaler())


def predictions(
    row: str, task: Task, train: tuple, test: tuple, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    (X, y), (queries, targets) = train, test
    if row == "engine":
        yield row, onmoe.sklearn.MoERegressor(random_state=seed).fit(X, y).predict(queries)
        return
    scaler = StandardScaler().fit(X)
    X, queries = scaler.transform(X), scaler.transform(queries)
    kbe = onmoe.sklearn.KBERegressor(
        n_experts=task.experts[len(y)], k=task.k, hidden_units=task.hidden_units, random_state=seed
    )
    if row == "kbe":
        yield row, kbe.set_params(choice="error", balanced=False).fit(X, y).predict(queries)
        yield "osm", targets + kbe.oracle_errors(queries, targets)
    elif row == "defaults":
        yield "kbe, our defaults", kbe.fit(X, y).predict(queries)
        yield "kbe, our defaults, soft", kbe.set_params(routing="soft").predict(queries)
    elif row == "knn":
        yield row, knn(X, y, queries)
    elif row == "mlp":
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = committee(task.hidden_units, 5 * seed).fit(X, y)
        yield row, model.predict(queries)
    else:
        yield row, RidgeCV(np.logspace(-2, 4, 19)).fit(X, y).predict(queries)


def measure(task: Task, options: argparse.Namespace) -> dict[str, dict[int, list[float]]]:
    """Standardised errors by row, training size and shuffle."""
    X, y = (part.to_numpy(float) for part in load(options.shared / "originals/delve" / task.file))
    errors: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for size in task.experts:
        for shuffle in range(1 if options.quick else options.shuffles):
            instances = delve.instances(len(y), size, task.pool, shuffle)
            instances = instances[:1] if options.quick else instances
            predicted = defaultdict(list)
            for i, (train, test) in enumerate(instances):
                split, seed = ((X[train], y[train]), (X[test], y[test])), 8 * shuffle + i
                for row in options.only:
                    for label, values in predictions(row, task, *split, seed):
                        predicted[label].append(values)
            targets = [y[test] for _, test in instances]
            for label, blocks in predicted.items():
                errors[label][size].append(delve.standardised_error(targets, blocks))
    return errors


def report(name: str, task: Task, errors: dict[str, dict[int, list[float]]]) -> None:
    def ours(row: str) -> list[str]:
        return [_summary(errors[row][size]) if row in errors else "-" for size in task.experts]

    table = {}
    for theirs, figures in PUBLISHED[task.published].items():
        row = COUNTERPARTS.get(theirs, "-")
        label = row if row == theirs else f"{row} ({theirs})"
        table[label] = [f"{a} ({b:.3f})" for a, b in zip(ours(row), figures, strict=True)]
    table |= {row: ours(row) for row in errors if row not in COUNTERPARTS.values()}
    title = f"Table {task.published}. {name}" + (f" ({task.note})" if task.note else "")
    legend = "standardised squared error ± deviation over shuffles (the paper's)"
    show(f"{title}: {legend}", list(task.experts), table)


def _summary(errors: list[float]) -> str:
    return f"{np.mean(errors):.3f}" + (f" ± {np.std(errors, ddof=1):.3f}" if errors[1:] else "")


def main(arguments: list[str] | None = None) -> None:
    command = parser(__doc__, TASKS, ROWS)
    command.add_argument("--shuffles", type=int, default=5)
    command.add_argument("--kin32nm", type=Path, help="its DELVE directory; replaces kin-32nh")
    options = command.parse_args(arguments)
    for name in options.sets or TASKS:
        task = TASKS[name]
        if name == "kin-32nh" and options.kin32nm:
            name, task = "kin-32nm", task._replace(file=str(options.kin32nm.resolve()), note="")
        report(name, task, measure(task, options))


if __name__ == "__main__":
    main()
