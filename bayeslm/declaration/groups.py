"""The effects of one grouping factor, and their scales."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from bayeslm.declaration.names import dim_name
from bayeslm.distributions.correlation import correlation_matrix
from bayeslm.numerics import Array


@dataclass(frozen=True, eq=False)
class Group:
    """Each level of `factor` has one effect for each of `columns`, drawn from a Normal with mean zero.

    Its scales are ordered as the standard deviations, then the correlations within each of `blocks`.
    """

    factor: str
    columns: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]  # sets of two or more columns whose effects are correlated
    levels: tuple[str, ...]

    @property
    def dim(self) -> str:
        return dim_name(f"{self.factor}_level")

    @property
    def effect_names(self) -> list[str]:
        return [f"{column}|{self.factor}" for column in self.columns]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.effect_names]

    def corr_names(self, block: tuple[int, ...]) -> list[str]:
        return [f"corr({self.columns[i]},{self.columns[j]}|{self.factor})" for i, j in combinations(block, 2)]

    @cached_property
    def scale_names(self) -> list[str]:
        return self.sd_names + [name for block in self.blocks for name in self.corr_names(block)]

    @cached_property
    def correlations(self) -> list[tuple[str, tuple[int, ...], slice]]:
        """For each block: the name that its prior goes by, its columns, and its place among the scales."""
        found, at = [], len(self.columns)
        for block in self.blocks:
            names = self.corr_names(block)
            found.append((names[0], block, slice(at, at + len(names))))
            at += len(names)
        return found

    def rebased(self, scales: Array, priors: Mapping[str, Any], *, back: bool = False) -> Array:
        """The scales (m, k) that the priors are stated on, from the named ones; or `back`. See `LKJ.basis`."""
        scales = scales.copy()
        for name, block, place in self.correlations:
            if (basis := priors[name].basis) is not None:
                factor = self.cholesky(scales)[:, block][:, :, block]
                factor = (np.linalg.inv(basis) if back else basis) @ factor
                scales[:, block] = sds = np.linalg.norm(factor, axis=2)
                i, j = np.triu_indices(len(block), 1)
                scales[:, place] = np.vecdot(factor[:, i], factor[:, j]) / (sds[:, i] * sds[:, j])
        return scales

    def cholesky(self, scales: Array) -> Array:
        """Lower factors (m, q, q) of the effects' covariance, from scales (m, k)."""
        size = len(self.columns)
        factor = np.tile(np.eye(size), (len(scales), 1, 1))
        for _, block, place in self.correlations:
            where = np.array(block)
            factor[:, where[:, None], where] = small_cholesky(correlation_matrix(scales[:, place], len(block)))
        return scales[:, :size, None] * factor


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
