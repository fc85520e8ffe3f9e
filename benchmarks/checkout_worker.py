"""Times whichever onmoe is on the path. Each line of input names a pickled stream."""

import json
import pickle
import sys
from pathlib import Path
from time import process_time
from typing import Any

import onmoe


def costs(is_classification: bool, X: Any, dicts: list[dict], y: Any) -> dict[str, float]:
    """CPU µs a row, from a new model."""
    learner = onmoe.MoEClassifier if is_classification else onmoe.MoERegressor
    start, targets = process_time(), y.tolist()
    learner(seed=1).replay(X, y)
    middle, model = process_time(), learner(seed=1)
    for x, target in zip(dicts, targets, strict=True):
        model.predict_one(x)
        model.learn_one(x, target)
    seconds = {"`replay`": middle - start, "dicts": process_time() - middle}
    return {route: 1e6 * taken / len(y) for route, taken in seconds.items()}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(costs(*pickle.loads(Path(line.strip()).read_bytes()))), flush=True)
