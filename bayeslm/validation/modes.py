"""A claimed mode against the maximum of the model's density."""

from collections.abc import Mapping

import numpy as np

from bayeslm.numerics import Array
from bayeslm.validation import search
from bayeslm.validation.comparison import Comparison
from bayeslm.validation.search import NamedDensity

MODE_TOLERANCE = 0.01  # posterior sds
FIRST_LOOK = 2e-3  # sds; if nothing that near is higher, there is no need to climb
EVALUATIONS = 5000
RIVALS = 32
NEAR_POINTS = 200  # stand in for draws, to say where the search for other modes need not look
FAR_DRAW = 20  # sds; draws beyond it would dominate the principal axes
TRIED_LENGTHS = 2.0 ** np.arange(-40, 41, 2)


def compare(
    claimed: Mapping[str, float], density: NamedDensity, draws: Array | None, initial: Array, allow: float
) -> list[Comparison]:
    """`draws` (m, k) give scales and rival points. Without any, the search starts from the claim and `initial` (k,)."""
    is_claimed = np.array([name in claimed for name in density.names])
    start = initial.copy() if draws is None else draws.mean(axis=0)
    start = np.where(density.discrete, np.round(start), start)
    start[is_claimed] = [claimed[name] for name in density.names if name in claimed]
    if draws is None:
        inside = start if np.isfinite(density.nearby(start[None])[0]) else initial
        directions, scale = _probed_axes(density, density.snapped(inside[None])[0])
    else:
        directions, scale = _principal_axes(draws, density.discrete)
    neighbours = np.eye(len(start))[density.discrete]
    rivals = initial[None] if draws is None else search.evenly(draws, RIVALS)
    if draws is None and density.handwritten and len(directions):  # the claim may be of a lower mode
        around = start + np.random.default_rng(0).standard_normal((NEAR_POINTS, len(directions))) @ directions
        rivals = np.vstack([rivals, search.far_modes(density, density.snapped(around))])
    best, height = _highest(density, np.vstack([start, rivals, start + neighbours, start - neighbours]), directions)
    scale, limit = np.where(scale > 0, scale, 1), max(MODE_TOLERANCE, allow)
    errors = (best - start) / scale
    # On a ridge or a plateau, a point far from the best one found may be just as high.
    possible = np.all(np.abs(density.snapped(start[None])[0] - start) <= MODE_TOLERANCE * scale)
    as_high = is_claimed.all() and possible and height - density.nearby(start[None])[0] < MODE_TOLERANCE**2 / 8
    return [
        Comparison((name,), "mode", start[k], best[k], errors[k], certain=bool(abs(errors[k]) > limit and not as_high))
        for k, name in enumerate(density.names)
        if is_claimed[k]
    ]


def _highest(density: NamedDensity, candidates: Array, directions: Array) -> tuple[Array, float]:
    candidates = density.snapped(candidates)
    values = density.log_density(candidates)
    start, level = candidates[values.argmax()], float(values.max())
    if density.nearby(start + FIRST_LOOK * np.vstack([directions, -directions])).max(initial=-np.inf) <= level:
        return start, level
    return search.climb(density, start, directions, EVALUATIONS)


def _principal_axes(draws: Array, discrete: Array) -> tuple[Array, Array]:
    """Directions (j, k) in which the draws vary, each an sd long, and each scalar's sd (k,)."""
    scale = np.where(discrete, 0, search.robust_sd(draws))
    scaled = np.divide(draws - np.median(draws, axis=0), scale, out=np.zeros_like(draws), where=scale > 0)
    usual = scaled[np.abs(scaled).max(axis=1) < FAR_DRAW]
    _, sizes, axes = np.linalg.svd((usual - usual.mean(axis=0)) / np.sqrt(len(usual)), full_matrices=False)
    return (axes * sizes[:, None])[sizes > 1e-12 * sizes.max(initial=0)] * scale, scale


def _probed_axes(density: NamedDensity, point: Array) -> tuple[Array, Array]:
    """The same without draws: along each scalar, the step over which the log density changes by about a half."""
    level, directions = density.log_density(point[None])[0], []
    for axis in np.eye(len(point))[~density.discrete]:
        up, down = (np.abs(density.nearby(point + side * TRIED_LENGTHS[:, None] * axis) - level) for side in (1, -1))
        changes = np.fmin(up, down)
        if not (changes > 0.5).any():  # the scalar only mirrors another, or the density is flat
            continue
        first = (changes > 0.5).argmax()
        as_if_normal = TRIED_LENGTHS[first] * np.sqrt(0.5 / changes[first])
        directions.append(max(as_if_normal, TRIED_LENGTHS[max(first - 1, 0)]) * axis)
    found = np.reshape(directions, (-1, len(point)))
    return found, np.abs(density.snapped(point + found) - point).max(axis=0, initial=0)
