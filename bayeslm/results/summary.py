"""A posterior's summary table."""

import numpy as np
import pandas as pd

from bayeslm import diagnostics
from bayeslm.answer import Answer
from bayeslm.numerics import interval_levels, sorted_quantiles
from bayeslm.sampling.sampled import Sampled

HEAVY = 2.5  # a tail order below this leaves the variance, and with it the mean's error, in doubt


def table(answer: Answer, prob: float, levels: bool) -> pd.DataFrame:
    names = answer.spec.names if levels else answer.spec.population
    size, ends = len(names), interval_levels(prob)
    if not isinstance(answer, Sampled):
        lower, upper = answer.quantile(ends)
        return pd.DataFrame({"mean": answer.mean, "sd": answer.sd, "lower": lower, "upper": upper}, names)
    draws = answer.draws[:, :size]
    lower, upper = sorted_quantiles(np.sort(draws.T), ends)
    columns = {"mean": answer.mean[:size], "sd": answer.sd[:size], "lower": lower, "upper": upper}
    if answer.method == "mcmc":
        effective = [diagnostics.ess(diagnostics.split(answer.chains[None, :, :, i]))[0] for i in range(size)]
        columns["mcse"] = columns["sd"] / np.sqrt(effective)
        columns |= answer.health(size)._asdict()
        columns["heavy_tails"] = diagnostics.tail_orders(draws) < HEAVY
    return pd.DataFrame(columns, names)
