"""Successes out of a number of trials, and out of one. The mean here is the probability."""

import numpy as np
from scipy.special import betaln

from bayeslm.families.base import Family
from bayeslm.numerics import Array, Numbers, expit, log1p
from bayeslm.numerics.domains import UNIT
from bayeslm.numerics.types import Module, PyMCDistribution, Tensor


class BinomialResponse(Family):
    name, domain, discrete = "binomial", UNIT, True
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    options: tuple[str, ...] = ("trials",)
    dispersion_form = True
    mergeable = True

    def kernel(self, y: Array, s: Array, trials: Numbers = 1.0) -> Array:
        # Written so that nothing cancels: y s − trials softplus(s) does when s is large.
        return np.minimum(y * s, (y - trials) * s) - trials * log1p(np.exp(-np.abs(s)))

    def kernel_sum(self, y: Array, s: Array, repeats: Array | None, trials: Numbers = 1.0) -> Array:
        if not (s.max() < 40 and s.min() > -np.inf):
            return super().kernel_sum(y, s, repeats, trials=trials)
        factors = np.exp(s)
        factors += 1
        if repeats is not None or np.ndim(trials):
            weights = 1.0 if repeats is None else repeats
            return s @ (y * weights) - np.log(factors, out=factors) @ (trials * weights)
        whole = s.shape[1] // 16 * 16  # one log for sixteen rows: their product cannot overflow
        products = factors[:, :whole].reshape(len(s), 16, -1).prod(axis=1)
        return s @ y - trials * (np.log(products).sum(axis=1) + np.log(factors[:, whole:].prod(axis=1)))

    def constant(self, y: Array, trials: Numbers = 1.0) -> Array:
        return -np.log1p(trials) - betaln(y + 1, trials - y + 1)

    def score(self, y: Array, s: Array, trials: Numbers = 1.0) -> Array:
        side = np.copysign(expit(-np.abs(s)), s)  # the smaller of the two probabilities, which keeps its digits
        return (y - trials * ~np.signbit(s)) + trials * side

    def variance(self, mean: Array, trials: Numbers = 1.0) -> Array:
        return trials * mean * (1 - mean)

    def random(self, rng: np.random.Generator, mean: Array, trials: Numbers = 1.0) -> Array:
        return rng.binomial(np.asarray(trials).astype(np.int64), mean)

    def interior(self, y: Array, trials: Numbers) -> Array:
        return (y + 0.5) / (trials + 1)

    def pymc(self, pm: Module, pt: Module, s: Tensor, trials: Tensor = 1) -> PyMCDistribution:
        return pm.Binomial, {"n": trials, "logit_p": s}


class BernoulliResponse(BinomialResponse):
    name, options, binary = "bernoulli", (), True
    expects = "0 or 1 (for successes out of several trials, use family='binomial' with trials=)"

    def constant(self, y: Array, trials: Numbers = 1.0) -> Array:
        return np.zeros_like(y)

    def score(self, y: Array, s: Array, trials: Numbers = 1.0) -> Array:
        sign = 2 * y - 1
        return sign / (1 + np.exp(sign * s))

    def allows(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def random(self, rng: np.random.Generator, mean: Array, trials: Numbers = 1.0) -> Array:
        return rng.random(mean.shape) < mean

    def predictive_quantiles(self, levels: Array, seed: int, means: Array, **extras: Numbers) -> Array:
        return (levels[:, None] > 1 - means.mean(axis=1)).astype(float)

    def pymc(self, pm: Module, pt: Module, s: Tensor, trials: Tensor = 1) -> PyMCDistribution:
        return pm.Bernoulli, {"logit_p": s}
