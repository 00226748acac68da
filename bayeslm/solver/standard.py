"""Standard distributions of r entries at each of m points, in SciPy's parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayeslm.numerics import LOG_2PI, Array


class StandardArray(NamedTuple):
    family: stats.rv_continuous
    parameters: tuple[Array, ...]  # each (m, r)

    @classmethod
    def stacked(cls, batches: Sequence["StandardArray"]) -> "StandardArray":
        return cls(batches[0].family, tuple(map(np.vstack, zip(*(each.parameters for each in batches)))))

    def take(self, index: Array | tuple[Array | slice | int, ...]) -> "StandardArray":
        return StandardArray(self.family, tuple(values[index] for values in self.parameters))

    def tails(self) -> Array:
        """The order (m, r) below which moments exist."""
        first = self.parameters[0]
        factor = {"t": 1, "invgamma": 1, "gengamma": 2}.get(self.family.name, np.inf)
        return np.full(first.shape, np.inf) if np.isinf(factor) else factor * np.round(first, 9)

    def moments(self) -> tuple[Array, Array]:
        """The means and variances; inf or nan where there are none."""
        if self.family is stats.norm:
            return self.parameters[0], self.parameters[1] ** 2
        mean, variance = self.family.stats(*self.parameters)
        none = np.nan if self.family is stats.t else np.inf
        return np.where(self.tails() > 1, mean, none), np.where(self.tails() > 2, variance, np.inf)

    def ppf(self, levels: Array) -> Array:
        if self.family is stats.norm:  # SciPy's refuses a scale of zero, which a deterministic may have
            return self.parameters[0] + self.parameters[1] * special.ndtri(levels)
        return self.family.ppf(levels, *self.parameters)

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        """At x (r,). Mixtures spend their time here, so the common families skip SciPy's checks."""
        if self.family is stats.norm:
            z = (x - self.parameters[0]) / self.parameters[1]
            return special.ndtr(z), np.exp(-(z * z + LOG_2PI) / 2) / self.parameters[1]
        return self.family.cdf(x, *self.parameters), np.exp(self.family.logpdf(x, *self.parameters))
