"""A claim that is only a log density, up to a constant. A small ensemble sampler supplies its draws."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslm.errors import ModelError
from bayeslm.numerics import Array
from bayeslm.validation import health, search
from bayeslm.validation.claims import Claim, LogDensity, from_sampled_law, sampled_law
from bayeslm.validation.layout import Key
from bayeslm.validation.sample import Sample
from bayeslm.validation.search import JointDensity

CHAINS = 4
FEWEST_WALKERS = 32
BLOCK = 250  # steps between looks at the run
WARMUP_BLOCKS = 3
WANTED_ESS = 4000  # as precise as a good run of the other side
MOST_EVALUATIONS = 600_000
JUMP_SHARE = 0.1  # of the proposals take a whole difference, which leads from one mode to another
START_SCALES = 10.0 ** np.array([-3, -1, 0, 1, 2, 4])  # of the scatter around given points that are not enough


def by_rows(key: Key, at_one: Callable[[Array], object]) -> LogDensity:
    """A function of one point (k,), for many. Outside its support it may give nan, or raise as math.log does."""

    def value_at(point: Array) -> float:
        try:
            value = np.asarray(at_one(point))
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, ValueError) and not any(
                word in str(error) for word in ("domain", "positive", "nonneg")
            ):
                raise
            return -np.inf
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise ModelError(
                f"The function claimed for {key!r} must give one number, the log density; got {value!r}. A "
                "conditional distribution names other entries of the claim as its arguments."
            )
        return float(value.item())

    def log_density(points: Array) -> Array:
        values = np.array([value_at(point) for point in points])
        return np.where(np.isnan(values), -np.inf, values)

    return log_density


def claim(key: Key, density: JointDensity, near: Array, rng: np.random.Generator, *, precise: bool) -> Claim:
    """`near` (m, k) says where to start looking. The identity alone needs no `precise` draws."""
    walkers = _starts(key, density, near, rng)
    for _ in range(WARMUP_BLOCKS):
        walkers = _without_stragglers(density, (path := _evolved(density, walkers, rng))[:, -1], rng)
    if len(peaks := search.far_peaks(density, path.reshape(-1, len(density.names)))):
        moved = np.arange(len(walkers) // 2)
        walkers[moved] += peaks[moved % len(peaks)] - np.median(walkers, axis=0)
        walkers = _without_stragglers(density, density.snapped(walkers), rng)
        walkers = _evolved(density, walkers, rng)[:, -1]
    path = _evolved(density, walkers, rng)
    while precise and path[..., 0].size < MOST_EVALUATIONS and _as_chains(path).effective.min() < WANTED_ESS:
        path = np.concatenate([path, _evolved(density, path[:, -1], rng, max(BLOCK, path.shape[1] // 2))], axis=1)
    reference = _as_chains(path)
    problems = []
    if precise and health.diagnose(reference, density.names, 0, health.YOUR_RUN)[1]:
        problems.append(
            f"The log density claimed for {key!r} could not be sampled well. Check that it is proper, or give it as a "
            "pm.Model with a Potential, which NUTS samples."
        )
    law = replace(sampled_law(reference), log_density=density.log_density, normalised=False, problems=problems)
    return from_sampled_law(density.names, law)


def _as_chains(path: Array) -> Sample:
    return Sample(path.reshape(CHAINS, -1, path.shape[2]))


def _starts(key: Key, density: JointDensity, near: Array, rng: np.random.Generator) -> Array:
    count = max(FEWEST_WALKERS, CHAINS * len(density.names))
    near = np.unique(near[np.isfinite(near).all(axis=1)], axis=0)
    found = near[np.isfinite(density.log_density(near))]
    centres = np.vstack([near, np.zeros(len(density.names))])
    for scale in START_SCALES:
        if len(found) >= count:
            break
        around = (found if len(found) else centres)[rng.integers(len(found) or len(centres), size=4 * count)]
        tried = density.snapped(around + scale * (1 + np.abs(around)) * rng.standard_normal(around.shape))
        found = np.vstack([found, tried[np.isfinite(density.log_density(tried))]])
    if not len(found):
        raise ModelError(
            f"The log density claimed for {key!r} is not finite at any point tried, such as {centres[0]}. It must "
            "give the log of the density, up to a constant."
        )
    return found[rng.choice(len(found), count, replace=len(found) < count)]


def _without_stragglers(density: JointDensity, walkers: Array, rng: np.random.Generator) -> Array:
    """Walkers left far below the others join them."""
    values = density.log_density(walkers)
    good = values >= values.max() - search.LOWER_MODE - 2 * walkers.shape[1]
    return walkers[np.where(good, np.arange(len(walkers)), rng.choice(np.flatnonzero(good), len(walkers)))]


def _evolved(density: JointDensity, walkers: Array, rng: np.random.Generator, steps: int = BLOCK) -> Array:
    """The paths (walker, step, k) of differential evolution Metropolis (ter Braak, 2006).

    Each half of the walkers moves along differences within the other half, which have the target's own shape.
    """
    walkers, values = walkers.copy(), density.log_density(walkers)
    half, size = len(walkers) // 2, walkers.shape[1]
    halves = np.arange(half), np.arange(half, 2 * half)
    path = np.empty((len(walkers), steps, size))
    for step in range(steps):
        for moving, resting in (halves, halves[::-1]):
            first = rng.integers(half, size=half)
            second = (first + rng.integers(1, half, size=half)) % half
            usual = 2.38 / np.sqrt(2 * size) * rng.lognormal(-0.1, 0.4, half)  # the best scale for a Normal, varied
            lengths = np.where(rng.random(half) < JUMP_SHARE, 1.0, usual)
            moves = lengths[:, None] * (walkers[resting[first]] - walkers[resting[second]])
            moves = np.where(density.discrete, np.round(moves + rng.normal(0, 0.5, moves.shape)), moves)
            proposed = density.log_density(walkers[moving] + moves)
            accepted = (proposed < np.inf) & (-rng.exponential(size=half) < proposed - values[moving])
            walkers[moving[accepted]] += moves[accepted]
            values[moving[accepted]] = proposed[accepted]
        path[:, step] = walkers
    return path
