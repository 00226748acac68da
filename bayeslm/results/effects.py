"""Effects on the response scale: predictions, average slopes, and contrasts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslm import parallel
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing
from bayeslm.frames.reader import Reader, is_number
from bayeslm.numerics import Array, interval_levels
from bayeslm.results.scenarios import Scenarios
from bayeslm.spec import Membership, Rows
from bayeslm.spec.simulate import checked_means

KINDS = ("prediction", "slope", "difference", "ratio")


class Question(NamedTuple):
    of: str
    kind: str | None
    values: Any
    at: Mapping[str, Any]
    by: str | None
    average: bool | None
    options: dict[str, float]


def table(answer: Answer, reader: Reader, theta: Array, question: Question, prob: float) -> pd.DataFrame:
    scenarios, levels = Scenarios(answer.spec, reader), interval_levels(prob)
    discrete = scenarios.levels(question.of) is not None or scenarios.is_binary(question.of)
    question = _completed(question, scenarios, discrete)
    if question.by is not None:
        strata = scenarios.strata(question.by)
        within = (question._replace(by=None, at={**question.at, question.by: level}) for level in strata)
        parts = [table(answer, reader, theta, each, prob) for each in within]
        return pd.concat(parts, keys=strata, names=[question.by])
    # With the identity link an average of rows is itself a row, and an exact posterior answers it exactly.
    exact = answer if isinstance(answer, Exact) and question.kind != "ratio" else None
    averages = _Averages(scenarios, question, None if exact else theta)
    labels, found = averages.slopes() if question.kind == "slope" else averages.contrasts(discrete)
    if exact:
        with np.errstate(all="ignore"):
            marginals: Any = exact.linear(found[:, :-1])
            mean, lower, upper = np.vstack([marginals.mean(), marginals.ppf(levels[:, None])]) + found[:, -1]
            sd = marginals.std()
    else:
        mean, sd, (lower, upper) = found.mean(axis=1), found.std(axis=1, ddof=1), np.quantile(found, levels, axis=1)
    frame = pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(labels, name=question.of))
    unit = scenarios.unit(question.options) if question.kind != "ratio" else ""
    frame.attrs = {"kind": question.kind, "discrete": discrete or question.kind != "prediction", "unit": unit}
    return frame


def _completed(question: Question, scenarios: Scenarios, discrete: bool) -> Question:
    """The question checked, with its defaults filled in."""
    of, values = question.of, question.values
    kind = question.kind or ("difference" if discrete or values is not None else "slope")
    numeric = scenarios.levels(of) is None
    if kind not in KINDS or (kind == "slope" and not numeric):
        raise ModelError(
            f"kind must be one of {listing(KINDS)}, and only numbers have slopes; got {kind!r} for {of!r}."
        )
    if not isinstance(question.at, Mapping):
        raise ModelError(f"at must be a dict of columns and their values; got {question.at!r}.")
    several = [name for name, value in question.at.items() if np.ndim(value)]
    if several := several + [name for name, value in question.options.items() if not is_number(value)]:
        raise ModelError(f"{several[0]!r} must be one value here. For several values of a column, use by= or values=.")
    if values is not None:
        values = list(np.ravel(np.array(values, dtype=object)))
        least = 2 if kind in ("difference", "ratio") else 1
        if len(values) < least or (numeric and not all(map(is_number, values))):
            raise ModelError(f"A {kind} needs {least} or more values that {of!r} can take; got {question.values!r}.")
    average = kind != "prediction" if question.average is None else question.average
    return question._replace(kind=kind, values=values, average=average)


@dataclass(frozen=True)
class _Averages:
    """Averages over rows: for each draw, or without draws as weights on the coefficients and then a constant."""

    scenarios: Scenarios
    question: Question
    theta: Array | None

    def rows(self, value: Any) -> Rows:
        question = self.question
        return self.scenarios.rows(
            {**question.at, question.of: value}, question.options, average=bool(question.average)
        )

    def _over_draws(self, rows: Rows, each: Callable[[slice, Array], Array]) -> Array:
        theta = self.theta
        assert theta is not None

        def total(span: slice) -> Array:
            return rows[span].total(each(span, theta) * rows[span].option("trials"))

        spans = parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta))
        return parallel.total(total, spans) / rows.total(1.0)

    def expected(self, value: Any) -> Array:
        rows, spec = self.rows(value).distinct, self.scenarios.spec
        if self.theta is None:
            return _mean_row(rows)
        return self._over_draws(rows, lambda span, theta: checked_means(spec, rows[span], theta, rows.index[span]))

    def contrasts(self, discrete: bool) -> tuple[list[Any], Array]:
        of, kind, values = self.question[:3]
        if values is None and (discrete or kind == "prediction"):
            values = self.scenarios.grid(of)
        elif values is None:
            quartiles, ends = np.quantile(self.scenarios.columns[of], [[0.25, 0.75], [0, 1]])
            values = list(quartiles if np.ptp(quartiles) else ends)
        found = np.array([self.expected(value) for value in values])
        if kind == "prediction":
            return values, found
        first, *rest = (f"{value:.6g}" if isinstance(value, float) else value for value in values)
        if kind == "ratio":
            return [f"{value} / {first}" for value in rest], found[1:] / found[0]
        return [f"{value} - {first}" for value in rest], found[1:] - found[0]

    def slopes(self) -> tuple[list[Any], Array]:
        of, values = self.question.of, self.question.values
        points = values or [self.scenarios.columns[of] if self.question.average else self.scenarios.typical(of)]
        return values or ["slope"], np.array([self._slope(x) for x in points])

    def _slope(self, x: Any) -> Array:
        of, spec = self.question.of, self.scenarios.spec
        change, coarser = self._derivative(x, 1), self._derivative(x, 3)
        moving = change.X.any() or np.any(change.offset) or any(group.values.any() for group in change.groups)
        if not moving or not np.allclose(change.X, coarser.X, 0.02, 1e-3 * np.abs(change.X).mean(axis=0)):
            raise ModelError(
                f"The model has no slope in {of!r} here: it is a step function of it, or infinitely steep at some "
                f"row. Compare values instead, as in effects({of!r}, 'difference', values=[a, b])."
            )
        if self.theta is None:
            return _mean_row(change)
        rows = self.rows(x)

        def each(span: slice, theta: Array) -> Array:
            eta = spec.predictor(rows[span], theta)
            if spec.observation.bounded:
                checked_means(spec, rows[span], theta, rows.index[span])
            return spec.observation.mean_slope(eta) * spec.predictor(change[span], theta)

        return self._over_draws(rows, each)

    def _derivative(self, x: Any, stretch: float) -> Rows:
        """Rows whose predictor is the derivative of the predictor by x. Steps stay inside the data's range."""
        column = self.scenarios.columns[self.question.of]
        step = 1e-5 * (column.std() or abs(column[0]) or 1.0)
        if column.min() * column.max() > 0:  # a log or a reciprocal changes on the scale of x itself
            step = np.minimum(step, 1e-5 * np.abs(x))
        step = stretch * np.maximum(step, 64 * np.spacing(np.abs(x)))
        inside = (x >= column.min()) & (x <= column.max()) & (np.ptp(column) > 0)
        below = np.where(inside, np.maximum(x - step, column.min()), x - step)[()]
        above = np.where(inside, np.minimum(x + step, column.max()), x + step)[()]
        low, high, width = self.rows(below), self.rows(above), np.reshape(above - below, (-1, 1))
        options = {name: value for name, value in high.options.items() if name == "freq_weights"}
        groups = (Membership(b.level, (b.values - a.values) / width) for a, b in zip(low.groups, high.groups))
        options["offset"] = np.broadcast_to((high.offset - low.offset) / width[:, 0], len(high))
        return replace(high, X=(high.X - low.X) / width, options=options, groups=tuple(groups))


def _mean_row(rows: Rows) -> Array:
    """The mean of the design's rows, then of the offset."""
    return np.append(rows.total(rows.X.T), rows.total(rows.offset)) / rows.total(1.0)
