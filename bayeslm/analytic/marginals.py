"""The univariate distributions that Gaussian posteriors are made of. They spare the import of scipy.stats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeslm.contract import Marginals
from bayeslm.distributions.real import student_logpdf
from bayeslm.numerics import LOG_2PI, Array, log_mean_exp


@dataclass(frozen=True)
class Student:
    """Student's t; Normal if `df` is infinite."""

    loc: Array
    scale: Array
    df: float = np.inf

    def mean(self) -> Array:
        return self.loc if self.df > 1 else np.full_like(self.loc, np.nan)

    def std(self) -> Array:
        return self.scale / np.sqrt(1 - 2 / self.df) if self.df > 2 else np.full_like(self.loc, np.inf)

    def ppf(self, levels: Array) -> Array:
        return self.loc + self.scale * (
            special.ndtri(levels) if np.isinf(self.df) else special.stdtrit(self.df, levels)
        )

    def cdf(self, x: Array) -> Array:
        return special.stdtr(self.df, (x - self.loc) / self.scale)

    def logpdf(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        return (-0.5 * (z * z + LOG_2PI) if np.isinf(self.df) else student_logpdf(z, self.df)) - np.log(self.scale)


@dataclass(frozen=True)
class NormalMixture:
    """Weights (j,) over components with `loc` and `scale` (k, j). Moments exist below the order `tails` (k,)."""

    log_weights: Array
    loc: Array
    scale: Array
    tails: Array

    def mean(self) -> Array:
        return np.where(self.tails > 1, self._centre(), np.nan)

    def _centre(self) -> Array:
        return self.loc[:, 0] + (self.loc - self.loc[:, :1]) @ np.exp(self.log_weights)

    def std(self) -> Array:
        root = np.exp(self.log_weights / 2)
        with np.errstate(over="ignore"):
            variance = ((self.scale * root) ** 2 + ((self.loc - self._centre()[:, None]) * root) ** 2).sum(axis=1)
        return np.where(self.tails > 2, np.sqrt(variance), np.inf)

    def _cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        z, weights = (x[..., None] - self.loc) / self.scale, np.exp(self.log_weights)
        return special.ndtr(z) @ weights, (np.exp(-0.5 * (z * z + LOG_2PI)) / self.scale) @ weights

    def cdf(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._cdf_and_pdf(x)[0]

    def ppf(self, levels: Array) -> Array:
        each = self.loc + self.scale * special.ndtri(levels)[..., None]
        return invert(self._cdf_and_pdf, levels, each.min(-1), each.max(-1), each[..., self.log_weights.argmax()])

    def logpdf(self, x: Array) -> Array:
        z = (x[..., None] - self.loc) / self.scale
        with np.errstate(over="ignore"):
            terms = self.log_weights - 0.5 * (z * z + LOG_2PI) - np.log(self.scale)
        return log_mean_exp(terms) + np.log(len(self.log_weights))


@dataclass(frozen=True)
class Beside:
    """The marginals of the coefficients, then that of sigma."""

    first: Marginals
    last: Marginals

    def mean(self) -> Array:
        return np.append(self.first.mean(), self.last.mean())

    def std(self) -> Array:
        return np.append(self.first.std(), self.last.std())

    def ppf(self, levels: Array) -> Array:
        return np.concatenate([self.first.ppf(levels), self.last.ppf(levels)], axis=-1)

    def cdf(self, x: Array) -> Array:
        return np.concatenate([self.first.cdf(x[..., :-1]), self.last.cdf(x[..., -1:])], axis=-1)

    def logpdf(self, x: Array) -> Array:
        return np.concatenate([self.first.logpdf(x[..., :-1]), self.last.logpdf(x[..., -1:])], axis=-1)


def invert(
    cdf_and_pdf: Callable[[Array], tuple[Array, Array]], levels: Array, low: Array, high: Array, start: Array
) -> Array:
    """Solve cdf(x) = levels between low and high by Newton's method, bisecting where that leaves the bracket."""
    x, tolerance = start, 1e-7 * np.minimum(levels, 1 - levels)
    with np.errstate(all="ignore"):
        for _ in range(1000):
            cdf, pdf = cdf_and_pdf(x)
            error = cdf - levels
            low, high = np.where(error < 0, x, low), np.where(error > 0, x, high)
            step = x - error / pdf
            following = np.where((step >= low) & (step <= high), step, (low + high) / 2)
            if np.all((np.abs(error) < tolerance) | ~(np.abs(following - x) > 4e-16 * np.abs(x))):
                break  # the last Newton step squares the error
            x = following
    return following
