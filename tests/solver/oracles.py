"""Posteriors by SciPy's distributions and by fixed Gauss-Legendre grids, which share no code with `solve`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp


class Oracle(NamedTuple):
    log_evidence: float
    marginals: dict  # by entry, anything with mean(), std() and cdf()


def entries(name, family, *parameters, labels=None, **keywords):
    """A vector of marginals, by entry."""
    columns = np.broadcast_arrays(*parameters, *keywords.values())
    return {
        f"{name}[{label}]": family(*row[: len(parameters)], **dict(zip(keywords, row[len(parameters) :])))
        for label, row in zip(labels or range(len(columns[0])), zip(*columns))
    }


def gaussian(A, y, noise, prior_mean, prior_cov):
    """The log evidence, mean and covariance for y = A x + noise, by the covariance form. Leading axes are a batch."""
    gain = prior_cov @ A.mT
    marginal = A @ gain + noise
    residual = y - np.matvec(A, prior_mean)
    solved = np.linalg.solve(marginal, residual[..., None])[..., 0]
    log_evidence = -(np.vecdot(residual, solved) + np.linalg.slogdet(2 * np.pi * marginal)[1]) / 2
    return log_evidence, prior_mean + np.matvec(gain, solved), prior_cov - gain @ np.linalg.solve(marginal, gain.mT)


def sds(cov):
    return np.sqrt(cov.diagonal(axis1=-2, axis2=-1))


def gaussian_oracle(names, *arguments):
    log_evidence, mean, cov = gaussian(*arguments)
    return Oracle(log_evidence, {name: stats.norm(m, s) for name, m, s in zip(names, mean, sds(cov))})


@dataclass(frozen=True)
class Span:
    """Gauss-Legendre nodes between each two edges, evenly in x or in log x."""

    edges: tuple
    nodes: int = 120
    log: bool = False

    def rule(self, upto=np.inf):
        edges = np.minimum(self.edges, upto)
        edges = np.unique(np.log(edges) if self.log else edges)
        t, w = np.polynomial.legendre.leggauss(self.nodes)
        half = np.diff(edges)[:, None] / 2
        u, w = (edges[:-1, None] + half * (1 + t)).ravel(), (half * w).ravel()
        return (np.exp(u), w * np.exp(u)) if self.log else (u, w)


@dataclass(frozen=True)
class Counts:
    low: int
    high: int

    def rule(self, upto=np.inf):
        values = np.arange(self.low, int(min(self.high, upto)) + 1)
        return values, np.ones(len(values))


class Grid:
    """A product rule for a log density of one or two flat arrays."""

    def __init__(self, log_density, *spans):
        self.log_density, self.spans = log_density, spans
        self.points, logs = self._weighed([span.rule() for span in spans])
        self.log_evidence = logsumexp(logs)
        self.weights = np.exp(logs - self.log_evidence)

    def _weighed(self, rules):
        points, weights = ([each.ravel() for each in np.meshgrid(*part)] for part in zip(*rules))
        return points, self.log_density(*points) + np.log(weights).sum(axis=0)

    def cdf(self, k, x):
        rules = [span.rule(x if j == k else np.inf) for j, span in enumerate(self.spans)]
        return np.exp(self._weighed(rules)[1] - self.log_evidence).sum()

    def axis(self, k):
        return _Axis(self, k)

    def mixed(self, distribution):
        """The marginal of an entry that has a SciPy distribution at each of the points."""
        return _Mixed(self.weights, distribution)

    def oracle(self, *names, **others):
        return Oracle(self.log_evidence, {name: self.axis(k) for k, name in enumerate(names)} | others)


@dataclass
class _Axis:
    grid: Grid
    k: int

    def mean(self):
        return self.grid.weights @ self.grid.points[self.k]

    def std(self):
        return np.sqrt(self.grid.weights @ (self.grid.points[self.k] - self.mean()) ** 2)

    def cdf(self, x):
        return self.grid.cdf(self.k, x)


@dataclass
class _Mixed:
    weights: np.ndarray
    given: object

    @cached_property
    def _moments(self):
        return self.given.stats()

    def mean(self):
        return self.weights @ self._moments[0]

    def std(self):
        return np.sqrt(self.weights @ (self._moments[1] + (self._moments[0] - self.mean()) ** 2))

    def cdf(self, x):
        return self.weights @ self.given.cdf(x)
