"""Random sequences of calls, with every array access checked."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import onmoe
from onmoe.core.encoding import features
from tests.engine.support import fingerprint, is_finite


def random_row(draw, width):
    ordinary = [draw.gauss(0, 1), draw.randrange(3), draw.choice("abc"), draw.random() < 0.5]
    wild = [None, 1e300, -1e-300, 0, str(draw.random())]
    names = draw.sample(range(2 * width), draw.randrange(width + 1))
    return {
        name: draw.choice(wild) if draw.random() < 0.05 else ordinary[name % 4] for name in names
    }


def play(seed, path):
    """One model is saved, loaded, asked and taught in batches; its twin is only taught rows."""
    draw = random.Random(seed)
    kind, memory = (
        draw.choice([onmoe.MoEClassifier, onmoe.MoERegressor]),
        draw.choice([0, 1, 200, 4096]),
    )
    parameters = {
        "experts": draw.choice([0, 1, 2, 16]) if memory else 0,
        "hidden": draw.choice([0, 5, 32, 80]),
        "concepts": draw.choice([1, 2, 8]),
        "delay": draw.choice([0, 0, 1, 37]),
    }
    model, twin = (kind(memory=memory, seed=seed, **parameters) for _ in range(2))
    for _ in range(30):
        width, classes = draw.choice([0, 2, 6, 90]), draw.choice([1, 2, 5, 40])
        rows = [random_row(draw, width) for _ in range(draw.choice([1, 5, 200]))]
        y = [draw.randrange(classes) if draw.random() < 0.99 else 1e200 for _ in rows]
        w = [draw.choice([1, 1, 1, 0, 1e-300, 50]) for _ in rows]
        action = draw.choice(["learn", "replay", "predict", "save"])
        if action == "learn":
            model.learn_many(rows, y, w)
            for example in zip(rows, y, w, strict=True):
                twin.learn_one(*example)
        elif action == "replay":
            one_by_one = [twin.replay([a], [b], [c])[0] for a, b, c in zip(rows, y, w, strict=True)]
            assert list(model.replay(rows, y, w)) == one_by_one
        elif action == "predict":
            many = model.predict_proba_many if kind is onmoe.MoEClassifier else model.predict_many
            assert np.isfinite(many(rows)).all()
            assert model.debug_one(rows[0]) and repr(model.summary())
        else:
            model.save(path)
            model = onmoe.load(path)
    assert is_finite(model)
    assert fingerprint(model) == fingerprint(twin)


def overflow_the_features(path):
    model = onmoe.MoERegressor(seed=1, concepts=2, hidden=0)
    rows = [dict.fromkeys(range(i * 300, i * 300 + 900), 1 + i % 2) for i in range(600)]
    model.learn_many(rows, np.arange(600) % 3)
    assert model.engine.state.count("features", "count") == features.MAX_FEATURES
    model.save(path)
    assert onmoe.load(path).predict_one(rows[-1]) == model.predict_one(rows[-1])


def test_random_sequences_with_bounds_checked():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "tests.engine.test_properties"],
        env=environment,
        cwd=root,
        check=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 30):
            print("seed", seed)
            play(seed, Path(folder) / "model")
        overflow_the_features(Path(folder) / "model")
