"""Precision matrices that are a band with a dense border, as those of hierarchies and random walks are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayeslm.numerics import Array

BORDERS_TRIED = 12
SMALL = 10  # matrices up to this size are factored all at once, since a call of LAPACK for each costs more


@dataclass(frozen=True)
class Sparsity:
    """Of `size` unknowns the last `border` may be tied to any other, the rest only to `bandwidth` on either side."""

    size: int
    border: int
    bandwidth: int = 0

    @classmethod
    def of(cls, ties: Array) -> tuple[Self, Array]:
        """The cheapest form for a symmetric pattern (k, k), and the order (k,) in which the unknowns have it."""
        size, counts = len(ties), ties.sum(axis=1)
        best, best_order = cls(size, size), np.arange(size)
        for most in np.unique(counts[counts <= size / 2])[::-1][:BORDERS_TRIED]:
            banded = np.flatnonzero(counts <= most)
            graph = sparse.csr_matrix(ties[np.ix_(banded, banded)])
            order = reverse_cuthill_mckee(graph, symmetric_mode=True)
            rows, columns = graph[order][:, order].nonzero()
            found = cls(size, size - len(banded), int(np.abs(rows - columns).max(initial=0)))
            if found.probes < best.probes:
                best, best_order = found, np.append(banded[order], np.flatnonzero(counts > most))
        return best, best_order

    @property
    def banded(self) -> int:
        return self.size - self.border

    @property
    def probes(self) -> int:
        return self.border + (2 * self.bandwidth + 1 if self.banded else 0)

    @cached_property
    def _probe_of(self) -> Array:
        period = self.probes - self.border
        return np.append(np.arange(self.banded) % max(period, 1), period + np.arange(self.border))

    def directions(self) -> Array:
        """Vectors (probes, size) whose products with the matrix reveal all of it (Curtis, Powell and Reid, 1974)."""
        return (self._probe_of == np.arange(self.probes)[:, None]).astype(float)

    def unpacked(self, products: Array) -> tuple[Array, Array]:
        """From products (m, probes, size): the band (m, banded, bandwidth + 1), and the border (m, border, size)."""
        columns = np.arange(self.banded)[:, None]
        rows = columns + np.arange(self.bandwidth + 1)
        band = products[:, self._probe_of[columns], rows.clip(max=self.banded - 1)] * (rows < self.banded)
        return band, products[:, self.probes - self.border :]


@dataclass(frozen=True, eq=False)
class Root:
    """The Cholesky factors L = [[B, 0], [Wᵀ, C]] of m precision matrices. An indefinite one gets the identity."""

    band: Array  # B (m, banded, bandwidth + 1): each column from the diagonal down
    cross: Array  # W (m, banded, border)
    inverse: Array  # C⁻¹ (m, border, border)
    diagonal: Array  # (m, k), of the precision itself
    smallest_pivot: Array  # (m,), squared and relative to the diagonal: the share of its digits that is left

    @classmethod
    def of(cls, band: Array, border: Array) -> Self:
        banded = band.shape[1]
        diagonal = np.hstack([band[:, :, 0], border[:, :, banded:].diagonal(axis1=1, axis2=2)])
        band = _band_roots(band)
        failed = ~(np.isfinite(band).all(axis=(1, 2)) & (band[:, :, 0] > 0).all(axis=1))
        band[failed] = np.eye(1, band.shape[2])
        cross = _solve_band(band, border[:, :, :banded].mT, "N")
        inverse = _inverse_roots(border[:, :, banded:] - cross.mT @ cross)
        failed |= ~(np.isfinite(inverse).all(axis=(1, 2)) & np.isfinite(diagonal).all(axis=1))
        cross[failed], inverse[failed] = 0, np.eye(border.shape[1])
        pivots = np.hstack([band[:, :, 0], 1 / inverse.diagonal(axis1=1, axis2=2)])
        return cls(band, cross, inverse, diagonal, np.where(failed, 0, (pivots**2 / diagonal).min(axis=1)))

    @cached_property
    def log_det(self) -> Array:
        """Of L (m,)."""
        return np.log(self.band[:, :, 0]).sum(axis=1) - np.log(self.inverse.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def whiten(self, vectors: Array) -> Array:
        """L⁻¹ times vectors (m, k, r)."""
        first = _solve_band(self.band, vectors[:, : self.band.shape[1]], "N")
        return np.hstack([first, self.inverse @ (vectors[:, self.band.shape[1] :] - self.cross.mT @ first)])

    def colour(self, vectors: Array) -> Array:
        """L⁻ᵀ times vectors (m, k, r), which gives standard Normal ones this precision."""
        last = self.inverse.mT @ vectors[:, self.band.shape[1] :]
        return np.hstack([_solve_band(self.band, vectors[:, : self.band.shape[1]] - self.cross @ last, "T"), last])

    def variances(self) -> Array:
        """The diagonal (m, k) of the inverse; within the band by Takahashi's recursion, in linear time."""
        count, banded, width = self.band.shape
        through_border = _solve_band(self.band, self.cross @ self.inverse.mT, "T")
        own = self.band[:, :, 0] ** -2.0
        window = np.zeros((count, width, width))  # the inverse of BBᵀ among the unknowns from j on
        for j in reversed(range(banded) if width > 1 else ()):
            slopes = self.band[:, j, 1:] / self.band[:, j, :1]
            window[:, 1:, 1:] = window[:, :-1, :-1].copy()
            window[:, 0, 1:] = window[:, 1:, 0] = -np.matvec(window[:, 1:, 1:], slopes)
            window[:, 0, 0] = own[:, j] = own[:, j] - np.vecdot(slopes, window[:, 0, 1:])
        return np.hstack([own + (through_border**2).sum(axis=2), (self.inverse**2).sum(axis=1)])


def _band_roots(band: Array) -> Array:
    """Not finite where a matrix is not definite."""
    if band.shape[2] == 1:
        return np.sqrt(band)
    factors = [lapack.dpbtrf(each.T, lower=True) for each in band]
    return np.array([factor.T * (np.nan if failed else 1) for factor, failed in factors])


def _inverse_roots(matrices: Array) -> Array:
    """The inverses of the lower Cholesky factors (m, k, k); not finite where a matrix is not definite."""
    size = matrices.shape[1]
    if size > SMALL:
        for matrix in matrices:
            factor, failed = lapack.dpotrf(matrix, lower=True)
            matrix[:] = np.nan if failed else lapack.dtrtri(factor, lower=True)[0]
        return matrices
    matrices = np.moveaxis(matrices, 0, -1)
    inverse = np.zeros(matrices.shape)
    for i in range(size):
        row = np.einsum("jkm,km->jm", inverse[:i, :i], matrices[i, :i])
        inverse[i, i] = (matrices[i, i] - (row**2).sum(axis=0)) ** -0.5
        inverse[i, :i] = -inverse[i, i] * np.einsum("jm,jkm->km", row, inverse[:i, :i])
    return np.moveaxis(inverse, -1, 0).copy()


def _solve_band(band: Array, vectors: Array, transpose: str) -> Array:
    """All m systems as one long band. A value that is not finite would spread to the neighbours, so it is kept out."""
    if not vectors.size:
        return vectors.copy()
    if band.shape[2] == 1:
        return vectors / band
    finite = np.isfinite(vectors)
    right = np.where(finite, vectors, 0).reshape(-1, vectors.shape[2])
    solved = lapack.dtbtrs(band.reshape(-1, band.shape[2]).T, right, uplo="L", trans=transpose)[0]
    return np.where(finite, solved.reshape(vectors.shape), np.nan)
