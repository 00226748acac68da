"""Leave-one-out cross-validation."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayeslm.contract import ModelResult
from bayeslm.declaration import Declaration, Rows
from bayeslm.density.joint import linear_predictor, log_likelihood, noise_sd
from bayeslm.numerics import LOG_2PI, Array, diagnostics, log_mean_exp
from bayeslm.results.prediction import exact_width, in_blocks

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

MOST_REPEATS = 1_000_000  # that are written out for ArviZ, at 16 MB


class Pointwise(NamedTuple):
    """For one repeat of each row, or for each group. `pareto_k` is None if the values are exact."""

    elpd: Array
    fitted: Array  # the log predictive density with the row left in
    pareto_k: Array | None
    repeats: Array
    draws: int
    groups: pd.Index | None = None  # their labels, if whole groups were left out
    refitted: Array | None = None  # whether each group's value comes from a fit without it

    def total(self, values: Array) -> tuple[float, float]:
        """The sum over all repeats, and its standard error."""
        total, count = float(values @ self.repeats), self.repeats.sum()
        return total, float(np.sqrt((values - total / count) ** 2 @ self.repeats * count / max(count - 1, 1)))

    @property
    def unreliable(self) -> int:
        return 0 if self.pareto_k is None else int(np.sum(self.pareto_k > good_k(self.draws)))


def good_k(draws: int) -> float:
    """The largest Pareto shape at which so many draws give a reliable estimate."""
    return min(1 - 1 / np.log10(draws), 0.7) if draws else 0.7


def tail_length(chains: Array) -> int:
    """How many of the largest weights are smoothed, for draws (chain, draw, size)."""
    count, checked = chains.shape[0] * chains.shape[1], range(min(chains.shape[2], 500))
    efficiency = np.mean([diagnostics.ess(diagnostics.split(chains[None, :, :, i])) for i in checked]) / count
    return int(3 * (count / efficiency) ** 0.5 if count * efficiency > 225 else count / 5)


def pointwise(result: ModelResult, chains: Callable[[], Array]) -> Pointwise:
    declaration = result.declaration
    rows = declaration.data.rows("loo()")
    repeats = np.ones(len(rows)) if rows.repeats is None else rows.repeats
    if (exact := result.exact) is not None and (leave_one_out := exact.leave_one_out) is not None:

        def both(block: Rows) -> Array:
            return np.array([leave_one_out(block), exact.log_predictive(block)])

        elpd, fitted = both(rows) if rows.noise_cov is not None else in_blocks(both, rows, exact_width(exact))
        return Pointwise(elpd, fitted, None, repeats, 0)
    drawn = chains()
    theta, tail = drawn.reshape(-1, drawn.shape[2]), tail_length(drawn)
    if rows.noise_cov is not None:
        elpd, fitted, shape = smoothed(_given_the_others(declaration, rows, theta).T.copy(), tail)
    else:
        elpd, fitted, shape = in_blocks(
            lambda block: smoothed(log_likelihood(declaration, block, theta).T.copy(), tail), rows, len(theta)
        )
    return Pointwise(elpd, fitted, shape, repeats, len(theta))


def _given_the_others(declaration: Declaration, rows: Rows, theta: Array) -> Array:
    """log p(y_i | other rows, theta) under correlated noise."""
    inverse = np.linalg.inv(np.asarray(rows.noise_cov))
    variance = noise_sd(declaration, theta)[:, None] ** 2 / inverse.diagonal()
    surprise = (rows.y - linear_predictor(declaration, rows, theta)) @ inverse / inverse.diagonal()
    return -0.5 * (surprise**2 / variance + np.log(variance) + LOG_2PI)


def smoothed(log_likelihood: Array, tail: int) -> Array:
    """Pareto-smoothed importance sampling (Vehtari et al., 2024) as ArviZ does it, for rows (n, draws) at once.

    Returns the LOO density, the fitted density and the Pareto shape, (3, n).
    """
    log_likelihood.partition(tail, axis=1)
    worst = np.sort(log_likelihood[:, : tail + 1])[:, ::-1]  # the cutoff, then the largest weights in rising order
    lowest = worst[:, -1:]
    log_weights = lowest - worst
    raw = np.exp(log_weights)
    shape, scale = diagnostics.pareto_fit(raw[:, 1:] - raw[:, :1])
    quantiles = np.expm1(-shape[:, None] * np.log1p(-(np.arange(tail) + 0.5) / tail)) * (scale / shape)[:, None]
    smooth = np.where(np.isfinite(shape)[:, None], np.minimum(np.log(raw[:, :1] + quantiles), 0), log_weights[:, 1:])
    body = np.exp(lowest - log_likelihood[:, tail:])
    # Outside the tail, weight times likelihood is the same for every draw.
    numerator = np.logaddexp(np.log(body.shape[1]), log_mean_exp(smooth - log_weights[:, 1:]) + np.log(tail))
    elpd = lowest[:, 0] + numerator - np.log(body.sum(axis=1) + np.exp(smooth).sum(axis=1))
    fitted = lowest[:, 0] + np.log(((1 / body).sum(axis=1) + (1 / raw[:, 1:]).sum(axis=1)) / log_likelihood.shape[1])
    if (spread := ~np.isfinite(fitted)).any():
        fitted[spread] = log_mean_exp(log_likelihood[spread])
    return np.array([elpd, fitted, shape])


def as_arviz(found: Pointwise) -> "ELPDDataLOO":
    from arviz_stats.utils import ELPDDataLOO

    if found.unreliable and found.groups is not None:
        warnings.warn(
            f"The LOO values of {found.unreliable} group(s) are unreliable, since the fits with and without them "
            "hardly overlap: see where pareto_k is inf. Fit with more draws, or give narrower priors.",
            stacklevel=3,
        )
    elif found.unreliable:
        warnings.warn(
            f"The Pareto k of {found.unreliable} row(s) is above {good_k(found.draws):.2f}, so their LOO values are "
            "unreliable. They are highly influential: see pareto_k. With one label for each row, loo(by=) refits them.",
            stacklevel=3,
        )
    elpd, se = found.total(found.elpd)
    return ELPDDataLOO(
        elpd=elpd,
        se=se,
        p=found.total(found.fitted)[0] - elpd,
        n_samples=found.draws,
        n_data_points=int(found.repeats.sum()),
        scale="log",
        warning=bool(found.unreliable),
        good_k=good_k(found.draws),
        # ArviZ would add these up without their repeats, so it gets them all or none.
        elpd_i=None if _too_many_repeats(found) else _labelled(found.elpd, found),
        pareto_k=None if found.pareto_k is None else _labelled(found.pareto_k, found),
    )


def _too_many_repeats(found: Pointwise) -> bool:
    return found.repeats.sum() > max(MOST_REPEATS, len(found.repeats))


def _labelled(values: Array, found: Pointwise) -> "xr.DataArray":
    import xarray as xr

    if found.groups is not None:
        dim = str(found.groups.name)
        refitted = np.zeros(len(values), dtype=bool) if found.refitted is None else found.refitted
        return xr.DataArray(values, {"refitted": (dim, refitted), dim: found.groups.to_numpy()}, [dim])
    if _too_many_repeats(found):
        return xr.DataArray(values, {"repeats": ("row", found.repeats)}, ["row"])
    return xr.DataArray(np.repeat(values, found.repeats.astype(int)), dims="row")
