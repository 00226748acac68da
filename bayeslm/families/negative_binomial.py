"""Counts with variance mean + mean² / alpha."""

import numpy as np
from scipy.special import betaln

from bayeslm.distributions import LogNormal, Univariate
from bayeslm.families.base import Family, Scales
from bayeslm.families.poisson import poisson_draws
from bayeslm.numerics import Array, expit, log1p, softplus
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor

SAFE_LOG_MEAN = 300  # below this, the mean over any sensible alpha is finite
MODEST_ALPHA = 100  # alpha multiplies the rounding of 1 + odds; below this a plain log will do, at half the cost


class NegativeBinomialResponse(Family):
    name, domain, discrete = "negative_binomial", POSITIVE, True
    links, extras, dispersion_form = ("log", "identity", "sqrt"), ("alpha",), True

    def kernel(self, y: Array, s: Array, alpha: Array) -> Array:
        log_odds = s - np.log(alpha)
        return y * log_odds - (y + alpha) * softplus(log_odds)

    def kernel_sum(self, y: Array, s: Array, repeats: Array | None, alpha: Array) -> Array:
        if np.shape(alpha)[1:] != (1,) or not (s.max() < SAFE_LOG_MEAN and s.min() > -np.inf):
            return super().kernel_sum(y, s, repeats, alpha=alpha)
        weights = np.ones(len(y)) if repeats is None else repeats
        counts, odds = y * weights, np.exp(s)
        odds /= alpha
        shape = alpha[:, 0]
        softplus_odds = np.log(odds + 1) if shape.max() < MODEST_ALPHA else log1p(odds)
        return s @ counts - np.log(shape) * counts.sum() - softplus_odds @ counts - shape * (softplus_odds @ weights)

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
