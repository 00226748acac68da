"""A posterior's summary table."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayeslm.analytic.marginals import NormalMixture, Student
from bayeslm.contract import Marginals, ModelResult
from bayeslm.declaration import Declaration
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, diagnostics, interval_levels, sorted_quantiles
from bayeslm.sampling.sampled import Sampled

COLUMNS = ["mean", "sd", "lower", "upper"]
HEAVY = 2.5  # a tail order below this leaves the variance, and with it the mean's error, in doubt


def of_draws(draws: Array, levels: Array) -> Array:
    """Draws (k, m) as their means, sds and quantiles at `levels`: (2 + levels, k)."""
    return np.vstack([draws.mean(axis=1), draws.std(axis=1, ddof=1), sorted_quantiles(np.sort(draws), levels)])


def table(result: ModelResult, prob: float, *, levels: bool, exp: bool) -> pd.DataFrame:
    declaration = result.declaration
    names = declaration.names if levels else declaration.population
    chosen = _on_link_scale(declaration, names) if exp else np.arange(len(names))
    ends = np.append(interval_levels(prob), 0.5) if exp else interval_levels(prob)
    if isinstance(result, Sampled):
        draws = result.draws[:, : len(names)]
        quantiles = sorted_quantiles(np.sort(draws.T), ends)[:, chosen]
        columns = _from_draws(result, len(names), chosen, exp=exp)
    else:
        quantiles = result.quantile(ends)[:, chosen]
        mean, sd = _exp_moments(result.linear(np.eye(len(chosen)))) if exp else (result.mean, result.sd)
        columns = {"mean": mean, "sd": sd}
    with np.errstate(over="ignore"):
        interval = dict(zip(["lower", "upper", "median"], np.exp(quantiles) if exp else quantiles))
    moments = {name: columns.pop(name) for name in ("mean", "sd")}
    return pd.DataFrame(moments | interval | columns, [names[i] for i in chosen])


def _on_link_scale(declaration: Declaration, names: list[str]) -> Array:
    """The positions of the coefficients and of any group effects."""
    if declaration.variable in ("p", "rate"):
        raise ModelError(
            f"exp=True is for coefficients on a log or log-odds scale, and {declaration.variable!r} is not one."
        )
    others = set(declaration.population) - set(declaration.coefficients)
    if others.issuperset(names):
        raise ModelError(
            "exp=True is for coefficients, and the model has none. For the group effects, add levels=True."
        )
    return np.flatnonzero([name not in others for name in names])


def _from_draws(result: Sampled, size: int, chosen: Array, *, exp: bool) -> dict[str, Array]:
    """The moments of some of the first `size` parameters, and how far they can be trusted."""
    with np.errstate(all="ignore"):
        chains = np.exp(result.chains[:, :, chosen]) if exp else result.chains[:, :, :size]
        draws = chains.reshape(len(result.draws), len(chosen))
        mean, sd = (draws.mean(axis=0), draws.std(axis=0, ddof=1)) if exp else (result.mean[:size], result.sd[:size])
        columns = {"mean": mean, "sd": sd}
        if result.method == "mcmc":
            effective = [diagnostics.ess(diagnostics.split(chains[None, :, :, i]))[0] for i in range(len(chosen))]
            columns["mcse"] = sd / np.sqrt(effective)
            columns |= {name: values[chosen] for name, values in result.health(size)._asdict().items()}
            columns["heavy_tails"] = (diagnostics.tail_orders(draws) < HEAVY) | ~np.isfinite(sd)
    return columns


def _exp_moments(coefficients: Marginals | None) -> tuple[Array, Array]:
    """The mean and sd of exp(b), which are infinite where b has the tails of a Student t."""
    match coefficients:
        case Student(loc, scale, df):
            log_weights, loc, scale, tails = np.zeros(1), loc[:, None], scale[:, None], np.full(len(loc), df)
        case NormalMixture(log_weights, loc, scale, tails):
            pass
        case _:
            raise ModelError("exp=True needs Normal or Student t coefficients. Use numpy.exp(draws()).")
    with np.errstate(all="ignore"):
        each = loc + scale**2 / 2  # each component's log mean
        log_mean = logsumexp(log_weights + each, axis=1)
        ratios = each - log_mean[:, None]
        within = np.exp(log_weights + 2 * ratios + scale**2) * -np.expm1(-(scale**2))
        between = (np.exp(log_weights / 2 + ratios) - np.exp(log_weights / 2)) ** 2
        mean = np.where(np.isinf(tails), np.exp(log_mean), np.inf)
        return mean, mean * np.sqrt((within + between).sum(axis=1))
