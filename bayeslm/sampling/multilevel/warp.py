"""A coordinate for an sd whose posterior reaches zero.

The log of such an sd has a long tail on the left and a cliff on the right, and no one step suits both. This coordinate
is logarithmic only very near zero and above the median, and is linear between.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeslm.numerics import Array

WIDTH = 2.5  # the posterior sd of the linear part, in units of the tail that is left near zero


@dataclass(frozen=True, eq=False)
class Warp:
    """exp(s) = median sinh(softplus(t) / steepness) in the given rows of an array (k, m), and s = t in the others."""

    rows: Array
    log_median: Array  # (rows, 1)
    steepness: Array

    @classmethod
    def identity(cls) -> Self:
        return cls(np.arange(0), np.zeros((0, 1)), np.ones((0, 1)))

    @classmethod
    def fitted(cls, rows: Array, draws: Array) -> Self:
        log_median = np.median(draws[rows], axis=1, keepdims=True)
        spread = np.arcsinh(np.exp(draws[rows] - log_median)).std(axis=1, keepdims=True)
        return cls(rows, log_median, WIDTH / np.where(spread > 0, spread, 1))

    def forward(self, warped: Array) -> tuple[Array, Array]:
        """s, and the log Jacobian (m,)."""
        plain, t = warped.copy(), warped[self.rows]
        softplus = np.logaddexp(0, t)
        angle = softplus / self.steepness
        plain[self.rows] = self.log_median + np.log(np.sinh(angle))
        return plain, (t - softplus - np.log(self.steepness * np.tanh(angle))).sum(axis=0)

    def inverse(self, plain: Array) -> Array:
        warped = plain.copy()
        softplus = self.steepness * np.arcsinh(np.exp(plain[self.rows] - self.log_median))
        warped[self.rows] = softplus + np.log(-np.expm1(-softplus))
        return warped
