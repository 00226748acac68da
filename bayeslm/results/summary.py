"""A posterior's summary table."""

import numpy as np
import pandas as pd

from bayeslm.contract import Result
from bayeslm.declaration import Layout, Parameter
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, interval_levels, sorted_quantiles

COLUMNS = ["mean", "sd", "lower", "upper"]


def of_draws(draws: Array, levels: Array) -> Array:
    """Draws (k, m) as their means, sds and quantiles at `levels`: (2 + levels, k)."""
    return np.vstack([draws.mean(axis=1), draws.std(axis=1, ddof=1), sorted_quantiles(np.sort(draws), levels)])


def table(result: Result, prob: float, *, levels: bool, exp: bool) -> pd.DataFrame:
    chosen = (
        _on_link_scale(result, levels=levels) if exp else list(result.layout if levels else result.layout.population)
    )
    ends = np.append(interval_levels(prob), 0.5) if exp else interval_levels(prob)
    with np.errstate(over="ignore"):
        columns = result.summary_columns(chosen, ends, exp=exp)
    moments = {name: columns.pop(name) for name in ("mean", "sd")}
    interval = dict(zip(["lower", "upper", "median"], columns.pop("quantiles")))
    return pd.DataFrame(moments | interval | columns, Layout(chosen).names)


def _on_link_scale(result: Result, *, levels: bool) -> list[Parameter]:
    if not result.on_link_scale:
        name = next(iter(result.layout)).name
        raise ModelError(f"exp=True is for coefficients on a log or log-odds scale, and {name!r} is not one.")
    if not (chosen := [each for each in result.on_link_scale if each.size and (levels or not each.latent)]):
        raise ModelError(
            "exp=True is for coefficients, and the model has none. For the group effects, add levels=True."
        )
    return chosen
