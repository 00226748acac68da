"""Student t responses with scale sigma and nu degrees of freedom: regression that resists outliers."""

import numpy as np
from scipy.special import betaln

from bayeslm.distributions import HalfStudentT, LogNormal, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.numerics import Array, log1p
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class StudentTResponse(Family):
    name, links = "student_t", ("identity",)
    extras, options = ("sigma", "nu"), ("sigma",)
    weighting, unimodal = ("sigma", -0.5), False

    def kernel(self, y: Array, s: Array, sigma: Array, nu: Array) -> Array:
        return -(nu + 1) / 2 * log1p((y - s) ** 2 * (1 / (nu * sigma**2)))

    def constant(self, y: Array, sigma: Array, nu: Array) -> Array:
        return -betaln(nu / 2, 0.5) - 0.5 * np.log(nu) - np.log(sigma)

    def score(self, y: Array, s: Array, sigma: Array, nu: Array) -> Array:
        residual = y - s
        return (nu + 1) * residual / (nu * sigma**2 + residual**2)

    def variance(self, mean: Array, sigma: Array, nu: Array) -> Array:
        return np.ones_like(mean) * sigma**2 * (nu / np.maximum(nu - 2, 0))

    def random(self, rng: np.random.Generator, mean: Array, sigma: Array, nu: Array) -> Array:
        return mean + sigma * rng.standard_t(nu, mean.shape)

    def default_priors(self, scales: Scales) -> dict[str, Univariate]:
        # nu is between 1 and 50, nine times in ten. The usual Gamma(2, 0.1) overrules tails as heavy as a Cauchy's.
        return {"sigma": HalfStudentT(4, scales.sd), "nu": LogNormal(2, 1.2)}

    def pymc(self, pm: Module, pt: Module, s: Tensor, sigma: Tensor, nu: Tensor) -> PyMCDistribution:
        return pm.StudentT, {"nu": nu, "mu": s, "sigma": sigma}

    def pymc_weighted(self, pt: Module, weights: Tensor, sigma: Tensor, **others: Tensor) -> dict[str, Tensor]:
        return {"sigma": sigma / pt.sqrt(weights)}
