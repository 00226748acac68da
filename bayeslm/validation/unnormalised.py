"""A claim that is only a log density, up to a constant. A small ensemble sampler supplies its draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslm.errors import ModelError
from bayeslm.numerics import CHAINS, Array
from bayeslm.validation import health, search
from bayeslm.validation.claims import Claim, from_sampled_law, sampled_law
from bayeslm.validation.matching import Key
from bayeslm.validation.sample import Sample
from bayeslm.validation.search import NamedDensity

FEWEST_WALKERS = 32
BLOCK = 250  # steps between looks at the run
WARMUP_BLOCKS = 3
WANTED_ESS = 4000  # as precise as a good run of the other side
MOST_EVALUATIONS = 600_000
JUMPS = 1000  # differences between starting points, some of which lead from one mode to another
JUMP_SHARE = 0.2  # of the proposals
SNAP_STEPS = 10  # the ensemble would blow a rounding error in a fixed sum up to its own size
RUNAWAY = 1e20  # times the size of the starting points
START_SCALES = 10.0 ** np.array([-3, -1, 0, 1, 2, 4])  # of the scatter around given points that are not enough


@dataclass
class Stated:
    """The user's log density of one point (k,). Outside its support it may give nan, or raise as math.log does."""

    key: Key
    at_one: Callable[[Array], object]
    last_error: Exception | None = None

    def _value_at(self, point: Array) -> float:
        try:
            value = np.asarray(self.at_one(point))
        except (ArithmeticError, IndexError, ValueError) as error:
            self.last_error = error
            return -np.inf
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise ModelError(
                f"The function claimed for {self.key!r} must give one number, the log density; got {value!r}. A "
                "conditional distribution names other entries of the claim as its arguments."
            )
        return float(value.item())

    def __call__(self, points: Array) -> Array:
        values = np.array([self._value_at(point) for point in points])
        return np.where(np.isnan(values), -np.inf, values)


def claim(stated: Stated, density: NamedDensity, near: Array, rng: np.random.Generator, *, precise: bool) -> Claim:
    """`density` is the stated one with what is known of its variables, and `near` (m, k) says where to start looking.

    The identity alone needs no `precise` draws.
    """
    count = max(FEWEST_WALKERS, CHAINS * len(density.names))
    starts = _feasible(stated, density, near, count, rng)
    walkers = starts[rng.choice(len(starts), count, replace=len(starts) < count)]
    jumps = np.subtract(*starts[rng.integers(len(starts), size=(2, JUMPS))])
    for _ in range(WARMUP_BLOCKS):
        path = _evolved(density, walkers, jumps, BLOCK, rng)
        walkers = _without_stragglers(density, path[:, -1], rng)
    if not np.abs(walkers).max() < RUNAWAY * (1 + np.abs(starts).max()):
        raise ModelError(f"The log density claimed for {stated.key!r} is improper: it does not fall off. Check it.")
    if len(modes := search.far_modes(density, settled := path.reshape(-1, len(density.names)))):
        jumps = np.vstack([jumps, np.resize(modes - np.median(settled, axis=0), jumps.shape)])
        walkers = _evolved(density, walkers, jumps, BLOCK, rng)[:, -1]
    path = _evolved(density, walkers, jumps, BLOCK, rng)
    while precise and path[..., 0].size < MOST_EVALUATIONS and _as_chains(path).effective.min() < WANTED_ESS:
        more = _evolved(density, path[:, -1], jumps, max(BLOCK, path.shape[1] // 2), rng)
        path = np.concatenate([path, more], axis=1)
    reference = _as_chains(path)
    problems = []
    if precise and health.diagnose(reference, density.names, 0, health.YOUR_RUN)[1]:
        problems.append(
            f"The log density claimed for {stated.key!r} could not be sampled well. Check that it is proper, or "
            "give it as a pm.Model with a Potential, which NUTS samples."
        )
    law = replace(sampled_law(reference), log_density=density.log_density, normalised=False, problems=problems)
    return from_sampled_law(density.names, law)


def _as_chains(path: Array) -> Sample:
    return Sample(path.reshape(CHAINS, -1, path.shape[2]))


def _feasible(stated: Stated, density: NamedDensity, near: Array, count: int, rng: np.random.Generator) -> Array:
    """Points with a finite density: at least `count` of them, if they can be found."""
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
            f"The log density claimed for {stated.key!r} is not finite at any point tried, such as {centres[0]}. "
            "It must give the log of the density, up to a constant."
        ) from stated.last_error
    return found


def _without_stragglers(density: NamedDensity, walkers: Array, rng: np.random.Generator) -> Array:
    """Walkers left far below the others join them."""
    values = density.log_density(walkers)
    good = values >= values.max() - search.LOWER_MODE - 2 * walkers.shape[1]
    return walkers[np.where(good, np.arange(len(walkers)), rng.choice(np.flatnonzero(good), len(walkers)))]


def _evolved(density: NamedDensity, walkers: Array, jumps: Array, steps: int, rng: np.random.Generator) -> Array:
    """The paths (walker, step, k) of differential evolution Metropolis (ter Braak, 2006).

    Each half of the walkers moves along differences within the other half, which have the target's own shape. Fixed
    `jumps` (j, k) keep a way open to a mode that all the walkers have left.
    """
    walkers, values = walkers.copy(), density.log_density(walkers)
    half, size = len(walkers) // 2, walkers.shape[1]
    halves = np.arange(half), np.arange(half, 2 * half)
    signed = np.vstack([jumps, -jumps])
    path = np.empty((len(walkers), steps, size))
    for step in range(steps):
        for moving, resting in (halves, halves[::-1]):
            first = rng.integers(half, size=half)
            second = (first + rng.integers(1, half, size=half)) % half
            lengths = 2.38 / np.sqrt(2 * size) * rng.lognormal(-0.1, 0.4, half)  # the best scale for a Normal, varied
            moves = lengths[:, None] * (walkers[resting[first]] - walkers[resting[second]])
            jumping = np.flatnonzero(rng.random(half) < JUMP_SHARE)
            moves[jumping] = signed[rng.integers(len(signed), size=len(jumping))]
            moves = np.where(density.discrete, np.round(moves + rng.normal(0, 0.5, moves.shape)), moves)
            proposed = density.log_density(walkers[moving] + moves)
            accepted = (proposed < np.inf) & (-rng.exponential(size=half) < proposed - values[moving])
            walkers[moving[accepted]] += moves[accepted]
            values[moving[accepted]] = proposed[accepted]
        if density.onto_constraints is not None and step % SNAP_STEPS == 0:
            walkers = density.snapped(walkers)
        path[:, step] = walkers
    return path
