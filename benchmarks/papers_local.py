"""The local-experts paper's tables 1 and 2: python -m benchmarks.papers_local ../shared"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

import onmoe.sklearn
from benchmarks.papers_common import load, parser, show
from onmoe.papers import combiners
from onmoe.sklearn import svm
from onmoe.sklearn.local import class_densities
from streams import partition

FILES = {
    "adult": ["adult.data", "adult.test"],
    "krk": ["krkopt.data"],
    "letter": ["letter-recognition.data"],
    "nursery": ["nursery.data"],
    "pendigits": ["pendigits.tra", "pendigits.tes"],
}
# By data set, in the order of FILES.
PUBLISHED_SETS = {
    "instances": [48842, 28056, 20000, 12960, 10992],
    "features": [14, 6, 16, 8, 16],
    "classes": [2, 18, 26, 5, 10],
    "homogeneity": [0.83, 0.23, 0.38, 0.54, 0.44],
}
PUBLISHED = {
    "majority": [76.07, 16.23, 4.22, 33.40, 10.74],
    "sage": [84.53, 56.45, 94.18, 98.89, 99.53],
    "bagging 8": [84.64, 56.61, 94.42, 98.78, 99.50],
    "heterogeneous unweighted": [76.67, 35.27, 87.10, 94.50, 86.68],
    "heterogeneous weighted": [76.59, 33.96, 87.03, 94.25, 86.72],
    "heterogeneous local": [84.54, 58.49, 92.95, 99.34, 99.20],
    "homogeneous unweighted": [84.10, 48.05, 90.02, 96.89, 99.09],
    "homogeneous weighted": [84.10, 48.03, 90.02, 96.88, 99.09],
    "homogeneous local": [84.14, 48.22, 91.16, 97.01, 99.28],
}
ROWS = "majority", "sage", "bagging", "heterogeneous", "homogeneous", "equal-depth", "engine"
QUICK_ROWS = 2000

Rows = np.ndarray


def read(shared: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Features, with categories as codes in the documentation's order, and label codes."""
    folder = shared / "originals" / "uci"
    X, y = load(*(folder / file for file in FILES[name]))
    documented = re.findall(r"^([\w-]+): (.*)\.$", (folder / "adult.names").read_text(), re.M)
    orders = {feature: values.split(", ") for feature, values in documented}
    for feature in X.select_dtypes(exclude="number"):
        values = X[feature].astype(str)  # nursery has 1, 2, 3 and "more"
        # nursery's rows enumerate its values in the documented order; krk's are files a to h.
        order = orders[feature] if name == "adult" else list(values.unique())
        codes = pd.Index(sorted(order) if name == "krk" else order).get_indexer(values)
        X[feature] = np.where(codes < 0, len(order), codes)
    return X.to_numpy(float), pd.factorize(y, sort=True)[0]


class Study:
    """One data set's results, fold by fold."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options = name, options
        self.X, self.y = read(options.shared, name)
        self.rng = np.random.RandomState(0)
        if options.quick:
            sample = self.rng.permutation(len(self.y))[:QUICK_ROWS]
            self.X, self.y = self.X[sample], self.y[sample]
        self.points = StandardScaler().fit_transform(self.X)
        self.svm = svm.tune(self.points, self.y, 0)
        self.partitions = {
            "heterogeneous": partition.equal_width(self.X),
            "homogeneous": partition.random(self.X, seed=0),
            "equal-depth": partition.equal_depth(self.X),
        }
        self.accuracies: dict[str, list[float]] = defaultdict(list)
        self.homogeneities: dict[str, list[float]] = defaultdict(list)
        self.seconds: dict[str, float] = {}

    def run(self) -> None:
        repeats = 1 if self.options.quick else self.options.repeats
        folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=repeats, random_state=0)
        for fold, (train, test) in enumerate(folds.split(self.X, self.y)):
            print(f"{self.name}, {self.svm}: fold {fold + 1} of {2 * repeats}", file=sys.stderr)
            self.points = StandardScaler().fit(self.X[train]).transform(self.X)
            for row in self.options.only:
                self.rng.seed(fold)  # so that a row does not depend on which others ran
                for label, predicted in self._predictions(row, train, test):
                    self.accuracies[label].append(100 * np.mean(predicted == self.y[test]))

    def _predictions(self, row: str, train: Rows, test: Rows) -> Iterator[tuple[str, np.ndarray]]:
        if row in self.partitions:
            yield from self._local(row, train, test)
        elif row == "bagging":
            yield from self._bagging(train, test)
        elif row == "engine":
            yield row, self._engine(train, test)
        else:
            model = clone(self.svm) if row == "sage" else DummyClassifier()
            yield row, model.fit(self.points[train], self.y[train]).predict(self.points[test])

    def _bagging(self, train: Rows, test: Rows) -> Iterator[tuple[str, np.ndarray]]:
        votes = np.zeros((len(test), self.y.max() + 1))
        for bags in range(1, self.options.bags + 1):
            # Weights give the same SVM as repeated rows, in under half the time.
            rows, counts = np.unique(self.rng.choice(train, len(train)), return_counts=True)
            model = clone(self.svm).fit(self.points[rows], self.y[rows], counts)
            votes[np.arange(len(test)), model.predict(self.points[test])] += 1
            if bags in (8, self.options.bags):
                yield f"bagging {bags}", votes.argmax(axis=1)

    def _local(self, scheme: str, train: Rows, test: Rows) -> Iterator[tuple[str, np.ndarray]]:
        """Every combiner over one set of experts, whose opinions are the costly part."""
        owners, X, y = self.partitions[scheme], self.points[train], self.y[train]
        published = scheme != "equal-depth"
        model = onmoe.sklearn.LocalExpertsClassifier(
            svm.CalibratedSVC(self.svm),
            combiner="weighted" if published else "local",
            random_state=self.rng,
        ).fit(X, y, owners[train])
        opinions = model.opinions(self.points[test])

        def predict(combiner: str, components: int = 1) -> np.ndarray:
            densities = class_densities(X, y, owners[train], components, self.rng)
            applies = combiners.applicability(
                densities, self.points[test], 1.0, list(model.partitions_), list(model.classes_)
            )
            scores = combiners.combine(combiner, opinions, applies, model.accuracies_)
            return model.classes_[scores.argmax(axis=1)]

        for combiner in ("unweighted", "weighted", "local") if published else ("local",):
            yield f"{scheme} {combiner}", predict(combiner)
        if scheme == "heterogeneous":
            yield f"{scheme} classwise", predict("classwise")
            yield f"{scheme} local, 3 Gaussians", predict("local", 3)
        right = model.classes_[opinions.argmax(axis=2)] == self.y[test, None]
        scores = np.array([right[owners[test] == k].mean(axis=0) for k in model.partitions_]).T
        self.homogeneities[scheme].append(partition.effective_homogeneity(scores, len(set(self.y))))

    def _engine(self, train: Rows, test: Rows) -> np.ndarray:
        model = onmoe.sklearn.MoEClassifier(random_state=self.rng.randint(2**31 - 1))
        if self.seconds:
            return model.fit(self.X[train], self.y[train]).predict(self.X[test])
        clone(model).fit(self.X[train[::20]], self.y[train[::20]])  # compiles
        for name, timed, X in ("SVM", clone(self.svm), self.points), ("engine", model, self.X):
            start = process_time()
            timed.fit(X[train], self.y[train])
            self.seconds[name] = process_time() - start
        return model.predict(self.X[test])


def report(studies: list[Study]) -> None:
    names = [study.name for study in studies]

    def published(values: list, form: str = "") -> list[str]:
        return [format(values[list(FILES).index(name)], form) for name in names]

    sets = {
        "instances": [str(len(s.y)) for s in studies],
        "features": [str(s.X.shape[1]) for s in studies],
        "classes": [str(len(set(s.y))) for s in studies],
        "SVM: C, gamma": [f"{s.svm.C:g}, {s.svm.gamma:.3f}" for s in studies],
    }
    for scheme in studies[0].homogeneities:
        sets[f"homogeneity, {scheme}"] = [
            f"{np.mean(s.homogeneities[scheme]):.2f}" for s in studies
        ]
    sets |= {f"paper: {row}": published(values) for row, values in PUBLISHED_SETS.items()}
    show("Table 1. Data sets", names, sets)

    measured, table = studies[0].accuracies, {}
    for row in dict.fromkeys([*PUBLISHED, *measured]):
        ours = [_summary(s.accuracies[row]) if row in measured else "-" for s in studies]
        if row in PUBLISHED:
            ours = [
                f"{a} ({b})" for a, b in zip(ours, published(PUBLISHED[row], ".2f"), strict=True)
            ]
        table[row] = ours
    table["paper's best"] = published(list(np.max(list(PUBLISHED.values()), axis=0)), ".2f")
    show("Table 2. Accuracy in %, mean ± deviation over folds (the paper's mean)", names, table)

    tests = {
        f"{scheme} local - {rival.removeprefix(scheme).strip()}": [
            _wilcoxon(s.accuracies[f"{scheme} local"], s.accuracies[rival]) for s in studies
        ]
        for scheme in ("heterogeneous", "homogeneous")
        for rival in measured
        if f"{scheme} local" in measured
        and re.fullmatch(rf"sage|bagging \d+|{scheme} (un)?weighted", rival)
    }
    if tests:
        show("Mean difference in points (Wilcoxon signed-rank p)", names, tests)
    if studies[0].seconds:
        times = {row: [f"{s.seconds[row]:.2f}" for s in studies] for row in ("SVM", "engine")}
        times["ratio"] = [f"{s.seconds['SVM'] / s.seconds['engine']:.1f}" for s in studies]
        show("CPU seconds to fit the first training half", names, times)


def _summary(scores: list[float]) -> str:
    return f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}"


def _wilcoxon(ours: list[float], theirs: list[float]) -> str:
    gaps = np.subtract(ours, theirs).round(9)
    return f"{gaps.mean():+.2f} ({stats.wilcoxon(gaps).pvalue if gaps.any() else 1:.3f})"


def main(arguments: list[str] | None = None) -> None:
    command = parser(__doc__, FILES, ROWS)
    command.add_argument("--repeats", type=int, default=5, help="of 2-fold cross-validation")
    command.add_argument("--bags", type=int, default=8, help="for unconstrained bagging")
    options = command.parse_args(arguments)
    studies = [Study(name, options) for name in options.sets or FILES]
    for study in studies:
        study.run()
    report(studies)


if __name__ == "__main__":
    main()
