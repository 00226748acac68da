"""Quadrature rules along many lines at once: Gauss-Lobatto panels that are halved until they fit, or plain sums."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_jacobi

from bayeslm.analytic.integration.scan import FINEST, MINOR, NEGLIGIBLE, Integrand, Scan
from bayeslm.numerics import Array

# Lobatto's nodes include a panel's ends, so that no jump can hide between two panels.
ORDER = 17
_LAST = legendre.Legendre.basis(ORDER - 1)
NODES = np.concatenate([[-1], roots_jacobi(ORDER - 2, 1, 1)[0], [1]])
WEIGHTS = 2 / (ORDER * (ORDER - 1) * _LAST(NODES) ** 2)
TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))

CONTOUR = 9.0  # nats; panels first end at the peaks and at this depth, which for a Normal is 4.2 sds out
NEARLY_FLAT = 0.02  # a moment's integrand that falls more slowly than this in v is taken to diverge
MOST_PANELS = 20_000  # on one line; enough for some hundred jumps
MOST_TERMS = 2_000_000
RETREATS = 6  # of a line's ends, each to three nodes before the first that is lost to rounding
SLACK = 10  # times the tolerance, up to which a panel that cannot be halved any more is accepted


class Failure(IntEnum):
    NONE = 0
    EMPTY = 1  # no mass was found
    ENDLESS = 2  # the density does not fall off
    ROUNDING = 3  # rounding swamps the density where it still has mass
    ROUGH = 4  # too many jumps, a spike, or too many terms to sum


@dataclass(frozen=True, eq=False)
class Panels:
    """Panels (p,), sorted by line and then by coordinate. A term of a sum is a panel with one node."""

    failures: Array  # (lines,)
    line: Array
    v: Array  # (p, nodes)
    heights: Array  # (p, nodes): the log integrand
    tailed: Array  # (p, 2): whether mass goes on beyond the panel's left and right end, with no panel to hold it

    @classmethod
    def of(cls, scan: Scan, integrand: Integrand, tolerances: Array) -> "Panels":
        """Each panel's error is at most its line's tolerance (lines,) times that line's integral."""
        failures = np.select(
            [scan.endless, scan.lost, scan.unfinished], [Failure.ENDLESS, Failure.ROUNDING, Failure.ROUGH]
        )
        if scan.axis.discrete:
            return _sums(scan, integrand, failures)
        rule = _first_panels(scan, integrand, failures)
        while (rough := rule._improvable(rule.errors() > tolerances[rule.line])).any():
            rule = rule.halved(rough, integrand)
        return rule.failing(rule.errors() > SLACK * tolerances[rule.line], Failure.ROUGH)

    @property
    def lines(self) -> int:
        return len(self.failures)

    @property
    def discrete(self) -> bool:
        return self.v.shape[1] == 1

    @cached_property
    def half_widths(self) -> Array:
        return (self.v[:, -1] - self.v[:, 0]) / 2

    @cached_property
    def starts(self) -> Array:
        """Each line's first panel, and one past the last (lines + 1,)."""
        return np.searchsorted(self.line, np.arange(self.lines + 1))

    def by_line(self, values: Array, join: np.ufunc = np.add, empty: float = 0.0) -> Array:
        """Values (p, ...) joined over each line's panels (lines, ...)."""
        joined, filled = np.full((self.lines, *values.shape[1:]), empty), np.diff(self.starts) > 0
        if filled.any():
            joined[filled] = join.reduceat(values, self.starts[:-1][filled])
        return joined

    def _slopes(self, logs: Array, node: int = ORDER // 2) -> Array:
        """How steeply logs (p, nodes, ...) fall towards a panel's ends (p, 2, ...), from so many nodes inside."""
        distance = (self.v[:, node] - self.v[:, 0]).reshape(-1, *[1] * (logs.ndim - 1))
        return (logs[:, [node, -1 - node]] - logs[:, [0, -1]]) / distance

    @cached_property
    def tail_slopes(self) -> Array:
        """(p, 2). Beyond its last panel a density is continued as an exponential in v; elsewhere this is infinite."""
        if self.discrete:
            return np.full(self.tailed.shape, np.inf)
        slopes = self._slopes(self.heights)
        return np.where(self.tailed & (slopes > 0), slopes, np.inf)

    @cached_property
    def _weighed(self) -> tuple[Array, Array, Array]:
        tops = self.by_line(self.heights.max(axis=1), np.maximum, -np.inf)
        scaled = np.nan_to_num(np.exp(self.heights - tops[self.line, None]))
        inside = scaled if self.discrete else scaled * WEIGHTS * self.half_widths[:, None]
        beyond = scaled[:, [0, -1]] / self.tail_slopes
        totals = self.by_line(inside.sum(axis=1) + beyond.sum(axis=1))
        shares = np.where(totals > 0, totals, 1)[self.line, None]
        return tops + np.log(totals), inside / shares, beyond / shares

    @property
    def log_totals(self) -> Array:
        """The log of each line's integral (lines,); nan where that failed."""
        return np.where(self.failures, np.nan, self._weighed[0])

    @property
    def masses(self) -> Array:
        """Each node's share (p, nodes) of its line's integral, without the tails."""
        return self._weighed[1]

    @property
    def tail_masses(self) -> Array:
        """(p, 2)"""
        return self._weighed[2]

    @cached_property
    def weights(self) -> Array:
        """The masses with each tail's added to the node at which it starts."""
        weights = self.masses.copy()
        weights[:, 0] += self.tail_masses[:, 0]
        weights[:, -1] += self.tail_masses[:, 1]
        return weights

    def means(self, values: Array) -> Array:
        """Each line's average (lines, r) of values (p, nodes, r) on a scale of 1; infinite if they outgrow a tail."""
        values = np.where(self.weights[..., None] > 0, values, 0)
        sums = np.einsum("pn,pnr->pr", self.weights, values)
        if (ends := np.flatnonzero(self.tail_masses.any(axis=1))).size:
            tails, values = self.take_panels(ends), values[ends]
            slopes = tails.tail_slopes[..., None]
            growth = -tails._slopes(np.log1p(np.abs(values)))
            diverges = growth > np.maximum(slopes - NEARLY_FLAT, slopes / 2)
            excess = np.where(diverges, np.inf, growth / (slopes - growth)) * values[:, [0, -1]]
            masses = self.tail_masses[ends, :, None]
            sums[ends] += np.where((masses > 0) & np.isfinite(growth), masses * excess, 0).sum(axis=1)
        return self.by_line(sums)

    def errors(self) -> Array:
        """Each panel's error (p,) as a share of its line: the last Legendre coefficients, and the doubt in a tail."""
        if self.discrete:
            return np.zeros(len(self.line))
        inside = np.abs(self.masses / WEIGHTS @ TO_LEGENDRE[-2:].T).sum(axis=1)
        bend = np.abs(self._slopes(self.heights, ORDER // 4) / self._slopes(self.heights) - 1)
        bend /= np.minimum(self.tail_slopes * self.half_widths[:, None] / 4, 1)  # the tail may reach further than that
        doubts = np.where(np.isfinite(self.tail_slopes), self.tail_masses * np.fmin(bend, 1), self.masses[:, [0, -1]])
        return inside + np.where(self.tailed, doubts, 0).sum(axis=1)

    def errors_in(self, values: Array) -> Array:
        """Each panel's largest error (p,) in the averages of smooth values (p, nodes, r).

        The rule integrates twice the degree that it interpolates, so small coefficients count squared, as in QUADPACK
        (Piessens et al., 1983).
        """
        if self.discrete:
            return np.zeros(len(self.line))
        terms = self.masses[..., None] * np.nan_to_num(values, posinf=0, neginf=0)
        last = np.abs((TO_LEGENDRE[-2:] / WEIGHTS) @ terms).sum(axis=1)
        return (last * np.fmin(200 * last / np.abs(terms).sum(axis=1), 1)).max(axis=1, initial=0)

    def _improvable(self, rough: Array) -> Array:
        open_lines = (self.failures == Failure.NONE) & (np.diff(self.starts) < MOST_PANELS)
        return rough & open_lines[self.line] & (self.half_widths > FINEST * np.maximum(np.abs(self.v[:, 0]), 1))

    def failing(self, panels: Array, failure: Failure) -> Self:
        """The same rule, with the lines of these panels marked unless they have failed already."""
        if not panels.any():
            return self
        hit = np.isin(np.arange(self.lines), self.line[panels]) & (self.failures == Failure.NONE)
        return replace(self, failures=np.where(hit, failure, self.failures))

    def halved(self, panels: Array, integrand: Integrand) -> "Panels":
        """With the flagged panels (p,) split in two."""
        if self.discrete or not panels.any():
            return self
        old = self.take_panels(np.flatnonzero(panels))
        edges = old.v[:, [0, ORDER // 2, -1]]
        halves = _panels(
            integrand,
            self.failures,
            np.tile(old.line, 2),
            np.vstack([edges[:, :2], edges[:, 1:]]),
            np.vstack([old.tailed & [True, False], old.tailed & [False, True]]),
        )
        both = _stacked([self.take_panels(np.flatnonzero(~panels)), halves], halves.failures)
        return both.take_panels(np.lexsort((both.v[:, 0], both.line)))

    def take_panels(self, panels: Array) -> "Panels":
        return Panels(self.failures, self.line[panels], self.v[panels], self.heights[panels], self.tailed[panels])

    def take_lines(self, lines: Array) -> "Panels":
        counts = np.diff(self.starts)[lines]
        taken = self.take_panels(_ranges(self.starts[lines], counts))
        return replace(taken, failures=self.failures[lines], line=np.repeat(np.arange(len(lines)), counts))

    def with_lines(self, other: "Panels") -> "Panels":
        later = replace(other, line=other.line + self.lines)
        return _stacked([self, later], np.append(self.failures, other.failures))


def _stacked(rules: list[Panels], failures: Array) -> Panels:
    return Panels(
        failures, *(np.concatenate([getattr(rule, each.name) for rule in rules]) for each in fields(Panels)[1:])
    )


def _ranges(starts: Array, counts: Array) -> Array:
    """The ranges of so many whole numbers from each start, end to end."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _panels(
    integrand: Integrand, failures: Array, line: Array, ends: Array, tailed: Array, retreats: int = RETREATS
) -> Panels:
    """Panels between `ends` (p, 2)."""
    v = ends.mean(axis=1, keepdims=True) + np.diff(ends) / 2 * NODES
    v[:, [0, -1]] = ends
    heights = integrand(np.repeat(line, ORDER), v.ravel()).reshape(v.shape)
    lost = np.isnan(heights)
    # Rounding sets in raggedly, so a line's last panel may have to end sooner than the scan thought.
    for side, nodes, flags in ((0, v[:, ::-1], lost[:, ::-1]), (1, v, lost)):
        first = flags.argmax(axis=1)
        if retreats and (short := np.flatnonzero(tailed[:, side] & (first > 1))).size:
            ends = ends.copy()
            ends[short, side] = nodes[short, np.maximum(first[short] - 3, 1)]
            return _panels(integrand, failures, line, ends, tailed, retreats - 1)
    rule = Panels(failures, line, v, np.where(lost, -np.inf, heights), tailed)
    return rule.failing(lost.any(axis=1), Failure.ROUNDING)


def _first_panels(scan: Scan, integrand: Integrand, failures: Array) -> Panels:
    finite = np.isfinite(scan.raw)
    kept = np.pad(scan.live & finite[:-1] & finite[1:] & ~failures[scan.line[1:]].astype(bool), 1)
    opens, closes = kept[1:] & ~kept[:-1], kept[:-1] & ~kept[1:]
    high = np.pad(scan.depth < CONTOUR, 1)
    cuts = ~high[1:-1] & (high[:-2] | high[2:])
    cuts[scan.peaks] |= scan.depth[scan.peaks] < MINOR
    cuts |= np.isin(scan.v, scan.axis.at_jumps)
    cuts &= kept[1:] & kept[:-1]
    points = np.column_stack([np.flatnonzero(opens | cuts), np.flatnonzero(closes | cuts)])
    line = scan.line[points[:, 0]]
    outermost = np.column_stack([np.diff(line, prepend=-1), np.diff(line, append=-1)]) != 0
    walled = np.column_stack([scan.is_wall(points[:, 0], -1), scan.is_wall(points[:, 1], 1)])
    rule = _panels(integrand, failures, line, scan.v[points], outermost & ~walled)
    broken = np.column_stack([opens[points[:, 0]], closes[points[:, 1]]]) & (scan.depth[points] < NEGLIGIBLE)
    return rule.failing((broken & ~outermost & ~walled).any(axis=1), Failure.ROUNDING)


def _sums(scan: Scan, integrand: Integrand, failures: Array) -> Panels:
    """Every count in the live intervals."""
    gaps = np.flatnonzero(scan.live)
    counts = (scan.v[gaps + 1] - scan.v[gaps] - 1).astype(int)
    if counts.sum() > MOST_TERMS:
        failures, counts = np.full(len(failures), Failure.ROUGH), 0 * counts
    seen = scan.depth < NEGLIGIBLE
    line = np.append(scan.line[seen], np.repeat(scan.line[gaps], counts))
    v = np.append(scan.v[seen], _ranges(scan.v[gaps] + 1, counts))
    order = np.lexsort((v, line))
    heights = integrand(line[order], v[order])[:, None]
    lost = np.isnan(heights)
    # With no neighbours to continue from, a term that cannot be computed may have any size.
    if np.isfinite([scan.axis.low, scan.axis.high]).all():
        failures = np.where(np.logical_or.reduceat(np.isnan(scan.raw), scan.starts), Failure.ENDLESS, failures)
    rule = Panels(failures, line[order], v[order, None], np.where(lost, -np.inf, heights), np.zeros((len(v), 2), bool))
    return rule.failing(lost[:, 0], Failure.ROUNDING)
