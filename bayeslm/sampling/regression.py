"""The target of a model without group terms: coefficients in an orthogonal basis, then the extra parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayeslm.numerics import Array
from bayeslm.numerics.domains import Domain
from bayeslm.sampling.likelihood import Likelihood, LinearLikelihood
from bayeslm.sampling.target import LOG_WIDTH, Target, along_each, curvature, stencil


@dataclass(frozen=True, eq=False)
class Regression(Target):
    @cached_property
    def size(self) -> int:
        return len(self.declaration.coefficients)

    @cached_property
    def likelihood(self) -> Likelihood:
        observation = self.declaration.observation
        kind = LinearLikelihood if observation.is_linear else Likelihood
        return kind(observation, self.declaration.data, self.softness / self.declaration.survey.design.count**0.5)

    @cached_property
    def transforms(self) -> list[tuple[Domain, Array]]:
        return [
            *self.basis.bounded,
            *((domain, np.array([self.size + i])) for i, domain in self.scales.domains.items()),
        ]

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        kinked = any(prior.softened(1.0) is not prior for _, prior in self.declaration.priors.non_normal)
        return not self.declaration.observation.bounded and not kinked

    @property
    def cost(self) -> float:
        if self.declaration.observation.is_linear:
            return self.size**2 / 100
        data = self.declaration.data
        return len(data.rows("").distinct) if data.in_memory else self.declaration.survey.design.count

    def logarithmic(self, size: int) -> Array:
        return np.isin(np.arange(size), [i for _, columns in self.transforms for i in columns])

    def axes(self, size: int) -> Array:
        return block_diag(self.basis.matrix, np.eye(size - self.size))

    def _bounded(self, u: Array) -> tuple[Array, Array, Array]:
        """beta, the extras and the log Jacobian."""
        values, log_jacobian = u.copy(), np.full(len(u), self.basis.log_det)
        for domain, columns in self.transforms:
            values[:, columns] = domain.constrain(u[:, columns])
            log_jacobian += domain.log_slope(u[:, columns]).sum(axis=1)
        return self.basis.shift + values[:, : self.size] @ self.basis.matrix.T, values[:, self.size :], log_jacobian

    def named(self, u: Array, rng: np.random.Generator) -> Array:
        return np.hstack(self._bounded(u)[:2])

    def unbounded(self, theta: Array) -> Array:
        return np.hstack([self.basis.coordinates(theta[:, : self.size]), self.scales.unbounded(theta[:, self.size :])])

    def _total(self, likelihood: Array, beta: Array, extras: Array, log_jacobian: Array) -> Array:
        total = likelihood + log_jacobian * self.jacobian
        priors = self.declaration.priors
        total += priors.coefficient_log_density(beta, extras[:, 0] if priors.normal.scaled else None, self.softness)
        for i, prior in enumerate(priors.others.values()):
            total += prior.log_density(extras[:, i])
        return np.where(np.isfinite(total), total, -np.inf)

    def log_density(self, u: Array) -> Array:
        beta, extras, log_jacobian = self._bounded(u)
        return self._total(self.likelihood.value(beta, extras), beta, extras, log_jacobian)

    def _chain(self, u: Array, beta: Array, extras: Array, likelihood: Array) -> Array:
        """The gradient by u, given the likelihood's by beta and by the logs of the extras."""
        by_beta, by_extras = likelihood[:, : self.size], likelihood[:, self.size :] / extras
        priors, part = self.declaration.priors, self.declaration.priors.normal
        scale = extras[:, :1] if part.scaled else 1.0
        whitened = (beta - part.origin) @ part.root.T / scale
        by_beta = by_beta - whitened @ part.root / scale
        if part.scaled:
            by_extras[:, 0] += (np.vecdot(whitened, whitened) - len(part.root)) / extras[:, 0]
        for columns, prior in priors.non_normal:
            by_beta[:, columns] += (prior.softened(self.softness) if self.softness else prior).score(beta[:, columns])
        if priors.student is not None:
            by_beta += priors.student.score(beta)
        for i, prior in enumerate(priors.others.values()):
            by_extras[:, i] += prior.score(extras[:, i])
        gradient = np.hstack([by_beta @ self.basis.matrix, by_extras])
        for domain, columns in self.transforms:
            gradient[:, columns] *= np.exp(domain.log_slope(u[:, columns]))
            gradient[:, columns] += domain.log_slope_gradient(u[:, columns]) * self.jacobian
        return gradient

    def gradient(self, u: Array, *, value: bool = True) -> tuple[Array, Array]:
        beta, extras, log_jacobian = self._bounded(u)
        total, likelihood = self.likelihood.gradient(beta, extras, value=value)
        return self._total(total, beta, extras, log_jacobian) if value else total, self._chain(
            u, beta, extras, likelihood
        )

    def expand(self, u: Array) -> tuple[float, Array, Array]:
        points = stencil(u)
        beta, extras, log_jacobian = self._bounded(points)
        total, likelihood, hessian = self.likelihood.expand(beta[0], extras[0], self.basis.matrix)
        slopes = np.ones(len(u))
        for domain, columns in self.transforms:
            slopes[columns] = np.exp(domain.log_slope(u[columns]))
        slopes[self.size :] /= extras[0]
        # With the likelihood's gradient held fixed, differences give the curvature of the prior and of the maps.
        gradients = self._chain(points, beta, extras, np.tile(likelihood, (len(points), 1)))
        hessian = hessian * np.outer(slopes, slopes) + curvature(gradients)
        if self.softness and not self.smooth:
            hessian += self._kinks(beta[0], slopes)
        return self._total(np.array([total]), beta[:1], extras[:1], log_jacobian[:1])[0], gradients[0], hessian

    def _kinks(self, beta: Array, slopes: Array) -> Array:
        """Curvature for kinks too sharp for differences: that of the parabola which touches the prior from below."""
        weights = np.zeros(self.size)
        for columns, prior in self.declaration.priors.non_normal:
            if (soft := prior.softened(self.softness)) is not prior:
                distance = np.hypot(beta[columns] - prior.centre, self.softness * prior.width)
                weights[columns] = np.abs(soft.score(prior.centre + distance)) / distance
        axes = self.axes(len(slopes))[: self.size] * slopes
        return axes.T * weights @ axes

    def starts(self) -> Array:
        """The feasible point, and least squares on the link scale."""
        fitted = self.declaration.survey.least_squares[0]
        inside = [support.contains(value) for support, value in zip(self.declaration.priors.supports, fitted)]
        coordinates = self.basis.coordinates(np.array([self.basis.start, np.where(inside, fitted, self.basis.start)]))
        return np.hstack([coordinates, np.tile(self.scales.start(), (2, 1))])

    def prior_shape(self) -> tuple[Array, Array]:
        priors, start = self.declaration.priors, self.starts()[0]
        root = priors.rough_root(sigma=self.declaration.survey.scales.sd) @ self.basis.matrix
        precision = block_diag(root.T @ root, np.eye(len(start) - self.size))
        centre = np.append(self.basis.coordinates(priors.typical(self.basis.start)), start[self.size :])
        for at, prior in enumerate(priors.others.values(), self.size):
            centre[at] = prior.support.free(prior.centre) if prior.proper else start[at]
        logs = self.logarithmic(len(start))
        precision[logs], precision[:, logs] = 0, 0
        precision[logs, logs] = LOG_WIDTH**-2
        return centre, precision

    def rival_starts(self, mode: Array, covariance: Array) -> Array:
        """Where prior and data conflict, there may be a mode that believes the prior and calls the data noise."""
        priors, (beta, extras, _) = self.declaration.priors, self._bounded(mode[None])
        believed, distances = priors.typical(beta[0])[None], np.zeros(self.size)
        for columns, prior in priors.blocks:
            distances[columns] = np.abs(beta[0, columns] - prior.centre) / prior.width
        sigma = extras[:, 0] if priors.normal.scaled else None
        surprise = np.diff(priors.coefficient_log_density(np.vstack([beta, believed]), sigma))[0]
        goals = [believed[0]] if surprise > 3 + self.size or distances.max() > 2.5 else []
        for column in [column for column in np.argsort(-distances)[:3] if distances[column] > 2.5 and self.size > 1]:
            pulled = self.basis.matrix @ covariance[: self.size, : self.size] @ self.basis.matrix[column]
            goals.append(beta[0] + (believed - beta)[0, column] * pulled / pulled[column])
        found = []
        for goal in goals:
            point = np.append(self.basis.coordinates(goal), mode[self.size :])
            for extra in range(self.size, len(mode)):
                (line,) = along_each(point, [extra])
                point = line[self.log_density(line).argmax()]
            found += [point] * bool(np.isfinite(point).all())
        return np.reshape(found, (-1, len(mode)))

    def other_starts(self, mode: Array, covariance: Array, rng: np.random.Generator) -> Array:
        """Each coefficient at its heavy-tailed prior's centre or its least-squares value; exact fits to few rows."""
        beta, found = self._bounded(mode[None])[0][0], [np.empty((0, len(mode)))]
        axes = self.axes(len(mode))
        for columns, prior in self.declaration.priors.non_normal:
            if np.isfinite(prior.tail) and prior.support.low < 0:
                pulled = axes[columns] @ covariance
                alone = np.linalg.inv(axes).T[columns]
                for goal in (prior.centre, self.declaration.survey.least_squares[0][columns]):
                    gap = (goal - beta[columns])[:, None]
                    found += [mode + gap * pulled / np.vecdot(pulled, axes[columns])[:, None], mode + gap * alone]
        if (student := self.declaration.priors.student) is not None:
            z, moves = student.standardised(beta[None])[0], student.root @ axes[: self.size]
            for term in np.flatnonzero(student.squares(z[None])[0] > student.nu):  # beyond this, a t is not concave
                within = student.term_of == term
                pulled = moves[within] @ covariance
                found.append(mode - z[None, within] @ np.linalg.pinv(pulled @ moves[within].T) @ pulled)
        if not self.declaration.observation.family.unimodal and self.declaration.data.in_memory:
            rows = self.declaration.data.rows("")
            few = (rows[rng.integers(len(rows), size=self.size)] for _ in range(24 if self.size < 8 else 0))
            fits = [
                np.linalg.lstsq(part.X, self.declaration.observation.link.link(part.y) - part.offset)[0] for part in few
            ]
            coordinates = self.basis.coordinates(np.reshape(fits, (-1, self.size)))
            found.append(np.hstack([coordinates, np.tile(mode[self.size :], (len(fits), 1))]))
        return np.vstack(found)
