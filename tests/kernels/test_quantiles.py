"""A regressor's grid of quantiles and its noise."""

import numpy as np
import pytest
from scipy import interpolate, special, stats

from onmoe.core.heads import quantiles
from onmoe.core.pool import NEXT
from tests.kernels.lessons import (
    Snapshot,
    assert_close,
    assert_moved,
    lessons,
    new,
    row,
    warm,
)


def test_the_grid_starts_as_a_normal_of_unit_mean_absolute_error():
    s = Snapshot(new("regression"))
    normal = stats.norm(scale=1 / stats.halfnorm.mean())
    assert_close(s.quantile_tables[NEXT].sum(axis=0), normal.ppf(s.quantiles.grid))


def test_quantiles_are_linear_in_log_odds_between_and_beyond_the_grids_points():
    model, levels = warm("regression"), [1e-4, 0.005, 0.07, 0.5, 0.64, 0.995, 0.9999]
    x = row("regression", model.n_rows)
    estimate, found = model.engine.quantiles_one(x, levels)
    s = Snapshot(model)
    line = interpolate.make_interp_spline(special.logit(s.quantiles.grid), s.spreads, 1)
    assert (np.diff(s.spreads) >= 0).all()
    assert_close(s.target(np.array(found)) - s.target(estimate), line(special.logit(levels)))


def pinball(residuals, levels):
    return np.maximum(levels * residuals, (levels - 1) * residuals)


def changed_cells(before, after):
    return np.flatnonzero((after.quantile_tables != before.quantile_tables)[NEXT].any(axis=1))


def log_noise(s, cells):
    lasting = s.noise_weights @ s.dense_inputs() + s.noise_terms[NEXT, cells].sum()
    return lasting + s.quantiles.persistence * s.quantiles.volatility


def test_a_rows_three_cells_step_down_the_pinball_loss():
    for before, after, _, target, weight in lessons("regression"):
        cells, held = changed_cells(before, after), after.quantiles
        start = before.quantile_tables[NEXT, cells]
        residuals = (target - before.pooled[0]) / np.exp(log_noise(before, cells)) - start.sum(0)
        descent = (pinball(residuals + 1e-9, held.grid) - pinball(residuals, held.grid)) / 1e-9
        rate = weight * max(held.table_rate, 0.2 / (held.rows[NEXT] + 10) ** 0.5)
        assert len(cells) == 3
        expected = start + rate / 3 * descent * before.level_steps
        assert_moved(start, after.quantile_tables[NEXT, cells], expected)


def test_the_noise_steps_up_the_laplace_likelihood():
    for before, after, _, target, weight in lessons("regression"):
        cells, held = changed_cells(before, after), before.quantiles
        widths = np.exp(log_noise(before, cells) + np.array([-1e-6, 1e-6]))
        slope = np.diff(stats.laplace.logpdf(target, before.pooled[0], widths))[0] / 2e-6
        surplus = weight * min(slope, 4)
        step = held.input_rate * surplus / before.encoded[0]["energy"]
        expected = before.noise_weights + step * before.gains * before.dense_inputs()
        assert_moved(before.noise_weights, after.noise_weights, expected)
        start = before.noise_terms[NEXT, cells[1]]
        assert_moved(start, after.noise_terms[NEXT, cells[1]], start + held.term_rate * surplus)
        volatility = quantiles.VOLATILITY_DECAY * held.volatility
        assert_close(after.quantiles.volatility, volatility + quantiles.VOLATILITY_RATE * surplus)


def test_every_level_is_met_under_skewed_noise_that_varies():
    random, levels = np.random.default_rng(0), [0.025, 0.1, 0.35, 0.5, 0.9, 0.975]
    X = random.uniform(-1, 1, (20_000, 2))
    y = X[:, 0] + np.exp(X[:, 1]) * random.exponential(size=len(X))
    found = new("regression").replay(X, y, quantiles=levels)
    for part in X[5000:, 1] < 0, X[5000:, 1] > 0:
        met = np.mean((y[:, None] < found)[5000:][part], axis=0)
        assert met == pytest.approx(levels, abs=0.03)
