"""The search for a peak: first roughly, to centre the axes on, and last precisely, as the mode."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayeslm.analytic.integration.axis import Axis
from bayeslm.analytic.integration.panels import Panels
from bayeslm.analytic.integration.scan import Integrand, Scan
from bayeslm.numerics import Array

# At points (m, unknowns): −inf outside the support, nan where rounding swamps it.
type LogDensity = Callable[[Array], Array]

SWEEPS = 3  # over both axes; the quadrature needs to be near a peak, not on it
TWO_SDS = 2.0  # nats below a Normal's peak
GRID_POINTS = 100_000  # tried if the start is outside the support
MODE_TOLERANCE = 1e-9  # in v
JUMP_TOLERANCE = 1e-10  # so that jumps with little mass on this line, but more on others, are found too
JUMP_RATIO, LEAST_JUMP = 10, 1e-4  # a jump is so many times any other change within its panel, and so many nats
JUMP_WIDTH = 1e-11  # in v
STILL_RISING = 1e-4  # nats over one unit of v


def in_coordinates(log_density: LogDensity, axes: Sequence[Axis]) -> LogDensity:
    """The log density of v."""

    def integrand(v: Array) -> Array:
        heights = log_density(values(axes, v)) + sum(axis.log_slope(column) for axis, column in zip(axes, v.T))
        return np.where(heights == np.inf, np.nan, heights)

    return integrand


def values(axes: Sequence[Axis], v: Array) -> Array:
    return np.column_stack([axis.value(column) for axis, column in zip(axes, v.T)])


@np.errstate(all="ignore")
def centred(log_density: LogDensity, axes: Sequence[Axis], step: float) -> list[Axis]:
    """The axes, each centred on a point of high density and scaled to its width there."""
    axes, point = list(axes), _feasible(log_density, axes)
    for k in list(range(len(axes))) * (SWEEPS if len(axes) > 1 else 1):
        axes[k] = _centred_on_peak(_along(log_density, point, k), axes[k], step)
        if (centre := axes[k].centre) is not None:
            point[k] = centre
    if len(axes) > 1:
        axes = [_with_jumps(_along(log_density, point, k), axis, step) for k, axis in enumerate(axes)]
    return axes


def _along(log_density: LogDensity, point: Array, k: int) -> LogDensity:
    return lambda x: log_density(np.where(np.arange(len(point)) == k, x, point))


def _with_jumps(log_density: LogDensity, axis: Axis, step: float) -> Axis:
    """A continuous change point makes the density jump at each row. Found once here, no other line has to search."""
    if axis.discrete:
        return axis
    integrand = one_line(log_density, axis)
    panels = Panels.of(Scan.of(integrand, axis, 1, step), integrand, np.array([JUMP_TOLERANCE]))
    changes = np.abs(np.diff(panels.heights))
    largest, second = np.sort(changes)[:, :-3:-1].T
    found = np.flatnonzero(np.isfinite(largest) & (largest > JUMP_RATIO * second + LEAST_JUMP))
    if panels.failures[0] or not found.size:
        return axis
    nodes = found[:, None], changes[found].argmax(axis=1)[:, None] + np.arange(2)
    ends, heights = panels.v[nodes], panels.heights[nodes]
    while np.ptp(ends, axis=1).max() > JUMP_WIDTH:
        middle = ends.mean(axis=1)
        side = np.abs(integrand(found, middle)[:, None] - heights).argmin(axis=1)
        ends[np.arange(len(ends)), side] = middle
    return replace(axis, jumps=tuple(axis.value((ends + [-JUMP_WIDTH, JUMP_WIDTH]).ravel())))


def one_line(log_density: LogDensity, axis: Axis) -> Integrand:
    integrand = in_coordinates(log_density, [axis])
    return lambda line, v: integrand(v[:, None])


def _centred_on_peak(log_density: LogDensity, axis: Axis, step: float) -> Axis:
    scan = Scan.of(one_line(log_density, axis), axis, 1, step)
    peak, last = int(scan.height.argmax()), len(scan.v) - 1
    if not np.isfinite(scan.height[peak]) or scan.endless[0] or not last:
        return axis
    lower = np.flatnonzero(scan.depth > TWO_SDS)
    low, high = lower[lower < peak].max(initial=0), lower[lower > peak].min(initial=last)
    return axis.around(scan.v[low], scan.v[peak], scan.v[high])


def _feasible(log_density: LogDensity, axes: Sequence[Axis]) -> Array:
    """The start, or if the density is zero there, the best point of a grid."""
    start = np.array([axis.start for axis in axes], dtype=float)
    if np.isfinite(log_density(start[None])[0]):
        return start
    step = 0.5
    while np.prod([len(axis.grid(step)) for axis in axes]) < GRID_POINTS and step > 1e-4:
        grid = np.stack(np.meshgrid(*(axis.grid(step) for axis in axes)), axis=-1).reshape(-1, len(axes))
        heights = np.nan_to_num(in_coordinates(log_density, axes)(grid), nan=-np.inf, neginf=-np.inf)
        if np.isfinite(heights.max()):
            return values(axes, grid[[heights.argmax()]])[0]
        step /= 3
    return start


@np.errstate(all="ignore")
def highest(log_density: LogDensity, axes: Sequence[Axis], points: Array) -> Array:
    """The maximum (unknowns,) that lies uphill of the best of some points (m, unknowns); nan if there is none."""
    from scipy.optimize import minimize

    heights = log_density(points)
    if not np.isfinite(heights).any() or np.isposinf(heights).any():
        return np.full(len(axes), np.nan)
    best = np.array([axis.coordinate(x) for axis, x in zip(axes, points[np.nanargmax(heights)])])
    free = np.array([not axis.discrete for axis in axes])
    if not free.any():
        return best
    limits, moves = np.array([axis.limits for axis in axes])[free], np.eye(len(axes))[free]

    def height(v: Array) -> Array:
        return log_density(values(axes, np.where(free, np.atleast_2d(v) @ moves, best)))

    simplex = best[free] + 0.01 * np.vstack([np.zeros(free.sum()), np.eye(free.sum())])
    found = minimize(
        lambda v: np.nan_to_num(-height(v)[0], nan=np.inf),
        best[free],
        method="Nelder-Mead",
        bounds=limits,
        options={"initial_simplex": simplex, "xatol": MODE_TOLERANCE, "fatol": np.inf},
    )
    # At a maximum on the edge of the range the density levels off. Where it is unbounded it goes on rising.
    around = height(found.x + np.vstack([np.eye(free.sum()), -np.eye(free.sum())]))
    inward = np.roll(around, free.sum())
    if np.any((around > STILL_RISING - found.fun) | (np.isnan(around) & (inward < -STILL_RISING - found.fun))):
        return np.full(len(axes), np.nan)
    return values(axes, np.where(free, found.x @ moves, best)[None])[0]
