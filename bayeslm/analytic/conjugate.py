"""The Gaussian linear model in closed form: known noise, or noise whose prior is conjugate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslm.analytic.evidence import gamma_evidence
from bayeslm.analytic.marginals import Beside, Student
from bayeslm.contract import Exact, Marginals
from bayeslm.declaration import Declaration, Rows
from bayeslm.declaration.data import GAUSSIAN
from bayeslm.distributions import Jeffreys, RootInverseGamma
from bayeslm.errors import ModelError
from bayeslm.numerics import LOG_2PI, Array, linalg

ROUNDING = 2e-15  # of a residual, relative to the terms that it is made of: ten units in the last place


class GaussianRule(Exact):
    """What the exact Gaussian answers share. Given sigma, the coefficients are Normal."""

    statistic_name = GAUSSIAN

    @classmethod
    def statistic(cls, rows: Rows) -> linalg.Summary:
        return rows.gaussian_summary()

    @classmethod
    def applies(cls, declaration: Declaration) -> bool:
        return declaration.observation.is_linear and declaration.priors.is_gaussian and not declaration.groups

    @cached_property
    def summary(self) -> linalg.Summary:
        return self.declaration.data.gaussian_summary

    @cached_property
    def data_factor(self) -> Array:
        """The R factor of the weighted rows [X, y − X prior mean]."""
        return self.summary.factor(self.declaration.priors.normal.origin)

    def joined_with_prior(self, sigma: float = 1.0) -> Array:
        """The triangle [[T, t], [0, r]]: TᵀT is the precision, T⁻¹t the mean's shift, and r² what is left over."""
        part = self.declaration.priors.normal
        rows = np.zeros((len(part.root), len(self.data_factor)), order="F")
        rows[:, :-1] = part.root
        return linalg.absorb(self.data_factor / sigma, rows, upper=part.upper)

    @property
    def flat_count(self) -> int:
        return len(self.declaration.coefficients) - len(self.declaration.priors.normal.root)

    def log_normaliser(self, triangle: Array) -> float:
        """The terms of log p(y | sigma) that involve neither sigma nor the residuals."""
        count = self.summary.count - self.flat_count
        volume = self.declaration.priors.normal.log_det - linalg.log_det(triangle[:-1, :-1])
        return (self.summary.log_precision - count * LOG_2PI) / 2 + volume

    def is_rounding(self, residual: float) -> bool:
        """Whether a residual of this length is no more than the rounding of y."""
        length = np.hypot(self.summary.sds[-1], self.summary.means[-1]) * np.sqrt(self.summary.total_weight)
        return bool(residual <= ROUNDING * length)

    def improper_noise(self, *, too_few_rows: bool) -> ModelError:
        prior = self.declaration.priors.others["sigma"]
        if too_few_rows:
            return ModelError(
                f"The posterior is improper: {self.summary.count:g} row(s) are too few for {self.flat_count} flat "
                f"coefficient(s) and sigma ~ {prior}. Give proper priors or a known sigma=, or add rows."
            )
        return self.declaration.exact_fit_error()


@dataclass(frozen=True)
class _Sigma:
    """sigma² ~ InverseGamma(shape, scale)."""

    shape: float
    scale: float

    def mean(self) -> Array:
        return np.array([np.sqrt(self.scale) / special.poch(self.shape - 0.5, 0.5) if self.shape > 0.5 else np.inf])

    def std(self) -> Array:
        if self.shape <= 1:
            return np.array([np.inf])
        a = self.shape - 1  # the variance's share of E sigma² cancels for large shapes, so a series takes over
        share = 1 - a / special.poch(a + 0.5, 0.5) ** 2 if a < 1e3 else -np.expm1(-1 / (4 * a) + 1 / (96 * a**3))
        return np.array([np.sqrt(self.scale / a * share)])

    def ppf(self, levels: Array) -> Array:
        return np.sqrt(self.scale / special.gammainccinv(self.shape, levels))

    def cdf(self, x: Array) -> Array:
        return special.gammaincc(self.shape, self.scale / np.maximum(x, 1e-150) ** 2)

    def logpdf(self, x: Array) -> Array:
        return RootInverseGamma(self.shape, self.scale).log_density(x)


class GaussianConjugate(GaussianRule):
    method = "conjugate"

    @classmethod
    def applies(cls, declaration: Declaration) -> bool:
        if not GaussianRule.applies(declaration):
            return False
        part = declaration.priors.normal
        flat_and_jeffreys = not len(part.root) and isinstance(declaration.priors.others.get("sigma"), Jeffreys)
        return not declaration.observation.extras or part.scaled or flat_and_jeffreys

    def check(self) -> None:
        if self.noise is not None and isinstance(self.declaration.priors.others["sigma"], Jeffreys):  # noqa: SIM102
            if self.noise.shape <= 0 or self.is_rounding(abs(self.triangle[-1, -1])):
                raise self.improper_noise(too_few_rows=self.noise.shape <= 0)

    @cached_property
    def triangle(self) -> Array:
        return self.joined_with_prior()

    @cached_property
    def centre(self) -> Array:
        return self.declaration.priors.normal.origin + linalg.solve_upper(
            self.triangle[:-1, :-1], self.triangle[:-1, -1]
        )

    @cached_property
    def factor(self) -> Array:
        """F, with F Fᵀ the coefficients' covariance at sigma = 1."""
        return linalg.invert_upper(self.triangle[:-1, :-1])

    @cached_property
    def noise(self) -> _Sigma | None:
        if (prior := self.declaration.priors.others.get("sigma")) is None:
            return None
        shape, scale = (prior.alpha, prior.beta) if prior.proper else (0.0, 0.0)
        return _Sigma(shape + (self.summary.count - self.flat_count) / 2, scale + self.triangle[-1, -1] ** 2 / 2)

    def _student(self, loc: Array, variance: Array) -> Student:
        if self.noise is None:
            return Student(loc, np.sqrt(variance))
        return Student(loc, np.sqrt(variance * self.noise.scale / self.noise.shape), 2 * self.noise.shape)

    @cached_property
    def coefficients(self) -> Student:
        return self._student(self.centre, np.vecdot(self.factor, self.factor))

    @cached_property
    def marginals(self) -> Marginals:
        return self.coefficients if self.noise is None else Beside(self.coefficients, self.noise)

    @cached_property
    def mean(self) -> Array:
        return self.centre if self.noise is None else self.marginals.mean()  # known noise needs no inverse

    @property
    def tails(self) -> Array:
        return np.full(len(self.declaration.names), np.inf if self.noise is None else 2 * self.noise.shape)

    @cached_property
    def cov(self) -> Array:
        if self.noise is None:
            return self.factor @ self.factor.T
        cov = np.diag(self.sd**2)
        if self.noise.shape <= 1:
            return np.where(cov == 0, np.nan, cov)
        cov[:-1, :-1] = self.factor @ self.factor.T * self.noise.scale / (self.noise.shape - 1)
        return cov

    @property
    def mode(self) -> Array:
        if self.noise is None:
            return self.centre
        return np.append(self.centre, np.sqrt(2 * self.noise.scale / (2 * self.noise.shape + len(self.centre) + 1)))

    @property
    def log_evidence(self) -> tuple[float, float]:
        total = self.log_normaliser(self.triangle)
        if self.noise is None:
            return total - self.triangle[-1, -1] ** 2 / 2, 0.0
        prior = self.declaration.priors.others["sigma"]
        if not prior.proper:
            shape, scale = self.noise.shape, self.noise.scale
            return total + special.gammaln(shape) - shape * np.log(scale) - np.log(2), 0.0
        count, squares = self.summary.count - self.flat_count, self.triangle[-1, -1] ** 2
        return total + float(gamma_evidence(prior.alpha, prior.beta, count / 2, squares / 2)), 0.0

    def log_density(self, theta: Array) -> Array:
        size = len(self.centre)
        sigma = 1.0 if self.noise is None else theta[:, -1]
        whitened = (theta[:, :size] - self.centre) @ self.triangle[:-1, :-1].T
        with np.errstate(all="ignore"):
            given = -0.5 * np.vecdot(whitened, whitened) / sigma**2 - size * (np.log(np.abs(sigma)) + LOG_2PI / 2)
        given += linalg.log_det(self.triangle[:-1, :-1])
        return given if self.noise is None else given + self.noise.logpdf(theta[:, -1])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        deviations = rng.standard_normal((count, len(self.centre))) @ self.factor.T
        if self.noise is None:
            return self.centre + deviations
        sigma = np.sqrt(self.noise.scale / rng.standard_gamma(self.noise.shape, (count, 1)))
        return np.hstack([self.centre + sigma * deviations, sigma])

    def marginal(self, position: int) -> Any:
        from scipy import stats

        if self.noise is not None and position == len(self.centre):
            return RootInverseGamma(self.noise.shape, self.noise.scale).frozen()
        loc, scale = self.centre[position], self.coefficients.scale[position]
        return stats.norm(loc, scale) if self.noise is None else stats.t(self.coefficients.df, loc, scale)

    def _variance(self, weights: Array) -> Array:
        spread = weights @ self.factor
        return np.vecdot(spread, spread)

    def linear(self, weights: Array) -> Marginals:
        return self._student(weights @ self.centre, self._variance(weights))

    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        loc, variance = rows.predictor(self.centre[None])[0], self._variance(rows.X)
        return self._student(loc, variance), self._student(loc, variance + rows.noise_variance)

    def leave_one_out(self, rows: Rows) -> Array:
        residual = rows.y - rows.predictor(self.centre[None])[0]
        if rows.noise_cov is None:
            own = rows.precision
            pull = rows.precision * residual
            weighted = rows.X * np.reshape(rows.precision, (-1, 1))
        else:
            inverse = np.linalg.inv(rows.noise_cov)
            own, pull, weighted = inverse.diagonal(), inverse @ residual, inverse @ rows.X
        precision = own - self._variance(weighted)  # of y_i given the other rows, at sigma = 1
        shape = np.inf if self.noise is None else self.noise.shape - 0.5
        if shape <= 0 or np.any(precision < 1e-12 * own):
            raise ModelError(
                "Leaving out a row leaves the posterior improper or nearly so: that row alone determines a "
                "coefficient. Give the coefficients proper, narrower priors."
            )
        scale = 1.0 if self.noise is None else (self.noise.scale - pull**2 / precision / 2) / shape
        return Student(np.zeros(1), np.sqrt(scale / precision), 2 * shape).logpdf(pull / precision)
