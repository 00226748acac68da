"""A posterior with names: the face of every result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslm import fitting, streams
from bayeslm import progress as bars
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array, Seed, count, integer_seed, interval_levels, probabilities
from bayeslm.results import comparison, export, group_loo, hypothesis, loo, prediction, simulation, summary, text
from bayeslm.results.captioned import Captioned, percent
from bayeslm.results.effects.columns import Columns, Label
from bayeslm.results.effects.comparisons import Effects
from bayeslm.results.effects.question import Groups, Question
from bayeslm.results.loo import Pointwise
from bayeslm.results.new_rows import NewRows
from bayeslm.results.residuals import quantile_residuals
from bayeslm.spec import Spec

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.axes import Axes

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

    @classmethod
    def _fitted(cls, spec: Spec, reader: Reader, seed: int, draws: int, method: str | None) -> "Posterior":
        """A sampler's stream is derived from the model now; an exact posterior's only when it is drawn from."""
        if fitting.exact_rule(spec, method) is None:
            seed = streams.model_seed(seed, spec)
        return cls(fitting.fit(spec, seed, draws, method), reader, seed, draws)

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

    def summary(self, prob: float = 0.9, *, levels: bool = False, exp: bool = False) -> pd.DataFrame:
        """Mean, sd and an equal-tailed interval; for draws also MCSE, ESS, R-hat and a flag for heavy tails.

        `levels` adds each level's group effects. `exp` gives exp(b) for the coefficients and effects alone, such as
        odds ratios, and adds its median, since the mean of exp(b) is infinite where b has heavy tails.

        >>> import bayeslm as blm
        >>> posterior = blm.glm("log(y) ~ 1", {"y": [1, 4]}, sigma=0.1, priors={"beta": blm.Flat()}).fit()
        >>> posterior.summary(exp=True).round(2)
        exp(coefficient), with 90% intervals
                   mean    sd  lower  upper  median
        Intercept  2.01  0.14   1.78   2.25     2.0
        """
        table = summary.table(self._answer, prob, levels=levels, exp=exp)
        return Captioned.of(table, f"exp(coefficient), with {percent(prob)} intervals") if exp else table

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

    def _given(self, seed: Seed) -> int:
        return self._seed if seed is None else integer_seed(seed)

    def _own_seed(self, seed: Seed) -> int:
        """For what is drawn besides the parameters: no other posterior has it, whatever seed that was given."""
        if seed is None and not self.exact:  # the sampler's seed was derived from the model
            return self._seed
        return streams.derived(self._given(seed), self._answer.fingerprint)

    def _rng(self, seed: Seed, purpose: str) -> np.random.Generator:
        return streams.stream(self._own_seed(seed), purpose)

    def _chains(self, seed: Seed = None, draws: int | None = None) -> Array:
        size = self._size if draws is None else count(draws, "draws")
        return export.as_chains(self._answer, size, self._rng(seed, "parameters"))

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
            return self._fitted(spec, reader, seed, self._size, None if self.exact else self.method)

    def _predictor(self, seed: Seed, groups: bool) -> prediction.Predictor:
        return prediction.Predictor(self._answer, self._reader, self._given(seed), groups)

    def _new_rows(self, new: object, options: Mapping[str, object], groups: bool) -> NewRows:
        return NewRows.read(self._answer.spec, self._reader, () if new is None else (new,), options, groups=groups)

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

    def mean_draws(
        self,
        new: object = None,
        *,
        draws: int | None = None,
        groups: bool = True,
        seed: Seed = None,
        **row_options: object,
    ) -> pd.DataFrame:
        """The expected response E[y | row, theta] (draws, rows), for the rows that `predict` would take.

        Row i of it, of `draws()` and of `effects(draws=True)` is the same draw of theta.

        >>> import bayeslm as blm
        >>> posterior = blm.glm("y ~ 0 + x", {"x": [1, 2], "y": [2, 4]}, sigma=1).fit()
        >>> posterior.mean_draws({"x": [2]})[0].equals(2 * posterior.draws()["x"])
        True
        """
        rows = self._new_rows(new, row_options, groups)
        return simulation.mean_draws(rows, self._theta(seed, draws), self._own_seed(seed))

    def predictive_draws(
        self, new: Any = None, *, draws: int | None = None, groups: bool = True, seed: Seed = None, **row_options: Any
    ) -> pd.DataFrame:
        """New responses (draws, rows), jointly over the rows that `predict` would take.

        Calls for rows that differ, if only in their index, share the draws of theta and have independent noise.
        """
        rows = self._new_rows(new, row_options, groups)
        return simulation.response_draws(rows, self._theta(seed, draws), self._own_seed(seed))

    def survival(
        self,
        new: object = None,
        times: ArrayLike | None = None,
        *,
        prob: float = 0.9,
        groups: bool = True,
        seed: Seed = None,
        **row_options: object,
    ) -> pd.DataFrame:
        """S(t) = P(response > t | row, theta), summarised over the draws: (rows x times, 4), by row and then time.

        >>> import bayeslm as blm
        >>> posterior = blm.gamma_exponential([1.0, 2.0], prior=blm.Gamma(2, 1)).fit(seed=1)
        >>> posterior.survival(times=[1])["mean"].round(1).tolist()  # (4 / 5)⁴
        [0.4]
        """
        rows = self._new_rows(new, row_options, groups)
        return simulation.survival(rows, self._theta(seed), self._own_seed(seed), times, prob)

    def r2(self, *, prob: float = 0.9, draws: bool = False, seed: Seed = None) -> pd.Series:
        """Bayesian R² = V(mean) / (V(mean) + the mean variance of y), over the fitted rows with their group effects.

        A Series of `mean`, `sd`, `lower` and `upper`; or with `draws`, (draws,). A binomial row counts as its trials.

        >>> import bayeslm as blm
        >>> rows = {"x": range(6), "y": [0.1, 1.2, 1.9, 3.2, 3.9, 5.1]}
        >>> float(blm.glm("y ~ x", rows, sigma=0.2).fit(seed=1).r2()["mean"].round(2))
        0.99
        """
        levels, found = interval_levels(prob), simulation.r2_draws(self._answer.spec, self._theta(seed))
        if draws:
            return pd.Series(found, name="R²")
        name = f"R², with a {percent(prob)} interval"
        return pd.Series(summary.of_draws(found[None], levels)[:, 0], summary.COLUMNS, name=name)

    def log_predictive(self, *data: Any, groups: bool = True, seed: Seed = None, **row_options: Any) -> pd.Series:
        """log p(y_i | fitted rows) for each held-out row, given as to `update`."""
        return self._predictor(seed, groups).log_density(data, row_options)

    def residuals(self, *, seed: Seed = None) -> pd.Series:
        """Φ⁻¹(predictive CDF at y) for the fitted rows, randomised for counts and censored rows."""
        return quantile_residuals(self._answer, self._rng(seed, "residuals"))[1]

    def effects(
        self,
        of: str,
        kind: str | None = None,
        *,
        values: ArrayLike | None = None,
        at: Mapping[str, Label] | None = None,
        by: str | None = None,
        average: bool | None = None,
        groups: Groups | None = None,
        data: object = None,
        weights: str | ArrayLike | None = None,
        draws: bool = False,
        prob: float = 0.9,
        seed: Seed = None,
        **row_options: float,
    ) -> pd.DataFrame:
        """What the column `of` does to m(v) = Σ w_i E[y | row i with `of` = v] / Σ w_i, per trial and unit exposure.

        The result is (results, 4), or with `draws`, (draws, results). It prints what was averaged and held fixed.

        `kind` is "prediction" (m at `values`, or on a grid), "slope" (the default for numbers), "difference" (the
        default for factors) or "ratio", of each value to the first, or "pairwise". A prediction is for one typical
        row, and the other kinds average over the fitted rows or `data`; `average` overrides that. A row's weight w is
        repeats x trials x exposure, or `weights`. `at` sets other columns, and `by` splits the rows by their level.
        `groups` is "population" (effects integrated out; the default for averages), False (zero) or True (as fitted).

        >>> import bayeslm as blm
        >>> rows = {"g": ["a", "a", "b", "b"], "y": [1, 2, 4, 5]}
        >>> blm.glm("y ~ g", rows, sigma=1, priors={"beta": blm.Flat()}).fit().effects("g").round(2)
        Difference in expected y, with 90% intervals.
        Averaged over the 4 fitted rows.
               mean   sd  lower  upper
        g
        b - a   3.0  1.0   1.36   4.64
        """
        question = Question(of, kind, values, {} if at is None else at, by, average, groups, data, weights, row_options)
        found = self._effects(Columns.of(self._answer.spec, self._reader), question, seed)
        return found.draws() if draws else found.table(prob)

    def _effects(self, columns: Columns, question: Question, seed: Seed) -> Effects:
        return Effects(self._answer, columns, question, lambda: self._theta(seed), self._own_seed(seed))

    def probability(self, statement: str, *, seed: Seed = None) -> float:
        """The posterior probability of a linear inequality, such as "a - b > 0", or of a chain: "-0.1 < b < 0.1".

        It is exact for one parameter of an exact posterior, and for one combination of the coefficients of an exact
        Gaussian one. Otherwise it is a share of the draws; an exact posterior makes 200,000.

        >>> import bayeslm as blm
        >>> blm.beta_bernoulli([1]).fit().probability("0.25 < p < 0.75")
        0.5
        """
        return hypothesis.probability(self._answer, statement, self._theta, self._rng(seed, "probability"))

    def loo(self, *, by: str | ArrayLike | None = None, seed: Seed = None) -> "ELPDDataLOO":
        """Σ log p(y_i | the other rows) as ArviZ's `ELPDData`: exact for conjugate models, else by PSIS.

        With `by`, a column of the model or a label for each row, i is a whole group, whose rows are predicted jointly
        and whose own effects are unknown. That is exact for an exact posterior; else a group where PSIS fails is refit.

        >>> import bayeslm as blm
        >>> posterior = blm.beta_bernoulli([1, 1, 0]).fit()
        >>> round(posterior.loo(by=["a", "a", "b"]).elpd, 4)  # log(1/6) + log(1/4)
        -3.1781
        """
        folds = None if by is None else group_loo.Folds.of(self._answer.spec, self._reader, by)
        return loo.as_arviz(self._pointwise(folds, seed))

    def _pointwise(self, folds: group_loo.Folds | None, seed: Seed) -> Pointwise:
        if folds is None:
            return loo.pointwise(self._answer, lambda: self._chains(seed))
        own = self._own_seed(seed)

        def refit(spec: Spec) -> Answer:
            return self._fitted(spec, self._reader, own, self._size, self.method)._answer

        with bars.shown("leaving out groups"):
            return group_loo.pointwise(self._answer, folds, self._chains, refit, own)

    def to_arviz(
        self, *, draws: int | None = None, per_row: bool | None = None, censor: bool | None = None, seed: Seed = None
    ) -> "xr.DataTree":
        """A complete `xarray.DataTree`, with the names and dims of `Model.sample`.

        Above 50 million draws x rows the per-row groups are left out, unless `per_row` is true. For censored rows,
        `censor=False` gives uncensored predictive draws, for `az.plot_ppc_censored`; `censor=True` cuts them off as
        the data were, for every other predictive check.
        """
        chains, rng = self._chains(seed, draws), self._rng(seed, "tree")
        tree = export.tree(self._answer.spec, self._reader, chains, rng, per_row=per_row, censor=censor)
        tree["posterior"].attrs["method"] = text.method(self._answer)
        return tree

    def plot_prior_posterior(self, names: Any = None) -> Any:
        """A matplotlib Figure with each parameter's posterior over its prior."""
        from bayeslm.results import plots

        return plots.prior_posterior(self._answer, names, self._rng(None, "prior"))

    def plot_fit(
        self, x: str | None = None, *, by: str | None = None, prob: float = 0.9, ax: "Axes | None" = None
    ) -> "Axes":
        """Axes with the data against the column `x`, the fit, and bands for the mean and for a new observation.

        A binary response is shown as proportions in bins of `x`, with the fit averaged over the rows.
        """
        from bayeslm.results.plots import fit

        return fit.plot(self._predictor(None, True), self._theta, x, by, prob, ax)

    def plot_effects(
        self,
        of: str,
        kind: str | None = "prediction",
        *,
        values: ArrayLike | None = None,
        at: Mapping[str, Label] | None = None,
        by: str | None = None,
        average: bool | None = None,
        groups: Groups | None = None,
        data: object = None,
        weights: str | ArrayLike | None = None,
        prob: float = 0.9,
        seed: Seed = None,
        ax: "Axes | None" = None,
        **row_options: float,
    ) -> "Axes":
        """Axes that show `effects`: a curve over a number, also of its slope, and dots for levels, sorted if many."""
        from bayeslm.results.plots import effects

        columns = Columns.of(self._answer.spec, self._reader)
        question = Question(of, kind, values, {} if at is None else at, by, average, groups, data, weights, row_options)
        return effects.plot(self._effects(columns, effects.for_plotting(question, columns), seed), prob, ax)

    def plot_residuals(self) -> Any:
        """A Figure with `residuals` against the fitted values, and their Normal QQ plot."""
        from bayeslm.results import plots

        return plots.residuals(*quantile_residuals(self._answer, self._rng(None, "residuals")))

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


def compare(
    posteriors: Mapping[str, Posterior], *, by: str | ArrayLike | None = None, seed: Seed = None
) -> pd.DataFrame:
    """Models of the same rows by expected log predictive density (ELPD), the best first.

    `elpd_diff` and its standard error `diff_se` (for `az.plot_compare`, also `dse`) are against the best. `by` leaves
    out whole groups, as in `Posterior.loo`. `log_bayes_factor` is against the model with the highest evidence.

    A Bayes factor depends on the width of each prior, which a default sets arbitrarily. So all are nan if any model
    has a default prior: state proper priors for the coefficients, for parameters such as sigma and for group sds, or
    `GPrior` in every model. The printed table says what is missing.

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
    folds = None
    if by is not None:  # a column's name will do if any of the models uses it
        holders = (p for p in posteriors.values() if group_loo.holds_column(p._answer.spec, p._reader, by))
        holder = next(holders, next(iter(posteriors.values())))
        folds = group_loo.Folds.of(holder._answer.spec, holder._reader, by)
    return comparison.table(answers, [posterior._pointwise(folds, seed) for posterior in posteriors.values()])
