"""Checks by simulation: draw parameters from the prior and data from them, then fit again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslm import fitting
from bayeslm import progress as bars
from bayeslm.answer import Answer
from bayeslm.errors import DataError, FitError, ModelError
from bayeslm.model import Model
from bayeslm.numerics import Array, Seed, count, integer_seed, probabilities
from bayeslm.results import text
from bayeslm.spec import Data, Rows, Spec
from bayeslm.spec.simulate import prior_draws, responses

RANK_DRAWS = 199
THRESHOLDS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` returns. `ranks` (refits, quantities) are uniform on (0, 1) if `fit()` is right.

    `table` has each quantity's p-value, corrected for all tests, and how often its 90% interval held the truth.
    """

    verdict: str
    ranks: pd.DataFrame
    table: pd.DataFrame
    failures: int  # simulated data sets that could not be fitted
    alpha: float

    def plot(self) -> Any:
        """A Figure with the ranks' ECDF less the uniform one, and its band."""
        from bayeslm.validation import plots

        return plots.calibration(self.verdict, self.ranks, self.alpha)

    def __repr__(self) -> str:
        failed = f"; {self.failures} more could not be fitted (narrower priors give tamer data)" * bool(self.failures)
        return (
            f"Verdict: {self.verdict}, over {len(self.ranks):,} "
            f"refits{failed}\n{self.table.round(3).to_string(max_rows=40)}"
        )

    def _repr_html_(self) -> str:
        return text.preformatted(self)


def calibrate(
    model: Model,
    *,
    simulations: int = 1000,
    alpha: float = 0.001,
    method: str | None = None,
    seed: Seed = None,
    progress: bool = True,
) -> Calibration:
    """Simulation-based calibration of `model.fit(method=method)`, under the model's priors and design.

    Each true parameter's rank among its posterior draws must be uniform (Talts et al., 2018). So must that of the
    log likelihood, which catches a fit that ignores the data (Modrák et al., 2023).

    >>> import bayeslm as blm
    >>> blm.calibrate(blm.beta_bernoulli([0, 1, 1]), simulations=200, seed=1).verdict
    'agree'
    """
    from scipy.stats import binom

    alpha, rng = float(probabilities(alpha, "alpha")[0]), np.random.default_rng(integer_seed(seed))

    def ranks_of(truth: Array, answer: Answer, rows: Rows) -> Array:
        theta, spec = np.vstack([truth, answer.draw(RANK_DRAWS, rng)]), answer.spec
        likelihood = spec.log_joint(theta) - sum(spec.log_priors(theta).values())
        values = np.column_stack([theta[:, : len(spec.population)], likelihood])
        below, ties = (values < values[0]).sum(axis=0), (values == values[0]).sum(axis=0)
        return (below + ties * rng.random(len(below))) / len(values)

    found = list(_refits(model, count(simulations, "simulations", 20), method, rng, progress, ranks_of))
    ranks = pd.DataFrame(found, columns=[*model._spec.population, "log likelihood"])
    hits = (ranks.to_numpy()[:, :, None] <= THRESHOLDS).sum(axis=0)
    tails = np.minimum(binom.cdf(hits, len(ranks), THRESHOLDS), binom.sf(hits - 1, len(ranks), THRESHOLDS))
    table = pd.DataFrame(
        {
            "p_value": np.minimum(2 * tails.min(axis=1) * tails.size, 1),
            "coverage_90": ((ranks - 0.5).abs() < 0.45).mean(),
        }
    )
    failures = simulations - len(ranks)
    # Leaving out data sets biases no rank, since that depends on the data alone; but it leaves them unchecked.
    verdict = (
        "disagree" if table["p_value"].min() < alpha else "inconclusive" if failures > 0.05 * simulations else "agree"
    )
    return Calibration(verdict, ranks, table, failures, alpha)


def bayes_risk(model: Model, *, simulations: int = 2000, seed: Seed = None, progress: bool = True) -> pd.DataFrame:
    """The mean squared error of LMS, MAP and LLMS over the model's prior and data, by simulation.

    A row for each coefficient and estimator, with the `risk` and its `se`. All three see the same simulations.

    >>> import bayeslm as blm
    >>> risks = blm.bayes_risk(blm.beta_bernoulli(0, trials=4), simulations=500, seed=1)["risk"]["p"]
    >>> bool(risks["MAP"] > risks["LMS"]), round(float(risks["LLMS"] / risks["LMS"]), 9)
    (True, 1.0)
    """
    rng = np.random.default_rng(integer_seed(seed))
    linear, names = _model(model).llms(seed=rng), model._spec.coefficients

    def errors(truth: Array, answer: Answer, rows: Rows) -> Array:
        readings = (
            np.bincount(rows.y.astype(int), minlength=len(names)) if answer.spec.observation.is_categorical else rows.y
        )
        estimates = answer.mean[: len(names)], answer.mode[: len(names)], np.atleast_1d(linear(readings))
        return (np.column_stack(estimates) - truth[: len(names), None]).ravel() ** 2

    squares = np.array(list(_refits(model, count(simulations, "simulations", 20), None, rng, progress, errors)))
    if len(squares) < simulations:
        raise FitError(
            f"{simulations - len(squares)} simulated data sets could not be fitted, which would bias the "
            "risks. Narrow the priors."
        )
    index = pd.MultiIndex.from_product([names, ["LMS", "MAP", "LLMS"]], names=["parameter", "estimator"])
    return pd.DataFrame(
        {"risk": squares.mean(axis=0), "se": squares.std(axis=0, ddof=1) / np.sqrt(len(squares))}, index
    )


def _model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise ModelError(f"This takes a bayeslm Model, as a builder returns it; got {type(model).__name__}.")
    return model


def _refits(
    model: Model,
    simulations: int,
    method: str | None,
    rng: np.random.Generator,
    progress: bool,
    measure: Callable[[Array, Answer, Rows], Array],
) -> Iterator[Array]:
    spec, fitted = _model(model)._spec, 0
    rows = spec.data.rows("Simulating data").expanded()
    fitting.check_method(spec, method)
    with bars.shown("refitting simulated data", progress), np.errstate(all="ignore"):
        for step, truth in enumerate(prior_draws(spec, simulations, rng)):
            bars.report(step, simulations)
            simulated = _simulated(spec, rows, truth, rng)
            if not (spec.observation.family.allows(simulated.y) & (np.abs(simulated.y) < 1e15)).all():
                continue  # rounded onto the edge of the range, or past the counts that a float holds
            try:
                with bars.shown("", enabled=False):
                    answer = fitting.fit(replace(spec, data=Data([simulated])), integer_seed(rng), 2000, method)
                    result = measure(truth, answer, simulated)
            except (FitError, ModelError, DataError):
                continue
            fitted += 1
            yield result
    if not fitted:
        raise FitError("None of the simulated data sets could be fitted. Give narrower priors.")


def _simulated(spec: Spec, rows: Rows, truth: Array, rng: np.random.Generator) -> Rows:
    """Rows that were censored keep their limits, and are censored again if the new response passes them."""
    y = responses(spec, rows, truth[None], rng)[0]
    if not spec.observation.censored:
        return replace(rows, y=y)
    censored = (rows.option("censored") != 0) & (y > rows.y)
    return replace(rows, y=np.where(censored, rows.y, y), options=rows.options | {"censored": censored.astype(float)})
