"""One step of the change of variables: some unknowns, given the scales and the unknowns of earlier stages.

Each stage turns coordinates z into unknowns by the mean and the root of their conditional distribution under the
surrogate. Arrays have one column for each chain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeslm.numerics import LOG_2PI, Array
from bayeslm.sampling.multilevel.joint import TermPlace
from bayeslm.sampling.multilevel.levelwise import (
    inverse_cholesky,
    outer_sum,
    product,
    solve_lower,
    times,
    transposed,
)


@dataclass(frozen=True, eq=False)
class Affine:
    """constant − dense x[:h] − sparse x[h:h + s], for unknowns x."""

    constant: Array  # (size, 1)
    dense: Array  # (size, h)
    sparse: scipy.sparse.csr_array | None = None  # (size, s)

    def __call__(self, unknowns: Array) -> Array:
        head = self.dense.shape[1]
        value = self.constant - self.dense @ unknowns[:head]
        if self.sparse is not None:
            value -= self.sparse @ unknowns[head : head + self.sparse.shape[1]]
        return value

    def pass_back(self, gradient: Array, by_unknowns: Array) -> None:
        """Add to `by_unknowns` what a gradient by this map's value implies."""
        head = self.dense.shape[1]
        by_unknowns[:head] -= self.dense.T @ gradient
        if self.sparse is not None:
            by_unknowns[head : head + self.sparse.shape[1]] -= self.sparse.T @ gradient


@dataclass(frozen=True, eq=False)
class CoefficientStage:
    """The unbounded coefficients, which are mean + root z whatever the scales."""

    place: slice
    mean: Affine
    root: Array  # triangular

    @property
    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum())

    def forward(self, z: Array, unknowns: Array) -> None:
        unknowns[self.place] = self.mean(unknowns) + self.root @ z[self.place]

    def backward(self, by_unknowns: Array, by_z: Array) -> None:
        gradient = by_unknowns[self.place].copy()
        by_z[self.place] = self.root.T @ gradient
        self.mean.pass_back(gradient, by_unknowns)

    def inverse(self, unknowns: Array, z: Array) -> None:
        z[self.place] = np.linalg.solve(self.root, unknowns[self.place] - self.mean(unknowns))


class EffectsGivenScales(NamedTuple):
    """A term's standardised effects v under the surrogate: Normal, with precision C Cᵀ and mean C⁻ᵀ shift."""

    root: Array  # L (q, q, 1, m)
    gain: Array  # (m,)
    informed_root: Array  # gain D L
    inverse_factor: Array  # C⁻¹
    pull: Array  # gain t
    shift: Array


class Trace(NamedTuple):
    """What the backward pass needs of the forward one."""

    conditional: EffectsGivenScales
    whitened: Array  # shift + z
    standardised: Array  # v

    def log_density(self) -> Array:
        """The standardised effects' log prior, and the log Jacobian from z to them, (m,)."""
        standardised, inverse_factor = self.standardised, self.conditional.inverse_factor
        volume = sum(np.log(inverse_factor[a, a]).sum(axis=0) for a in range(len(standardised)))
        return volume - (np.einsum("ajm,ajm->m", standardised, standardised) + standardised[..., 0].size * LOG_2PI) / 2


@dataclass(frozen=True, eq=False)
class TermStage:
    """A term whose levels' effects u each have the surrogate likelihood exp(gain (tᵀu − uᵀDu / 2)).

    With u = L v and v standard Normal a priori, v has precision I + gain LᵀDL. So a level with little information
    is non-centred, one with much is centred, and each follows the scales (Papaspiliopoulos, Roberts and Sköld, 2007).
    The prior is the same after any rotation of the levels, so a small term takes the one that makes them independent.
    """

    term: TermPlace
    information: Array  # D (q, q, levels, 1)
    pull: Affine  # t
    rotation: Array | None = None  # (levels, levels)

    def conditional(self, unknowns: Array, root: Array, gain: Array) -> EffectsGivenScales:
        root = root[:, :, None]
        informed_root = product(self.information, root * gain)
        precision = product(transposed(root), informed_root)
        for column in range(self.term.columns):
            precision[column, column] += 1
        inverse_factor = inverse_cholesky(precision)
        pull = self.pull(unknowns).reshape(self.term.columns, self.term.levels, -1)
        pull *= gain
        shift = times(inverse_factor, times(transposed(root), pull))
        return EffectsGivenScales(root, gain, informed_root, inverse_factor, pull, shift)

    def forward(self, z: Array, unknowns: Array, root: Array, gain: Array) -> Trace:
        conditional = self.conditional(unknowns, root, gain)
        whitened = conditional.shift + self.term.of(z)
        standardised = times(transposed(conditional.inverse_factor), whitened)
        effects = times(conditional.root, standardised)
        self.term.of(unknowns)[:] = effects if self.rotation is None else self.rotation @ effects
        return Trace(conditional, whitened, standardised)

    def backward(self, trace: Trace, by_unknowns: Array, by_z: Array) -> tuple[Array, Array]:
        """Fill in the gradient by z, and return those by L (q, q, m) and by the log of the gain (m,).

        They include the trace's own log density. The Cholesky factor is differentiated as in Murray (2016).
        """
        root, gain, informed_root, inverse_factor, pull, shift = trace.conditional
        by_effects = self._unrotated(self.term.of(by_unknowns))
        by_whitened = times(inverse_factor, times(transposed(root), by_effects) - trace.standardised)
        self.term.of(by_z)[:] = by_whitened
        by_pulled = times(transposed(inverse_factor), by_whitened)  # by Lᵀ gain t

        inner = np.empty_like(inverse_factor)
        for a in range(self.term.columns):
            for b in range(a + 1):
                inner[a, b] = inner[b, a] = by_whitened[a] * shift[b] + trace.whitened[a] * by_whitened[b]
            inner[a, a] += 1
        inner = product(transposed(inverse_factor), product(inner, inverse_factor))
        through_precision = -np.einsum("acjm,cbjm->abm", informed_root, inner)
        through_pull = outer_sum(pull, by_pulled)
        by_root = outer_sum(by_effects, trace.standardised) + through_pull + through_precision
        by_log_gain = np.einsum("abm,abm->m", root[:, :, 0], through_pull + through_precision / 2)

        self.pull.pass_back(times(root * gain, by_pulled).reshape(self.term.size, -1), by_unknowns)
        return by_root, by_log_gain

    def inverse(self, unknowns: Array, z: Array, root: Array, gain: Array) -> None:
        conditional = self.conditional(unknowns, root, gain)
        standardised = solve_lower(conditional.root, self._unrotated(self.term.of(unknowns)))
        # An upper triangle is a lower one with its rows and columns reversed.
        whitened = solve_lower(transposed(conditional.inverse_factor)[::-1, ::-1], standardised[::-1])[::-1]
        self.term.of(z)[:] = whitened - conditional.shift

    def _unrotated(self, effects: Array) -> Array:
        return effects if self.rotation is None else self.rotation.T @ effects
