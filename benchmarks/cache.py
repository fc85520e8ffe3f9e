"""Rivals' predictions, kept on disk since they are slow to get and the same each time."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import Stream

FOLDER = Path(__file__).resolve().parents[1] / "build" / "rivals"


def cached(stream: Stream, recipe: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` gives. `recipe` must spell out all that it depends on, besides the rows."""
    path = FOLDER / f"{stream.name}-{_digest(stream, recipe)}.npy"
    if not path.exists():
        result = compute()
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.npy")
        np.save(unfinished, result)
        unfinished.replace(path)
    return np.load(path)


def _digest(stream: Stream, recipe: str) -> str:
    X = pd.DataFrame(map(repr, stream.X)) if isinstance(stream.X, list) else stream.X
    rows = pd.util.hash_pandas_object(X.copy().assign(target=stream.y), index=False).to_numpy()
    return hashlib.sha256(recipe.encode() + rows.tobytes()).hexdigest()[:16]
