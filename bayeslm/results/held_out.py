"""What one group of rows adds to a posterior, with the effects that only those rows have accounted for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayeslm.declaration import Declaration, Rows
from bayeslm.density import responses
from bayeslm.density.joint import family_keywords, linear_predictor, log_likelihood
from bayeslm.numerics import Array, parallel
from bayeslm.numerics.batched import small_solve


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that are left out, and the levels that occur in no other row.

    Without the rows, those levels' standardised effects z would follow their prior, which is a poor source of draws.
    So they follow q(z | rest), a Normal approximation to their conditional posterior, and the ratio of the two
    posteriors is p(rows | z, rest) p(z) / q(z | rest). Its mean is p(rows | other rows) for any q; and for a Gaussian
    linear model q is exact, so that z drops out.
    """

    declaration: Declaration
    members: Array
    rows: Rows
    own_levels: list[Array]  # for each grouping factor
    centre: Array  # each row's posterior mean and sd of the predictor, around which q is made
    spread: Array

    @classmethod
    def of(cls, declaration: Declaration, members: Array, theta: Array) -> Self:
        everything = declaration.data.rows("")
        rows, own_levels = everything[members], []
        for whole, part in zip(everything.groups, rows.groups):
            levels, counts = np.unique(part.level, return_counts=True)
            own_levels.append(levels[counts == np.bincount(whole.level)[levels]])
        eta = linear_predictor(declaration, rows, theta[:: len(theta) // 200 + 1])  # q needs only rough moments
        return cls(declaration, members, rows, own_levels, eta.mean(axis=0), eta.std(axis=0))

    @property
    def has_own_effects(self) -> bool:
        return any(levels.size for levels in self.own_levels)

    def log_ratios(self, theta: Array, rng: np.random.Generator | None = None) -> Array:
        """The log ratio (m,) at each draw. With `rng`, the rows' own effects are drawn afresh from q."""
        declaration, rows = self.declaration, self.rows
        if rows.noise_cov is not None:
            everything = declaration.data.rows("")
            others = everything[np.setdiff1d(np.arange(len(everything)), self.members)]
            return (log_likelihood(declaration, everything, theta) - log_likelihood(declaration, others, theta))[:, 0]
        if not self.has_own_effects:
            spans = parallel.spans(len(theta), parallel.BLOCK_CELLS // len(rows))
            return np.concatenate(
                parallel.each(lambda span: rows.total(log_likelihood(declaration, rows, theta[span])), spans)
            )
        size = self._design.shape[1]
        noise = None if rng is None else rng.standard_normal((len(theta), size))
        spans = parallel.spans(len(theta), 4 * parallel.BLOCK_CELLS // (size * max(len(rows), size)))
        return np.concatenate(
            parallel.each(lambda span: self._with_effects(theta[span], None if noise is None else noise[span]), spans)
        )

    @cached_property
    def _design(self) -> Array:
        """(n, d): what the rows' own effects multiply, by factor, then level, then column."""
        blocks = (
            ((group.level[:, None] == levels)[:, :, None] * group.values[:, None]).reshape(len(self.rows), -1)
            for group, levels in zip(self.rows.groups, self.own_levels)
        )
        return np.hstack(list(blocks))

    def _loadings_and_effects(self, theta: Array) -> tuple[Array, Array]:
        """What the standardised effects multiply (m, n, d), and their values (m, d) in these draws."""
        declaration, loadings, standard, at = self.declaration, [], [], 0
        for group, levels in zip(declaration.groups, self.own_levels):
            effects = declaration.effects(group, theta)
            factor, width = declaration.cholesky(group, theta), len(levels) * len(group.coefficients)
            design = self._design[:, at : at + width].reshape(-1, len(group.coefficients))
            loadings.append((design @ factor).reshape(len(theta), len(self.rows), width))
            standard.append(small_solve(factor, effects[:, :, levels]).mT.reshape(len(theta), width))
            at += width
        return np.concatenate(loadings, axis=2), np.hstack(standard)

    def _with_effects(self, theta: Array, noise: Array | None) -> Array:
        declaration, rows = self.declaration, self.rows
        loadings, z = self._loadings_and_effects(theta)
        rest = linear_predictor(declaration, rows, theta) - np.matvec(loadings, z)
        score, curvature = self._quadratic(theta)
        precision = np.eye(z.shape[1]) + (loadings.mT * curvature[:, None]) @ loadings
        pull = np.matvec(loadings.mT, score + curvature * (self.centre - rest))
        root = np.linalg.cholesky(precision)
        whitened_mean = np.linalg.solve(root, pull[:, :, None])[:, :, 0]
        if noise is None:
            noise = np.matvec(root.mT, z) - whitened_mean
        else:
            z = np.linalg.solve(root.mT, (whitened_mean + noise)[:, :, None])[:, :, 0]
        likelihood = responses.log_density(
            declaration.observation, rows, rest + np.matvec(loadings, z), family_keywords(declaration, rows, theta)
        )
        log_q = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1) - np.vecdot(noise, noise) / 2
        return rows.total(likelihood) - np.vecdot(z, z) / 2 - log_q

    def _quadratic(self, theta: Array) -> tuple[Array, Array]:
        """Each row's score and curvature (m, n) at `centre`, from its scores one sd to either side."""
        observation, rows = self.declaration.observation, self.rows
        parameters = family_keywords(self.declaration, rows, theta)
        sides = (np.tile(self.centre + side * self.spread, (len(theta), 1)) for side in (-1, 1))
        below, above = (responses.score(observation, rows, eta, observation.stable(eta), parameters) for eta in sides)
        score, curvature = (below + above) / 2, np.maximum((below - above) / (2 * self.spread), 0)
        repeats = rows.option("freq_weights")
        usable = np.isfinite(score) & np.isfinite(curvature)  # not where a side is outside the family's range
        return np.where(usable, score * repeats, 0), np.where(usable, curvature * repeats, 0)
