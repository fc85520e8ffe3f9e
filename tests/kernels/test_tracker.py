"""The tracker, and with it the net that three members are made of."""

import itertools

import numpy as np
import pytest

from tests.kernels import twins
from tests.kernels.lessons import assert_close, at_least, lessons, tune, warm
from tests.kernels.twins import Net, assert_stepped

LEAN = {"memory": 0, "experts": 0}


@pytest.mark.parametrize("hidden", [0, 32, 80])
def test_its_opinion_is_the_nets_output(task, hidden):
    for s, *_ in lessons(task, 5, warm(task, hidden=hidden)):
        scores = Net.of(s, "tracker").scores(s.dense_inputs())
        assert_close(s.opinion("tracker"), twins.link(s, scores))


@pytest.mark.parametrize("hidden", [32, 80])
def test_it_takes_one_normalised_step(task, hidden):
    for before, after, _, target, weight in lessons(task, model=warm(task, hidden=hidden)):
        start = Net.of(before, "tracker")
        expected = start.stepped(before, target, before.tracker.rates, weight)
        assert_stepped(start, Net.of(after, "tracker"), expected)


def test_without_memory_it_steps_at_its_lone_rates():
    for before, after, _, target, weight in lessons("ternary", model=warm("ternary", **LEAN)):
        start = Net.of(before, "tracker")
        expected = start.stepped(before, target, before.tracker.lone_rates, weight)
        assert_stepped(start, Net.of(after, "tracker"), expected)


def loss(s, net, target):
    opinion = twins.link(s, net.scores(s.dense_inputs()))
    return -np.log(opinion[target]) if s.is_classifier else (target - opinion[0]) ** 2 / 2


def finite_differences(s, net, layer, rows, target):
    net = Net(*map(np.copy, net))
    weights, slopes = net[layer], np.zeros_like(net[layer])
    for place in ((row, column) for row in rows for column in range(weights.shape[1])):
        for sign in 1, -1:
            weights[place] += sign * 1e-6
            slopes[place] += sign * loss(s, net, target) / 2e-6
            weights[place] -= sign * 1e-6
    return slopes


def has_a_gradient_in_every_layer(lesson):
    s, net = lesson.before, Net.of(lesson.before, "tracker")
    return loss(s, net, lesson.target) > 0.05 and net.hidden(s.dense_inputs()).any()


@pytest.mark.parametrize("task", ["regression", "binary", "ternary"])
def test_each_layer_steps_straight_down_the_gradient(task):
    model = tune(warm(task), net={"weight_decay": 0})
    found = filter(has_a_gradient_in_every_layer, lessons(task, 100, model))
    for before, after, _, target, _ in at_least(3, itertools.islice(found, 3)):
        start, end = Net.of(before, "tracker"), Net.of(after, "tracker")
        used, gains = np.flatnonzero(before.dense_inputs()), before.gains[:, None]
        for layer, rows, gain in (0, used, gains), (1, range(before.outputs), 1), (2, used, gains):
            downhill = -gain * finite_differences(before, start, layer, rows, target)
            step = end[layer] - start[layer]
            assert_close(step / np.linalg.norm(step), downhill / np.linalg.norm(downhill), 3e-3)
