"""Normal responses with standard deviation sigma."""

import numpy as np
from scipy.special import log_ndtr

from bayeslm.distributions import HalfStudentT, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.numerics import LOG_2PI, Array
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class GaussianResponse(Family):
    name, links = "gaussian", ("identity", "log", "inverse")
    extras, options = ("sigma",), ("sigma", "censored")
    notation = "Normal"
    weighting, dispersion_form = ("sigma", -0.5), True

    def kernel(self, y: Array, s: Array, sigma: Array) -> Array:
        return (y - s) ** 2 * (-0.5 / sigma**2)

    def constant(self, y: Array, sigma: Array) -> Array:
        return -np.log(sigma) - LOG_2PI / 2

    def score(self, y: Array, s: Array, sigma: Array) -> Array:
        return (y - s) / sigma**2

    def log_survival(self, y: Array, s: Array, sigma: Array) -> Array:
        return log_ndtr((s - y) / sigma)

    def survival_score(self, y: Array, s: Array, sigma: Array) -> Array:
        z = (s - y) / sigma
        return np.exp(-0.5 * (z * z + LOG_2PI) - log_ndtr(z)) / sigma

    def variance(self, mean: Array, sigma: Array) -> Array:
        return np.ones_like(mean) * sigma**2

    def random(self, rng: np.random.Generator, mean: Array, sigma: Array) -> Array:
        return mean + sigma * rng.standard_normal(mean.shape)

    def default_priors(self, scales: Scales) -> dict[str, Univariate]:
        return {"sigma": HalfStudentT(4, scales.sd)}

    def pymc(self, pm: Module, pt: Module, s: Tensor, sigma: Tensor) -> PyMCDistribution:
        return pm.Normal, {"mu": s, "sigma": sigma}

    def pymc_weighted(self, pt: Module, weights: Tensor, sigma: Tensor, **others: Tensor) -> dict[str, Tensor]:
        return {"sigma": sigma / pt.sqrt(weights)}

    def pymc_log_survival(self, pm: Module, pt: Module, y: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return pm.logcdf(pm.Normal.dist(-mu, sigma), -y)
