"""A density of one or two unknowns, integrated along the second for each node of a rule along the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeslm.analytic.integration.axis import Axis
from bayeslm.analytic.integration.marginal import Interpolant
from bayeslm.analytic.integration.panels import ORDER, Failure, Panels
from bayeslm.analytic.integration.scan import Integrand, Scan
from bayeslm.analytic.integration.search import LogDensity, in_coordinates, one_line, values
from bayeslm.numerics import Array

TOLERANCE = 2e-8  # for one panel, as a share of the whole; what results is nearer to 1e-9
INNER_SHARE = 5  # inner lines are smooth in the outer unknown, and their integrals far better than their polynomials
LOOSEST = 1e-3  # for a line that has next to no mass, but still tells how fast a tail falls
ENVELOPE = 1.5  # bounds a line's density by its two neighbours', if those are under two sds apart
REJECTION_ROUNDS = 20  # after which one draw in 3e9 is still waiting, if the bound holds
LINES_AT_ONCE = 2000


class QuadratureError(ArithmeticError):
    """The density could not be integrated to the tolerance along the axis at `position`."""

    def __init__(self, failure: Failure, position: int) -> None:
        super().__init__(f"{failure.name.lower()} along axis {position}")
        self.failure, self.position = failure, position


class _InnerLines:
    """The integrals over the second unknown, kept for each value of the first at which one was asked for."""

    def __init__(self, integrand: LogDensity, axis: Axis, step: float) -> None:
        self.integrand, self.axis, self.step = integrand, axis, step
        self.top = -np.inf  # the largest integral seen
        self.outer = np.empty(0)
        self.rule: Panels | None = None

    def along(self, outer: Array) -> Integrand:
        return lambda line, v: self.integrand(np.column_stack([outer[line], v]))

    def _scan(self, outer: Array) -> Scan:
        scan = Scan.of(self.along(outer), self.axis, len(outer), self.step)
        self.top = np.fmax.reduce(scan.log_totals, initial=self.top)
        return scan

    def roughly(self, line: Array, outer: Array) -> Array:
        return self._scan(outer).log_totals if len(outer) else outer

    def integrated(self, outer: Array) -> Panels:
        scan = self._scan(outer)
        tolerances = np.fmin(INNER_SHARE * TOLERANCE * np.exp(self.top - scan.log_totals), LOOSEST)
        return Panels.of(scan, self.along(outer), tolerances)

    def __call__(self, line: Array, outer: Array) -> Array:
        new = np.setdiff1d(outer, self.outer)
        for start in range(0, len(new), LINES_AT_ONCE):
            rule = self.integrated(some := new[start : start + LINES_AT_ONCE])
            self.outer = np.append(self.outer, some)
            self.rule = rule if self.rule is None else self.rule.with_lines(rule)
        return self.at(outer).log_totals if len(outer) else outer

    def at(self, outer: Array) -> Panels:
        assert self.rule is not None
        order = np.argsort(self.outer)
        return self.rule.take_lines(order[np.searchsorted(self.outer[order], outer)])


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The distribution with a given log density, up to a constant. It may have several modes, jumps and hard bounds.

    The density is scanned over 170 orders of magnitude, and every local maximum of the scan is followed up. Panels are
    then halved until each is accurate to 2e-8 of the whole. Counts are summed. A discrete axis must come first.

    >>> normal = lambda x: -(x**2).sum(axis=1) / 2
    >>> found = Quadrature.of(normal, [Axis(-np.inf, np.inf, 0.0), Axis(0.0, np.inf, 1.0)], step=0.2)
    >>> round(float(np.exp(found.log_total)), 7), found.mean(found.points).round(7) + 0
    (3.1415927, array([0.       , 0.7978846]))
    """

    log_density: LogDensity
    axes: Sequence[Axis]
    step: float
    outer: Panels  # one line, along the first axis
    inner: Panels | None  # a line along the second axis for each of its nodes

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, log_density: LogDensity, axes: Sequence[Axis], step: float) -> Self:
        """`step` is the scan's spacing, relative to the distance from an axis's centre: smaller finds closer modes."""
        integrand, tolerance = in_coordinates(log_density, axes), np.array([TOLERANCE])
        if len(axes) == 1:
            along = one_line(log_density, axes[0])
            outer = Panels.of(Scan.of(along, axes[0], 1, step, for_moments=True), along, tolerance)
            return cls(log_density, axes, step, outer, None)._checked()
        lines = _InnerLines(integrand, axes[1], step)
        scan = Scan.of(lines.roughly, axes[0], 1, step, for_moments=True)
        if scan.lost[0]:
            raise QuadratureError(Failure.ENDLESS, 1)
        outer = Panels.of(scan, lines, tolerance)
        return cls(log_density, axes, step, outer, lines.at(outer.v.ravel()) if outer.v.size else None)._checked()

    def _checked(self) -> Self:
        if self.inner is not None and self.outer.failures[0] and self.inner.failures.any():
            raise QuadratureError(Failure(self.inner.failures.max()), 1)
        if self.outer.failures[0]:
            raise QuadratureError(Failure(self.outer.failures[0]), 0)
        if not np.isfinite(self.log_total):
            raise QuadratureError(Failure.EMPTY, 0)
        return self

    @cached_property
    @np.errstate(all="ignore")
    def log_total(self) -> float:
        """The log of the integral."""
        return float(self.outer.log_totals[0])

    @cached_property
    def points(self) -> Array:
        """The nodes (n, unknowns)."""
        if self.inner is None:
            return values(self.axes, self.outer.v.reshape(-1, 1))
        first = np.repeat(self.outer.v.ravel()[self.inner.line], self.inner.v.shape[1])
        return values(self.axes, np.column_stack([first, self.inner.v.ravel()]))

    @cached_property
    @np.errstate(all="ignore")
    def weights(self) -> Array:
        """The nodes' probabilities (n,), which serve to average a bounded function."""
        outer = self.outer.weights.ravel()
        return outer if self.inner is None else (outer[self.inner.line, None] * self.inner.weights).ravel()

    def _on_outer_nodes(self, function: Array) -> Array:
        if self.inner is not None:
            function = self.inner.means(function.reshape(*self.inner.v.shape, -1))
        return function.reshape(*self.outer.v.shape, -1)

    @np.errstate(all="ignore")
    def mean(self, function: Array) -> Array:
        """The expectations (r,) of values (n, r) at the nodes, on a scale of 1; not finite where there are none."""
        return self.outer.means(self._on_outer_nodes(function))[0]

    @np.errstate(all="ignore")
    def refined(self, function: Array) -> Self:
        """With those panels halved that are too wide for a function's values (n, r) at the nodes. Itself if none is."""
        rough = self.outer.errors_in(self._on_outer_nodes(function)) > TOLERANCE
        integrand = in_coordinates(self.log_density, self.axes)
        if self.inner is None:
            finer = self.outer.halved(rough, one_line(self.log_density, self.axes[0]))
            return replace(self, outer=finer)._checked() if rough.any() else self
        errors = self.inner.errors_in(function.reshape(*self.inner.v.shape, -1))
        same = np.unique(self.outer.v.ravel(), return_inverse=True)[1]  # two panels share the line at their edge
        weights = np.bincount(same, self.outer.weights.ravel())[same]
        rough_inside = errors * weights[self.inner.line] > TOLERANCE / ORDER
        if not rough.any() and not rough_inside.any():
            return self
        lines = _InnerLines(integrand, self.axes[1], self.step)
        lines.outer, lines.top = self.outer.v.ravel(), self.outer.heights.max()
        lines.rule = self.inner.halved(rough_inside, lines.along(lines.outer))
        outer = self.outer.halved(rough, lines)
        return replace(self, outer=outer, inner=lines.at(outer.v.ravel()))._checked()

    @cached_property
    def _marginal(self) -> Interpolant:
        return Interpolant(self.outer)

    @np.errstate(all="ignore")
    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        """Of the first unknown, at x (m,)."""
        v = self.axes[0].coordinate(x)
        cdf, pdf = self._marginal.cdf_and_pdf(np.zeros(len(v), dtype=int), v)
        return cdf, np.where(np.isfinite(v), pdf * np.exp(-self.axes[0].log_slope(v)), 0)

    @np.errstate(all="ignore")
    def ppf(self, levels: Array) -> Array:
        """The first unknown's quantiles (m,)."""
        return self.axes[0].value(self._marginal.ppf(np.zeros(len(levels), dtype=int), levels))

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws (count, unknowns)."""
        first = self._marginal.ppf(np.zeros(count, dtype=int), rng.random(count))
        if self.inner is None:
            return values(self.axes, first[:, None])
        if self.outer.discrete:
            second = Interpolant(self.inner).ppf(np.searchsorted(self.outer.v[:, 0], first), rng.random(count))
        else:
            second = self._between_lines(Interpolant(self.inner), first, rng)
        return values(self.axes, np.column_stack([first, second]))

    def _between_lines(self, lines: Interpolant, first: Array, rng: np.random.Generator) -> Array:
        """The second coordinate given the first, by rejection from the lines on either side.

        Between two lines that prove not to bound the density, each draw gets a line of its own.
        """
        nodes, integrand = self.outer.v.ravel(), in_coordinates(self.log_density, self.axes)
        right = np.searchsorted(nodes, first).clip(1, len(nodes) - 1)
        share = ((first - nodes[right - 1]) / (nodes[right] - nodes[right - 1])).clip(0, 1)
        log_totals = self.log_total + np.log(self._marginal.cdf_and_pdf(np.zeros(len(first), dtype=int), first)[1])
        filled = self.outer.weights.ravel() > 0
        unbounded = ~(filled & np.roll(filled, 1))
        second, waiting = np.empty(len(first)), np.flatnonzero(~unbounded[right])
        for _ in range(REJECTION_ROUNDS):
            if not waiting.size:
                break
            near, chance = right[waiting], share[waiting]
            second[waiting] = v = lines.ppf(near - (rng.random(len(near)) > chance), rng.random(len(near)))
            proposal = chance * lines.cdf_and_pdf(near, v)[1] + (1 - chance) * lines.cdf_and_pdf(near - 1, v)[1]
            ratio = np.exp(integrand(np.column_stack([first[waiting], v])) - log_totals[waiting]) / proposal
            unbounded[near[ratio > ENVELOPE]] = True
            waiting = waiting[~(ENVELOPE * rng.random(len(near)) < ratio) & ~unbounded[near]]
        unbounded[right[waiting]] = True
        alone = np.flatnonzero(unbounded[right])
        for start in range(0, len(alone), LINES_AT_ONCE):
            some = alone[start : start + LINES_AT_ONCE]
            own = _InnerLines(integrand, self.axes[1], self.step).integrated(first[some])
            usable = np.flatnonzero(np.isfinite(own.log_totals))
            second[some] = np.nan
            second[some[usable]] = Interpolant(own).ppf(usable, rng.random(len(usable)))
        return second
