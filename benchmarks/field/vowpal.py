"""Vowpal Wabbit's Python loop: format a dict, predict it, and learn it when its label comes."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

import numpy as np

from benchmarks.field import features
from benchmarks.field.data import Stream

OPTIONS = "--quiet -b 22"
PROSE_COLUMNS = ("headline",)  # Taken as a bag of words


def predictions(stream: Stream) -> np.ndarray:
    return np.array(loop(stream)())


def loop(stream: Stream) -> Callable[[], list[float]]:
    """A fresh model's run over the stream, with all that should not be timed done beforehand."""
    from vowpalwabbit import Workspace

    if stream.binary:
        model = Workspace(f"{OPTIONS} --loss_function logistic --link logistic")
        centre, scale, labels = 0.0, 1.0, (2 * stream.y - 1).tolist()
    else:
        # Its default rate suits targets of about unit size.
        model = Workspace(OPTIONS)
        first = stream.y[np.sort(stream.labelled_before(stream.scored.start))[:1000]]
        centre, scale = (first.mean(), first.std() or 1.0) if len(first) else (0.0, 1.0)
        labels = ((stream.y - centre) / scale).tolist()
    rows, line_of, (*arrivals, late) = stream.dicts(), formatter(stream), stream.arrivals()

    def run() -> list[float]:
        waiting, answers = {}, []
        for row, (x, arrived) in enumerate(zip(rows, arrivals, strict=True)):
            for labelled in arrived:
                model.learn(f"{labels[labelled]} {waiting.pop(labelled)}")
            line = waiting[row] = line_of(x)
            answers.append(centre + scale * model.predict(line))
        for labelled in late:
            model.learn(f"{labels[labelled]} {waiting.pop(labelled)}")
        model.finish()
        return answers

    return run


def formatter(stream: Stream) -> Callable[[dict], str]:
    """Writes the columns of `features.plain`, with hours and weekdays as categories."""
    varying = features.plain(stream).columns
    own, text = stream.X.columns.intersection(varying), features.text_columns(stream.X)
    prose = [name for name in own if name in PROSE_COLUMNS]
    categories = [(f"c{i}=", n) for i, n in enumerate(own) if n in text and n not in prose]
    numbers = [(f"n{i}:", name) for i, name in enumerate(own) if name not in text]
    dates = [
        (name, " ".join(f"d{i}{t}" for part, t in _DATE_PARTS if f"{name} {part}" in varying))
        for i, name in enumerate(stream.X.select_dtypes("datetime"))
    ]

    def line_of(x: dict) -> str:
        parts = ["|"]
        for tag, name in categories:
            parts.append(tag + _escaped(x.get(name, "")))
        for tag, name in numbers:
            parts.append(f"{tag}{x.get(name, 0):.7g}")
        for name, template in dates:
            parts.append(_date(template, x[name], x["time"]))
        for name in prose:
            parts.append(_NOT_WORDS.sub(" ", x.get(name, "").lower()))
        return " ".join(parts)

    return line_of


@lru_cache(maxsize=1 << 16)
def _escaped(category: str) -> str:
    return category.translate(_RESERVED)


@lru_cache(maxsize=256)  # Neighbouring rows often share a time
def _date(template: str, at: datetime, now: datetime) -> str:
    hour, day_of_year = round(at.hour + at.minute / 60), at.timetuple().tm_yday
    return template.format(hour, at.weekday(), day_of_year, at.day, (at - now).total_seconds())


_DATE_PARTS = (
    ("hour", "h={0}"),
    ("weekday", "w={1}"),
    ("day of year", "y:{2}"),
    ("day", "d:{3}"),
    ("ahead", "a:{4}"),
)
_NOT_WORDS = re.compile(r"\W+")
_RESERVED = str.maketrans(" :|\t\n", "_____")
