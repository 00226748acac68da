"""The targets of models with group terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from bayeslm.declaration import Declaration, Indexed, Layout
from bayeslm.density.joint import hyperparameter_log_priors, log_joint, noise_sd, rebased
from bayeslm.numerics import LOG_2PI, Array, limits, parallel
from bayeslm.numerics.batched import small_cholesky, small_solve
from bayeslm.prepare.basis import rough_hyperparameters
from bayeslm.prepare.data_scales import data_scales
from bayeslm.sampling.target import Target

# Multiplications in one evaluation of `Collapsed` that take as long, over a fit, as the multilevel sampler needs for
# each row or effect, and for its fixed costs.
WORK_OF_A_ROW, WORK_OF_ANY_FIT = 150, 300_000


@dataclass(frozen=True, eq=False)
class _Reduced:
    """The rows, reduced once. The dense unknowns are the other factors' effects, then the coefficients.

    Within each level of the largest factor the rows are rotated so that only q of them involve its effects.
    """

    factor: Array  # (levels, q, q): those rows' weights on the level's effects
    between: Array  # (levels, q, dense + 1): their weights on the dense unknowns, and their response
    within: Array  # (dense + 1, dense + 1): the Gram matrix of all other rows
    prior: Array  # the same for the dense unknowns' prior
    origin: Array
    count: float
    constant: float


@dataclass(frozen=True, eq=False)
class Collapsed(Target):
    """A Gaussian model's scales, with its coefficients and group effects integrated out in closed form.

    The largest factor is eliminated level by level, so an evaluation is linear in its levels and free of the rows.
    """

    @staticmethod
    def applies(declaration: Declaration) -> bool:
        if not declaration.groups or declaration.groups != declaration.scaled_terms:
            return False
        largest, dense = _largest_and_dense(declaration)
        fits = (largest + dense) * dense <= limits.COLLAPSED_CELLS
        return declaration.observation.is_linear and declaration.fixed_prior.is_gaussian and fits

    @classmethod
    def is_quickest(cls, declaration: Declaration) -> bool:
        """Its work is free of the rows, but cubic in the effects of all factors but the largest."""
        if not cls.applies(declaration):
            return False
        (largest, dense), rows = _largest_and_dense(declaration), len(declaration.data.rows("A group term"))
        return (largest + dense) * dense**2 <= WORK_OF_A_ROW * (rows + largest + dense) + WORK_OF_ANY_FIT

    @cached_property
    def main(self) -> int:
        return int(np.argmax([group.size for group in self.declaration.groups]))

    @cached_property
    def others(self) -> list[tuple[int, slice]]:
        """The other factors, each with its place among the dense unknowns."""
        found, at = [], 0
        for i, group in enumerate(self.declaration.groups):
            if i != self.main:
                found.append((i, slice(at, at := at + group.size)))
        return found

    @property
    def cost(self) -> float:
        return self.reduced.between.size * (1 + len(self.reduced.within) / 50) + 100

    @cached_property
    def reduced(self) -> _Reduced:
        declaration, rows, part = (
            self.declaration,
            self.declaration.data.rows("A group term"),
            self.declaration.fixed_prior.normal,
        )
        repeats = 1.0 if rows.repeats is None else rows.repeats
        root = np.broadcast_to(np.sqrt(rows.precision * repeats), len(rows))[:, None]
        origin = data_scales(declaration).least_squares[0]
        dense = np.column_stack([rows.X @ self.basis.matrix, rows.y - rows.fixed_part(origin)])
        dense *= root
        level, values = rows.groups[self.main].level, rows.groups[self.main].values
        levels = len(declaration.groups[self.main].levels)
        orthonormal, factor = _levelwise_qr(level, values * root, levels)
        rotation = _by_level(level, orthonormal, levels).T
        rotated = rotation @ dense
        dense -= rotation.T @ rotated
        blocks = [
            Indexed(rows.groups[i].level, rows.groups[i].values * root).matrix(declaration.groups[i].size)
            for i, _ in self.others
        ]
        sparse = scipy.sparse.hstack([scipy.sparse.csr_array((len(rows), 0)), *blocks], format="csr")
        crossed, mixed = (rotation @ sparse).toarray(), sparse.T @ dense
        within = np.block([[(sparse.T @ sparse).toarray() - crossed.T @ crossed, mixed], [mixed.T, dense.T @ dense]])
        prior = np.eye(len(within))
        prior_rows = np.column_stack([part.root @ self.basis.matrix, part.root @ (part.origin - origin)])
        prior[-dense.shape[1] :, -dense.shape[1] :] = prior_rows.T @ prior_rows
        prior[-1, -1] += 1  # keeps the Cholesky factor defined when the fit is exact; taken off again below
        count = float(rows.total(1.0))
        flat = len(origin) - len(part.root)
        constant = (
            (rows.total(np.log(rows.precision)) - (count - flat) * LOG_2PI + 1) / 2 + part.log_det + self.basis.log_det
        )
        between = np.hstack([crossed, rotated]).reshape(levels, values.shape[1], -1)
        return _Reduced(factor, between, within, prior, origin, count, float(constant))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.declaration.hyperparameters)

    def _effects(self, theta: Array) -> list[Array]:
        return [self.declaration.effects(group, theta) for group in self.declaration.groups]

    def _population(self, u: Array) -> tuple[Array, Array]:
        """The population parameters, with zeros for the coefficients; and the log Jacobian."""
        population, (values, log_jacobian) = self.declaration.layout.population, self.layout.constrain(u)
        stated = np.zeros((len(u), population.size))
        population.put(stated, values, *self.layout)
        return rebased(self.declaration, stated, back=True), log_jacobian

    def _factorise(self, theta: Array) -> tuple[Array, list[Array], Array, Array]:
        """sigma, each factor's Cholesky factor, each level's marginal factor, and the dense system's."""
        declaration, reduced = self.declaration, self.reduced
        sigma = noise_sd(declaration, theta)
        roots = [declaration.cholesky(group, theta) for group in declaration.groups]
        levels, size, width = reduced.between.shape
        covariance = (roots[self.main] @ roots[self.main].mT).reshape(len(theta), -1)
        marginal = (covariance @ self._outer).reshape(len(theta), levels, size, size)
        marginal[..., range(size), range(size)] += sigma[:, None, None] ** 2
        marginal = small_cholesky(marginal)
        whitened = small_solve(marginal, reduced.between).reshape(len(theta), -1, width)
        system = whitened.mT @ whitened + reduced.within / sigma[:, None, None] ** 2
        for _ in range(2 if self.others else 0):  # the other factors' effects become standard, from both sides
            for i, place in self.others:
                stacked = system[:, place].reshape(len(theta), roots[i].shape[1], -1)
                system[:, place] = (roots[i].mT @ stacked).reshape(len(theta), -1, width)
            system = system.mT.copy()
        return sigma, roots, marginal, _cholesky_or_nan(system + reduced.prior)

    @cached_property
    def _outer(self) -> Array:
        """Takes a flattened covariance of the effects to that of each level's rotated rows."""
        factor = self.reduced.factor
        return np.einsum("jac,jbd->cdjab", factor, factor).reshape(factor.shape[1] ** 2, -1)

    def _batches(self, count: int) -> list[slice]:
        return parallel.spans(count, 2 * parallel.BLOCK_CELLS // (self.reduced.between.size + self.reduced.within.size))

    def log_density(self, u: Array) -> Array:
        theta, log_jacobian = self._population(u)
        reduced = self.reduced
        # For the mode, the coefficients are maximised over; only the group effects are integrated out.
        integrated = len(reduced.within) - 1 - (0 if self.jacobian else len(self.declaration.coefficients))

        def of(some: slice) -> Array:
            sigma, _, marginal, system = self._factorise(theta[some])
            pivots = system.diagonal(axis1=1, axis2=2)
            volume = np.log(marginal.diagonal(axis1=2, axis2=3)).sum(axis=(1, 2)) + np.log(pivots[:, :integrated]).sum(
                axis=1
            )
            free_rows = reduced.count - marginal.shape[1] * marginal.shape[2]
            return reduced.constant - free_rows * np.log(sigma) - volume - pivots[:, -1] ** 2 / 2

        total = np.concatenate(parallel.each(of, self._batches(len(u)))) + (log_jacobian if self.jacobian else 0.0)
        usable = np.isfinite(total) & np.isfinite(theta).all(axis=1)
        total[usable] += sum(hyperparameter_log_priors(self.declaration, theta[usable]).values())
        return np.where(usable & np.isfinite(total), total, -np.inf)

    def _coefficients(self, dense: Array) -> Array:
        return self.reduced.origin + dense[:, dense.shape[1] - len(self.reduced.origin) :] @ self.basis.matrix.T

    def constrained(self, u: Array, rng: np.random.Generator) -> Array:
        declaration, reduced = self.declaration, self.reduced
        limits.check_draws(len(u), declaration.layout.size, "parameters")
        theta = np.empty((len(u), declaration.layout.size))
        declaration.layout.put(theta, self._population(u)[0], *declaration.layout.population)

        def fill(job: tuple[slice, np.random.Generator]) -> None:
            some, stream = job
            sigma, roots, marginal, system = self._factorise(theta[some])
            count, effects = len(sigma), self._effects(theta[some])
            dense = _solve_dense(system, stream.standard_normal((count, system.shape[1] - 1)))
            declaration.layout.put(theta[some], self._coefficients(dense), declaration.location)
            for i, place in self.others:
                effects[i][:] = roots[i] @ dense[:, place].reshape(effects[i].shape)
                dense[:, place] = effects[i].reshape(count, -1)
            # A draw from the prior, moved by the gap between the data and what that draw would have produced.
            root, shape = roots[self.main], marginal.shape[:3]
            unconditioned = root @ stream.standard_normal(effects[self.main].shape)
            gap = (np.column_stack([-dense, np.ones(count)]) @ reduced.between.reshape(-1, system.shape[1]).T).reshape(
                shape
            )
            gap -= np.einsum("jab,mbj->mja", reduced.factor, unconditioned) + sigma[
                :, None, None
            ] * stream.standard_normal(shape)
            pull = (small_solve(marginal, reduced.factor) * small_solve(marginal, gap[..., None])).sum(axis=2)
            effects[self.main][:] = unconditioned + root @ root.mT @ pull.mT

        batches = self._batches(len(u))
        parallel.each(fill, list(zip(batches, rng.spawn(len(batches)))))
        return theta

    def log_conditional(self, theta: Array) -> Array:
        """Of the coefficients and the standardised effects given the scales, (m,)."""
        declaration, reduced = self.declaration, self.reduced
        sigma, roots, _, system = self._factorise(theta)
        standard = [small_solve(root, effects) for root, effects in zip(roots, self._effects(theta))]
        coordinates = (declaration.beta(theta) - reduced.origin) @ self.basis.inverse.T
        minus_one = np.full((len(theta), 1), -1.0)

        def dense(effects: list[Array]) -> Array:
            return np.hstack([*(effects[i].reshape(len(theta), -1) for i, _ in self.others), coordinates, minus_one])

        noise = np.einsum("mji,mj->mi", system[:, :, :-1], dense(standard))
        log_volume = np.log(system.diagonal(axis1=1, axis2=2)[:, :-1]).sum(axis=1) - self.basis.log_det
        total = log_volume - 0.5 * (noise**2 + LOG_2PI).sum(axis=1)

        # Given those, each level of the largest factor is a small regression with a standard Normal prior.
        scale = sigma[:, None, None, None]
        design = reduced.factor @ roots[self.main][:, None] / scale
        response = -np.einsum("jak,mk->mja", reduced.between, dense(self._effects(theta)))[..., None] / scale
        lower = small_cholesky(design.mT @ design + np.eye(design.shape[-1]))
        noise = lower.mT @ standard[self.main].mT[..., None] - small_solve(lower, design.mT @ response)
        log_volume = np.log(lower.diagonal(axis1=2, axis2=3)).sum(axis=(1, 2))
        return total + log_volume - 0.5 * (noise**2 + LOG_2PI).sum(axis=(1, 2, 3))

    def at_mode(self, u: Array) -> Array:
        layout = self.declaration.layout
        theta = np.full((1, layout.size), np.nan)
        layout.put(theta, self._population(u[None])[0], *layout.population)
        layout.put(theta, self._coefficients(_solve_dense(self._factorise(theta)[3], 0.0)), self.declaration.location)
        return theta[0]

    def unconstrained(self, theta: Array) -> Array:
        return self.layout.unconstrain(
            self.declaration.layout.population.take(rebased(self.declaration, theta), *self.layout)
        )

    def starts(self) -> Array:
        return self.layout.unconstrain(rough_hyperparameters(self.declaration))


@dataclass(frozen=True, eq=False)
class NonCentred(Target):
    """Any declaration, with standardised scaled coefficients. It serves a run that only NUTS can make."""

    cost = np.inf

    def _theta(self, u: Array) -> tuple[Array, Array]:
        declaration, (theta, log_jacobian) = self.declaration, self.layout.constrain(u)
        declaration.layout.put(theta, rebased(declaration, theta, back=True), *declaration.layout.population)
        for term in declaration.scaled_terms:
            effects = declaration.cholesky(term, theta) @ declaration.effects(term, theta)
            declaration.layout.put(theta, effects.reshape(len(u), -1), *term.coefficients)
        return theta, log_jacobian

    def constrained(self, u: Array, rng: np.random.Generator) -> Array:
        return self._theta(u)[0]

    def log_density(self, u: Array) -> Array:
        theta, log_jacobian = self._theta(u)
        total = log_joint(self.declaration, theta) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    def unconstrained(self, theta: Array) -> Array:
        declaration, stated = self.declaration, theta.copy()
        declaration.layout.put(stated, rebased(declaration, theta), *declaration.layout.population)
        for term in declaration.scaled_terms:
            standard = small_solve(declaration.cholesky(term, theta), declaration.effects(term, theta))
            declaration.layout.put(stated, standard.reshape(len(theta), -1), *term.coefficients)
        return self.layout.unconstrain(stated)

    def starts(self) -> Array:
        return np.empty((0, self.layout.size))  # with the effects integrated out, the mode has no closed form


def _largest_and_dense(declaration: Declaration) -> tuple[int, int]:
    """How many effects the largest factor has, and how many other effects and coefficients there are."""
    *others, largest = sorted(group.size for group in declaration.groups)
    return largest, sum(others) + len(declaration.coefficients)


def _levelwise_qr(level: Array, values: Array, levels: int) -> tuple[Array, Array]:
    """Gram-Schmidt within every level at once: values (n, q) = orthonormal (n, q) times its level's factor."""
    size = values.shape[1]
    orthonormal, factor = values.copy(), np.zeros((levels, size, size))
    for a, column in enumerate(orthonormal.T):
        before = np.sqrt(np.bincount(level, column**2, levels))
        for b in [*range(a)] * 2:
            overlap = np.bincount(level, orthonormal[:, b] * column, levels)
            column -= overlap[level] * orthonormal[:, b]
            factor[:, b, a] += overlap
        length = np.sqrt(np.bincount(level, column**2, levels))
        factor[:, a, a] = np.where(length > 1e-12 * before, length, 0)
        column *= np.divide(1, length, out=np.zeros(levels), where=factor[:, a, a] > 0)[level]
    return orthonormal, factor


def _by_level(level: Array, values: Array, levels: int) -> scipy.sparse.csr_array:
    """The sparse design (n, q x levels) of a factor's effects, ordered by level."""
    size = values.shape[1]
    columns = level[:, None] * size + np.arange(size)
    starts = np.arange(0, values.size + 1, size)
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(level), size * levels))


def _cholesky_or_nan(matrices: Array) -> Array:
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # scales so far out that rounding swamps the matrix
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_cholesky_or_nan(half) for half in np.array_split(matrices, 2)])


def _solve_dense(system: Array, noise: Array | float) -> Array:
    return np.linalg.solve(system[:, :-1, :-1].mT, (system[:, -1, :-1] + noise)[..., None])[..., 0]
