"""Draws over rows: of the expected response and of new responses, and the summaries made from them."""

import warnings

import numpy as np
import pandas as pd

from bayeslm.declaration import Declaration, Rows
from bayeslm.density.joint import family_keywords, linear_predictor
from bayeslm.density.simulate import checked_means, draw_responses
from bayeslm.errors import ModelError, listing
from bayeslm.families import FAMILIES
from bayeslm.numerics import Array, interval_levels, limits, parallel
from bayeslm.results import streams, summary
from bayeslm.results.captioned import Captioned, percent
from bayeslm.results.new_rows import NewRows, spread_out


def _expected_responses(declaration: Declaration, rows: Rows, theta: Array) -> Array:
    """(m, n), whether or not they are inside the family's range."""
    limits.check_draws(len(theta), len(rows), "rows")
    found = np.empty((len(theta), len(rows)))

    def fill(span: slice) -> None:
        block = rows[span]
        found[:, span] = declaration.observation.link.mean(linear_predictor(declaration, block, theta)) * block.option(
            "trials"
        )

    parallel.each(fill, parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta)))
    return found


def mean_draws(new: NewRows, theta: Array, seed: int) -> pd.DataFrame:
    declaration, observation = new.declaration, new.declaration.observation
    if declaration.categories:
        return pd.DataFrame(theta, columns=pd.Index(declaration.categories, name="label"), copy=True)
    found = _expected_responses(declaration, new.rows, new.extend(theta, seed))
    if observation.bounded:
        domain, trials = observation.family.domain, new.rows.option("trials")
        inside = (found.min(axis=0) >= domain.low) & (found.max(axis=0) <= domain.high * trials)
        if not inside.all():
            warnings.warn(
                f"In {np.sum(~inside)} row(s), the first being {new.rows.index[inside.argmin()]}, some draws put the "
                "mean outside the family's range. They are not clipped.",
                stacklevel=3,
            )
    return new.by_draw(found)


def response_draws(new: NewRows, theta: Array, seed: int) -> pd.DataFrame:
    declaration = new.declaration
    drawn = draw_responses(
        declaration, new.rows, new.extend(theta, seed), streams.noise_stream(seed, declaration, new.rows)
    )
    if declaration.categories:
        return pd.DataFrame(np.array(declaration.categories)[drawn.astype(int)])
    return new.by_draw(drawn)


def response_variance(declaration: Declaration, rows: Rows, theta: Array, mean: Array) -> Array:
    """Of a new response (m, n) around its `mean`, for a single trial."""
    parameters = family_keywords(declaration, rows, theta)
    if "trials" in parameters:
        parameters["trials"] = 1.0
    variance = declaration.observation.family.variance(mean, **parameters)
    return variance if rows.noise_cov is None else variance * rows.noise_variance


def r2_draws(declaration: Declaration, theta: Array) -> Array:
    """Bayesian R² (Gelman, Goodrich, Gabry and Vehtari, 2019), (m,), as for the repeats and trials written out."""
    if not declaration.is_regression:
        raise ModelError(
            f"R² needs predictors, and the model has only {declaration.location.name!r}. Use summary() or predict()."
        )
    rows = declaration.data.rows("r2()")
    count = rows.total(rows.option("trials"))
    if count < 2:
        raise ModelError("R² is a share of the variance between rows, so it needs at least two.")
    origin = declaration.observation.mean(
        linear_predictor(declaration, rows[:1], theta)
    )  # so that a large mean costs no digits

    def sums(span: slice) -> Array:
        block = rows[span]
        mean = declaration.observation.mean(linear_predictor(declaration, block, theta))
        terms = mean - origin, (mean - origin) ** 2, response_variance(declaration, block, theta, mean)
        return np.array([block.total(term * block.option("trials")) for term in terms])

    first, second, residual = parallel.total(sums, parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta)))
    explained = np.maximum(second - first**2 / count, 0) / (count - 1)
    return explained / (explained + residual / count)


def survival(new: NewRows, theta: Array, seed: int, times: object, prob: float) -> Captioned:
    declaration, observation, rows = new.declaration, new.declaration.observation, new.alone
    if "censored" not in observation.family.options:
        offered = [name for name, family in FAMILIES.items() if "censored" in family.options]
        raise ModelError(
            f"survival() is for the families {listing(offered)}, not {observation.family.name!r}. "
            "For others, use (predictive_draws(new) > t).mean()."
        )
    points, levels, theta = _times(times), interval_levels(prob), new.extend(theta, seed)
    limits.check_draws(4 * len(points), len(rows), "rows")
    found = np.empty((len(summary.COLUMNS), len(points), len(rows)))

    def fill(span: slice) -> None:
        block = rows[span]
        stable = observation.family.domain.free(checked_means(declaration, block, theta, rows.index[span]))
        parameters = family_keywords(declaration, block, theta)
        for i, time in enumerate(np.maximum(points, observation.family.domain.low)):
            alive = np.exp(observation.family.log_survival(np.full(len(block), time), stable, **parameters))
            found[:, i, span] = summary.of_draws(alive.T, levels)

    parallel.each(fill, parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta)))
    labels = new.index.to_flat_index()
    index = pd.MultiIndex.from_product([labels, points], names=[labels.name or "row", "time"])
    frame = pd.DataFrame(spread_out(found, new.table).T.reshape(len(index), len(found)), index, summary.COLUMNS)
    return Captioned.of(
        frame, f"P({declaration.response} > time), with {percent(prob)} intervals, from {len(theta):,} draws"
    )


def _times(times: object) -> Array:
    points = np.atleast_1d(np.asarray(times))
    if points.dtype.kind not in "fiu" or points.ndim > 1 or not points.size or not np.isfinite(points).all():
        raise ModelError(f"times must be finite numbers in the units of the response, such as [30, 90]; got {times!r}.")
    return points
