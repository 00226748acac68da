"""Algebra on one tiny matrix for each level and chain.

Matrices are (q, q, levels, chains) and vectors (q, levels, chains), where either of the last two may be 1. Loops run
over q, which is seldom above 3, so that NumPy's own loops are the long ones.
"""

import numpy as np
import scipy.sparse

from bayeslm.numerics import Array


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def times(matrices: Array, vectors: Array) -> Array:
    total = matrices[:, 0] * vectors[0]
    for column in range(1, len(vectors)):
        total += matrices[:, column] * vectors[column]
    return total


def product(left: Array, right: Array) -> Array:
    return times(left[:, :, None], right)


def outer_sum(left: Array, right: Array) -> Array:
    """The sum over levels of left rightᵀ, (q, q, chains)."""
    return np.einsum("ajm,bjm->abm", left, right)


def inverse_cholesky(matrices: Array) -> Array:
    """The lower triangles C⁻¹ with C Cᵀ = matrices. One that has none gets nan, not an error."""
    size = len(matrices)
    if size == 1:
        return 1 / np.sqrt(matrices)
    inverse = np.zeros_like(matrices)
    inverse[0, 0] = 1 / np.sqrt(matrices[0, 0])
    for row in range(1, size):
        known = inverse[:row, :row]
        cholesky_row = times(known, matrices[row, :row])
        inverse[row, row] = 1 / np.sqrt(matrices[row, row] - (cholesky_row**2).sum(axis=0))
        inverse[row, :row] = -inverse[row, row] * times(transposed(known), cholesky_row)
    return inverse


def solve_lower(triangles: Array, vectors: Array) -> Array:
    solved = np.empty_like(vectors)
    for row in range(len(vectors)):
        solved[row] = (vectors[row] - (triangles[row, :row] * solved[:row]).sum(axis=0)) / triangles[row, row]
    return solved


def semidefinite(matrices: Array) -> Array:
    """The same (q, q, levels, 1) with any negative eigenvalue set to zero."""
    if len(matrices) == 1:
        return np.maximum(matrices, 0)
    values, vectors = np.linalg.eigh(matrices[..., 0].transpose(2, 0, 1))
    return np.einsum("jac,jc,jbc->abj", vectors, np.maximum(values, 0), vectors)[..., None]


def as_sparse(matrices: Array) -> scipy.sparse.csr_array:
    """Matrices (q, q, levels, 1) as one that acts on a flattened vector (q, levels)."""
    size, _, levels, _ = matrices.shape
    columns = np.tile(np.arange(levels)[:, None] + levels * np.arange(size), (size, 1))
    entries = matrices[..., 0].transpose(0, 2, 1)
    starts = np.arange(0, entries.size + 1, size)
    return scipy.sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape=(size * levels, size * levels))
