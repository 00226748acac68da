"""Looking around a log density for what some draws have not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslm.numerics import Array
from bayeslm.validation.claims import LogDensity

SCANNED_DRAWS = 2000  # enough to know how far a run reaches
SCANNED_AXES = 8
RADII = 4 * 1.5 ** np.arange(24)  # sds, out to 45,000; steps of a half are fine enough to see a valley
CLIMBS = 3
CLIMB_EVALUATIONS = 600
STRAY_SHARE = 0.005  # of one run's draws; by chance, far fewer lie a whole sd beyond another's
VALLEY = 1.0  # nats; a shallower dip stops no sampler
LOWER_MODE = 10.0  # nats by which a mode may lie below the usual draws and still matter, if it is wide or far


@dataclass(frozen=True, eq=False)
class NamedDensity:
    """A log density over named scalars, with what is known of the values that they can take."""

    names: list[str]
    log_density: LogDensity
    discrete: Array  # (k,)
    onto_constraints: Callable[[Array], Array] | None = None  # if entries are tied: a fixed sum, a symmetric matrix
    handwritten: bool = True  # bayeslm's own fits look for their models' other modes themselves

    def snapped(self, points: Array) -> Array:
        """Points (m, k) moved to values that the scalars can take together."""
        points = np.where(self.discrete, np.round(points), points)
        return points if self.onto_constraints is None or not len(points) else self.onto_constraints(points)

    def nearby(self, points: Array) -> Array:
        return self.log_density(self.snapped(points))

    def with_log_density(self, log_density: LogDensity) -> "NamedDensity":
        return replace(self, log_density=log_density)

    def describe(self, point: Array, most: int = 6) -> str:
        return ", ".join(f"{name} = {value:.6g}" for name, value in zip(self.names[:most], point))


def onto_the_simplex(points: Array) -> Array:
    return points / points.sum(axis=1, keepdims=True)


def robust_sd(points: Array) -> Array:
    """(m, k) -> (k,): half the width of the central 68%, or the sd where that is zero."""
    low, high = np.quantile(points, [0.1587, 0.8413], axis=0)
    return np.where(high > low, (high - low) / 2, points.std(axis=0))


def evenly(points: Array, count: int) -> Array:
    return points[np.unique(np.linspace(0, len(points) - 1, count).astype(int))] if len(points) else points


def extremes(points: Array, scalars: int) -> Array:
    """The points at which each of the first scalars is lowest and highest."""
    return points[np.unique(np.append(points.argmin(axis=0)[:scalars], points.argmax(axis=0)[:scalars]))]


def climb(density: NamedDensity, start: Array, directions: Array, evaluations: int) -> tuple[Array, float]:
    """A local maximum and its height, found from `start` along `directions` (j, k), each about an sd long."""
    from scipy.optimize import minimize

    level = density.nearby(start[None])[0]
    if not len(directions) or not np.isfinite(level):
        return start, float(level)

    def depth(step: Array) -> float:
        return float(np.clip(level - density.nearby((start + step @ directions)[None])[0], -1e12, 1e12))

    options = {"xtol": 1e-5, "ftol": 1e-10, "maxfev": evaluations}
    found = minimize(depth, np.zeros(len(directions)), method="Powell", options=options)
    if not found.fun < 0:
        return start, float(level)
    return density.snapped((start + found.x @ directions)[None])[0], float(level - found.fun)


def _outside(points: Array, draws: Array, discrete: Array) -> Array:
    """Which entries of the points (m, k) lie more than an sd beyond all the draws. A count may also be one beyond."""
    margin = np.maximum(robust_sd(draws), discrete) + 1e-9 * np.abs(draws).max(axis=0)
    return (points < draws.min(axis=0) - margin) | (points > draws.max(axis=0) + margin)


def _usual_floor(density: NamedDensity, draws: Array) -> float:
    """The log density that nine in ten of the draws exceed."""
    return float(np.quantile(density.log_density(evenly(draws, 32)), 0.1, method="lower"))


def unvisited(density: NamedDensity, points: Array, draws: Array, share: float, depth: float) -> Array | None:
    """One of other draws `points` (m, k), if that share lie where `draws` never went, at most `depth` nats lower."""
    outside = _outside(points, draws, density.discrete)
    strays = points[outside[:, outside.sum(axis=0).argmax()]]
    if len(strays) < share * len(points):
        return None
    values = density.log_density(strays := evenly(strays, 16))
    return strays[values.argmax()] if np.median(values) > _usual_floor(density, draws) - depth else None


def unvisited_mode(density: NamedDensity, points: Array, draws: Array) -> Array | None:
    """The same, but only beyond a valley. Points that merely reach further into a tail are themselves suspect."""
    if (point := unvisited(density, points, draws, STRAY_SHARE, LOWER_MODE)) is None:
        return None
    scale = robust_sd(draws)
    nearest = draws[(((draws - point) / np.where(scale > 0, scale, 1)) ** 2).sum(axis=1).argmin()]
    values = density.nearby(np.linspace(nearest, point, 32))
    return point if values.min() < min(values[0], values[-1]) - VALLEY else None


def far_modes(density: NamedDensity, draws: Array) -> Array:
    """Modes (j, k) that matter and that the draws (m, k) never reached.

    It climbs from wherever the density rises again beyond a valley: along the axes, along the line through the
    origin, and at the images of the centre under a change of sign or a swap of labels. It cannot find every mode.
    """
    draws = evenly(draws, SCANNED_DRAWS)
    centre, scale = np.median(draws, axis=0), robust_sd(draws)
    scale = np.where(density.discrete, np.maximum(scale, 1), scale)
    axes = np.diag(scale)[scale > 0]
    directions = list(axes[:SCANNED_AXES])
    if len(axes) > 1 and (length := np.linalg.norm(centre[scale > 0] / scale[scale > 0])) > 0:
        directions.append(centre / length)
    starts = []
    for direction in (*directions, *(-each for each in directions)):
        line = centre + np.append(0, RADII)[:, None] * direction
        values = density.nearby(line)
        rises = np.diff(values) > VALLEY
        starts += list(line[1:][rises & np.append(values[1:-1] >= values[2:], False)])
    images = _images(centre)
    starts += list(images[density.nearby(images) > density.nearby((images + centre) / 2) + VALLEY])
    if not starts:
        return np.empty((0, len(centre)))
    candidates = density.snapped(np.array(starts))
    candidates = candidates[_outside(candidates, draws, density.discrete).any(axis=1)]
    highest = candidates[np.argsort(-density.log_density(candidates))[:CLIMBS]] if len(candidates) else candidates
    floor = _usual_floor(density, draws) - LOWER_MODE
    climbed = (climb(density, start, axes, CLIMB_EVALUATIONS) for start in highest)
    modes = np.reshape([mode for mode, height in climbed if floor < height < np.inf], (-1, len(centre)))
    return modes[_outside(modes, draws, density.discrete).any(axis=1)]


def _images(centre: Array) -> Array:
    """The centre with all signs changed, with one or two changed, and with two scalars swapped."""
    images = [-centre]
    for i in range(min(len(centre), SCANNED_AXES)):
        for j in range(i + 1):
            flipped, swapped = centre.copy(), centre.copy()
            flipped[[i, j]] = -centre[[i, j]]
            swapped[[i, j]] = centre[[j, i]]
            images += [flipped, swapped]
    return np.unique(images, axis=0)
