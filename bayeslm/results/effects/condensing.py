"""A few nodes that stand for many rows in Σ w_i h(eta_i + shift), whatever the shift."""

import numpy as np

from bayeslm.declaration import Observation
from bayeslm.numerics import Array

# If the inverse link h is smooth within a strip around the real line, a polynomial through k Chebyshev
# nodes on an interval of half-width r then has an error of exp(-k asinh(strip / r)) (Trefethen, 2013, chapter 8).
LOG_PRECISION = 21  # nine digits


def condensed(
    observation: Observation, eta: Array, variance: Array | None, shares: Array, shifts: int
) -> tuple[Array, Array, Array | None]:
    """Nodes and weights (m, k) for `eta` (m, n), and the variance (m, 1) that is still to be integrated out.

    Under the log link one node is exact. Under the others all rows must have the same variance, and they are their
    own nodes unless fewer nodes than rows, and than `shifts`, will do.
    """
    if observation.is_log:
        logs = eta if variance is None else eta + variance / 2
        top = logs.max(axis=1, keepdims=True)
        return top + np.log(np.exp(logs - top) @ shares)[:, None], np.ones(top.shape), None
    variance = None if variance is None else variance[:, :1]
    low, high = eta.min(axis=1, keepdims=True), eta.max(axis=1, keepdims=True)
    centre, radius = (low + high) / 2, np.maximum((high - low) / 2, 1e-3)
    assert observation.link.analytic_strip is not None
    count = int(LOG_PRECISION / np.arcsinh(observation.link.analytic_strip / radius.max())) + 2
    # A node costs a pass of three cheap operations, and a shift a pass that is several times dearer.
    if count >= min(len(shares), 3 * shifts):
        return eta, np.broadcast_to(shares, eta.shape), variance
    twice = 2 * (eta - centre) / radius
    before, current, moments = np.ones(eta.shape), twice / 2, np.empty((len(eta), count))
    moments[:, 0] = shares.sum() / 2
    for degree in range(1, count):
        moments[:, degree] = current @ shares
        np.subtract(twice * current, before, out=before)
        before, current = current, before
    angles = np.pi * (np.arange(count) + 0.5) / count
    return centre + radius * np.cos(angles), moments @ np.cos(np.outer(np.arange(count), angles)) * 2 / count, variance
