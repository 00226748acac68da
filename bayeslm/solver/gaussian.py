"""Unknowns in which the log density is quadratic. Its gradient is then h − P x, and a few gradients give P and h."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bayeslm.numerics import Array
from bayeslm.solver.pairs import EPSILON
from bayeslm.solver.precision import Root, Sparsity

if TYPE_CHECKING:
    from bayeslm.ppl.subgraphs import Shifted

# A linear function's slope is exact over any step, and over this one its constant costs no digits.
STEP = 2.0**100
ALWAYS_DENSE = 8  # unknowns, up to which no pattern is looked for
ILL_CONDITIONED = 1e-6  # the smallest pivot, below which the coordinates are changed to ones that are about independent
RIDGE = 1e-11  # added to a unit diagonal so that it can be factored however singular it is
UNDETERMINED = 1e-9  # a precision, in those coordinates, that only rounding explains


class Normals(NamedTuple):
    """One multivariate Normal for each of m points."""

    mean: Array  # (m, entries)
    root: Root  # of the coordinates' precision
    rounding: Array  # (m,): the error that it leaves in the log density at the mean


class Singular(ArithmeticError):
    """The density is flat along a direction in which these entries take part."""

    def __init__(self, entries: Array) -> None:
        self.entries = entries


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The `entries` of a point are origin + basis z, or origin + z where there is no basis."""

    entries: Array
    gradient: "Shifted"  # along all these entries, in ascending order
    origin: Array
    basis: Array | None  # (entries, coordinates)
    log_volume: float  # of the basis
    sparsity: Sparsity

    @classmethod
    def dense(cls, entries: Array, gradient: "Shifted", origin: Array, basis: Array | None) -> Self:
        """A `basis` given here is orthonormal, and keeps sums that must be zero."""
        size = len(entries) if basis is None else basis.shape[1]
        return cls(entries, gradient, origin, basis, 0.0, Sparsity(size, size))

    @property
    def size(self) -> int:
        return self.sparsity.size

    @cached_property
    def _rank(self) -> Array:
        return np.argsort(np.argsort(self.entries))

    def in_entries(self, z: Array) -> Array:
        """Changes (..., coordinates) as changes (..., entries)."""
        return z if self.basis is None else z @ self.basis.T

    def _shifts(self, directions: Array, width: int) -> Array:
        shifts = np.zeros((1 + len(directions), width))
        shifts[1:, self.entries] = STEP * self.in_entries(directions)
        return shifts

    def linear(self, function: "Shifted", points: Array, directions: Array) -> tuple[Array, Array]:
        """An affine function's values (m, r) at points, and its slopes (m, p, r) along directions (p, coordinates)."""
        values = function(points, self._shifts(directions, points.shape[1]))
        return values[:, 0], (values[:, 1:] - values[:, :1]) / STEP

    def _in_coordinates(self, gradients: Array) -> Array:
        return gradients[..., self._rank] if self.basis is None else gradients @ self.basis

    def _at(self, points: Array, values: Array) -> Array:
        points = points.copy()
        points[:, self.entries] = values
        return points

    def _probed(self, points: Array) -> tuple[Array, Array]:
        """h (m, coordinates) at the origin, and P times the sparsity's directions."""
        pull, slopes = self.linear(self.gradient, self._at(points, self.origin), self.sparsity.directions())
        return self._in_coordinates(pull), -self._in_coordinates(slopes)

    def given(self, points: Array) -> Normals:
        """The distribution of the entries, given all the others of points (m, width)."""
        return self._solved(points, *self._probed(points))

    def _solved(self, points: Array, pull: Array, products: Array) -> Normals:
        """A second Newton step refines the mean, and its length tells how much rounding there is."""
        root = Root.of(*self.sparsity.unpacked(products))
        mean = self.origin + self.in_entries(root.colour(root.whiten(pull[..., None]))[..., 0])
        left = self.gradient(self._at(points, mean), np.zeros((1, points.shape[1])))
        misplaced = root.whiten(self._in_coordinates(left).mT)
        mean += self.in_entries(root.colour(misplaced)[..., 0])
        rounding = EPSILON / root.smallest_pivot + (misplaced**2).sum(axis=(1, 2))
        if self.basis is None:  # the mean's last digits may happen to be right
            rounding += np.vecdot(root.diagonal, (EPSILON * mean) ** 2)
        return Normals(mean, root, rounding)

    def adapted(self, points: Array, *, may_be_sparse: bool) -> Self:
        """This dense form, made cheap and well conditioned at the first of some points. The others show more ties."""
        pull, precisions = self._probed(points)
        found, products = self, precisions[:1]
        if may_be_sparse and self.basis is None and self.size > ALWAYS_DENSE:
            ties = (precisions != 0).any(axis=0)
            sparsity, order = Sparsity.of(ties | ties.T)
            found = replace(self, entries=self.entries[order], origin=self.origin[order], sparsity=sparsity)
            if sparsity.banded:
                pull, products = found._probed(points[:1])
        normals = found._solved(points[:1], pull[:1], products)
        if not normals.root.smallest_pivot[0] > ILL_CONDITIONED and np.isfinite(precisions[0]).all():
            found = self._whitened(precisions[0], points[:1])
            normals = found.given(points[:1])
        return replace(found, origin=normals.mean[0])

    def _whitened(self, precision: Array, point: Array) -> Self:
        """Probing again in these coordinates loses digits as the design's condition number does, not as its square."""
        lengths = np.sqrt(np.abs(precision.diagonal()))
        if not lengths.all():
            raise Singular(self.entries[self.in_entries(1.0 * (lengths == 0)) != 0])
        scaled = precision / np.outer(lengths, lengths)
        root = Root.of(np.empty((1, 0, 1)), (scaled + RIDGE * np.eye(self.size))[None])
        columns = root.inverse[0] / lengths
        log_volume = -root.log_det[0] - np.log(lengths).sum()
        found = replace(self, basis=self.in_entries(columns).T, log_volume=log_volume)
        strengths, directions = np.linalg.eigh(found._probed(point)[1][0])
        if (flat := strengths < UNDETERMINED).any():
            parts = np.abs(self.in_entries(directions[:, flat].T @ root.inverse[0]))
            raise Singular(self.entries[(parts > 1e-3 * parts.max(axis=1, keepdims=True)).any(axis=0)])
        return found

    def variances(self, root: Root) -> Array:
        """Of the entries (m, entries)."""
        if self.basis is None:
            return root.variances()
        return (root.whiten(np.broadcast_to(self.basis.T, (len(root.band), *self.basis.T.shape))) ** 2).sum(axis=1)
