"""A small GLM's posterior by adaptive quasi-Monte Carlo quadrature, from SciPy's densities alone."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayeslm.links import LINKS
from tests.helpers import INVERSE_LINKS, log_probability, scipy_family

BINS = 128
REACH = 11.0  # the grid spans sinh(11) = 30,000 starting widths on each side
ROUNDS = 7
FEW_ROWS = 5  # with more, a funnel round the exact fit to some of them holds no mass to speak of
ROUNDING = 25.0  # the log of an extra beyond which a residual rounds to zero, and the density is no longer the model's
ENOUGH = 20_000  # effective points, which puts the quadrature's error far below that of 4,000 draws


class Weighted(NamedTuple):
    points: np.ndarray  # (m, parameters)
    weights: np.ndarray  # sum to 1

    @property
    def effective(self):
        """The independent draws that would be as precise, in the bulk and in each parameter's outer 2%."""
        found = [1 / np.sum(self.weights**2)]
        for column in self.points.T:
            weights = self.weights[np.argsort(column)]
            for side in (weights, weights[::-1]):
                tail = side[np.cumsum(side) - side < 0.02]
                found.append(tail.sum() / np.sum(tail**2))
        return min(found)

    def cdf(self, k, values):
        return (self.points[:, k] <= np.reshape(values, (-1, 1))) @ self.weights

    def moments(self, k):
        mean = self.weights @ self.points[:, k]
        return mean, np.sqrt(self.weights @ (self.points[:, k] - mean) ** 2)


@dataclass
class Channel:
    """Coordinates in which each axis is stretched to follow its own marginal, as in VEGAS (Lepage, 1978).

    They are asinh of (matrix beta − origin) / noise and of the logs of the extras. The noise is 1, unless `funnel`
    is the power of the first extra that it follows.
    """

    matrix: np.ndarray
    origin: np.ndarray
    edges: np.ndarray  # (BINS + 1, dimension)
    funnel: int = 0

    def _noise(self, points):
        return special.expit(self.funnel * points[:, [len(self.matrix)]]) if self.funnel else np.ones((len(points), 1))

    def points(self, uniform):
        """Coefficients and logs of extras, from points in the unit cube."""
        levels, size = np.linspace(0, 1, BINS + 1), len(self.matrix)
        values = np.sinh([np.interp(column, levels, edges) for column, edges in zip(uniform.T, self.edges.T)]).T
        values[:, :size] = (self.origin + values[:, :size] * self._noise(values)) @ np.linalg.inv(self.matrix).T
        return values

    def locate(self, points):
        """Each point's bin on each axis, and the density with which this channel makes it."""
        size, noise, values = len(self.matrix), self._noise(points), points.copy()
        values[:, :size] = (points[:, :size] @ self.matrix.T - self.origin) / noise
        density, bins = abs(np.linalg.det(self.matrix)) / noise[:, 0] ** size, []
        for column, edges in zip(values.T, self.edges.T):
            t = np.arcsinh(column)
            bins.append(np.clip(np.searchsorted(edges, t) - 1, 0, BINS - 1))
            density = np.where(np.abs(t) <= REACH, density / (BINS * np.diff(edges)[bins[-1]] * np.cosh(t)), 0)
        return bins, density

    def refine(self, bins, weights):
        """Part follows the mass, part a Cauchy of its width, which keeps the tails well sampled, and part is even."""
        for own, edges in zip(bins, self.edges.T):
            mass = np.convolve(np.bincount(own, weights, BINS), [1, 2, 1], "same") + 1e-300
            seen = np.append(0, np.cumsum(mass)) / mass.sum()
            low, middle, high = np.interp([0.1, 0.5, 0.9], seen, edges)
            grid = np.union1d(edges, np.clip(middle + (high - low) * np.linspace(-10, 10, 201), -REACH, REACH))
            wide = np.arctan((grid - middle) / (high - low))
            blend = 0.5 * np.interp(grid, edges, seen) + 0.4 * wide / np.ptp(wide) + 0.1 * grid / (2 * REACH)
            edges[:] = np.interp(np.linspace(blend[0], blend[-1], BINS + 1), blend, grid)


def _channels(link, x, y, censored, extras):
    """The axes along which mass can stretch: the priors', the walls', and a funnel round exactly fitted rows."""
    rows = np.ones((len(y), 1)) if x is None else np.column_stack([np.ones(len(x)), x])
    size = rows.shape[1]
    even = np.tile(np.linspace(-REACH, REACH, BINS + 1)[:, None], size + len(extras))
    matrices = [np.eye(size)]
    if x is not None:
        matrices += [rows[[x.argmin(), x.argmax()]], np.array([[1, x.mean()], [0, 1]])]
    channels = [Channel(matrix, np.zeros(size), even.copy()) for matrix in matrices]
    seen = np.flatnonzero(~censored)
    for few in map(list, combinations(seen, size)) if extras and len(seen) <= FEW_ROWS else ():
        if np.linalg.matrix_rank(rows[few]) == size and np.isfinite(origin := LINKS[link].link(y[few])).all():
            channels.append(Channel(rows[few], origin, even.copy(), 1 if extras[0] == "sigma" else -1))
    return rows, channels


def posterior(family, link, x, y, trials, censored, extras, log_prior, seed):
    """Of the intercept, the slope unless `x` is None, and the `extras`. `log_prior` takes those as (m, parameters)."""

    def weighed(points):
        """The parameters, their log weights, and each channel's bins and share of the blend that made them."""
        theta = np.hstack([points[:, :size], np.exp(points[:, size:])])
        known = {name: theta[:, [size + i]] for i, name in enumerate(extras)}
        likelihood = _log_densities(family, link, theta[:, :size] @ rows.T, y, trials, censored, known).sum(axis=1)
        bins, densities = zip(*(channel.locate(points) for channel in channels))
        logs = likelihood + log_prior(theta) + points[:, size:].sum(axis=1) - np.log(sum(densities))
        is_usable = np.isfinite(logs) & (np.abs(points[:, size:]) < ROUNDING).all(axis=1)
        return theta, np.where(is_usable, logs, -np.inf), bins, np.nan_to_num(densities / sum(densities))

    def points(power):
        cubes = (stats.qmc.Sobol(size + len(extras), rng=rng).random_base2(power) for _ in channels)
        return np.vstack([channel.points(cube) for channel, cube in zip(channels, cubes)])

    with np.errstate(all="ignore"):
        rng, (rows, channels) = np.random.default_rng(seed), _channels(link, x, y, censored, extras)
        size = rows.shape[1]
        for _ in range(ROUNDS):
            _, logs, bins, shares = weighed(points(12 if len(channels) < 6 else 11))
            weights = special.softmax(
                np.minimum(logs, np.sort(logs[logs > -np.inf])[-100:][0])
            )  # a few lucky points must not take over
            for channel, own, share in zip(channels, bins, shares):
                channel.refine(own, weights * share)
        for power in (15, 17, 19) if len(channels) < 6 else (13, 15, 17):
            blocks = np.array_split(points(power), 2 ** (power - 13) * len(channels))
            theta, logs = map(np.concatenate, zip(*(weighed(block)[:2] for block in blocks)))
            weights = special.softmax(logs)
            if (found := Weighted(theta[weights > 1e-14], weights[weights > 1e-14])).effective > ENOUGH:
                break
    return found


def _log_densities(family, link, eta, y, trials, censored, extras):
    mean = np.where((eta <= 0) & (link == "sqrt"), np.nan, INVERSE_LINKS[link](eta))
    if family in ("bernoulli", "binomial", "negative_binomial"):
        mean[(mean < 0) | ((mean > 1) & (family != "negative_binomial"))] = np.nan
    if family in ("bernoulli", "binomial"):  # SciPy's pmf would see a mean that has rounded to 1
        failure = {"logit": special.expit(-eta), "probit": special.ndtr(-eta), "cloglog": np.exp(-np.exp(eta))}
        return special.xlogy(y, mean) + special.xlogy(trials - y, failure.get(link, 1 - mean))
    distribution = scipy_family(family, mean, **extras)
    densities = log_probability(distribution, y)
    if family == "negative_binomial":  # SciPy's success probability rounds to 1 as the counts become Poisson
        return np.where(extras["alpha"] > 1e7 * mean, stats.poisson.logpmf(y, mean), densities)
    return np.where(censored, distribution.logsf(y), densities) if censored.any() else densities
