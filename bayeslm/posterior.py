"""A posterior with names: the face of every result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslm import fitting
from bayeslm import progress as bars
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array, Seed, count, integer_seed, probabilities
from bayeslm.results import comparison, effects, export, hypothesis, loo, prediction, summary, text
from bayeslm.results.loo import Pointwise
from bayeslm.results.residuals import quantile_residuals

if TYPE_CHECKING:
    from bayeslm.model import Model


_index = lru_cache(16)(lambda names: pd.Index(list(names)))  # an Index of text costs more than a small update


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What `Model.fit` returns. Nothing mutates it. Where a method's `seed` is None, that of the fit is used.

    >>> import bayeslm as blm
    >>> posterior = blm.normal_location([9.0, 11.0], sigma=1, prior=blm.Flat()).fit()
    >>> posterior.summary().round(2)
        mean    sd  lower  upper
    mu  10.0  0.71   8.84  11.16
    """

    _answer: Answer
    _reader: Reader
    _seed: int
    _size: int  # how many draws stand for it

    @property
    def model(self) -> "Model":
        """The model with all rows seen so far."""
        from bayeslm.model import Model

        return Model(self._answer.spec, self._reader)

    @property
    def method(self) -> str:
        """ "conjugate" or "quadrature", which are exact; "mcmc"; or "laplace", which is an approximation."""
        return self._answer.method

    @property
    def exact(self) -> bool:
        return isinstance(self._answer, Exact)

    @property
    def sampler(self) -> str | None:
        """Which sampler made the draws: "independence", "hamiltonian" or "nuts" (PyMC's)."""
        return getattr(self._answer, "sampler", None) if self.method == "mcmc" else None

    def _series(self, values: Array, name: Any) -> pd.Series:
        return pd.Series(np.array(values), _index(tuple(self._answer.spec.names)).view(), name=name, copy=False)

    @property
    def mean(self) -> pd.Series:
        """The least mean squares (LMS) estimate; inf or nan where an exact posterior has none."""
        return self._series(self._answer.mean, "mean")

    @property
    def sd(self) -> pd.Series:
        return self._series(self._answer.sd, "sd")

    @property
    def mode(self) -> pd.Series:
        """The joint MAP estimate in the named parameters, with group effects integrated out; nan if there is none."""
        return self._series(self._answer.mode, "mode")

    @property
    def cov(self) -> pd.DataFrame:
        """Of all parameters but the effects of single levels."""
        names = self._answer.spec.population
        return pd.DataFrame(self._answer.cov, names, names, copy=True)

    def quantile(self, q: Any) -> Any:
        """A Series for one level `q`; for several, a DataFrame with a row for each."""
        values = self._answer.quantile(levels := probabilities(q, "q"))
        return self._series(values[0], q) if np.ndim(q) == 0 else pd.DataFrame(values, levels, self._answer.spec.names)

    def summary(self, prob: float = 0.9, *, levels: bool = False) -> pd.DataFrame:
        """Mean, sd and an equal-tailed interval; for draws also MCSE, ESS, R-hat and a flag for heavy tails.

        `levels` adds each level's group effects.
        """
        return summary.table(self._answer, prob, levels)

    @property
    def log_evidence(self) -> float:
        """log p(y), with all constants. Exact for an exact posterior, else by bridge sampling."""
        self._answer.spec.priors.require_proper("log_evidence")
        return float(self._answer.log_evidence[0])

    @property
    def log_evidence_se(self) -> float:
        """The Monte Carlo standard error of `log_evidence`: 0 if exact, nan for Laplace's approximation."""
        self._answer.spec.priors.require_proper("log_evidence")
        return float(self._answer.log_evidence[1])

    def marginal(self, name: str) -> Any:
        """One parameter's exact marginal as a frozen SciPy distribution, where it is a standard one.

        >>> import bayeslm as blm
        >>> blm.beta_bernoulli([1, 1, 0]).fit().marginal("p").args
        (np.float64(3.0), np.float64(2.0))
        """
        if name not in (names := self._answer.spec.names):
            raise ModelError(f"There is no parameter {name!r}.{suggestion(name, names)} There are {listing(names)}.")
        if not isinstance(self._answer, Exact):
            raise ModelError("Only an exact posterior has marginals in closed form. Use quantile() or draws().")
        return self._answer.marginal(names.index(name))

    def _rng(self, seed: Seed, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self._seed if seed is None else integer_seed(seed), stream])

    def _chains(self, seed: Seed = None, draws: int | None = None) -> Array:
        return export.as_chains(self._answer, self._size if draws is None else count(draws, "draws"), self._rng(seed))

    def _theta(self, seed: Seed = None, draws: int | None = None) -> Array:
        chains = self._chains(seed, draws)
        return chains.reshape(-1, chains.shape[2])[:draws]

    def draws(self, n: int | None = None, *, seed: Seed = None) -> pd.DataFrame:
        """(n, parameters): independent draws of an exact posterior, or those that a sampled one holds."""
        return pd.DataFrame(self._theta(seed, n), columns=self._answer.spec.names, copy=True)

    def update(self, *data: Any, seed: Seed = None, progress: bool = True, **row_options: Any) -> "Posterior":
        """A new posterior after more rows, given as to the builder: update(y), update(A, y) or update(frame).

        It equals one fit to all rows under the priors and encodings resolved at first. An exact posterior's cost
        does not grow with the rows already seen; a sampled one is sampled again on all rows.

        >>> import bayeslm as blm
        >>> float(blm.beta_bernoulli([1, 1]).fit().update([0]).mean["p"])
        0.6
        """
        spec, reader = fitting.extended(self._answer, self._reader, data, row_options)
        seed = (self._seed + 1) % 2**31 if seed is None else integer_seed(seed)
        if isinstance(self._answer, Exact) and self._answer.applies(spec):
            return Posterior(type(self._answer)(spec), reader, seed, self._size)
        with bars.shown("fitting", progress):
            answer = fitting.fit(spec, seed, self._size, None if self.exact else self.method)
        return Posterior(answer, reader, seed, self._size)

    def _predictor(self, seed: Seed, groups: bool) -> prediction.Predictor:
        return prediction.Predictor(
            self._answer, self._reader, self._seed if seed is None else integer_seed(seed), groups
        )

    def predict(
        self,
        new: Any = None,
        *,
        prob: float = 0.9,
        quantiles: Any = (),
        groups: bool = True,
        seed: Seed = None,
        **row_options: Any,
    ) -> Any:
        """For new rows, the fitted rows, or a scalar model's next observation; exact if the posterior is.

        A DataFrame on the caller's index: `mean`, `mean_lower` and `mean_upper` for the expected response, and `sd`,
        `lower`, `upper` and any further `quantiles` for a new observation. A new group level gets effects drawn from
        the group distribution; `groups=False` leaves group terms out. On a Dask frame the result is lazy.

        >>> import bayeslm as blm
        >>> model = blm.glm("y ~ 0 + x", {"x": [1, 2], "y": [2, 4]}, sigma=1, priors={"x": blm.Flat()})
        >>> model.fit().predict({"x": [3]}).round(2)
           mean  mean_lower  mean_upper    sd  lower  upper
        0   6.0        3.79        8.21  1.67   3.25   8.75
        """
        return self._predictor(seed, groups).table(new, row_options, prob, quantiles)

    def predictive_draws(
        self, new: Any = None, *, draws: int | None = None, groups: bool = True, seed: Seed = None, **row_options: Any
    ) -> pd.DataFrame:
        """New responses (draws, rows), jointly over the rows that `predict` would take."""
        return self._predictor(seed, groups).draws(new, row_options, self._theta(seed, draws), self._rng(seed, 1))

    def log_predictive(self, *data: Any, groups: bool = True, seed: Seed = None, **row_options: Any) -> pd.Series:
        """log p(y_i | fitted rows) for each held-out row, given as to `update`."""
        return self._predictor(seed, groups).log_density(data, row_options)

    def residuals(self, *, seed: Seed = None) -> pd.Series:
        """Φ⁻¹(predictive CDF at y) for the fitted rows, randomised for counts and censored rows."""
        return quantile_residuals(self._answer, self._rng(seed, 1))[1]

    def effects(
        self,
        of: str,
        kind: str | None = None,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        by: str | None = None,
        average: bool | None = None,
        prob: float = 0.9,
        seed: Seed = None,
        **row_options: float,
    ) -> pd.DataFrame:
        """What the column `of` does to the expected response, per unit exposure and per trial unless those are given.

        `kind` is "prediction" (over `values`, or a grid), "slope" (the default for numbers), "difference" (the default
        for factors) or "ratio"; the last two compare each of `values` with the first. `at` fixes other columns, and
        `by` repeats the result for each level of one. Predictions hold the rest at typical values, and the other
        kinds average over the fitted rows; `average` overrides that.

        >>> import bayeslm as blm
        >>> rows = {"g": ["a", "a", "b", "b"], "y": [1, 2, 4, 5]}
        >>> blm.glm("y ~ g", rows, sigma=1, priors={"beta": blm.Flat()}).fit().effects("g").round(2)
               mean   sd  lower  upper
        g
        b - a   3.0  1.0   1.36   4.64
        """
        question = effects.Question(of, kind, values, at or {}, by, average, row_options)
        return effects.table(self._answer, self._reader, self._theta(seed), question, prob)

    def probability(self, statement: str, *, seed: Seed = None) -> float:
        """The posterior probability of a linear inequality in the parameters, such as "a - b > 0".

        It is exact for one parameter of an exact posterior, and for the coefficients of an exact Gaussian one.

        >>> import bayeslm as blm
        >>> blm.beta_bernoulli([1]).fit().probability("p > 0.5")
        0.75
        """
        return hypothesis.probability(
            self._answer, statement, lambda: self._theta(seed, 200_000 if self.exact else None)
        )

    def loo(self, *, seed: Seed = None) -> Any:
        """Leave-one-out cross-validation as ArviZ's `ELPDData`: exact for conjugate models, else by PSIS."""
        return loo.as_arviz(self._pointwise(seed))

    def _pointwise(self, seed: Seed = None) -> Pointwise:
        return loo.pointwise(self._answer, lambda: self._chains(seed))

    def to_arviz(self, *, draws: int | None = None, per_row: bool | None = None, seed: Seed = None) -> Any:
        """A complete `xarray.DataTree`, with the names and dims of `Model.sample`.

        Above 50 million draws x rows the per-row groups are left out, unless `per_row` is true.
        """
        return export.tree(
            self._answer.spec, self._chains(seed, draws), self._rng(seed, 1), per_row, text.method(self._answer)
        )

    def plot_prior_posterior(self, names: Any = None) -> Any:
        """A matplotlib Figure with each parameter's posterior over its prior."""
        from bayeslm.results import plots

        return plots.prior_posterior(self._answer, names, self._rng(None))

    def plot_fit(self, x: str | None = None, *, by: str | None = None, prob: float = 0.9, ax: Any = None) -> Any:
        """Axes with the data against the column `x`, the fit, and bands for the mean and for a new observation."""
        from bayeslm.results import plots

        return plots.fit(self._predictor(None, True), x, by, prob, ax)

    def plot_effects(self, of: str, kind: str | None = "prediction", *, ax: Any = None, **keywords: Any) -> Any:
        """Axes that show `effects(of, kind, **keywords)`."""
        from bayeslm.results import plots

        return plots.effects(self.effects(of, kind, **keywords), self._answer.spec.response, ax)

    def plot_residuals(self) -> Any:
        """A Figure with `residuals` against the fitted values, and their Normal QQ plot."""
        from bayeslm.results import plots

        return plots.residuals(*quantile_residuals(self._answer, self._rng(None, 1)))

    def plot_learning(self, name: str | None = None, *, prob: float = 0.9, ax: Any = None) -> Any:
        """Axes that show one parameter's posterior narrowing as the fitted rows arrive in order."""
        from bayeslm.results import plots

        with bars.shown("refitting"):
            return plots.learning(
                self._answer.spec, lambda spec: fitting.fit(spec, self._seed, 1000, None), name, prob, ax
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `bayeslm.load` and ArviZ both open. It holds the fitted rows too."""
        from bayeslm.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return text.posterior(self._answer, self.summary())

    def _repr_html_(self) -> str:
        return text.posterior_html(self._answer, self.summary())


def compare(posteriors: Mapping[str, Posterior], *, seed: Seed = None) -> pd.DataFrame:
    """Models of the same rows by expected log predictive density (ELPD), the best first.

    `elpd_diff` and `diff_se` are against the best. Where the priors are proper, or all are `GPrior`,
    `log_bayes_factor` is against the model with the highest evidence; elsewhere it is nan.

    >>> import bayeslm as blm
    >>> rows = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 1.2, 1.9, 3.2, 3.9, 5.1]}
    >>> fits = {f: blm.glm(f, rows, priors={"beta": blm.GPrior(6)}).fit() for f in ("y ~ 1", "y ~ x")}
    >>> blm.compare(fits).index[0]
    'y ~ x'
    """
    if (
        not isinstance(posteriors, Mapping)
        or not posteriors
        or not all(isinstance(p, Posterior) for p in posteriors.values())
    ):
        raise ModelError(
            "compare takes a dict of posteriors by name, such as {'small': small.fit(), 'full': full.fit()}."
        )
    answers = {name: posterior._answer for name, posterior in posteriors.items()}
    comparison.require_same_rows(answers)
    return comparison.table(answers, [posterior._pointwise(seed) for posterior in posteriors.values()])
