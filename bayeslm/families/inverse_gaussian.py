"""Positive responses with variance mean³ / lam."""

import numpy as np

from bayeslm.distributions import LogNormal, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.numerics import LOG_2PI, Array
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class InverseGaussianResponse(Family):
    name, domain, links = "inverse_gaussian", POSITIVE, ("log", "inverse_squared", "inverse", "identity")
    extras, weighting, dispersion_form = ("lam",), ("lam", 1.0), True

    def kernel(self, y: Array, s: Array, lam: Array) -> Array:
        return (y * np.exp(-s) - 1) ** 2 * (-0.5 / y) * lam - 1.5 * np.log(y)

    def constant(self, y: Array, lam: Array) -> Array:
        return 0.5 * (np.log(lam) - LOG_2PI)

    def score(self, y: Array, s: Array, lam: Array) -> Array:
        reciprocal = np.exp(-s)
        return lam * reciprocal * (y * reciprocal - 1)

    def variance(self, mean: Array, lam: Array) -> Array:
        return mean**3 / lam

    def random(self, rng: np.random.Generator, mean: Array, lam: Array) -> Array:
        return rng.wald(mean, lam)

    def default_priors(self, scales: Scales) -> dict[str, Univariate]:
        return {"lam": LogNormal(2 + np.log(scales.mean), 3)}

    def pymc(self, pm: Module, pt: Module, s: Tensor, lam: Tensor) -> PyMCDistribution:
        return pm.Wald, {"mu": pt.exp(s), "lam": lam}

    def pymc_weighted(self, pt: Module, weights: Tensor, lam: Tensor, **others: Tensor) -> dict[str, Tensor]:
        return {"lam": lam * weights}
