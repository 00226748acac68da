"""Whether a run can be trusted, by ArviZ's diagnostics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslm.numerics import Array

LEAST_ESS = 400
MOST_R_HAT = 1.01


def unusable(draws: Array, names: Sequence[str], may_be_constant: Array) -> str | None:
    """Why nothing at all can be computed from draws (chain, draw, k)."""
    if draws.shape[1] < 20 or not len(draws):
        return (
            f"The chains have only {draws.shape[1]} draws. Give (chain, draw, ...) arrays with hundreds of "
            "draws a chain."
        )
    if (bad := ~np.isfinite(draws).all(axis=1)).any():
        chain, k = np.argwhere(bad)[0]
        return (
            f"Chain {chain} holds non-finite values of {names[k]!r}. Look for an overflow or a bad start in "
            "the sampler."
        )
    if (stuck := (np.ptp(draws, axis=1) == 0) & ~may_be_constant).any():
        chain, k = np.argwhere(stuck)[0]
        return f"Chain {chain} is stuck at one value of {names[k]!r}. Check the sampler's step size and starting point."
    if len(np.unique(draws.reshape(len(draws), -1)[:, -20_000:], axis=0)) < len(draws) and not may_be_constant.all():
        return "Some chains are identical. Give each chain its own seed."
    return None


def diagnose(draws: Array, names: Sequence[str], divergences: int) -> tuple[pd.DataFrame, list[str]]:
    """ESS and R-hat by parameter, and what is wrong with the run."""
    from arviz_stats.base import array_stats

    centred = np.moveaxis(draws - np.median(draws, axis=(0, 1)), 2, 0)
    size = np.abs(centred).max(axis=(1, 2), keepdims=True)
    standard = centred / np.where(size > 0, size, 1)  # ArviZ takes a scale of 1e-18 for a constant
    columns = {
        "ess_bulk": array_stats.ess(standard),
        "ess_tail": array_stats.ess(standard, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(standard) if len(draws) > 1 else np.nan,
    }
    table, problems = pd.DataFrame(columns, list(names)), []
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if len(draws) < 2:
        problems.append("There is one chain, so R-hat cannot be computed. Run at least two, better four.")
    elif table["r_hat"].max() > MOST_R_HAT:
        worst = table["r_hat"].idxmax()
        problems.append(
            f"The chains have not mixed: R-hat is {table['r_hat'].max():.3f} for {worst!r}, above "
            f"{MOST_R_HAT}. Run longer."
        )
    if ess.min() < LEAST_ESS:
        problems.append(f"{ess.idxmin()!r} has an ESS of only {ess.min():.0f}, below {LEAST_ESS}. Run longer.")
    if divergences:
        problems.append(f"The run has {divergences} divergences. Raise target_accept, or reparameterise.")
    return table, problems
