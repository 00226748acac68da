"""Counts with variance mean + mean² / alpha."""

import numpy as np
from scipy.special import betaln

from bayeslm.distributions import LogNormal, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.families.poisson import poisson_draws
from bayeslm.numerics import Array, expit, softplus
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class NegativeBinomialResponse(Family):
    name, domain, discrete = "negative_binomial", POSITIVE, True
    links, extras, dispersion_form = ("log", "identity", "sqrt"), ("alpha",), True

    def kernel(self, y: Array, s: Array, alpha: Array) -> Array:
        log_odds = s - np.log(alpha)
        return y * log_odds - (y + alpha) * softplus(log_odds)

    def constant(self, y: Array, alpha: Array) -> Array:
        return -np.log(y + alpha) - betaln(alpha, y + 1)

    def score(self, y: Array, s: Array, alpha: Array) -> Array:
        return y - (y + alpha) * expit(s - np.log(alpha))

    def variance(self, mean: Array, alpha: Array) -> Array:
        return mean + mean**2 / alpha

    def random(self, rng: np.random.Generator, mean: Array, alpha: Array) -> Array:
        return poisson_draws(rng, rng.standard_gamma(alpha, mean.shape) * mean / alpha)

    def default_priors(self, scales: Scales) -> dict[str, Univariate]:
        return {"alpha": LogNormal(1, 2)}

    def pymc(self, pm: Module, pt: Module, s: Tensor, alpha: Tensor) -> PyMCDistribution:
        return pm.NegativeBinomial, {"mu": pt.exp(s), "alpha": alpha}
