"""The target of a model without scaled terms: coefficients in orthogonal bases, and the plain parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslm.declaration import MEAN, Declaration, Fixed, Parameter
from bayeslm.density import coefficients
from bayeslm.density.joint import noise_sd
from bayeslm.numerics import Array
from bayeslm.prepare.basis import Basis, rough_values
from bayeslm.prepare.data_scales import data_scales
from bayeslm.sampling.likelihood import STEP, Likelihood, LinearLikelihood
from bayeslm.sampling.target import LOG_WIDTH, STENCIL_STEP, Target, along_each, curvature, stencil

CONFLICT = 2.5  # prior widths from its centre, past which a coefficient may have a second mode that believes the prior
MOST_CONFLICTS = 3  # coefficients whose conflict is followed up, each with a search of its own
# Exact fits to a few random rows find the modes of a heavy-tailed likelihood (Rousseeuw, 1984). With more
# coefficients than this, hardly any such fit is free of outliers.
ELEMENTAL_FITS, MOST_ELEMENTAL = 24, 7


@dataclass(frozen=True, eq=False)
class Regression(Target):
    @staticmethod
    def applies(declaration: Declaration) -> bool:
        unconstrained = not any(parameter.domain.constraints for parameter in declaration.layout)
        return MEAN in declaration.predictors and not declaration.scaled_terms and unconstrained

    @cached_property
    def _beta(self) -> Array:
        """The positions of the mean's coefficients."""
        return self.layout.positions(self.declaration.location)

    @cached_property
    def _others(self) -> Array:
        return np.delete(np.arange(self.layout.size), self._beta)

    @cached_property
    def _fixed_terms(self) -> list[tuple[Fixed, Basis, slice | Array]]:
        return [
            (each.fixed.prior, self.bases[each.coefficients.name], self.layout.place(each.coefficients))
            for each in self.declaration.predictors.values()
        ]

    @cached_property
    def likelihood(self) -> Likelihood:
        kind = LinearLikelihood if self.declaration.observation.is_linear else Likelihood
        return kind(self.declaration, self.softness / data_scales(self.declaration).design.count ** 0.5)

    @property
    def smooth(self) -> bool:
        priors = (prior for fixed, _, _ in self._fixed_terms for _, prior in fixed.non_normal)
        return not self.declaration.observation.bounded and all(prior.softened(1.0) is prior for prior in priors)

    @property
    def cost(self) -> float:
        if self.declaration.observation.is_linear:
            return len(self._beta) ** 2 / 100
        data = self.declaration.data
        return len(data.rows("").distinct) if data.in_memory else data_scales(self.declaration).design.count

    @property
    def funnel(self) -> int | None:
        plain = self.declaration.hyperparameters
        return int(self.layout.positions(plain[0])[0]) if plain and not plain[0].shape else None

    @cached_property
    def _is_bounded(self) -> Array:
        return np.isfinite(self.declaration.layout.bounds).any(axis=0)

    def logarithmic(self, size: int) -> Array:
        return self._is_bounded

    def axes(self, size: int) -> Array:
        axes = np.eye(size)
        for _, basis, place in self._fixed_terms:
            axes[place, place] = basis.matrix
        return axes

    def constrained(self, u: Array, rng: np.random.Generator) -> Array:
        return self.layout.constrain(u)[0]

    def unconstrained(self, theta: Array) -> Array:
        return self.layout.unconstrain(theta)

    def _total(self, likelihood: Array, theta: Array, log_jacobian: Array) -> Array:
        total, sigma = (
            likelihood + log_jacobian if self.jacobian else likelihood.copy(),
            noise_sd(self.declaration, theta),
        )
        for prior, _, place in self._fixed_terms:
            total += coefficients.log_prior(prior, theta[:, place], sigma, self.softness)
        for parameter in self.declaration.hyperparameters:
            total += parameter.given_prior.log_prior(self.layout.take(theta, parameter))
        return np.where(np.isfinite(total), total, -np.inf)

    def log_density(self, u: Array) -> Array:
        theta, log_jacobian = self.layout.constrain(u)
        return self._total(self.likelihood.value(theta), theta, log_jacobian)

    def _chain_rule(self, u: Array, theta: Array, likelihood: Array) -> Array:
        """The gradient by u, given the likelihood's."""
        gradient, sigma = likelihood.copy(), noise_sd(self.declaration, theta)
        for prior, basis, place in self._fixed_terms:
            by_beta, by_log_sigma = coefficients.score(prior, theta[:, place], sigma, self.softness)
            gradient[:, place] = basis.pull_back(u[:, place], likelihood[:, place] + by_beta, jacobian=self.jacobian)
            if by_log_sigma is not None:
                gradient[:, self.funnel] += by_log_sigma
        for parameter in self.declaration.hyperparameters:
            place = self.layout.place(parameter)
            gradient[:, place] += self._prior_gradient(parameter, u[:, place])
        return gradient

    def _prior_gradient(self, parameter: Parameter, u: Array) -> Array:
        """By central differences, so that a new prior or domain needs no derivative."""
        steps = STEP * np.eye(parameter.size)[:, None]
        values, log_jacobian = parameter.domain.from_coordinates(
            np.concatenate([u + steps, u - steps]).reshape(-1, parameter.size)
        )
        log_prior = parameter.given_prior.log_prior(values)
        up, down = (log_prior + log_jacobian if self.jacobian else log_prior).reshape(2, parameter.size, -1)
        return (up - down).T / (2 * STEP)

    def gradient(self, u: Array, *, value: bool = True) -> tuple[Array, Array]:
        theta, log_jacobian = self.layout.constrain(u)
        total, likelihood = self.likelihood.gradient(theta, value=value)
        return self._total(total, theta, log_jacobian) if value else total, self._chain_rule(u, theta, likelihood)

    def expand(self, u: Array) -> tuple[float, Array, Array]:
        points, beta, others = stencil(u), self._beta, self._others
        theta, log_jacobian = self.layout.constrain(points)
        # The likelihood's curvature in the mean's coefficients comes from the rows, and the rest from differences.
        moved = np.concatenate([[0], 1 + others, 1 + len(u) + others])
        totals, by_theta, within = self.likelihood.with_curvature(theta[moved], self.basis.matrix)
        likelihood = np.tile(by_theta[0], (len(points), 1))
        likelihood[moved] = by_theta
        gradients = self._chain_rule(points, theta, likelihood)
        hessian, slopes = curvature(gradients), self.basis.slopes(u[beta])
        own = self.layout.place(self.declaration.location)
        hessian[own, own] += within * np.outer(slopes, slopes)
        # The mixed derivatives of the likelihood were seen from one side only, so `curvature` has halved them.
        up, down = by_theta[1:, own].reshape(2, len(others), len(beta))
        mixed = (down - up) @ self.basis.matrix * slopes / (4 * STENCIL_STEP)
        hessian[others, own] += mixed
        hessian[own, others] += mixed.T
        if self.softness and not self.smooth:
            hessian[own, own] += self._kinks(theta[0, beta], slopes)
        return self._total(totals[:1], theta[:1], log_jacobian[:1])[0], gradients[0], hessian

    def _kinks(self, beta: Array, slopes: Array) -> Array:
        """Curvature for kinks too sharp for differences: that of the parabola which touches the prior from below."""
        weights = np.zeros(len(beta))
        for columns, prior in self.declaration.fixed_prior.non_normal:
            if (soft := prior.softened(self.softness)) is not prior:
                distance = np.hypot(beta[columns] - prior.centre, self.softness * prior.width)
                weights[columns] = np.abs(soft.score(prior.centre + distance)) / distance
        axes = self.basis.matrix * slopes
        return axes.T * weights @ axes

    def _with_beta(self, point: Array, beta: Array) -> Array:
        """Copies (m, d) of a point, with the mean's coefficients moved to `beta` (m, p)."""
        points = np.tile(point, (len(beta), 1))
        points[:, self._beta] = self.basis.to_coordinates(beta)
        return points

    @cached_property
    def _start(self) -> Array:
        values = {name: basis.start for name, basis in self.bases.items()} | rough_values(self.declaration)
        return self.layout.unconstrain(self.layout.join(values, (1,)))[0]

    def starts(self) -> Array:
        """The feasible point, and least squares on the link scale."""
        fitted, (low, high) = data_scales(self.declaration).least_squares[0], self.basis.box.bounds
        inside = np.where((fitted > low) & (fitted < high), fitted, self.basis.start)
        return self._with_beta(self._start, np.array([self.basis.start, inside]))

    def prior_shape(self) -> tuple[Array, Array]:
        centre, precision = self._start.copy(), np.eye(self.layout.size)
        for prior, basis, place in self._fixed_terms:
            root = prior.rough_root(sigma=data_scales(self.declaration).of_response.sd) @ basis.matrix
            centre[place], precision[place, place] = basis.to_coordinates(prior.typical(basis.start)), root.T @ root
        for parameter in self.declaration.hyperparameters:
            if parameter.given_prior.proper:
                typical = np.full((1, parameter.size), parameter.given_prior.centre)
                self.layout.put(centre, parameter.domain.to_coordinates(typical)[0], parameter)
        logs = self.logarithmic(len(centre))
        precision[logs], precision[:, logs] = 0, 0
        precision[logs, logs] = LOG_WIDTH**-2
        return centre, precision

    def rival_starts(self, mode: Array, covariance: Array) -> Array:
        """Where prior and data conflict, there may be a mode that believes the prior and calls the data noise."""
        fixed, theta, matrix = self.declaration.fixed_prior, self.layout.constrain(mode[None])[0], self.basis.matrix
        beta = self.declaration.beta(theta)[0]
        believed, distances = fixed.typical(beta), np.zeros(len(beta))
        for columns, prior in fixed.blocks:
            distances[columns] = np.abs(beta[columns] - prior.centre) / prior.width
        surprise = np.diff(
            coefficients.log_prior(fixed, np.array([beta, believed]), noise_sd(self.declaration, theta))
        )[0]
        goals = [believed] if surprise > 3 + len(beta) or distances.max() > CONFLICT else []
        for column in np.argsort(-distances)[:MOST_CONFLICTS]:
            if distances[column] > CONFLICT and len(beta) > 1:
                pulled = matrix @ covariance[np.ix_(self._beta, self._beta)] @ matrix[column]
                goals.append(beta + (believed - beta)[column] * pulled / pulled[column])
        found = []
        for point in self._with_beta(mode, np.reshape(goals, (-1, len(beta)))):
            for other in self._others:
                (line,) = along_each(point, [other])
                point = line[self.log_density(line).argmax()]
            if np.isfinite(point).all():
                found.append(point)
        return np.reshape(found, (-1, len(mode)))

    def other_starts(self, mode: Array, covariance: Array, rng: np.random.Generator) -> Array:
        """Each coefficient at its heavy-tailed prior's centre or its least-squares value; exact fits to few rows."""
        declaration, found = self.declaration, [np.empty((0, len(mode)))]
        beta, all_axes = declaration.beta(self.layout.constrain(mode[None])[0])[0], self.axes(len(mode))
        axes = all_axes[self._beta]
        for columns, prior in declaration.fixed_prior.non_normal:
            if np.isfinite(prior.tail) and prior.support.low < 0:
                pulled = axes[columns] @ covariance
                alone = np.linalg.inv(all_axes).T[self._beta[columns]]
                for goal in (prior.centre, data_scales(declaration).least_squares[0][columns]):
                    gap = (goal - beta[columns])[:, None]
                    found += [mode + gap * pulled / np.vecdot(pulled, axes[columns])[:, None], mode + gap * alone]
        if (student := declaration.fixed_prior.student) is not None:
            z, moves = student.standardised(beta[None])[0], student.root @ axes
            for term in np.flatnonzero(student.squares(z[None])[0] > student.nu):  # beyond this, a t is not concave
                within = student.term_of == term
                pulled = moves[within] @ covariance
                found.append(mode - z[None, within] @ np.linalg.pinv(pulled @ moves[within].T) @ pulled)
        if not declaration.observation.family.unimodal and declaration.data.in_memory and len(beta) <= MOST_ELEMENTAL:
            rows = declaration.data.rows("")
            few = (rows[rng.integers(len(rows), size=len(beta))] for _ in range(ELEMENTAL_FITS))
            fits = [np.linalg.lstsq(part.X, declaration.observation.link.link(part.y) - part.offset)[0] for part in few]
            found.append(self._with_beta(mode, np.array(fits)))
        return np.vstack(found)
