"""Positive responses with shape alpha: variance mean² / alpha."""

import numpy as np
from scipy.special import gammaln

from bayeslm.distributions import LogNormal, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class GammaResponse(Family):
    name, domain, links = "gamma", POSITIVE, ("log", "inverse", "identity")
    extras, weighting, dispersion_form = ("alpha",), ("alpha", 1.0), True

    def kernel(self, y: Array, s: Array, alpha: Array) -> Array:
        log_y = np.log(y)
        excess = log_y - s
        return alpha * (excess - np.exp(excess)) - log_y

    def constant(self, y: Array, alpha: Array) -> Array:
        return alpha * np.log(alpha) - gammaln(alpha)

    def score(self, y: Array, s: Array, alpha: Array) -> Array:
        return alpha * (y * np.exp(-s) - 1)

    def variance(self, mean: Array, alpha: Array) -> Array:
        return mean**2 / alpha

    def random(self, rng: np.random.Generator, mean: Array, alpha: Array) -> Array:
        return rng.standard_gamma(alpha, mean.shape) * mean / alpha

    def default_priors(self, scales: Scales) -> dict[str, Univariate]:
        return {"alpha": LogNormal(2, 3)}

    def pymc(self, pm: Module, pt: Module, s: Tensor, alpha: Tensor) -> PyMCDistribution:
        return pm.Gamma, {"alpha": alpha, "beta": alpha * pt.exp(-s)}

    def pymc_weighted(self, pt: Module, weights: Tensor, alpha: Tensor, **others: Tensor) -> dict[str, Tensor]:
        return {"alpha": alpha * weights}
