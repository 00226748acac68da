"""Effects on the response scale: predictions, average slopes, and contrasts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslm import parallel
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing
from bayeslm.frames.reader import Reader, is_number
from bayeslm.numerics import Array, interval_levels
from bayeslm.results.scenarios import Scenarios
from bayeslm.spec import Rows, Spec
from bayeslm.spec.simulate import checked_means

KINDS = ("prediction", "slope", "difference", "ratio")


class Question(NamedTuple):
    of: str
    kind: str | None
    values: Any
    at: dict[str, Any]
    by: str | None
    average: bool | None
    options: dict[str, float]


def table(answer: Answer, reader: Reader, theta: Array, question: Question, prob: float) -> pd.DataFrame:
    scenarios, of, levels = Scenarios(answer.spec, reader), question.of, interval_levels(prob)
    discrete = scenarios.levels(of) is not None or scenarios.is_binary(of)
    kind = question.kind or ("difference" if discrete or question.values is not None else "slope")
    if kind not in KINDS or (kind == "slope" and scenarios.levels(of) is not None):
        raise ModelError(
            f"kind must be one of {listing(KINDS)}, and only numbers have slopes; got {kind!r} for {of!r}."
        )
    if vectors := [
        name
        for name, value in (question.at | question.options).items()
        if np.ndim(value) or (name in question.options and not is_number(value))
    ]:
        raise ModelError(f"{vectors[0]!r} must be one value here. For several values of a column, use by= or values=.")
    if question.by is not None:
        strata = scenarios.strata(question.by)
        within = (question._replace(by=None, at=question.at | {question.by: level}) for level in strata)
        return pd.concat(
            [table(answer, reader, theta, each, prob) for each in within], keys=strata, names=[question.by]
        )
    average = kind != "prediction" if question.average is None else question.average
    # With the identity link an average of rows is itself a row, and an exact posterior answers it exactly.
    exact = isinstance(answer, Exact) and kind != "ratio"

    def expected(value: Any) -> Array:
        rows = scenarios.rows(question.at | {of: value}, question.options, average=average)
        return _mean_row(rows) if exact else _mean_response(answer.spec, rows, theta)

    labels, found = _contrasts(scenarios, question, kind, average, expected)
    if isinstance(answer, Exact) and exact:
        with np.errstate(all="ignore"):
            marginals: Any = answer.linear(found[:, :-1])
            mean, lower, upper = np.vstack([marginals.mean(), marginals.ppf(levels[:, None])]) + found[:, -1]
            sd = marginals.std()
    else:
        mean, sd, (lower, upper) = found.mean(axis=1), found.std(axis=1, ddof=1), np.quantile(found, levels, axis=1)
    frame = pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(labels, name=of))
    frame.attrs = {"kind": kind, "discrete": discrete or kind != "prediction"}
    return frame


def _contrasts(
    scenarios: Scenarios, question: Question, kind: str, average: bool, expected: Callable[[Any], Array]
) -> tuple[list[Any], Array]:
    of, values = (
        question.of,
        None if question.values is None else list(np.atleast_1d(np.array(question.values, dtype=object))),
    )
    if kind == "slope":
        column = scenarios.columns[of]
        points = values or [column if average else scenarios.typical(of)]

        def slope(x: Any) -> Array:
            # Rows at the edge of the data step inwards, since a spline or a log may end there.
            step = 1e-6 * (column.std() or abs(column[0]) or 1.0)
            middle = np.where(
                (x >= column.min()) & (x <= column.max()) & (np.ptp(column) > 0),
                np.clip(x, column.min() + 1.01 * step, column.max() - 1.01 * step),
                x,
            )
            return (expected((middle + step)[()]) - expected((middle - step)[()])) / (2 * step)

        return values or ["slope"], np.array([slope(x) for x in points])
    if values is None:
        numeric = kind != "prediction" and scenarios.levels(of) is None and not scenarios.is_binary(of)
        values = list(np.quantile(scenarios.columns[of], [0.25, 0.75])) if numeric else scenarios.grid(of)
    found = np.array([expected(value) for value in values])
    if kind == "prediction":
        return values, found
    if len(values) < 2:
        raise ModelError(f"A {kind} needs two or more values of {of!r}; the first is the reference.")
    first, *rest = (f"{value:.6g}" if isinstance(value, float) else value for value in values)
    if kind == "ratio":
        return [f"{value} / {first}" for value in rest], found[1:] / found[0]
    return [f"{value} - {first}" for value in rest], found[1:] - found[0]


def _mean_row(rows: Rows) -> Array:
    """The mean of the design's rows, then of the offset."""
    return np.append(rows.total(rows.X.T), rows.total(rows.offset)) / rows.total(1.0)


def _mean_response(spec: Spec, rows: Rows, theta: Array) -> Array:
    """The expected response averaged over the rows, for each draw."""
    merged = rows.distinct

    def total(span: slice) -> Array:
        block = merged[span]
        return block.total(checked_means(spec, block, theta, merged.index[span]) * block.option("trials"))

    return np.sum(
        parallel.each(total, parallel.spans(len(merged), parallel.BLOCK_CELLS // len(theta))), axis=0
    ) / rows.total(1.0)
