"""The one table of learners that every benchmark draws on."""

from __future__ import annotations

from typing import Any

import pandas as pd
from river import dummy, linear_model, stats, tree

from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.moa import Moa
from benchmarks.runner import Replay, RowLoop, Runner, Trial
from benchmarks.vowpal import VowpalWabbit
from onmoe.runtime.scoring.rivals import adaptive_forest, scaler, text_columns


def _texts(stream: Stream) -> list[str]:
    return text_columns(stream[:100].dicts())


def _scaler(stream: Stream) -> Any:
    return scaler(bool(_texts(stream)))


def _forest(stream: Stream, trial: Trial) -> Any:
    return adaptive_forest(stream.task != REGRESSION, trial.seed, _texts(stream))


def _tree(stream: Stream, trial: Trial) -> Any:
    return tree.HoeffdingTreeClassifier(nominal_attributes=_texts(stream) or None)


def _linear(stream: Stream, trial: Trial) -> Any:
    if stream.task == REGRESSION:
        return _scaler(stream) | linear_model.LinearRegression()
    if len(pd.unique(stream.y)) <= 2:
        return _scaler(stream) | linear_model.LogisticRegression()
    return _scaler(stream) | linear_model.SoftmaxRegression()


def _no_change(stream: Stream, trial: Trial) -> Any:
    if stream.task == REGRESSION:
        return dummy.StatisticRegressor(stats.Shift(0))
    return dummy.NoChangeClassifier()


ONMOE, FAST = Replay(), Replay(fast=True)
FOREST = RowLoop(_forest)
LINEAR = RowLoop(_linear)
NO_CHANGE = RowLoop(_no_change)
VOWPAL_WABBIT = VowpalWabbit()

#: The learners whose best error on a stream is the one to beat, named as in the suite's table.
PEERS: dict[str, Runner] = {
    "river-arf10": FOREST,
    "river-ht": RowLoop(_tree, (CLASSIFICATION,)),
    "river-linear": LINEAR,
    "no-change": NO_CHANGE,
    "vw": VOWPAL_WABBIT,
    "moa-arf100": Moa("AdaptiveRandomForestClassifier", (CLASSIFICATION,)),
    "moa-srp100": Moa("StreamingRandomPatches", (CLASSIFICATION,)),
    "moa-samknn": Moa("SAMkNN", (CLASSIFICATION,)),
    "moa-soknl": Moa("SOKNL", (REGRESSION,)),
    "moa-sgbr": Moa("StreamingGradientBoostedRegression", (REGRESSION,)),
}

RIVALS: dict[str, Runner] = {
    "onmoe": ONMOE,
    "onmoe-fast": FAST,
    **PEERS,
    # A scaler cannot see a word that is either 1 or absent, so bags of words go in unscaled.
    "river-logistic": RowLoop(lambda *_: linear_model.LogisticRegression(), (CLASSIFICATION,)),
}
