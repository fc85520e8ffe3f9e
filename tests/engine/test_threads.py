"""Threads, interrupts and processes."""

import _thread
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onmoe
from onmoe.model import state
from tests.engine.support import dicts, stream, trained


def test_threads_share_a_model_while_it_grows(tmp_path):
    model = onmoe.MoEClassifier(seed=1)

    def work(thread):
        random = np.random.default_rng(thread)
        for i in range(150):
            x = {f"{thread} {j}": random.random() for j in range(i // 3)}
            model.learn_one(x, (thread, i // 20))
            model.learn_many([x] * 3, [i % 3] * 3)
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
            np.testing.assert_allclose(model.predict_proba_many([x, {}]).sum(axis=1), 1)
            if i % 50 == 0:
                model.save(tmp_path / "m")
                onmoe.load(tmp_path / "m")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.n_rows == 4 * 150 * 4


def test_other_threads_get_a_turn_during_a_batch():
    model, seen = trained(onmoe.MoERegressor, 1), set()
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(model.learn_many, *stream(onmoe.MoERegressor, 200_000))
        while not batch.done():
            model.predict_one({})
            seen.add(model.n_rows)
    assert len(seen) > 5


def test_an_interrupt_leaves_a_model_whose_row_count_says_how_far_it_got(kind):
    model, (X, y) = kind(seed=1), stream(kind, 1_000_000)

    def interrupt():
        while model.n_rows < 3000:
            threading.Event().wait(0.001)
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.learn_many(X, y)
    assert 3000 <= model.n_rows < len(y)
    expected = kind(seed=1)
    expected.learn_many(X[: model.n_rows], y[: model.n_rows])
    assert list(model.replay(X[:500], y[:500])) == list(expected.replay(X[:500], y[:500]))


@pytest.mark.parametrize("growth", range(1, 4))
def test_an_interrupt_while_arrays_grow_loses_no_row(kind, growth, monkeypatch):
    X, y = stream(kind, 400)
    model, allocate, calls = kind(seed=1), state.State._allocate, iter(range(1, 999))

    def interrupted(*arguments, **options):
        if next(calls) == growth:
            raise KeyboardInterrupt
        return allocate(*arguments, **options)

    monkeypatch.setattr(state.State, "_allocate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.learn_many(X, y)
    model.learn_many(X[model.n_rows :], y[model.n_rows :])
    assert list(model.predict_many(X)) == list(trained(kind, 400).predict_many(X))


def go_on(model, results):
    model.learn_one({0: 1.0}, 1.0)
    results.put(model.predict_one(dicts([[1, 0, 0, 0]])[0]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_a_child_process_gets_a_working_model_from_a_busy_parent(method):
    model, context = trained(onmoe.MoERegressor), multiprocessing.get_context(method)
    results = context.Queue()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.learn_many, *stream(onmoe.MoERegressor, 100_000))
        child = context.Process(target=go_on, args=(model, results), daemon=True)
        child.start()
        assert results.get(timeout=300) == pytest.approx(2, abs=0.6)
