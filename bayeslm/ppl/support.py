"""Hard bounds that a model's transforms know nothing of, such as theta > max(y) under y ~ Uniform(0, theta)."""

import numpy as np

from bayeslm.numerics import Array
from bayeslm.ppl.density import Density, Points

TRIES = 32  # points tried at each distance
# From PyMC's own start, in the sampler's coordinates. A count may be a billion away, and a narrow gap between two
# bounds takes many tries nearby.
DISTANCES = 2.0 ** np.append(np.arange(31), np.tile(np.arange(8), 40))
OVERSHOOT = 1.2  # a run presses against a hard bound, so its extremes need little stretching to cross one


def feasible_start(density: Density) -> dict[str, Array]:
    """PyMC's own start (1, ...), or if the density is zero there, a point where it is not, if one can be found."""
    point = density.initial_point()
    if np.isfinite(density(point)[0]):
        return point
    found = feasible_points(density, 1, np.random.default_rng(0))
    return found if len(found[density.free[0]]) else point


def feasible_points(density: Density, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Up to `count` points with a finite density, as near PyMC's own start as they can be found."""
    start = density.unconstrained(density.initial_point())
    found = {name: np.empty((0, *values.shape[1:])) for name, values in density.initial_point().items()}
    for distance in DISTANCES:
        points = density.constrained(
            {name: _scattered(values, distance, name in density.discrete, rng) for name, values in start.items()}
        )
        feasible = np.isfinite(density(points))
        found = {name: np.concatenate([found[name], points[name][feasible]])[:count] for name in found}
        if len(found[density.free[0]]) == count:
            break
    return found


def _scattered(start: Array, distance: float, discrete: bool, rng: np.random.Generator) -> Array:
    """Half of the points move a variable's entries all one way, since each may have a bound on the same side."""
    steps = rng.uniform(-1, 1, (TRIES, *start.shape[1:]))
    for step in steps.reshape(TRIES, -1)[: TRIES // 2]:
        step[:] = step[0] * rng.uniform(0.5, 1, step.shape)
    # Each variable has a distance of its own: one may have far to go, while another would overflow there.
    reach = np.where(rng.random(TRIES) < 0.5, distance, 1.0).reshape(-1, *[1] * (start.ndim - 1))
    moved = start + reach * steps
    return np.round(moved) if discrete else moved


def meets_a_bound(density: Density, draws: Points) -> bool:
    """Whether the density drops to zero just beyond some of the draws, in the sampler's coordinates."""
    flat = np.hstack([values.reshape(len(values), -1) for values in draws.values()])
    chosen = np.unique(np.concatenate([flat.argmin(axis=0), flat.argmax(axis=0), np.arange(min(TRIES, len(flat)))]))
    stretched = {}
    for name, values in density.unconstrained({name: values[chosen] for name, values in draws.items()}).items():
        centre = np.median(values, axis=0)
        stretched[name] = values if name in density.discrete else centre + OVERSHOOT * (values - centre)
    return bool(np.isneginf(density(density.constrained(stretched))).any())
