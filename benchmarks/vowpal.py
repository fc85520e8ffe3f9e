"""Vowpal Wabbit at its defaults, on lines formatted beforehand."""

from __future__ import annotations

import tempfile
from importlib.metadata import version
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

from benchmarks.data import REGRESSION, Stream
from benchmarks.runner import PLAIN, Runner, Trial, Unavailable


class VowpalWabbit(Runner):
    def recipe(self, stream: Stream) -> str:
        return f"Vowpal Wabbit {version('vowpalwabbit')} {_options(self.prepare(stream))}"

    def prepare(self, stream: Stream) -> Stream:
        return stream.with_label_codes()

    def run(self, stream: Stream, trial: Trial = PLAIN) -> tuple[Any, float]:
        if trial.delay or trial.frozen_at:
            raise Unavailable("Vowpal Wabbit is only run test-then-train")
        lines, model = _lines(stream), _workspace(_options(stream))
        answers = []
        start = process_time()
        for line in lines:
            # One parse and one call: VW predicts a row before it learns from it.
            example = model.parse(line)
            model.learn(example)
            answers.append(example.get_prediction())
            model.finish_example(example)
        seconds = process_time() - start
        model.finish()
        if stream.task == REGRESSION:
            return answers, seconds
        return (np.array(answers) > 0 if _classes(stream) == 2 else np.array(answers) - 1), seconds

    def native_microseconds(self, stream: Stream, passes: int = 10) -> float:
        """The cost of a row in VW's own loop over its binary cache, start-up subtracted."""
        stream = self.prepare(stream)
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "rows.vw")
            data.write_text("\n".join(_lines(stream)) + "\n")
            options = [*_options(stream), "--data", str(data), "--cache", "--holdout_off"]

            def seconds(passes: int) -> float:
                start = process_time()
                _workspace([*options, "--passes", str(passes)]).finish()
                return process_time() - start

            seconds(1)  # Writes the cache
            return 1e6 * (seconds(1 + passes) - seconds(1)) / (passes * len(stream))


def _workspace(options: list[str]) -> Any:
    from vowpalwabbit import Workspace

    return Workspace(arg_list=["--quiet", *options])


def _classes(stream: Stream) -> int:
    return max(2, stream.y.max() + 1)


def _options(stream: Stream) -> list[str]:
    is_multiclass = stream.task != REGRESSION and _classes(stream) > 2
    return ["--oaa", str(_classes(stream))] if is_multiclass else []


def _lines(stream: Stream) -> list[str]:
    labels = stream.y
    if stream.task != REGRESSION:
        labels = 2 * labels - 1 if _classes(stream) == 2 else labels + 1
    return [
        f"{label} | " + " ".join(_feature(name, value) for name, value in row.items())
        for label, row in zip(labels, stream.dicts(), strict=True)
    ]


def _feature(name: str, value: Any) -> str:
    if isinstance(value, str):
        name, value = f"{name}={value}", 1
    return f"{name.translate(_RESERVED)}:{float(value):.9g}"


_RESERVED = str.maketrans(" :|", "___")
