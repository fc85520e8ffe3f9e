"""The Python faces of the kernels, against numpy and scipy."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from onmoe.papers import combiners
from onmoe.papers.competition import Tree, count_links, k_best
from onmoe.papers.densities import FLOOR, Densities
from onmoe.papers.locator import MAX_CATEGORIES, MAX_DIMS, Locator, parse


def test_k_best_and_links():
    scores = np.array([[1, 3, 2], [np.nan, -np.inf, 0], [0, 5, 7]])
    assert k_best(scores, 5).tolist() == [[1, 2, 0], [2, 0, 1], [2, 1, 0]]
    links = np.zeros((3, 3))
    count_links(links, scores)
    assert links.tolist() == [[0, 0, 1], [0, 0, 2], [1, 2, 0]]


def test_raw_counts_chain_where_balanced_ones_do_not():
    links = np.array([[0, 9, 3, 0], [9, 0, 3, 0], [3, 3, 0, 4], [0, 0, 4, 0]], float)
    assert Tree(links, balanced=False).nested() == (((0, 1), 2), 3)
    assert Tree(links, balanced=True).nested() == ((0, 1), (2, 3))


@pytest.mark.parametrize("count", [1, 2, 7])
def test_paths_descents_and_weights_agree(count):
    links = np.random.default_rng(count).random((count, count))
    tree = Tree(links + links.T, balanced=True)
    for expert in range(count):
        answers = dict.fromkeys(tree.splits.values(), False) | dict(tree.path(expert))
        assert tree.descend(answers.get) == expert
        assert tree.weights(1, answers.get)[0].tolist() == np.eye(count)[expert].tolist()


@pytest.mark.parametrize(("dims", "scale"), [(3, 1.0), (20, 2.5)])
def test_applicability_matches_scipy(dims, scale):
    rng = np.random.default_rng(dims)
    keys = [("p", "a", 0), ("p", "b", 0), ("q", "b", 0), ("q", "b", 1)]
    groups = [rng.normal(0.2 * i, 1, (60 + 30 * i, dims)) for i in range(4)]
    densities, queries, logs = Densities(dims), rng.normal(size=(9, dims)), []
    for key, group in zip(keys, groups, strict=True):
        densities.add(key, group)
        pooled, own = (np.cov(rows.T, bias=True) for rows in (np.vstack(groups), group))
        covariance = (len(group) * own + pooled) / (len(group) + 1) + FLOOR * np.eye(dims)
        gaussian = multivariate_normal(group.mean(axis=0), scale * covariance)
        logs.append(np.log(len(group)) + gaussian.logpdf(queries))
    densities.refresh()
    a, b, c, d = softmax(logs, axis=0)
    found = combiners.applicability(densities, queries, scale, ["p", "q"], ["a", "b"])
    np.testing.assert_allclose(found.reshape(9, 4).T, [a, b, 0 * a, c + d], atol=1e-4)


@pytest.mark.parametrize(
    ("combiner", "first"),
    [("local", 0.76), ("classwise", 0.45 / 0.64), ("weighted", 0.725), ("unweighted", 0.55)],
)
def test_combiners_by_hand(combiner, first):
    opinions, applies = np.array([[[0.9, 0.1], [0.2, 0.8]]]), np.array([[[0.5, 0.3], [0, 0.2]]])
    found = combiners.combine(combiner, opinions, applies, np.array([0.9, 0.3]))
    assert found[0] == pytest.approx([first, 1 - first])


def test_old_gaussians_stay_put_while_the_scale_moves():
    rng, locator = np.random.default_rng(0), Locator(Densities())
    groups = [rng.normal(1e9 + 3 * i, 1, (300, 2)) for i in range(4)]
    for key, group in enumerate(groups):
        for row in group:
            locator.densities.add(key, locator.learn(parse(dict(enumerate(row)))))
    for key, group in enumerate(groups):
        centre = locator.point(parse(dict(enumerate(group.mean(axis=0)))))[0]
        np.testing.assert_allclose(locator.densities.mean(key), centre, atol=0.01)


def test_dimensions_are_bounded():
    locator = Locator(Densities())
    for row in range(40):
        locator.learn(parse({"id": f"row {row}"}))
    assert locator.densities.dims == MAX_CATEGORIES
    locator.learn(parse(dict.fromkeys(range(500), 1.0)))
    assert locator.densities.dims == MAX_DIMS
