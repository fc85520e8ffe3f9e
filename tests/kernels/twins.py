"""Slow and obvious versions, in float64, of what several members are built from."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from onmoe.core import net
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates import gaussian
from onmoe.core.heads import classification
from onmoe.inputs.values import column_key
from tests.kernels.lessons import assert_moved, stream


def link(s, scores):
    return special.softmax(scores) if s.is_classifier else scores


def as_opinion(s, target):
    return np.eye(s.outputs)[target] if s.is_classifier else np.array([target])


def descent(s, opinion, target):
    """The negative gradient of the loss at the scores."""
    error = as_opinion(s, target) - opinion
    if s.is_classifier:
        return error * (error[target] > classification.SURE * min(1 - s.priors[target], 0.5))
    return error.clip(-s.regression.reach, s.regression.reach)


def without_negligible(errors):
    return errors * (abs(errors) > net.NEGLIGIBLE * abs(errors).max())


def columns_of(features):
    keys = [column_key(column) for column in range(len(features))]
    return [keys.index(key) for key in features["key"]]


def heights(s, X):
    """The views of rows of numbers."""
    features = s.tracked[s.view_slots[: s.features.dims]]
    z = (X[..., columns_of(features)] - features["scale"]["center"]) * features["scale"]["inverse"]
    knee = s.inputs.knee
    return np.where(abs(z) < knee, z, np.sign(z) * knee * (2 - knee / np.maximum(abs(z), knee)))


def past_row(task, s, which):
    """The number of the learned row that is encoded, and its target."""
    X, y, _ = stream(task)
    distances = np.linalg.norm(heights(s, X[: s.core.learned]) - s.view(which), axis=1)
    assert distances.min() < 1e-4, "it is no row of the stream"
    return distances.argmin(), s.target(y[distances.argmin()])


class Net(NamedTuple):
    """h = relu(x W),  scores = x V + H h"""

    W: np.ndarray
    H: np.ndarray
    V: np.ndarray

    @classmethod
    def of(cls, s, name, *copy):
        weights, heads = (getattr(s, f"{name}_{part}")[copy] for part in ("weights", "heads"))
        hidden = s.core.hidden
        return cls(weights[:, :hidden], heads[: s.outputs], weights[:, hidden:][:, : s.outputs])

    def hidden(self, x):
        return np.maximum(x @ self.W, 0)

    def scores(self, x):
        return x @ self.V + self.H @ self.hidden(x)

    def gradients(self, x, errors):
        """Of errors . scores"""
        h, heeded = self.hidden(x), without_negligible(errors)
        heeded = heeded.clip(-net.LARGEST_ERROR, net.LARGEST_ERROR)
        return Net(np.outer(x, heeded @ self.H * (h > 0)), np.outer(heeded, h), np.outer(x, errors))

    def stepped(self, s, target, rates, weight, which=NOW, gains=None):
        """After one normalised SGD step on the row that `s` has encoded."""
        x, gains = s.dense_inputs(which), s.gains if gains is None else gains
        errors, h = descent(s, link(s, self.scores(x)), target), self.hidden(x)
        if not errors.any():
            return self
        slope, head_energy = self.gradients(x, errors), net.HEAD_DAMPING + h @ h
        reach = rates @ [np.sum(self.H[0, h > 0] ** 2), h @ h / head_energy, 1]
        weight = min(weight, s.net.most_gain / reach)
        step = weight / float(s.encoded[which]["energy"])
        keep = 1 - s.net.weight_decay * rates[0] * step * (x != 0)[:, None]
        return Net(
            self.W * keep + rates[0] * step * gains[:, None] * slope.W,
            self.H + rates[1] * weight / head_energy * slope.H,
            self.V * keep + rates[2] * step * gains[:, None] * slope.V,
        )


def pace(rows, half_life):
    return max(net.SLOWEST, (1 + rows / half_life) ** -0.5)


class Gaussian(NamedTuple):
    mass: float
    mean: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    is_fresh: bool  # the precision reflects every row

    @classmethod
    def of(cls, matrix, dims):
        return cls(
            matrix[gaussian.HEADER, gaussian.MASS],
            matrix[gaussian.MEAN, :dims],
            matrix[gaussian.COVARIANCE :: 2][:dims, :dims],
            matrix[gaussian.PRECISION :: 2][:dims, :dims],
            matrix[gaussian.HEADER, gaussian.UNSEEN] == 0,
        )

    def with_point(self, x, weight, window):
        """From the raw moments of a mixture, rather than by Welford's update."""
        share = weight / (self.mass + weight)
        mean = (1 - share) * self.mean + share * x
        squares = (1 - share) * (self.covariance + np.outer(self.mean, self.mean))
        covariance = squares + share * np.outer(x, x) - np.outer(mean, mean)
        return self._replace(mass=min(self.mass + weight, window), mean=mean, covariance=covariance)

    def shrunk_precision(self, prior, rows_a_dimension, floor):
        rows = rows_a_dimension * len(self.mean)
        blend = (self.mass * self.covariance + rows * prior.covariance) / (self.mass + rows)
        return np.linalg.inv(blend + floor * np.eye(len(blend)))

    def log_student(self, x, tails):
        shape = np.linalg.inv(self.precision)
        return stats.multivariate_t(self.mean, (shape + shape.T) / 2, tails).logpdf(x)


def assert_stepped(start, found, expected):
    """For each layer of a net, or the mass, mean and covariance of a Gaussian."""
    for parts in zip(start[:3], found[:3], expected[:3], strict=True):
        assert_moved(*parts)
