"""A few nodes that stand for many rows in Σ w_i h(eta_i + shift), whatever the shift."""

import numpy as np

from bayeslm.numerics import Array

# How far from the real line each inverse link h is smooth and of moderate size. A polynomial through k Chebyshev
# nodes on an interval of half-width r then has an error of exp(-k asinh(strip / r)) (Trefethen, 2013, chapter 8).
STRIPS = {"logit": 3.0, "probit": 2.0, "cloglog": 1.2, "cauchit": 0.9}
LOG_PRECISION = 21  # nine digits


def condensed(
    link: str, eta: Array, variance: Array | None, shares: Array, shifts: int
) -> tuple[Array, Array, Array | None]:
    """Nodes and weights (m, k) for `eta` (m, n), and the variance (m, 1) that is still to be integrated out.

    Under the log link one node is exact. Under the others all rows must have the same variance, and they are their
    own nodes unless fewer nodes than rows, and than `shifts`, will do.
    """
    if link == "log":
        logs = eta if variance is None else eta + variance / 2
        top = logs.max(axis=1, keepdims=True)
        return top + np.log(np.exp(logs - top) @ shares)[:, None], np.ones(top.shape), None
    variance = None if variance is None else variance[:, :1]
    low, high = eta.min(axis=1, keepdims=True), eta.max(axis=1, keepdims=True)
    centre, radius = (low + high) / 2, np.maximum((high - low) / 2, 1e-3)
    count = int(LOG_PRECISION / np.arcsinh(STRIPS[link] / radius.max())) + 2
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
