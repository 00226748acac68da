"""Linear algebra on very many tiny matrices, where LAPACK's overhead would dominate."""

import numpy as np

from bayeslm.numerics import Array


def small_cholesky(matrices: Array) -> Array:
    """Factors of very many tiny matrices (..., q, q), by loops over q. One that has none gets nan, not an error."""
    lower = np.zeros_like(matrices)
    for i in range(matrices.shape[-1]):
        for j in range(i + 1):
            rest = matrices[..., i, j] - sum(lower[..., i, k] * lower[..., j, k] for k in range(j))
            lower[..., i, j] = np.sqrt(rest) if i == j else rest / lower[..., j, j]
    return lower


def small_solve(lower: Array, right: Array) -> Array:
    """lower⁻¹ right for very many tiny triangles (..., q, q) and right sides (..., q, k)."""
    solved: list[Array] = []
    for i in range(lower.shape[-1]):
        rest = right[..., i, :]
        for j, known in enumerate(solved):
            rest = rest - lower[..., i, j, None] * known
        solved.append(rest / lower[..., i, i, None])
    return np.stack(solved, axis=-2) if len(solved) > 1 else solved[0][..., None, :]
