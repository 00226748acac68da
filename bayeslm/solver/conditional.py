"""The conjugate unknowns of a part, given its other ones: their distribution, and what integrating them out leaves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from bayeslm.numerics import LOG_2PI, Array
from bayeslm.solver.gaussian import Gaussian, Normals
from bayeslm.solver.pairs import GammaPair, Pair, Parameters
from bayeslm.solver.scope import Scope
from bayeslm.solver.standard import StandardArray

if TYPE_CHECKING:
    from bayeslm.ppl.subgraphs import Shifted

SWAMPED = 2e-4  # nats of rounding, above which a log density is given up on
BATCH_CELLS = 2**21  # in the precision matrices of one batch
FLOPS_PER_CELL = 30  # that LAPACK does while NumPy passes over one cell of an array


@dataclass(frozen=True, eq=False)
class Conditional:
    """A Gaussian block and some pairs, which are independent of each other, with one exception.

    A Gaussian coordinate's precision may be proportional to one Gamma entry, to its power: the Normal-inverse-gamma.
    `scaled_by` holds that entry for each coordinate, or −1.
    """

    scope: Scope
    base: Array  # a point (width,), with each pair at its reference
    gaussian: Gaussian | None = None
    pairs: Sequence[Pair] = ()
    pair_gradient: "Shifted | None" = None  # along the pairs' entries, in ascending order
    scaled_by: Array | None = None

    @cached_property
    def entries(self) -> Array:
        """The Gaussian's, then each pair's."""
        first = np.empty(0, dtype=int) if self.gaussian is None else self.gaussian.entries
        return np.concatenate([first, *(pair.entries for pair in self.pairs)])

    @property
    def cost(self) -> float:
        """Roughly the cells of arrays that one point takes."""
        graphs, algebra = 1 + 2 * bool(self.pairs), 0.0
        if self.gaussian is not None:
            sparsity = self.gaussian.sparsity
            graphs += 1 + sparsity.probes
            algebra = sparsity.size * sparsity.probes * (10 + sparsity.probes / FLOPS_PER_CELL)
        return graphs * self.scope.graph.cost + algebra

    def batches(self, points: Array, rows: int = 1) -> Iterator["AtPoints"]:
        """The distributions given points (m, width), some at a time; fewer if each is to give so many rows."""
        probes = self.gaussian.sparsity.probes if self.gaussian else 1
        count = max(BATCH_CELLS // (len(self.base) * max(probes, rows)), 1)
        return (self.given(points[start : start + count]) for start in range(0, len(points), count))

    def given(self, points: Array) -> "AtPoints":
        points, normals, rounding = points.copy(), None, np.zeros(len(points))
        if self.gaussian is not None:
            normals = self.gaussian.given(points)
            points[:, self.gaussian.entries] = normals.mean
            rounding += normals.rounding
        fits = []
        if self.pair_gradient is not None:
            entries = np.sort(np.concatenate([pair.entries for pair in self.pairs]))
            shifts, at_zero = np.zeros((2, len(self.base))), points.copy()
            at_zero[:, entries] = 0
            for pair in self.pairs:
                shifts[:, pair.entries] = pair.probes()
            gradients = self.pair_gradient(at_zero, shifts)
            fits = [pair.fit(gradients[..., np.searchsorted(entries, pair.entries)]) for pair in self.pairs]
        return AtPoints(
            self, points, normals, [fit.parameters for fit in fits], rounding + sum(f.rounding for f in fits)
        )

    @cached_property
    def powers(self) -> Array:
        """Each entry's power (width,), if it is a Gamma's."""
        powers = np.zeros(len(self.base))
        for pair in self.pairs:
            powers[pair.entries] = pair.power if isinstance(pair, GammaPair) else 0
        return powers

    @cached_property
    def scale_of_entries(self) -> Array:
        """`scaled_by` for the Gaussian's entries. A basis mixes only coordinates that have the same."""
        assert self.gaussian is not None
        if self.scaled_by is None:
            return np.full(len(self.gaussian.entries), -1)
        basis = self.gaussian.basis
        return self.scaled_by if basis is None else self.scaled_by[np.abs(basis).argmax(axis=1)]

    @cached_property
    def scaled_counts(self) -> Array:
        """How many Gaussian coordinates each entry (width,) scales."""
        scales = np.empty(0, dtype=int) if self.scaled_by is None else self.scaled_by[self.scaled_by >= 0]
        return np.bincount(scales, minlength=len(self.base))


@dataclass(frozen=True, eq=False)
class AtPoints:
    """The distribution of the conjugate entries given each of m points."""

    conditional: Conditional
    points: Array  # (m, width), with the Gaussian entries at their means
    normals: Normals | None
    at_mean: Sequence[Parameters]  # of each pair, given that the Gaussian entries are at their means
    rounding: Array  # (m,), in nats

    @cached_property
    def parameters(self) -> list[Parameters]:
        """Of each pair, with the Gaussian entries integrated out: each that it scales takes half from its shape."""
        counts = self.conditional.scaled_counts
        return [
            (own[0] - counts[pair.entries] / 2, *own[1:]) for pair, own in zip(self.conditional.pairs, self.at_mean)
        ]

    @property
    def proper(self) -> Array:
        flags = [(values > 0).all(axis=1) for parameters in self.parameters for values in parameters]
        return np.all([self.rounding < SWAMPED, *flags], axis=0)

    def _assembled(self, z: Array, of_pair: Callable[[Pair, Parameters], Array]) -> tuple[Array, Array]:
        """Points (m, r, width) from the pairs' values and Gaussian deviates z (m, r, ...), and their log density."""
        conditional = self.conditional
        points, log_q = np.repeat(self.points[:, None], z.shape[1], axis=1), np.zeros(z.shape[:2])
        for pair, parameters in zip(conditional.pairs, self.parameters):
            points[..., pair.entries] = values = of_pair(pair, parameters)
            log_q += pair.log_density(parameters, values)
        if (gaussian := conditional.gaussian) is not None and self.normals is not None:
            z, root = z[..., : gaussian.size], self.normals.root
            log_q += root.log_det[:, None] - gaussian.log_volume - ((z**2).sum(axis=2) + gaussian.size * LOG_2PI) / 2
            steps = root.colour(z.mT).mT if z.any() else z
            if (by := conditional.scaled_by) is not None:
                widths = np.where(by >= 0, (points[..., by] / conditional.base[by]) ** (-conditional.powers[by] / 2), 1)
                steps, log_q = steps * widths, log_q - np.log(widths).sum(axis=2)
            points[..., gaussian.entries] += gaussian.in_entries(steps)
        return points, log_q

    def displaced(self, z: Array) -> tuple[Array, Array]:
        """The points (m, r, width) about z (m, r, width) sds from the centre, and their log density (m, r)."""
        return self._assembled(z, lambda pair, parameters: pair.displaced(parameters, z[..., pair.entries]))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(m, count, width)"""
        size = self.conditional.gaussian.size if self.conditional.gaussian else 0
        z = rng.standard_normal((len(self.points), count, size))
        return self._assembled(z, lambda pair, parameters: pair.draw(parameters, count, rng))[0]

    @cached_property
    def log_marginal(self) -> Array:
        """log p(others, data) (m,), as log p(x, others, data) − log q(x | others) at a central x (Chib, 1995)."""
        scope = self.conditional.scope
        centres, log_q = self.displaced(np.zeros((len(self.points), 1, self.points.shape[1])))
        usable = self.proper & np.isfinite(centres).all(axis=(1, 2))
        # Where there is no such distribution, the density tells whether that is because it is zero.
        stand_ins = self.points.copy()
        stand_ins[:, self.conditional.entries] = self.conditional.base[self.conditional.entries]
        log_p, rounding = scope.log_density(np.where(usable[:, None], centres[:, 0], stand_ins))
        found = np.where(usable, log_p - log_q[:, 0], np.where(log_p == -np.inf, -np.inf, np.nan))
        return np.where(rounding < SWAMPED + 1e-9 * np.abs(np.nan_to_num(found, neginf=0)), found, np.nan)

    def mode(self) -> Array:
        """The points (m, width) with the conjugate entries at their joint mode."""
        points = self.points.copy()
        for pair, parameters in zip(self.conditional.pairs, self.at_mean):
            points[:, pair.entries] = pair.mode(parameters)
        return points

    def of_combinations(self, mean: Array, variance: Array, scaled_by: int) -> StandardArray:
        """Of linear functions of the Gaussian entries, from their moments (m, r) at the pairs' references."""
        conditional = self.conditional
        for pair, parameters in zip(conditional.pairs, self.parameters):
            if (own := pair.entries == scaled_by).any():
                shape, rate = (values[:, own] for values in parameters)
                squared = variance * conditional.base[scaled_by] ** conditional.powers[scaled_by] * rate / shape
                return StandardArray(stats.t, (np.broadcast_to(2 * shape, mean.shape), mean, np.sqrt(squared)))
        return StandardArray(stats.norm, (mean, np.sqrt(variance)))

    def marginals(self) -> Iterator[tuple[Array, StandardArray]]:
        """Sets of entries that cover all the conjugate ones, with their distributions."""
        conditional = self.conditional
        if (gaussian := conditional.gaussian) is not None and self.normals is not None:
            variances, by = gaussian.variances(self.normals.root), conditional.scale_of_entries
            for scale in np.unique(by):
                own = by == scale
                yield gaussian.entries[own], self.of_combinations(self.normals.mean[:, own], variances[:, own], scale)
        for pair, parameters in zip(conditional.pairs, self.parameters):
            yield pair.entries, pair.marginals(parameters)
