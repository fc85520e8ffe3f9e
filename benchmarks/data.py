"""The streams that the benchmarks run on."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import datasets
from river.datasets import base, synth
from sklearn import datasets as bundled

from streams.scenarios import Scenario

CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in the order that they arrive. `X` is a frame, or a list of dicts if it is sparse."""

    name: str
    task: str
    X: pd.DataFrame | list[dict]
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> Stream:
        return replace(self, X=self.X[rows], y=self.y[rows])

    def dicts(self) -> list[dict]:
        """The rows as river takes them, with missing values left out."""
        if isinstance(self.X, list):
            return self.X
        rows = self.X.to_dict("records")
        if self.X.isna().any(axis=None):
            rows = [{name: v for name, v in row.items() if not pd.isna(v)} for row in rows]
        return rows

    def with_label_codes(self) -> Stream:
        """The same stream, with its classes numbered from 0 in their order of arrival."""
        return self if self.task == REGRESSION else replace(self, y=pd.factorize(self.y)[0])


def published_errors(shared: Path, stream: Stream) -> pd.Series:
    """Each peer's error on a whole stream of the suite, from the suite's own table."""
    peers = _peers(shared)
    scores = peers[peers.stream == stream.name].set_index("learner").score
    return 100 - scores if stream.task == CLASSIFICATION else scores


def suite(shared: Path, names: Collection[str] | None = None) -> list[Stream]:
    """The suite's 25 streams, or those named, classification first."""
    metrics = _peers(shared).groupby("stream").metric.first()
    if unknown := set(names or ()) - set(metrics.index):
        raise ValueError(f"The suite has no stream {sorted(unknown)}; it has {list(metrics.index)}")
    return [
        _from_frame(name, task, pd.read_csv(Path(shared) / "suite" / f"{name}.csv.gz"))
        for task, metric in zip(TASKS, ("accuracy", "rmse"), strict=True)
        for name in metrics.index[metrics == metric]
        if not names or name in names
    ]


def held_out(shared: Path) -> list[Stream]:
    """Streams of at most 20,000 rows that are not in the suite, classification first."""
    originals = Path(shared) / "originals"
    return _held_out_classification(originals) + _held_out_regression(originals)


def bag_of_words(rows: int = 10_000, words: int = 20_000, seed: int = 0) -> Stream:
    """Synthetic documents on two topics: about 30 words each, with Zipf's frequencies."""
    random = np.random.default_rng(seed)
    leaning = random.normal(size=words) * (random.random(words) < 0.2)
    frequencies = np.exp(np.outer([-0.8, 0.8], leaning)) / np.arange(10, 10 + words)
    cumulative = frequencies.cumsum(axis=1) / frequencies.sum(axis=1, keepdims=True)
    y = random.integers(2, size=rows)
    documents = [np.searchsorted(cumulative[c], random.random(random.poisson(30))) for c in y]
    X = [{f"w{word}": 1 for word in document} for document in documents]
    return Stream("bag_of_words", CLASSIFICATION, X, y)


def from_scenario(name: str, scenario: Scenario) -> Stream:
    task = REGRESSION if scenario.task == base.REG else CLASSIFICATION
    return Stream(name, task, pd.DataFrame(scenario.X, columns=scenario.features), scenario.y)


def _peers(shared: Path) -> pd.DataFrame:
    return pd.read_csv(Path(shared) / "suite" / "peers.csv")


def _held_out_classification(originals: Path) -> list[Stream]:
    covertype = originals / "drift" / "covertype_full.csv.gz"
    airlines = pd.read_csv(originals / "drift" / "airlines_prefix.csv.gz")
    random = np.random.default_rng(0)
    frames = {
        "airlines": airlines,
        "covertype_300k": pd.read_csv(covertype, skiprows=range(1, 300_001), nrows=10_000),
        "bananas": _from_river(datasets.Bananas()),
        "phishing": _from_river(datasets.Phishing()),
        "segments": _from_river(datasets.ImageSegments()),
        "shuttle": _from_river(datasets.Shuttle()),
        "digits": bundled.load_digits(as_frame=True).frame.sample(frac=1, random_state=0),
        # Noisy labels
        "sea_noisy": _from_river(synth.SEA(noise=0.2, seed=1)),
        "led_noisy": _from_river(synth.LED(1, noise_percentage=0.1, irrelevant_features=True)),
        "hyperplane": _from_river(synth.Hyperplane(1, mag_change=0.001, noise_percentage=0.1)),
        "waveform": _from_river(synth.Waveform(1, has_noise=True)),
        # Sharp rules on single features
        "agrawal": _from_river(synth.Agrawal(2, seed=1, perturbation=0.05)),
        "random_tree": _from_river(synth.RandomTree(1, 1, n_classes=3)),
        "threshold": _threshold(random),
        "wide_binary": _wide_binary(random),
    }
    return [_from_frame(name, CLASSIFICATION, frame) for name, frame in frames.items()]


def _held_out_regression(originals: Path) -> list[Stream]:
    delve = originals / "delve"
    frames = {
        "air_quality": _air_quality(originals / "drift" / "AirQualityUCI.csv"),
        "pumadyn32nm": _last_is_target(delve / "pumadyn-32nm" / "Dataset.data.gz"),
        "kin32fh": pd.read_csv(delve / "kin32fh.csv.gz"),
        # Column 11 is derived from race.
        "boston": _last_is_target(delve / "housing.data").drop(columns=11),
        "trump_approval": _from_river(datasets.TrumpApproval()),
        "chick_weights": _from_river(datasets.ChickWeights()),
        "diabetes": bundled.load_diabetes(as_frame=True, scaled=False).frame,
        "planes_2d": _from_river(synth.Planes2D(seed=1)),
        "mv": _from_river(synth.Mv(seed=1)),
    }
    return [_from_frame(name, REGRESSION, frame) for name, frame in frames.items()]


def _from_frame(name: str, task: str, frame: pd.DataFrame) -> Stream:
    X = frame.drop(columns="target").rename(columns=str).reset_index(drop=True)
    return Stream(name, task, X, frame["target"].to_numpy(float if task == REGRESSION else None))


def _from_river(dataset: Iterable[tuple[dict, Any]], rows: int = 10_000) -> pd.DataFrame:
    return pd.DataFrame({**x, "target": y} for x, y in islice(dataset, rows))


def _last_is_target(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, sep=r"\s+", header=None)
    return frame.rename(columns={frame.columns[-1]: "target"})


def _air_quality(path: Path) -> pd.DataFrame:
    """Carbon monoxide from the five cheap sensors and the weather; -200 marks a gap."""
    frame = pd.read_csv(path, na_values=[-200]).rename(columns={"CO(GT)": "target"})
    return frame.filter(regex=r"^(PT08.*|T|RH|AH|target)$").dropna()


def _threshold(random: np.random.Generator, rows: int = 10_000) -> pd.DataFrame:
    """The label is a threshold on one skewed feature among 20."""
    frame = pd.DataFrame(random.lognormal(size=(rows, 20)))
    return frame.assign(target=(frame[7] > 1.3).astype(int))


def _wide_binary(random: np.random.Generator, rows: int = 5_000) -> pd.DataFrame:
    """200 flags, of which 20 and one pair decide the odds of the label."""
    X = (random.random((rows, 200)) < random.uniform(0.02, 0.4, 200)).astype(int)
    odds = X[:, :20] @ random.normal(scale=2, size=20) + 3 * (X[:, 20] ^ X[:, 21])
    target = odds + random.logistic(size=rows) > np.median(odds)
    return pd.DataFrame(X).assign(target=target.astype(int))
