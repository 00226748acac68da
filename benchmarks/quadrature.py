"""A small GLM's posterior by adaptive quasi-Monte Carlo quadrature, from SciPy's densities alone."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from tests.helpers import INVERSE_LINKS, log_probability, scipy_family

BINS = 96
REACH = 11.0  # the grid spans sinh(11) = 30,000 starting widths on each side
ROUNDS = 7
ENOUGH = 30_000  # effective points, which puts the quadrature's error far below that of 4,000 draws


class Weighted(NamedTuple):
    points: np.ndarray  # (m, parameters)
    weights: np.ndarray  # sum to 1

    @property
    def effective(self):
        return 1 / np.sum(self.weights**2)

    def cdf(self, k, values):
        return (self.points[:, k] <= np.reshape(values, (-1, 1))) @ self.weights

    def moments(self, k):
        mean = self.weights @ self.points[:, k]
        return mean, np.sqrt(self.weights @ (self.points[:, k] - mean) ** 2)


def predictor_range(family, link):
    if family in ("bernoulli", "binomial"):
        return {"identity": (0, 1), "log": (-np.inf, 0)}.get(link, (-np.inf, np.inf))
    is_free = family in ("gaussian", "student_t", "beta") or link == "log"
    return (-np.inf, np.inf) if is_free else (0, np.inf)


def _into(ends, u):
    """Values within `ends` from the whole line, and the log of the slope of that map."""
    match ends:
        case (0, 1):
            return special.expit(u), special.log_expit(u) + special.log_expit(-u)
        case (0, _):
            return np.exp(u), u
        case (_, 0):
            return -np.exp(u), u
    return u, np.zeros_like(u)


def posterior(family, link, x, y, trials, censored, extras, log_prior, seed):
    """Of the intercept, the slope unless `x` is None, and the `extras`. `log_prior` takes those as (m, parameters).

    The coordinates are the predictor at the least and the greatest x, whose limits are then the sides of a box.
    Each is stretched to follow its own marginal, as in VEGAS (Lepage, 1978).
    """
    ends, size = predictor_range(family, link), 1 if x is None else 2
    dimension = size + len(extras)

    def log_integrand(u):
        eta, log_slope = _into(ends, u[:, :size])
        beta = eta
        if x is not None:
            slope = (eta[:, 1] - eta[:, 0]) / np.ptp(x)
            beta = np.column_stack([eta[:, 0] - slope * x.min(), slope])
            eta = eta[:, :1] + slope[:, None] * (x - x.min())
        theta = np.hstack([beta, np.exp(u[:, size:])])
        known = {name: theta[:, [size + i]] for i, name in enumerate(extras)}
        densities = _log_densities(family, link, eta, y, trials, censored, known)
        total = densities.sum(axis=1) + log_prior(theta) + log_slope.sum(axis=1) + u[:, size:].sum(axis=1)
        return theta, np.where(np.isfinite(total), total, -np.inf)

    def weighed(edges, power):
        cells = stats.qmc.Sobol(dimension, rng=np.random.default_rng([seed, power])).random_base2(power) * BINS
        cell = cells.astype(int)
        left, right = (np.take_along_axis(edges, cell + side, axis=0) for side in (0, 1))
        t = left + (cells - cell) * (right - left)
        blocks = map(log_integrand, np.array_split(np.sinh(t), len(t) // 2**13))
        theta, logs = map(np.concatenate, zip(*blocks))
        logs += np.log(np.cosh(t) * (right - left)).sum(axis=1)
        return cell, theta, logs

    even = np.linspace(-REACH, REACH, BINS + 1)
    edges = np.tile(even[:, None], dimension)
    with np.errstate(all="ignore"):
        for _ in range(ROUNDS):
            cell, _, logs = weighed(edges, 13 + dimension // 2)
            logs = np.minimum(logs, np.sort(logs)[-100])  # a few lucky points must not take over
            for axis in range(dimension):
                mass = np.sqrt(np.bincount(cell[:, axis], np.exp(2 * (logs - logs.max())), BINS))
                mass = np.convolve(mass, [1, 2, 1], "same")
                mass = 0.93 * mass / mass.sum() + 0.07 * np.diff(edges[:, axis]) / (2 * REACH)
                edges[:, axis] = np.interp(np.linspace(0, 1, BINS + 1), np.append(0, np.cumsum(mass)), edges[:, axis])
        for power in (16, 18, 20, 22):
            _, theta, logs = weighed(edges, power)
            weights = special.softmax(logs)
            found = Weighted(theta[weights > 1e-14], weights[weights > 1e-14])
            if found.effective > ENOUGH / (1 if power < 20 else 10):
                break
    return found


def _log_densities(family, link, eta, y, trials, censored, extras):
    mean = INVERSE_LINKS[link](eta)
    if family in ("bernoulli", "binomial"):  # SciPy's pmf would see a mean that has rounded to 1
        failure = {"logit": special.expit(-eta), "probit": special.ndtr(-eta), "cloglog": np.exp(-np.exp(eta))}
        return special.xlogy(y, mean) + special.xlogy(trials - y, failure.get(link, 1 - mean))
    distribution = scipy_family(family, mean, **extras)
    densities = log_probability(distribution, y)
    if family == "negative_binomial":  # SciPy's success probability rounds to 1 as the counts become Poisson
        return np.where(extras["alpha"] > 1e7 * mean, stats.poisson.logpmf(y, mean), densities)
    return np.where(censored, distribution.logsf(y), densities) if censored.any() else densities
