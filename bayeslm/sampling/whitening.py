"""A linear change of variables for Hamiltonian chains, learned from their draws and gradients."""

import numpy as np

from bayeslm.numerics import Array

LEAST_VARIANCE = 1e-12  # keeps the root invertible


def balanced_root(positions: Array, forces: Array) -> Array:
    """A root (d, d) of the geometric mean of the draws' covariance and the inverse of the gradients'.

    Both are (d, m), in coordinates of about unit scale. For a Normal target the two sampling errors cancel, so few
    draws are enough (Seyboldt et al., in nutpie).
    """
    size, count = positions.shape
    ridge = np.eye(size) * size / count / 2
    spread, stiffness = (np.atleast_2d(np.cov(part)) + ridge for part in (positions, forces))
    root = np.linalg.cholesky(stiffness)
    values, vectors = np.linalg.eigh(root.T @ spread @ root)
    return np.linalg.solve(root.T, vectors * np.maximum(values, LEAST_VARIANCE) ** 0.25)


def balanced_widths(positions: Array, forces: Array) -> Array:
    """The same for each coordinate by itself, (d, 1), at any scale. It is 1 for a coordinate that never moved."""
    widths = np.sqrt(positions.std(axis=1, keepdims=True) / forces.std(axis=1, keepdims=True))
    return np.where(np.isfinite(widths) & (widths > 0), widths, 1)
