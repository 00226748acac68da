"""A map that gives each coordinate its own centre, width and skew.

A level with few events has a posterior that is steep on one side and follows the prior on the other. Summed over the
levels, that is most of what a Normal misses.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayeslm.numerics import Array
from bayeslm.sampling.whitening import balanced_widths

BEND = 2.0  # in sds: the map is about quadratic within this distance of the centre, and linear beyond
MEAN_RADIUS = 2.215  # E √(BEND² + w²) for a standard Normal w
SLANT_RESPONSE = 0.55  # the coefficient of w² − 1 in the gradient, for each unit of slant: 3 E[BEND² / radius³] / 2
MOST_SLANT = 0.8  # one side is then nine times as wide as the other
FITTING_STEPS = 4  # enough to reach the greatest slant
LONGEST_STEP = 0.3  # of a parameter; the steps are Newton's only near a Normal


class Skewed(NamedTuple):
    values: Array
    slope: Array
    log_slope_gradient: Array


@dataclass(frozen=True, eq=False)
class Skew:
    """x = centre + width (w + slant √(BEND² + w²)), for parameters (d, 1) and w (d, m)."""

    centre: Array
    width: Array
    slant: Array

    def forward(self, w: Array) -> Skewed:
        """In place where it can be, since this runs over every level at every leap."""
        square = w * w
        square += BEND**2
        radius = np.sqrt(square)
        values = self.slant * radius
        values += w
        values *= self.width
        values += self.centre
        slope = self.slant * w
        slope += radius
        square *= slope
        slope /= radius
        slope *= self.width
        return Skewed(values, slope, np.divide(BEND**2 * self.slant, square, out=square))

    def inverse(self, values: Array) -> Array:
        standard, rest = (values - self.centre) / self.width, 1 - self.slant**2
        return (standard - self.slant * np.sqrt(standard**2 + BEND**2 * rest)) / rest

    @classmethod
    def fitted(cls, draws: Array, gradients: Array) -> Self:
        """So that the log density's gradient by w is as near −w as can be, which is score matching (Hyvärinen, 2005).

        Unlike a fit to the draws alone it has no sampling error where the map can be exact.
        """
        width = balanced_widths(draws, gradients)
        # The mean gradient is zero, so a Newton step on it takes most of the noise out of the mean.
        mean = draws.mean(axis=1, keepdims=True) + width * (width * gradients.mean(axis=1, keepdims=True)).clip(-1, 1)
        slant = np.zeros_like(width)
        for _ in range(FITTING_STEPS):
            skew = cls(mean - width * slant * MEAN_RADIUS, width, slant)
            w = skew.inverse(draws)
            skewed = skew.forward(w)
            misfit = gradients * skewed.slope + skewed.log_slope_gradient + w
            # The first three Hermite polynomials are orthogonal, so each gives one parameter its own step.
            shift, widening, bending = (
                (np.vecdot(misfit, term) / np.vecdot(term, term))[:, None].clip(-LONGEST_STEP, LONGEST_STEP)
                for term in (np.ones_like(w), w, w * w - 1)
            )
            mean = mean + width * shift
            width = width * np.exp(widening / 2)
            slant = np.clip(slant + bending / SLANT_RESPONSE, -MOST_SLANT, MOST_SLANT)
        return cls(mean - width * slant * MEAN_RADIUS, width, slant)
