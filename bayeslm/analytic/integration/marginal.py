"""The distributions that a rule holds, one for each line, read from the polynomials through its nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayeslm.analytic.integration.panels import TO_LEGENDRE, WEIGHTS, Panels
from bayeslm.analytic.marginals import invert
from bayeslm.numerics import Array

TIE = 1e-12  # a level that a sum of probabilities misses by less than this counts as reached


@dataclass(frozen=True, eq=False)
class Interpolant:
    """All methods take lines (m,) and levels or coordinates v (m,)."""

    rule: Panels

    @cached_property
    def _before(self) -> Array:
        """The mass of all earlier panels of the same line (p,), with their tails."""
        masses = self.rule.weights.sum(axis=1)
        before = np.cumsum(masses) - masses
        return before - before[self.rule.starts[self.rule.line]]

    @cached_property
    def _series(self) -> tuple[Array, Array]:
        """Each panel's density on (−1, 1) and its integral, as Legendre series."""
        density = TO_LEGENDRE @ (self.rule.masses / WEIGHTS).T
        return density, legendre.legint(density, lbnd=-1)

    def _panels(self, lines: Array, keys: Array, wanted: Array) -> Array:
        """The last panel of each line whose key (p,) is below the wanted one, or else its first."""
        found = np.searchsorted(self.rule.line + 1j * keys, lines + 1j * wanted) - 1  # complex numbers sort in pairs
        return np.maximum(found, self.rule.starts[lines])

    def _within(self, panels: Array, positions: Array) -> tuple[Array, Array]:
        density, integral = (legendre.legval(positions, each[:, panels], tensor=False) for each in self._series)
        return self._before[panels] + self.rule.tail_masses[panels, 0] + integral, density

    def cdf_and_pdf(self, lines: Array, v: Array) -> tuple[Array, Array]:
        rule, v = self.rule, v.clip(-1e300, 1e300)
        if rule.discrete:
            panels = self._panels(lines, rule.v[:, 0], np.floor(v) + 0.5)
            masses, at = rule.masses[panels, 0], rule.v[panels, 0]
            return self._before[panels] + masses * (at <= v), masses * (at == v)
        panels = self._panels(lines, rule.v[:, 0], v)
        half = rule.half_widths[panels]
        positions = (v - rule.v[panels, 0]) / half - 1
        cdf, pdf = self._within(panels, positions.clip(-1, 1))
        outside, side = np.abs(positions) > 1, (positions > 0).astype(int)
        slope, tail = rule.tail_slopes[panels, side], rule.tail_masses[panels, side]
        further = np.where(outside, tail * np.exp(-slope * half * (np.abs(positions) - 1)), tail)
        cdf += np.sign(positions) * (tail - further)
        return cdf.clip(0, 1), np.where(outside, np.nan_to_num(further * slope), np.maximum(pdf, 0) / half)

    def ppf(self, lines: Array, levels: Array) -> Array:
        rule = self.rule
        if rule.discrete:
            return rule.v[self._panels(lines, self._before, levels - TIE), 0]
        panels = self._panels(lines, self._before, levels)
        tails, slopes = rule.tail_masses[panels].T, rule.tail_slopes[panels].T
        low = self._before[panels] + tails[0]
        high = low + rule.masses[panels].sum(axis=1)
        inside, ones = levels.clip(low, high), np.ones(len(levels))
        start = np.nan_to_num(2 * (inside - low) / (high - low) - 1)
        positions = invert(lambda positions: self._within(panels, positions), inside, -ones, ones, start)
        v = rule.v[panels, 0] + rule.half_widths[panels] * (1 + positions)
        v = np.where(levels < tails[0], rule.v[panels, 0] + np.log(levels / tails[0]) / slopes[0], v)
        return np.where(1 - levels < tails[1], rule.v[panels, -1] - np.log((1 - levels) / tails[1]) / slopes[1], v)
