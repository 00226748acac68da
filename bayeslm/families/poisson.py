"""Counts whose variance equals their mean."""

import numpy as np
from scipy.special import gammaln

from bayeslm.families.base import Family
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


def poisson_draws(rng: np.random.Generator, mean: Array) -> Array:
    # NumPy refuses means near 2**63, which wide priors reach. From 1e15 the Normal differs by under 1e-7 sd.
    counts = rng.poisson(np.minimum(mean, 1e15)).astype(float)
    if (huge := mean > 1e15).any():
        counts[huge] = np.round(rng.normal(mean[huge], np.sqrt(mean[huge])))
    return counts


class PoissonResponse(Family):
    name, domain, discrete = "poisson", POSITIVE, True
    links, dispersion_form = ("log", "identity", "sqrt"), True
    mergeable = True

    def kernel(self, y: Array, s: Array) -> Array:
        return y * s - np.exp(s)

    def kernel_sum(self, y: Array, s: Array, repeats: Array | None) -> Array:
        weights = np.ones(len(y)) if repeats is None else repeats
        return s @ (y * weights) - np.exp(s) @ weights

    def constant(self, y: Array) -> Array:
        return -gammaln(y + 1)

    def score(self, y: Array, s: Array) -> Array:
        return y - np.exp(s)

    def variance(self, mean: Array) -> Array:
        return mean

    def random(self, rng: np.random.Generator, mean: Array) -> Array:
        return poisson_draws(rng, mean)

    def pymc(self, pm: Module, pt: Module, s: Tensor) -> PyMCDistribution:
        return pm.Poisson, {"mu": pt.exp(s)}
