"""The expected response with Normal group effects integrated out: E h(eta + u), for u ~ N(0, variance)."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeslm.declaration import Declaration, Observation
from bayeslm.numerics import Array

# The trapezoid rule converges geometrically on such integrals (Trefethen and Weideman, 2014). With these steps the
# logit and the probit get nine digits and the other links five, however large the variance.
STEP_IN_SDS = 0.8
STEP_IN_ETA = 0.7
REACH_IN_SDS = 7
FINEST = 1000  # steps to one sd; under a larger sd the link is a step function, and the error is below 1 / FINEST


def covariances(declaration: Declaration, theta: Array) -> Array:
    """Each factor's covariance of effects, flattened and side by side: (m, Σ q²)."""
    factors = [declaration.cholesky(group, theta) for group in declaration.groups]
    return np.hstack([(factor @ factor.mT).reshape(len(theta), -1) for factor in factors])


def products(values: Sequence[Array], others: Sequence[Array]) -> Array:
    """From each factor's columns (n, q): (Σ q², n), which `covariances` multiplies into a covariance for each row."""
    return np.vstack([(a.T[:, None] * b.T).reshape(-1, len(a)) for a, b in zip(values, others)])


def can_integrate(observation: Observation) -> bool:
    """Not under a link that has a boundary or a pole, which some Normal effects would pass."""
    return observation.is_identity or not (observation.bounded or observation.link.has_pole)


def mean(observation: Observation, eta: Array, variance: Array | None) -> Array:
    """For `eta` (m, n), and `variance` (m, n) or (m, 1). It is nan outside the family's range."""
    if variance is None or observation.is_identity:
        return observation.mean(eta)
    if observation.is_log:
        return observation.mean(eta + variance / 2)
    return _normal_means(observation.link.mean, eta, np.sqrt(variance), tilted=False)[0]


def slope(observation: Observation, eta: Array, variance: Array | None, d_eta: Array, d_variance: Array) -> Array:
    """The derivative of `mean`, given those of its two arguments."""
    if variance is None or observation.is_identity:
        inside = observation.feasible(eta) if observation.bounded else True
        return np.where(inside, observation.mean_slope(eta) * d_eta, np.nan)
    if observation.is_log:
        return observation.mean(eta + variance / 2) * (d_eta + d_variance / 2)
    sd = np.sqrt(variance)
    plain, tilted = _normal_means(observation.mean_slope, eta, sd, tilted=bool(d_variance.any()))
    return plain * d_eta + tilted * d_variance / np.where(sd > 0, 2 * sd, np.inf)


def _normal_means(function: Callable[[Array], Array], eta: Array, sd: Array, *, tilted: bool) -> tuple[Array, Array]:
    """E f(eta + sd z) and, if `tilted`, E z f(eta + sd z), for a standard Normal z. Each draw gets its own step."""
    first, second = np.zeros(eta.shape), np.zeros(eta.shape)
    needed = np.clip(sd.max(axis=1) / STEP_IN_ETA, 1 / STEP_IN_SDS, FINEST)
    grades = np.ceil(2 * np.log2(needed * STEP_IN_SDS))  # a few kinds of step, so that draws share their loops
    for grade in np.unique(grades):
        draws, step = grades == grade, STEP_IN_SDS * 2 ** (-grade / 2)
        nodes = step * np.arange(-(REACH_IN_SDS // step), REACH_IN_SDS // step + 1)
        weights = np.exp(-(nodes**2) / 2)
        centre, scale = eta[draws], sd[draws]
        total, moment = np.zeros(centre.shape), np.zeros(centre.shape)
        for node, weight in zip(nodes, weights / weights.sum()):
            term = weight * function(centre + scale * node)
            total += term
            if tilted:
                moment += node * term
        first[draws], second[draws] = total, moment
    return first, second
