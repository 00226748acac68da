"""The LKJ prior on a correlation matrix."""

from typing import Any

import numpy as np
from scipy.special import betaln

from bayeslm.distributions.base import Prior, show
from bayeslm.numerics import Array


class LKJ(Prior):
    """Density proportional to det(R) ** (eta − 1) on correlation matrices; eta = 1 is uniform.

    Under it the canonical partial correlations are independent Betas on (−1, 1) (Lewandowski, Kurowicka and
    Joe, 2009), which gives the constant and the draws. Entries are ordered as `np.triu_indices(size, 1)`.

    The default priors of a group term set `basis`: this prior, and those of the sds, are then stated on
    basis · effects, the effects of the term's orthogonalised columns. That frees them of the predictors' origins.
    """

    eta: Any = 2.0
    basis: Any = None
    positive = ("eta",)

    def __repr__(self) -> str:
        return f"LKJ(eta={show(self.eta)})" + ", with its sds, on the orthogonalised columns" * (self.basis is not None)

    def _shapes(self, size: int) -> Array:
        return self.eta + (size - 2 - np.triu_indices(size, 1)[0]) / 2

    def log_density(self, correlations: Array, size: int) -> Array:
        """(m, pairs) -> (m,)"""
        values = np.linalg.eigvalsh(correlation_matrix(correlations, size))
        with np.errstate(all="ignore"):
            inside = (self.eta - 1) * np.log(values).sum(-1) - betaln(self._shapes(size), 0.5).sum()
        return np.where(values[:, 0] > 0, inside, -np.inf)

    def draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        shapes = self._shapes(size)
        return from_partial(2 * rng.beta(shapes, shapes, (count, len(shapes))) - 1, size)[0]


def correlation_matrix(correlations: Array, size: int) -> Array:
    matrix = np.tile(np.eye(size), (len(correlations), 1, 1))
    i, j = np.triu_indices(size, 1)
    matrix[:, i, j] = matrix[:, j, i] = correlations
    return matrix


def from_partial(partial: Array, size: int) -> tuple[Array, Array]:
    """Correlations (m, pairs) from canonical partial correlations, and the log Jacobian (m,) of that map."""
    i, j = np.triu_indices(size, 1)
    left = np.ones((len(partial), size))
    factor = np.zeros((len(partial), size, size))
    for pair, (column, row) in enumerate(zip(i, j)):
        factor[:, row, column] = partial[:, pair] * np.sqrt(left[:, row])
        left[:, row] *= 1 - partial[:, pair] ** 2
    factor[:, range(size), range(size)] = np.sqrt(left)
    return (factor @ factor.mT)[:, i, j], np.log1p(-(partial**2)) @ ((size - 2 - i) / 2)


def to_partial(correlations: Array, size: int) -> Array:
    factor = np.linalg.cholesky(correlation_matrix(correlations, size))
    i, j = np.triu_indices(size, 1)
    left = 1 - np.cumsum(factor**2, axis=2) + factor**2
    return factor[:, j, i] / np.sqrt(left[:, j, i])
