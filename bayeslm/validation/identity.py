"""The density identity: log p(theta, data) − log q(theta) is constant exactly if q is the posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslm.numerics import Array
from bayeslm.validation.claims import Claim

type LogDensity = Callable[[Array], Array]  # (m, k) -> (m,)

POINTS = 64
NEGLIGIBLE = 45.0  # nats below the claim's own draws, where both densities may round or underflow


class Identity(NamedTuple):
    """`passed` is None if the identity could not be judged. `spread` is the range of log p − log q."""

    passed: bool | None
    spread: float
    tolerance: float
    log_evidence: float | None
    message: str


ONLY_MARGINALS = Identity(
    None, np.nan, np.nan, None, "the model ties its entries together, and only marginals are claimed"
)


def check(claim: Claim, joint: LogDensity, discrete: Array, rng: np.random.Generator) -> Identity:
    assert claim.reference is not None
    claimed = claim.log_density
    assert claimed is not None
    marginals = not claim.joint and len(claim.names) > 1
    pool = claim.reference.reshape(-1, len(claim.names))
    own = pool[:: len(pool) // POINTS][:POINTS]
    points = np.vstack([own, _probes(pool, own, claim.support, discrete)])
    with np.errstate(all="ignore"):
        theirs = joint(points)
        ours = np.nan_to_num(claimed(points), nan=-np.inf, neginf=-np.inf, posinf=np.inf)
        gaps = theirs - ours
        usable = np.isfinite(gaps[:POINTS])
        if marginals and np.any(np.isfinite(ours[:POINTS]) & ~usable):
            return ONLY_MARGINALS
        if not usable.any():
            return Identity(False, np.inf, 0.0, None, "the model's density is zero wherever the claim has mass")
        level, floor = np.median(gaps[:POINTS][usable]), ours[:POINTS][usable].min() - NEGLIGIBLE
        tolerance = _tolerance(lambda x: joint(x) - claimed(x), own[usable], theirs[:POINTS][usable], discrete, rng)
    for wrong, fault in (
        ((ours == -np.inf) & (theirs - level > floor) & (theirs < np.inf), "too small: the model has mass"),
        ((theirs == -np.inf) & (ours > floor) & (ours < np.inf), "too large: the model has no mass"),
    ):
        if wrong.any():
            where = ", ".join(
                f"{name} = {value:.6g}" for name, value in list(zip(claim.names, points[wrong.argmax()]))[:6]
            )
            return Identity(False, np.inf, tolerance, None, f"the claim's support is {fault} at {where}")
    spread = float(np.ptp(gaps[np.isfinite(gaps) & (np.maximum(ours, theirs - level) > floor + NEGLIGIBLE - 15)]))
    if spread <= tolerance and claim.log_evidence is not None and abs(level - claim.log_evidence) > tolerance:
        return Identity(
            False, spread, tolerance, level, f"it implies the log evidence {level:.8g}, not {claim.log_evidence:.8g}"
        )
    if spread > tolerance and marginals and not _factorises(joint, own[usable], tolerance):
        return ONLY_MARGINALS
    return _judged(spread, tolerance, float(level), "log p(theta, data) - log q(theta) varies by")


def compare(
    ours: LogDensity, theirs: LogDensity, points: Array, rng: np.random.Generator, *, up_to_constant: bool = False
) -> Identity:
    """Two implementations of one joint density, at draws from the posterior."""
    with np.errstate(all="ignore"):
        values = theirs(points)
        gaps = values - ours(points)
        if not np.isfinite(gaps).all():
            return Identity(False, np.inf, 0.0, None, "the two densities are zero in different places")
        tolerance = _tolerance(
            lambda x: theirs(x) - ours(x), points, values, np.zeros(points.shape[1], dtype=bool), rng
        )
    if up_to_constant:
        return _judged(float(np.ptp(gaps)), tolerance, None, "log p(theta, data) - log q(theta) varies by")
    return _judged(float(np.abs(gaps).max()), tolerance, None, "the joint log density differs from PyMC's by")


def _judged(spread: float, tolerance: float, level: float | None, what: str) -> Identity:
    if tolerance > 0.01 and spread <= tolerance:
        return Identity(
            None, spread, tolerance, None, f"rounding of {tolerance:.1g} swamps it; centre and scale the data"
        )
    passed = spread <= tolerance
    return Identity(
        passed, spread, tolerance, level if passed else None, f"{what} {spread:.1e} (rounding allows {tolerance:.0e})"
    )


def _tolerance(gap: LogDensity, points: Array, values: Array, discrete: Array, rng: np.random.Generator) -> float:
    """What rounding alone can do: measured by moving some points in their last few bits."""
    some = points[:8]
    nudged = some * (1 + 4e-15 * rng.standard_normal(some.shape) * ~discrete)
    noise = np.abs(gap(nudged) - gap(some))
    return float(1e-6 + 1e-11 * np.abs(values).max() + 30 * noise[np.isfinite(noise)].max(initial=0))


def _probes(pool: Array, own: Array, support: tuple[Array, Array] | None, discrete: Array) -> Array:
    """Points beyond the claim's own draws: a claim with too small a support passes at those."""
    centre = pool.mean(axis=0) if np.isfinite(pool.mean(axis=0)).all() else own[0]
    extremes = pool[np.unique(np.append(pool.argmin(axis=0)[:16], pool.argmax(axis=0)[:16]))]
    probes = [centre + factor * (extremes - centre) for factor in (1.02, 1.1, 1.4, 2.0)]
    probes += [centre + factor * (own[:8] - centre) for factor in (-2, 3, 6, 12)]
    for end, side in zip(support or (), (-1, 1)):
        for k in np.flatnonzero(np.isfinite(end))[:16]:
            probes.append(np.tile(own[0], (2, 1)))
            probes[-1][:, k] = end[k] + side * (
                np.ones(2) if discrete[k] else np.array([1e-3, 0.1]) * np.std(own[:, k])
            )
    stacked = np.vstack(probes)
    return np.where(discrete, np.round(stacked), stacked)


def _factorises(joint: LogDensity, points: Array, tolerance: float) -> bool:
    """Whether swapping entries between two points leaves the sum of their log densities as it was."""
    first, second = np.split(points[: len(points) // 2 * 2], 2)
    swap = np.random.default_rng(0).random(first.shape) < 0.5
    with np.errstate(invalid="ignore"):
        change = (
            joint(np.where(swap, first, second)) + joint(np.where(swap, second, first)) - joint(first) - joint(second)
        )
    return bool(np.all(np.abs(change) < 4 * tolerance))


def best_mode(joint: LogDensity, start: Array, directions: Array, rivals: Array) -> tuple[Array, float]:
    """The maximum of the density found from `start` or a higher rival, moving along `directions` (j, k)."""
    from scipy.optimize import minimize

    candidates = np.vstack([start, rivals])
    values = joint(candidates)
    origin, level = candidates[values.argmax()], values.max()
    if not len(directions) or not np.isfinite(level):
        return origin, float(level)
    steps = 2e-3 * np.vstack([directions, -directions])
    if joint(origin + steps).max() <= level:  # already within a thousandth of an sd
        return origin, float(level)

    def depth(step: Array) -> float:
        return float(np.clip(level - joint((origin + step @ directions)[None])[0], -1e12, 1e12))

    found = minimize(
        depth, np.zeros(len(directions)), method="Powell", options={"xtol": 1e-5, "ftol": 1e-10, "maxfev": 5000}
    )
    return (origin + found.x @ directions, float(level - found.fun)) if found.fun < 0 else (origin, float(level))


def local_scales(joint: LogDensity, point: Array, directions: Array) -> Array:
    """For each direction, about the distance over which the log density changes by a half."""
    sizes, scales = 2.0 ** np.arange(-40, 41, 2), []
    level = joint(point[None])[0]
    for direction in directions:
        with np.errstate(invalid="ignore"):
            up, down = (np.abs(joint(point + sign * sizes[:, None] * direction) - level) for sign in (1, -1))
        scales.append(sizes[max((np.fmin(up, down) > 0.5).argmax() - 1, 0)])
    return np.array(scales)
