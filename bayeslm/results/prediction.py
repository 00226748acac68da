"""Predictions for rows, in blocks: exact for exact posteriors, and from the draws otherwise."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslm.contract import ModelResult, Rule
from bayeslm.declaration import Declaration, Indexed, Rows
from bayeslm.density.joint import family_keywords, linear_predictor, log_likelihood
from bayeslm.frames.partitioned import Partitions, RawPartition, is_partitioned
from bayeslm.frames.reader import Arguments, Reader, RowOptions
from bayeslm.numerics import Array, interval_levels, log_mean_exp, parallel, probabilities, sorted_quantiles
from bayeslm.numerics.domains import UNIT
from bayeslm.results import marginal, streams
from bayeslm.results.new_rows import NewRows, spread_out

COLUMNS = ["mean", "mean_lower", "mean_upper", "sd", "lower", "upper"]
# A moment is withheld once one draw of the parameters makes up this share of it. An sd may be rougher than a mean.
LARGEST_SHARE = {"mean": 0.01, "sd": 0.05}
LARGEST_SHARE_DRAWS = 4000  # the number of draws for which those shares are set


def in_blocks(work: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
    """work(block) (..., n) joined along the rows, in blocks of a size that suits `width` values a row."""
    spans = parallel.spans(len(rows), 2 * parallel.BLOCK_CELLS // width)
    return np.concatenate(parallel.each(lambda span: work(rows[span]), spans), axis=-1)


def exact_width(result: Rule) -> int:
    return max(len(result.declaration.coefficients) // 4, result.cost_per_row)


@dataclass(frozen=True, eq=False)
class Forecaster:
    result: ModelResult
    reader: Reader
    seed: int
    groups: bool

    @property
    def _held(self) -> Array:
        """The draws that serve where there is no closed form."""
        return self.result.all_draws(streams.stream(self.seed, "parameters"))

    @property
    def _reports_range(self) -> bool:
        declaration = self.result.declaration
        return declaration.observation.bounded and (declaration.is_regression or self.result.exact is None)

    def table(self, new: object, options: RowOptions, prob: float, quantiles: ArrayLike) -> Any:
        extra = probabilities(quantiles, "quantiles")
        columns = [*COLUMNS, *(f"q{level:g}" for level in extra)]
        if self._reports_range:
            columns.append("out_of_range")
        levels = np.append(interval_levels(prob), extra)
        if is_partitioned(new):
            return self._lazily(new, options, columns, levels)
        return self._table(() if new is None else (new,), options, columns, levels)

    def _table(self, data: Arguments, options: RowOptions, columns: list[str], levels: Array) -> pd.DataFrame:
        new = NewRows.read(self.result.declaration, self.reader, data, options, groups=self.groups)
        rows, declaration = new.rows, new.declaration
        values = self.values(new, levels) if len(rows) else np.empty((len(columns), 0))
        if declaration.categories:
            return pd.DataFrame(values.T, pd.Index(declaration.categories, name="label"), columns)
        if "out_of_range" in columns and (outside := values[-1] > 0).any():
            warnings.warn(
                f"In {outside.sum()} row(s), the first being {rows.index[outside.argmax()]}, some draws put the mean "
                "outside the family's range: see the column out_of_range. A new observation is not defined there.",
                stacklevel=4,
            )
        if any(is_new.any() for is_new in new.is_new):
            _withhold_unstable_moments(values, new, self._held)
        return pd.DataFrame(spread_out(values, new.table).T, new.index, columns)

    def values(self, new: NewRows, levels: Array) -> Array:
        """(columns, n): the first two levels make the intervals."""
        rows = new.rows
        if (result := self.result.exact_for(rows)) is not None:

            def exactly(block: Rows) -> Array:
                expected, observed = result.predictive(block)
                interval = expected.ppf(levels[:2, None])
                found = [expected.mean(), interval, observed.std(), observed.ppf(levels[:, None])]
                return np.vstack([*found, np.zeros(len(block))] if self._reports_range else found)

            return in_blocks(exactly, rows, exact_width(result))
        theta = new.extend(self._held, self.seed)
        return in_blocks(lambda block: _from_draws(new.declaration, block, theta, levels, self.seed), rows, len(theta))

    def _lazily(self, new: Any, options: RowOptions, columns: list[str], levels: Array) -> Any:
        import dask
        import dask.dataframe

        # The tasks get the posterior without the rows that it was fitted to.
        result = self.result.without_rows()
        shared = dask.delayed(replace(self, result=result), traverse=False)
        pieces = Partitions.of((new,), options, self.reader, fitting=False).pieces
        frames = [dask.delayed(_predict_piece)(shared, piece, columns, levels) for piece in pieces]
        meta = pd.DataFrame(np.empty((0, len(columns))), getattr(new._meta, "index", None), columns)
        divisions = new.divisions if getattr(new, "known_divisions", False) else None
        return dask.dataframe.from_delayed(frames, meta, divisions)

    def log_density(self, data: Arguments, options: RowOptions) -> pd.Series:
        new = NewRows.read(self.result.declaration, self.reader, data, options, groups=self.groups, purpose="score")
        rows, declaration = new.alone, new.declaration
        if (exact := self.result.exact_for(rows)) is not None:
            values = in_blocks(exact.log_predictive, rows, 4 * exact_width(exact))
        else:
            theta = new.extend(self._held, self.seed)
            values = in_blocks(
                lambda block: log_mean_exp(log_likelihood(declaration, block, theta), axis=0), rows, len(theta)
            )
        return pd.Series(spread_out(values, new.table), new.index, name="log_predictive")


def _predict_piece(predictor: Forecaster, piece: RawPartition, columns: list[str], levels: Array) -> pd.DataFrame:
    with parallel.as_worker():
        return predictor._table(*piece, columns, levels)


def _withhold_unstable_moments(values: Array, new: NewRows, theta: Array) -> None:
    """Put nan in `values` (columns, n) for a new level's mean or sd that the tail of a group sd leaves undefined.

    Under the log link the mean is E exp(sd² / 2), which a few groups do not keep finite. The test uses each draw's
    moments with the new effects integrated out, so it does not depend on the level's label.
    """
    declaration, observation = new.fitted, new.fitted.observation
    if observation.link.domain is UNIT:
        return
    chosen = np.flatnonzero(np.any(new.is_new, axis=0))
    rows, covariances = new.rows[chosen], marginal.covariances(declaration, theta)
    flags = [is_new[chosen] for is_new in new.is_new]
    known = [Indexed(np.where(f, 0, g.level), np.where(f[:, None], 0, g.values)) for g, f in zip(rows.groups, flags)]
    unknown = [each.values - rest.values for each, rest in zip(rows.groups, known)]
    rows, products = rows.with_groups(known), marginal.products(unknown, unknown)

    def shares(span: slice) -> Array:
        eta, variance = linear_predictor(declaration, rows[span], theta), covariances @ products[:, span]
        if observation.is_log:
            logs = np.array([eta + variance / 2, 2 * (eta + variance)])
        else:
            logs = np.log((eta - np.median(eta, axis=0)) ** 2 + variance) * np.array([0.5, 1])[:, None, None]
        return 1 / np.exp(logs - logs.max(axis=1, keepdims=True)).sum(axis=1)

    largest = np.hstack(parallel.each(shares, parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta))))
    allowance = np.sqrt(max(LARGEST_SHARE_DRAWS / len(theta), 1))  # among fewer draws, each has a larger share
    no_mean = largest[0] > LARGEST_SHARE["mean"] * allowance
    no_sd = no_mean | (largest[1] > LARGEST_SHARE["sd"] * allowance)
    values[COLUMNS.index("mean"), chosen[no_mean]] = np.nan
    values[COLUMNS.index("sd"), chosen[no_sd]] = np.nan
    if no_sd.any():
        warnings.warn(
            f"In {no_sd.sum()} row(s) of a new group level, the first being {new.rows.index[chosen[no_sd.argmax()]]}, "
            f"the {'mean and sd are' if no_mean.any() else 'sd is'} nan: the group sd has such heavy tails that no "
            "stable value exists. Use the intervals and quantiles=[0.5], or give the group sd a narrower prior.",
            stacklevel=5,
        )


def _from_draws(declaration: Declaration, rows: Rows, theta: Array, levels: Array, seed: int) -> Array:
    observation, trials = declaration.observation, rows.option("trials")
    eta = np.ascontiguousarray(linear_predictor(declaration, rows, theta).T)
    means = observation.link.mean(eta)
    extras = {
        name: np.transpose(np.atleast_2d(value)) for name, value in family_keywords(declaration, rows, theta).items()
    }
    if rows.noise_cov is not None:
        extras["sigma"] = extras["sigma"] * np.sqrt(rows.noise_variance)[:, None]
    outside = 1 - observation.feasible(eta).mean(axis=1) if observation.bounded else np.zeros(len(eta))
    allowed = np.where(outside[:, None] > 0, 0.5, means) if outside.any() else means  # stand-ins, blanked below
    mean = means.mean(axis=1)
    variance = observation.family.variance(allowed, **extras).mean(axis=1) + trials**2 * means.var(axis=1)
    new = np.vstack([np.sqrt(variance), observation.family.predictive_quantiles(levels, seed, allowed, **extras)])
    new[:, outside > 0] = np.nan
    expected = trials * np.vstack([mean, sorted_quantiles(np.sort(means), levels[:2])])
    return np.vstack([expected, new, outside] if observation.bounded else [expected, new])
