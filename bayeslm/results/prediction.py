"""Predictions for rows, in blocks: exact for exact posteriors, and from the draws otherwise."""

import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslm import limits, parallel
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError
from bayeslm.frames.partitioned import Partitions, is_partitioned
from bayeslm.frames.reader import Purpose, Reader
from bayeslm.frames.table import Table
from bayeslm.numerics import Array, interval_levels, log_mean_exp, probabilities, sorted_quantiles
from bayeslm.sampling.sampled import Sampled
from bayeslm.spec import Rows, Spec
from bayeslm.spec.data import Absent, Data
from bayeslm.spec.simulate import responses

COLUMNS = ["mean", "mean_lower", "mean_upper", "sd", "lower", "upper"]


def in_blocks(work: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
    """work(block) (..., n) joined along the rows, in blocks of a size that suits `width` values a row."""
    spans = parallel.spans(len(rows), 2 * parallel.BLOCK_CELLS // width)
    return np.concatenate(parallel.each(lambda span: work(rows[span]), spans), axis=-1)


def exact_width(answer: Exact) -> int:
    return max(len(answer.spec.coefficients) // 4, 4 if answer.method == "conjugate" else 128)


@dataclass(frozen=True, eq=False)
class Predictor:
    answer: Answer
    reader: Reader
    seed: int
    groups: bool

    def read(
        self, data: tuple[Any, ...], options: Mapping[str, Any], purpose: Purpose
    ) -> tuple[Rows, Table | None, Spec]:
        """The rows, and the declaration with any group levels that are new in them."""
        spec, reader = self.answer.spec, self.reader
        if any(map(is_partitioned, data)):
            raise ModelError("Only predict() takes partitioned rows. Use map_partitions, or compute() a part of them.")
        if purpose == "predict" and not data and spec.variable == "beta":
            if given := [name for name, value in options.items() if value is not None]:
                raise ModelError(
                    f"{given[0]}= describes new rows. Pass them too, as in predict(frame, {given[0]}=...)."
                )
            rows = spec.data.rows("Prediction for the fitted rows")
            return rows if self.groups else replace(rows, groups=()), None, spec
        if spec.groups and not self.groups:
            reader = replace(reader, population_only=True)  # type: ignore[call-arg]
        rows, table, reader = reader.read(data, options, purpose)
        return rows, table, replace(spec, groups=reader.groups)

    def with_new_levels(self, wider: Spec, theta: Array) -> Array:
        """The draws, with effects for new levels drawn from their group distribution and seeded by their labels."""
        spec = self.answer.spec
        if len(wider.names) == len(spec.names):
            return theta
        limits.check_draws(len(theta), len(wider.names), "group levels")
        parts = [theta[:, : len(spec.population)]]
        for group, place, known in zip(wider.groups, spec.scale_places, spec.effects(theta)):
            standard = np.empty((*known.shape[:2], len(group.levels) - known.shape[2]))
            for i, label in enumerate(group.levels[known.shape[2] :]):
                rng = np.random.default_rng([self.seed, zlib.crc32(f"{group.factor}|{label}".encode())])
                standard[:, :, i] = rng.standard_normal(known.shape[:2])
            parts.append(
                np.concatenate([known, group.cholesky(theta[:, place]) @ standard], axis=2).reshape(len(theta), -1)
            )
        return np.hstack(parts)

    def table(self, new: Any, options: Mapping[str, Any], prob: float, quantiles: Any) -> Any:
        extra = probabilities(quantiles, "quantiles")
        columns = [*COLUMNS, *(f"q{level:g}" for level in extra)]
        columns += ["out_of_range"] * (self.answer.spec.observation.bounded and isinstance(self.answer, Sampled))
        levels = np.append(interval_levels(prob), extra)
        if is_partitioned(new):
            return self._lazily(new, options, columns, levels)
        return self._table(() if new is None else (new,), options, columns, levels)

    def _table(
        self, data: tuple[Any, ...], options: Mapping[str, Any], columns: list[str], levels: Array
    ) -> pd.DataFrame:
        rows, table, spec = self.read(data, options, "predict")
        values = self.values(rows, spec, levels) if len(rows) else np.empty((len(columns), 0))
        if spec.observation.is_categorical:
            return pd.DataFrame(values.T, pd.Index(spec.variables[0].labels, name="label"), columns)
        if "out_of_range" in columns and (outside := values[-1] > 0).any():
            warnings.warn(
                f"In {outside.sum()} row(s), the first being {rows.index[outside.argmax()]}, some draws put the mean "
                "outside the family's range: see the column out_of_range. A new observation is not defined there.",
                stacklevel=4,
            )
        return pd.DataFrame(spread_out(values, table).T, rows.index if table is None else table.everything, columns)

    def values(self, rows: Rows, spec: Spec, levels: Array) -> Array:
        """(columns, n): the first two levels make the intervals."""
        answer = self.answer
        if isinstance(answer, Exact):

            def exactly(block: Rows) -> Array:
                expected, new = answer.predictive(block)
                return np.vstack([expected.mean(), expected.ppf(levels[:2, None]), new.std(), new.ppf(levels[:, None])])

            return in_blocks(exactly, rows, exact_width(answer))
        theta = self.with_new_levels(spec, answer.draws)  # type: ignore[attr-defined]
        return in_blocks(lambda block: _from_draws(spec, block, theta, levels, self.seed), rows, len(theta))

    def _lazily(self, new: Any, options: Mapping[str, Any], columns: list[str], levels: Array) -> Any:
        import dask
        import dask.dataframe

        # The tasks get the posterior without the rows that it was fitted to.
        spec = self.answer.spec
        light = replace(spec, data=Data([Absent()], spec.data.statistics))
        answer = replace(self.answer, spec=light) if isinstance(self.answer, Sampled) else type(self.answer)(light)  # type: ignore[call-arg]
        shared = dask.delayed(replace(self, answer=answer), traverse=False)
        pieces = Partitions.of((new,), options, self.reader, fitting=False).pieces
        frames = [dask.delayed(_predict_piece)(shared, piece, columns, levels) for piece in pieces]
        meta = pd.DataFrame(np.empty((0, len(columns))), getattr(new._meta, "index", None), columns)
        divisions = new.divisions if getattr(new, "known_divisions", False) else None
        return dask.dataframe.from_delayed(frames, meta, divisions)

    def draws(self, new: Any, options: Mapping[str, Any], theta: Array, rng: np.random.Generator) -> pd.DataFrame:
        rows, table, spec = self.read(() if new is None else (new,), options, "predict")
        drawn = responses(spec, rows, self.with_new_levels(spec, theta), rng)
        if spec.observation.is_categorical:
            return pd.DataFrame(np.array(spec.variables[0].labels)[drawn.astype(int)])
        return pd.DataFrame(spread_out(drawn, table), columns=rows.index if table is None else table.everything)

    def log_density(self, data: tuple[Any, ...], options: Mapping[str, Any]) -> pd.Series:
        rows, table, spec = self.read(data, options, "score")
        if rows.noise_cov is not None:  # each row is scored alone
            rows = replace(rows, noise_cov=None, options=rows.options | {"sigma": np.sqrt(rows.noise_variance)})
        if isinstance(self.answer, Exact):
            if np.any(rows.option("censored")):
                raise ModelError("Censored rows cannot be scored by an exact posterior. Use fit(method='mcmc').")
            values = in_blocks(self.answer.log_predictive, rows, 4 * exact_width(self.answer))
        else:
            theta = self.with_new_levels(spec, self.answer.draws)  # type: ignore[attr-defined]
            values = in_blocks(lambda block: log_mean_exp(spec.log_likelihood(block, theta), axis=0), rows, len(theta))
        return pd.Series(
            spread_out(values, table), rows.index if table is None else table.everything, name="log_predictive"
        )


def _predict_piece(predictor: Predictor, piece: tuple[Any, Any], columns: list[str], levels: Array) -> pd.DataFrame:
    with parallel.as_worker():
        return predictor._table(*piece, columns, levels)


def spread_out(values: Array, table: Table | None) -> Array:
    """Values (..., kept rows) on all the rows that were given, with nan for those left out."""
    if table is None or table.kept is None:
        return values
    full = np.full((*values.shape[:-1], len(table.everything)), np.nan)
    full[..., table.kept] = values
    return full


def _from_draws(spec: Spec, rows: Rows, theta: Array, levels: Array, seed: int) -> Array:
    observation, trials = spec.observation, rows.option("trials")
    eta = np.ascontiguousarray(spec.predictor(rows, theta).T)
    means = observation.link.mean(eta)
    extras = {
        name: np.transpose(np.atleast_2d(value))
        for name, value in observation.parameters(rows, spec.extras(theta)).items()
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
