"""Priors on probabilities."""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from bayeslm.distributions.base import Prior, Univariate
from bayeslm.numerics import Array
from bayeslm.numerics.domains import UNIT


class Beta(Univariate):
    """Beta on (0, 1), with density proportional to x ** (alpha − 1) (1 − x) ** (beta − 1)."""

    alpha: Any = 1.0
    beta: Any = 1.0
    support, positive = UNIT, ("alpha", "beta")
    centre = property(lambda self: self.alpha / (self.alpha + self.beta))
    width = property(lambda self: np.sqrt(self.centre * (1 - self.centre) / (self.alpha + self.beta + 1)))

    def logpdf(self, x: Array) -> Array:
        return (self.alpha - 1) * np.log(x) + (self.beta - 1) * np.log1p(-x) - betaln(self.alpha, self.beta)

    def score(self, x: Array) -> Array:
        return (self.alpha - 1) / x - (self.beta - 1) / (1 - x)

    def scipy(self, stats: Any) -> Any:
        return stats.beta(self.alpha, self.beta)


class Dirichlet(Prior):
    """Dirichlet with concentrations `a`: one number for all labels, or one for each label in their order."""

    a: Any = 1.0
    positive = ("a",)

    def log_density(self, x: Array) -> Array:
        """(..., k) -> (...)"""
        with np.errstate(all="ignore"):
            inside = xlogy(self.a - 1, x).sum(-1) + gammaln(self.a.sum()) - gammaln(self.a).sum()
        return np.where((x >= 0).all(-1), inside, -np.inf)
