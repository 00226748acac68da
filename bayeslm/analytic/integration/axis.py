"""The range of one unknown x, and the coordinate v in which it is integrated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from bayeslm.numerics import Array, expit, softplus

REACH = 200.0  # of v: 87 orders of magnitude, whose cubes are still finite
NEAREST = 1e-11  # relative distance from an end other than zero; any nearer, and x keeps under five digits of it
LARGEST_COUNT = 1e9
ENUMERATED = 10  # a range of counts is tried in full if it has at most ENUMERATED / step² values


@dataclass(frozen=True)
class Axis:
    """An interval, or the whole numbers in it. The search for mass is finest within `width` of `start` and `centre`.

    v is the log of the distance from a single end, the log-odds between two ends, and asinh((x − centre) / width) on
    the whole line. So a tail that falls like a power of x falls exponentially in v. For counts, v is x.
    """

    low: float
    high: float
    start: float
    discrete: bool = False
    centre: float | None = None
    width: float = 1.0  # in x on the whole line, else in v
    jumps: tuple[float, ...] = ()  # values just below and just above each point at which the density is known to jump

    @property
    def _ends(self) -> int:
        return int(np.isfinite([self.low, self.high]).sum())

    @property
    def _middle(self) -> float:
        return self.start if self.centre is None else self.centre

    def value(self, v: Array) -> Array:
        if self.discrete:
            return v
        if self._ends == 0:
            return self._middle + self.width * np.sinh(v)
        if self._ends == 1:
            return self.low + np.exp(v) if np.isfinite(self.low) else self.high - np.exp(-v)
        length = self.high - self.low
        return np.where(v < 0, self.low + length * expit(v), self.high - length * expit(-v))

    def coordinate(self, x: Array) -> Array:
        """The inverse of `value`; infinite at and beyond the ends."""
        if self.discrete:
            return x
        if self._ends == 0:
            return np.arcsinh((x - self._middle) / self.width)
        x = np.clip(x, self.low, self.high)
        if self._ends == 2:
            return logit((x - self.low) / (self.high - self.low))
        with np.errstate(divide="ignore"):
            return np.log(x - self.low) if np.isfinite(self.low) else -np.log(self.high - x)

    def log_slope(self, v: Array) -> Array:
        """log dx/dv"""
        if self.discrete:
            return np.zeros(v.shape)
        if self._ends == 0:
            return np.log(self.width * np.cosh(v))
        if self._ends == 1:
            return v if np.isfinite(self.low) else -v
        return np.log(self.high - self.low) + v - 2 * softplus(v)

    @property
    def limits(self) -> Array:
        """The lowest and highest v at which the density is evaluated."""
        ends = np.array([self.low, self.high])
        if self.discrete:
            return ends.clip(-LARGEST_COUNT, LARGEST_COUNT)
        inside = ends * (1 + NEAREST * np.sign(ends) * [1, -1])
        return self.coordinate(inside).clip(-REACH, REACH)

    @property
    def at_jumps(self) -> Array:
        return self.coordinate(np.array(self.jumps))

    def around(self, low: float, peak: float, high: float) -> Self:
        """The same range, centred on a peak that spans about four sds from `low` to `high`, all in v."""
        centre = float(self.value(np.array(peak)))
        if self._ends == 0 or self.discrete:
            return replace(self, centre=centre, width=float(np.ptp(self.value(np.array([low, high])))) / 4)
        return replace(self, centre=centre, width=min((high - low) / 4, 1.0))

    def grid(self, step: float) -> Array:
        """Sorted values of v at which to look for mass, spaced by `step` times their distance from the centre."""
        low, high = self.limits
        if self.discrete and high - low <= ENUMERATED / step**2:
            return np.arange(low, high + 1)
        start, middle = self.coordinate(np.array([self.start, self._middle]))
        if self.discrete:
            spread = np.round(_spread(step, 2 * LARGEST_COUNT))
            points = [start + spread, middle + spread]
        elif self._ends == 0:
            near_start = self.coordinate(self.start + _spread(2 * step, abs(self.start - self._middle) + 1))
            points = [_spread(step / 2, REACH, width=2.0), near_start]
        else:
            width = min(self.width, 1.0)
            even = logit(np.arange(step / 2, 1, step / 2))
            points = [middle + _spread(step, 2 * REACH, width), even if self._ends == 2 else start + even]
        inside = np.concatenate([*points, self.at_jumps])  # kept a unit from the limits, so that a slope shows there
        return np.unique(np.append(inside[(inside >= low + 1) & (inside <= high - 1)], self.limits))


def _spread(step: float, reach: float, width: float = 1.0) -> Array:
    """Points that are even within `width` of zero, and geometric from there to `reach`."""
    count = int(np.arcsinh(reach / width) / step) + 1
    return width * np.sinh(step * np.arange(-count, count + 1))
