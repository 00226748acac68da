"""Conjugate pairs for a probability, a rate, and the probabilities of labels."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from bayeslm.analytic.evidence import dirichlet_evidence, gamma_evidence
from bayeslm.contract import Exact, Marginals
from bayeslm.declaration import Declaration, Rows
from bayeslm.distributions import Beta, Dirichlet, Exponential, Flat, Gamma, Jeffreys
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, limits

# SciPy's negative binomial takes p = rate / (rate + exposure). Past this ratio of the two, p rounds by more than the
# distribution differs from a Poisson.
POISSON_LIMIT = 1e8


def _stats() -> Any:
    from scipy import stats

    return stats


class _Pair(Exact):
    """Each row adds `increments` to the prior's parameters. The evidence is a ratio of normalising constants."""

    method = "conjugate"

    @staticmethod
    @abstractmethod
    def increments(rows: Rows) -> list[Any]:
        """What each row adds to each parameter, then its log likelihood's constant."""

    @property
    @abstractmethod
    def prior(self) -> Array: ...

    @staticmethod
    @abstractmethod
    def log_kernel_mean(parameters: Sequence[Any], added: Sequence[Any]) -> Array:
        """The log evidence, less the likelihood's constant, of rows that add `added` to these parameters."""

    @abstractmethod
    def distribution(self, *parameters: Any) -> Any: ...

    @classmethod
    def statistic(cls, rows: Rows) -> Any:
        return np.array([rows.total(values) for values in cls.increments(rows)])

    @cached_property
    def totals(self) -> Array:
        return self.declaration.data.statistic(self.statistic_name, self.statistic)

    @cached_property
    def parameters(self) -> Array:
        return self.prior + self.totals[:-1]

    def check(self) -> None:
        if not (self.parameters > 0).all():
            raise ModelError(
                f"The posterior is improper: under {self.declaration.priors.own[0]} these data, which are all zero, do not "
                "pin the rate down. Give a proper prior such as Gamma(1, 1)."
            )

    @cached_property
    def marginals(self) -> Any:
        return self.distribution(*self.parameters[:, None])

    def marginal(self, position: int) -> Any:
        return self.distribution(*self.parameters)

    @property
    def cov(self) -> Array:
        return np.diag(self.sd**2)

    @property
    def tails(self) -> Array:
        return np.full(len(self.declaration.names), np.inf)

    @property
    def log_evidence(self) -> tuple[float, float]:
        return float(self.totals[-1] + self.log_kernel_mean(list(self.prior), list(self.totals[:-1]))), 0.0

    @classmethod
    def log_next(cls, parameters: Sequence[Any], rows: Rows) -> Array:
        """The log density of each row as the next one, at these parameters."""
        *added, constant = cls.increments(rows)
        return constant + cls.log_kernel_mean(parameters, added)

    def log_predictive(self, rows: Rows) -> Array:
        return self.log_next(list(self.parameters), rows)

    def log_density(self, theta: Array) -> Array:
        return self.marginals.logpdf(theta[:, 0])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.marginals.rvs((count, 1), random_state=rng)

    def leave_one_out(self, rows: Rows) -> Array:
        without = [
            before + (total - step) for before, total, step in zip(self.prior, self.totals, self.increments(rows))
        ]
        if any(np.any(value <= 0) for value in without):
            raise ModelError("Leaving out a row leaves the posterior improper. Give a proper prior.")
        return self.log_next(without, rows)


@dataclass(frozen=True)
class _Counts:
    """A discrete SciPy distribution under the names of a continuous one."""

    frozen: Any

    def mean(self) -> Array:
        return self.frozen.mean()

    def std(self) -> Array:
        return np.sqrt(self.frozen.var())

    def cdf(self, x: Array) -> Array:
        return self.frozen.cdf(x)

    def logpdf(self, x: Array) -> Array:
        return self.frozen.logpmf(x)

    def ppf(self, levels: Array) -> Array:
        return self.frozen.ppf(levels)


class _BetaBinomialCounts(_Counts):
    def ppf(self, levels: Array) -> Array:
        """SciPy sums the mass function anew at each step of a bisection; once for each number of trials is enough."""
        trials, a, b = self.frozen.args
        found = np.empty((len(levels), len(trials)))
        for n in np.unique(trials):
            limits.check_draws(20, int(n), "trials")
            outcomes = Rows(np.empty((int(n) + 1, 0)), np.arange(n + 1), {"trials": n})
            cdf = np.cumsum(np.exp(BetaBinomial.log_next([a, b], outcomes)))
            found[:, trials == n] = np.minimum(np.searchsorted(cdf, levels - 1e-13), n)
        return found


class BetaBinomial(_Pair):
    @classmethod
    def applies(cls, declaration: Declaration) -> bool:
        return declaration.variable == "p" and isinstance(declaration.priors.own[0], Beta | Flat)

    @staticmethod
    def increments(rows: Rows) -> list[Any]:
        failures = rows.option("trials") - rows.y
        return [rows.y, failures, -np.log1p(rows.option("trials")) - betaln(rows.y + 1, failures + 1)]

    @property
    def prior(self) -> Array:
        prior = self.declaration.priors.own[0]
        return np.array([prior.alpha, prior.beta] if isinstance(prior, Beta) else [1.0, 1.0])

    @staticmethod
    def log_kernel_mean(parameters: Sequence[Any], added: Sequence[Any]) -> Array:
        return dirichlet_evidence(np.stack(parameters, axis=-1), np.stack(added, axis=-1))

    def distribution(self, *parameters: Any) -> Any:
        return _stats().beta(*parameters)

    @property
    def mode(self) -> Array:
        return _simplex_mode(self.parameters)[:1]

    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        trials = np.broadcast_to(rows.option("trials"), len(rows))
        counts = _BetaBinomialCounts(_stats().betabinom(trials, *self.parameters))
        return _stats().beta(*self.parameters, scale=trials), counts


class _Rate(_Pair):
    family: str

    @classmethod
    def applies(cls, declaration: Declaration) -> bool:
        conjugate = declaration.variable == "rate" and isinstance(
            declaration.priors.own[0], Gamma | Exponential | Flat | Jeffreys
        )
        return conjugate and declaration.observation.family.name == cls.family

    @property
    def prior(self) -> Array:
        match self.declaration.priors.own[0]:
            case Gamma(alpha=alpha, beta=beta):
                return np.array([alpha, beta])
            case Exponential(lam=lam):
                return np.array([1.0, lam])
            case improper:
                return np.array([float(isinstance(improper, Flat)), 0.0])

    @staticmethod
    def log_kernel_mean(parameters: Sequence[Any], added: Sequence[Any]) -> Array:
        (shape, rate), (events, time) = parameters, added
        if not np.any(rate):  # an improper prior, which has no normalising constant
            return gammaln(shape + events) - (shape + events) * np.log(time)
        return gamma_evidence(shape, rate, events, time)

    def distribution(self, *parameters: Any) -> Any:
        return _stats().gamma(parameters[0], scale=1 / parameters[1])

    @property
    def mode(self) -> Array:
        shape, rate = self.parameters
        return np.array([(shape - 1) / rate if shape >= 1 else np.nan])


class GammaPoisson(_Rate):
    family = "poisson"

    @staticmethod
    def increments(rows: Rows) -> list[Any]:
        return [rows.y, rows.X[:, 0], xlogy(rows.y, rows.X[:, 0]) - gammaln(rows.y + 1)]

    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        shape, rate = self.parameters
        exposure = rows.X[:, 0]
        shrink = np.minimum(POISSON_LIMIT * exposure / rate, 1)
        counts = _stats().nbinom(shape * shrink, rate * shrink / (rate * shrink + exposure))
        return self.distribution(shape, rate / exposure), _Counts(counts)


class GammaExponential(_Rate):
    family = "exponential"

    @staticmethod
    def increments(rows: Rows) -> list[Any]:
        return [1 - rows.option("censored"), rows.y, 0.0]

    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        shape, rate = self.parameters
        scale = np.full(len(rows), rate)
        return _stats().invgamma(shape, scale=scale), _stats().lomax(shape, scale=scale)


class _LabelCounts(dict[int, float]):
    """Counts by label. Adding joins them."""

    def __add__(self, other: "_LabelCounts") -> "_LabelCounts":
        return _LabelCounts({label: self.get(label, 0.0) + other.get(label, 0.0) for label in self | other})


class DirichletCategorical(Exact):
    method = "conjugate"

    @classmethod
    def applies(cls, declaration: Declaration) -> bool:
        return isinstance(declaration.priors.joint, Dirichlet)

    @classmethod
    def statistic(cls, rows: Rows) -> Any:
        return _LabelCounts(enumerate(np.bincount(rows.y.astype(int), rows.repeats)))

    @property
    def prior(self) -> Array:
        return self.declaration.priors.joint.a  # type: ignore[union-attr]

    @cached_property
    def counts(self) -> Array:
        tally = self.declaration.data.statistic(self.statistic_name, self.statistic)
        return np.array([tally.get(label, 0.0) for label in range(len(self.prior))])

    @cached_property
    def parameters(self) -> Array:
        return self.prior + self.counts

    @cached_property
    def marginals(self) -> Any:
        return _stats().beta(self.parameters, self.parameters.sum() - self.parameters)

    def marginal(self, position: int) -> Any:
        return _stats().beta(*(shape[position] for shape in self.marginals.args))

    @property
    def cov(self) -> Array:
        return (np.diag(self.mean) - np.outer(self.mean, self.mean)) / (self.parameters.sum() + 1)

    @property
    def mode(self) -> Array:
        return _simplex_mode(self.parameters)

    @property
    def tails(self) -> Array:
        return np.full(len(self.prior), np.inf)

    @property
    def log_evidence(self) -> tuple[float, float]:
        return float(dirichlet_evidence(self.prior, self.counts)), 0.0

    def log_density(self, theta: Array) -> Array:
        return Dirichlet(self.parameters).log_density(theta)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(self.parameters, count)

    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        """One entry for each label: its probability, and whether the next observation has it."""
        return self.marginals, _Counts(_stats().bernoulli(self.mean))

    def log_predictive(self, rows: Rows) -> Array:
        return np.log(self.mean[rows.y.astype(int)])

    def leave_one_out(self, rows: Rows) -> Array:
        return np.log(
            (self.prior + (self.counts - 1))[rows.y.astype(int)] / (self.prior.sum() + (self.counts.sum() - 1))
        )


def _simplex_mode(parameters: Array) -> Array:
    """There is none if the density is flat, or unbounded at an edge."""
    excess = parameters - 1
    return excess / excess.sum() if (excess >= 0).all() and excess.any() else np.full(len(excess), np.nan)
