"""The classical fit, with R's conventions."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import special

from bayeslm.analytic.marginals import Student
from bayeslm.classical.maximum import ENDLESS, deviations, has_dispersion, maximise, unit_deviance
from bayeslm.declaration import Declaration, Layout
from bayeslm.errors import ModelError
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array, Seed, interval_levels, linalg
from bayeslm.results import checks, text
from bayeslm.results.new_rows import spread_out
from bayeslm.sampling.regression import Regression

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What `Model.mle` returns.

    `se` uses the expected information and, where the family has one, the Pearson `dispersion`; the negative
    binomial's holds its shape fixed. Weibull, beta, Student t and censored models use the observed information.
    `loglik` is at its maximum over all parameters, and `aic` counts them all.

    >>> import bayeslm as blm
    >>> fit = blm.glm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 2, 2, 4]}).mle()
    >>> fit.coef.round(3).tolist(), round(fit.deviance, 3)
    ([0.2, 1.2], 0.8)
    """

    _declaration: Declaration
    _reader: Reader
    _theta: Array
    _factor: Array  # times its transpose, the coefficients' covariance
    loglik: float
    dispersion: float
    df_resid: float

    @classmethod
    def of(cls, declaration: Declaration, reader: Reader) -> Self:
        if not Regression.applies(declaration):
            raise ModelError("mle() is for models without group terms or labels as the response. Use fit().mode.")
        found = maximise(declaration)
        if found.caveat:
            warnings.warn(found.caveat, stacklevel=3)
        return cls(declaration, reader, found.theta, found.factor, found.loglik, found.dispersion, found.df_resid)

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, list(self._declaration.coefficients), name=name, copy=True)

    @property
    def coef(self) -> pd.Series:
        return self._series(self._declaration.beta(self._theta), "coef")

    @property
    def se(self) -> pd.Series:
        return self._series(np.linalg.norm(self._factor, axis=1), "se")

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._factor @ self._factor.T, self.coef.index, self.coef.index)

    @property
    def extras(self) -> pd.Series:
        """The maximum likelihood values of sigma, alpha and the like."""
        plain = Layout(self._declaration.hyperparameters)
        values = self._declaration.layout.take(self._theta, *plain)
        return pd.Series(np.where(values == ENDLESS, np.inf, values), plain.names)

    @property
    def aic(self) -> float:
        return 2 * len(self._theta) - 2 * self.loglik

    @cached_property
    def deviance(self) -> float:
        """Twice the log likelihood's shortfall from the saturated model's, at unit dispersion."""
        if self._declaration.observation.is_linear:
            return float(self._declaration.data.gaussian_summary.factor()[-1, -1] ** 2)
        declaration, theta = self._declaration, self._theta
        return float(self._declaration.data.total(lambda rows: rows.total(unit_deviance(declaration, theta, rows))))

    @property
    def _df(self) -> float:
        """Intervals use Student's t where a dispersion was estimated."""
        return self.df_resid if has_dispersion(self._declaration.observation) else np.inf

    def conf_int(self, prob: float = 0.9) -> pd.DataFrame:
        """Wald intervals, coef ± quantile · se."""
        ends = Student(self.coef.to_numpy(), self.se.to_numpy(), self._df).ppf(interval_levels(prob)[:, None])
        return pd.DataFrame(ends.T, self.coef.index, ["lower", "upper"])

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        p_value = 2 * special.stdtr(self._df, -(self.coef / self.se).abs())
        return pd.concat([self.coef, self.se, self.conf_int(prob), p_value.rename("p_value")], axis=1)

    def predict(self, new: object = None, *, prob: float = 0.9, **row_options: object) -> pd.DataFrame:
        """Forecasts: `mean`, its confidence interval `mean_lower` to `mean_upper` and, for Gaussian linear models,
        the prediction interval `lower` to `upper` for a new observation, with its standard error `sd`."""
        observation, levels = self._declaration.observation, interval_levels(prob)[:, None]
        if new is None and not row_options and self._declaration.is_regression:
            rows, table = self._declaration.data.rows("Prediction for the fitted rows"), None
        else:
            rows, table, _ = self._reader.read(() if new is None else (new,), row_options, "predict")
        eta, se = rows.fixed_part(self.coef.to_numpy()), np.linalg.norm(rows.X @ self._factor, axis=1)
        means = observation.mean(np.vstack([eta, Student(eta, se, self._df).ppf(levels)])) * rows.option("trials")
        if np.isnan(means[0]).any():
            warnings.warn("Some forecasts lie outside the family's range, and are nan.", stacklevel=2)
        falling = np.diff(observation.link.link(np.array([0.25, 0.75])))[0] < 0
        columns = dict(zip(["mean", "mean_lower", "mean_upper"], means[[0, 2, 1]] if falling else means))
        if observation.is_linear:
            columns["sd"] = np.sqrt(se**2 + self.dispersion * rows.noise_variance)
            columns["lower"], columns["upper"] = Student(eta, columns["sd"], self._df).ppf(levels)
        return pd.DataFrame(
            {name: spread_out(values, table) for name, values in columns.items()},
            rows.index if table is None else table.everything,
        )

    def residuals(self, kind: str = "deviance") -> pd.Series:
        """Of one repeat of each row: "deviance", "pearson" or "response". Correlated noise is whitened first."""
        if kind not in ("deviance", "pearson", "response"):
            raise ModelError(f"kind must be 'deviance', 'pearson' or 'response'; got {kind!r}.")
        declaration, rows = self._declaration, self._declaration.data.rows("A residual check")
        with np.errstate(all="ignore"):
            values, variance = deviations(declaration, self._theta, rows)
            if kind != "response" and rows.noise_cov is not None:
                values = linalg.whitener(rows.noise_cov) @ values
            elif kind == "pearson":
                values = values / np.sqrt(variance)
            elif kind == "deviance":
                sign = np.where(rows.option("censored"), 1, np.sign(values))
                values = sign * np.sqrt(unit_deviance(declaration, self._theta, rows))
        return pd.Series(values, rows.index, name=f"{kind} residual")

    def normality(self, *, seed: Seed = 0) -> checks.Normality:
        """The Kolmogorov-Lilliefors test on the deviance residuals, which allows for their estimated mean and sd."""
        rows = self._declaration.data.rows("normality()")
        return checks.lilliefors(
            np.repeat(self.residuals().to_numpy(), np.asarray(rows.option("freq_weights"), dtype=int)), seed
        )

    def plot_residuals(self) -> "Figure":
        """A Figure with the standardised deviance residuals against the fitted values, and their Normal QQ plot."""
        from bayeslm.results import plots

        rows = self._declaration.data.rows("A residual check")
        fitted = rows.y - self.residuals("response")
        return plots.residuals(fitted, self.residuals() / np.sqrt(self.dispersion))

    def _headline(self) -> str:
        extras = "".join(f", {name} {value:.4g}" for name, value in self.extras.items())
        return (
            f"Maximum likelihood, with 90% intervals: deviance {self.deviance:.6g} on {self.df_resid:g} df, "
            f"AIC {self.aic:.6g}{extras}"
        )

    def __repr__(self) -> str:
        return f"{self._headline()}\n{text.table(self.summary())}"

    def _repr_html_(self) -> str:
        return text.html_table(self._headline(), self.summary())
