"""The model as this engine sees it. Arrays have one column for each chain, which suits the sparse products.

`scales` (k, m) are the coordinates of the few parameters that enter nonlinearly: the family's extra parameters, the sds
and correlations, and last any bounded coefficients. The predictor is linear in the `unknowns` (size, m): the fixed
coefficients in their basis, the bounded ones first, and then each scaled term's, from the smallest term to the largest.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayeslm.declaration import MEAN, Declaration, Dense, Layout, Rows, Scaled, Term
from bayeslm.density import coefficients
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE, REAL, Box
from bayeslm.prepare.basis import Basis, rough_hyperparameters
from bayeslm.sampling.multilevel.likelihood import RowLikelihood

# More chains share each call's overhead, but each needs its own warm-up. The best number is about 7,000 / √work.
CHAINS_BY_WORK = ((6000, 128), (24_000, 64), (np.inf, 32))
WORK_OF_AN_UNKNOWN = 12  # in rows
FARTHEST = 700.0  # a coordinate whose exponential is still finite


def applies(declaration: Declaration) -> bool:
    """Whether the model has scaled terms, one predictor, and besides those only positive numbers."""
    extras = declaration.plain_parameters.values()
    are_positive = all(not each.shape and each.domain.bounds[0] == 0 for each in extras)
    return bool(declaration.scaled_terms) and list(declaration.predictors) == [MEAN] and are_positive


class TermPlace(NamedTuple):
    """Where a scaled term's effects (columns, levels) lie among the unknowns."""

    place: slice
    columns: int
    levels: int
    is_dense: bool  # if so, its levels share rows

    @property
    def size(self) -> int:
        return self.columns * self.levels

    def of(self, unknowns: Array) -> Array:
        """This term's part of an array (size, m), as a view (columns, levels, m)."""
        return unknowns[self.place].reshape(self.columns, self.levels, -1)


class ScaleValues(NamedTuple):
    """What the scales stand for."""

    log_extras: Array  # (e, m)
    roots: list[Array]  # (q, q, m) for each term: the Cholesky factor of its effects' covariance
    bounded: Array  # (b, m): the first unknowns
    log_prior: Array  # (m,): of all but the bounded coefficients, with the Jacobian of all


class JointDensity:
    """The joint density, apart from the scaled terms' Normal priors, which the transport adds."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration, self.basis = declaration, Basis.of(declaration)
        self.has_boundary = declaration.observation.bounded
        self.hyperparameters = Layout(declaration.hyperparameters)

        intervals = self.basis.box.intervals
        self._order = np.argsort([interval is REAL for interval in intervals], kind="stable")
        self._matrix = self.basis.matrix[:, self._order]
        self._bounds = Box(tuple(interval for interval in intervals if interval is not REAL))
        self.coefficient_count, self.bounded_count = len(intervals), len(self._bounds.intervals)
        self.scale_count = self.hyperparameters.size + self.bounded_count
        self._prior_root = declaration.fixed_prior.rough_root(sigma=1.0)

        rows = declaration.data.rows("A group term")
        self._scaled = sorted(declaration.scaled_terms, key=lambda term: (not _is_dense(term, rows), term.size))
        self._scale_places = [self.hyperparameters.place(*term.prior.scales) for term in self._scaled]
        self._extras = self.hyperparameters.place(*declaration.plain_parameters.values())
        self.terms, self.size = [], self.coefficient_count
        for term in self._scaled:
            place, columns = slice(self.size, self.size + term.size), len(term.coefficients)
            self.terms.append(TermPlace(place, columns, term.size // columns, _is_dense(term, rows)))
            self.size += term.size

        work = len(rows) * (1 + len(declaration.plain_parameters)) + WORK_OF_AN_UNKNOWN * self.size
        self.chains = next(chains for most, chains in CHAINS_BY_WORK if work < most)
        self.likelihood = self._likelihood(rows)

    def _likelihood(self, rows: Rows) -> RowLikelihood:
        if rows.groups:  # a block of rows then meets few levels of the largest factor
            rows = rows[np.argsort(max(rows.groups, key=lambda design: design.level.max()).level, kind="stable")]
        designs = [scipy.sparse.csr_array(rows.designs[term.name].matrix(term.size)) for term in self._scaled]
        dense = np.column_stack([rows.X @ self._matrix, rows.fixed_part(self.basis.shift)])
        return RowLikelihood(self.declaration, rows, dense, scipy.sparse.hstack(designs, format="csr"), self.chains)

    @property
    def sd_rows(self) -> Array:
        """Which scales are the logs of sds."""
        sds = (sd for term in self._scaled for sd in term.prior.sds if sd.domain is POSITIVE)
        return self.hyperparameters.positions(*sds)

    @property
    def vanishing_rows(self) -> Array:
        """Which scales are the logs of numbers that may well be near zero: the sds, and any positive coefficients."""
        positive = np.flatnonzero([interval is POSITIVE for interval in self._bounds.intervals])
        return np.append(self.sd_rows, self.hyperparameters.size + positive)

    @property
    def coefficient_precision(self) -> Array:
        """Roughly that of the fixed prior, (p, p)."""
        root = self._prior_root @ self._matrix
        return root.T @ root

    def prior_distance(self, unknowns: Array) -> float:
        """Of one column's coefficients from those that their prior expects, in squared prior sds."""
        beta = self._beta(unknowns)[0]
        return float(np.sum((self._prior_root @ (beta - self.declaration.fixed_prior.typical(beta))) ** 2))

    def scale_values(self, scales: Array) -> ScaleValues:
        # A trajectory that has blown up brings nan, which LAPACK would refuse. It is rejected in any case.
        u = np.fmin(np.fmax(scales, -FARTHEST), FARTHEST).T
        stated, log_prior = self.hyperparameters.constrain(u[:, : self.hyperparameters.size])
        for parameter in self.hyperparameters:
            log_prior += parameter.given_prior.log_prior(self.hyperparameters.take(stated, parameter))
        roots = [
            term.prior.cholesky(term.prior.rebased(stated[:, place], back=True)).transpose(1, 2, 0).copy()
            for term, place in zip(self._scaled, self._scale_places)
        ]
        bounded, log_jacobian = self._bounds.from_coordinates(u[:, self.hyperparameters.size :])
        return ScaleValues(np.log(stated[:, self._extras].T), roots, bounded.T, log_prior + log_jacobian)

    def evaluate(self, unknowns: Array, log_extras: Array, *, value: bool) -> tuple[Array, Array, Array]:
        """As `RowLikelihood.evaluate`, with the fixed prior added. No prior that sigma scales goes with these terms."""
        total, by_unknowns, by_log_extras = self.likelihood.evaluate(unknowns, log_extras, value=value)
        prior, beta, sigma = self.declaration.fixed_prior, self._beta(unknowns), np.ones(len(total))
        by_unknowns[: self.coefficient_count] += (coefficients.score(prior, beta, sigma)[0] @ self._matrix).T
        if value:
            total += coefficients.log_prior(prior, beta, sigma) + self.basis.log_det
        return total, by_unknowns, by_log_extras

    def _beta(self, unknowns: Array) -> Array:
        return self.basis.shift + unknowns[: self.coefficient_count].T @ self._matrix.T

    def start(self) -> tuple[Array, Array]:
        """One feasible column of scales and of unknowns, with all effects zero."""
        effects = np.zeros((1, self.size - self.coefficient_count))
        return self._columns(rough_hyperparameters(self.declaration), self.basis.start[None], effects)

    def theta(self, scales: Array, unknowns: Array) -> Array:
        """The named parameters, (m, layout.size)."""
        layout = self.declaration.layout
        values = self.hyperparameters.constrain(scales[: self.hyperparameters.size].T)[0]
        theta = np.empty((len(values), layout.size))
        for term, scale_place, effects in zip(self._scaled, self._scale_places, self.terms):
            values[:, scale_place] = term.prior.rebased(values[:, scale_place], back=True)
            layout.put(theta, unknowns[effects.place].T, *term.coefficients)
        layout.put(theta, values, *self.hyperparameters)
        layout.put(theta, self._beta(unknowns), self.declaration.location)
        return theta

    def scales_and_unknowns(self, theta: Array) -> tuple[Array, Array]:
        """The inverse of `theta`."""
        layout = self.declaration.layout
        stated = layout.take(theta, *self.hyperparameters).copy()
        for term, place in zip(self._scaled, self._scale_places):
            stated[:, place] = term.prior.rebased(stated[:, place])
        effects = layout.take(theta, *(each for term in self._scaled for each in term.coefficients))
        return self._columns(stated, self.declaration.beta(theta), effects)

    def _columns(self, stated: Array, beta: Array, effects: Array) -> tuple[Array, Array]:
        u = self.basis.to_coordinates(beta)
        scales = np.hstack([self.hyperparameters.unconstrain(stated), u[:, self._order[: self.bounded_count]]])
        unknowns = np.hstack([self.basis.box.from_coordinates(u)[0][:, self._order], effects])
        return scales.T.copy(), unknowns.T.copy()


def _is_dense(term: Term[Scaled], rows: Rows) -> bool:
    return isinstance(rows.designs[term.name], Dense)
