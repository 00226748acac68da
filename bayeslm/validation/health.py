"""Whether a run can be trusted, by ArviZ's diagnostics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslm.numerics import Array, diagnostics
from bayeslm.validation.sample import Sample

LEAST_ESS = 400  # these two are the limits of Vehtari et al. (2021)
MOST_R_HAT = 1.01
SHORTEST_CHAIN = 20  # draws; fewer give no autocorrelation
SHORTEST_LONE_CHAIN = 2000  # its quarters stand in for chains
MOST_PARETO_SHAPE = 0.5  # above it the weights have no variance, so a standard error means nothing
SEPARATE_MODES = 1.3  # an R-hat that a longer run seldom mends
SWAPPED_AXES_ERRORS = 6.0  # standard errors of a correlation between neighbouring chains


class Advice(NamedTuple):
    """What to do about an unhealthy run, which depends on who made it."""

    longer: str
    diverged: str


YOUR_RUN = Advice("Run longer", "Take smaller steps, or reparameterise")
PYMC_RUN = Advice(
    "Raise the draws in sample_kwargs={'draws': ...}",
    "Reparameterise, or try sample_kwargs={'target_accept': 0.999}",
)


def unusable(draws: Array, names: Sequence[str], may_be_constant: Array) -> str | None:
    """Why nothing at all can be computed from draws (chain, draw, k)."""
    chains, length = draws.shape[:2]
    if length < SHORTEST_CHAIN <= chains or _runs_across_chains(draws):
        return swapped_axes(chains, length, "seem to be")
    if length < SHORTEST_CHAIN or not chains:
        return f"The chains have only {length} draws. Give (chain, draw, ...) arrays with hundreds of draws a chain."
    if (bad := ~np.isfinite(draws).all(axis=1)).any():
        chain, k = np.argwhere(bad)[0]
        return (
            f"Chain {chain} holds non-finite values of {names[k]!r}. Look for an overflow or a bad start in "
            "the sampler."
        )
    # A count may rightly rest in one chain while it moves in another; R-hat judges that.
    moving_count = (draws == np.round(draws)).all(axis=(0, 1)) & (np.ptp(draws, axis=1) > 0).any(axis=0)
    if (stuck := (np.ptp(draws, axis=1) == 0) & ~may_be_constant & ~moving_count).any():
        chain, k = np.argwhere(stuck)[0]
        return f"Chain {chain} is stuck at one value of {names[k]!r}. Check the sampler's step size and starting point."
    moving = draws[np.ptp(draws, axis=1).any(axis=1)]
    if len({chain.tobytes() for chain in moving}) < len(moving):
        return "Some chains are identical. Give each chain its own seed."
    return None


def swapped_axes(chains: int, length: int, certainty: str) -> str:
    return (
        f"The draws were read as {chains:,} chains of {length:,} draws, but the axes {certainty} (draw, chain, ...), "
        "like emcee's (step, walker, dim). Give array.swapaxes(0, 1), or array[None] if it is one chain of vectors."
    )


def _runs_across_chains(draws: Array) -> bool:
    """Whether each chain follows the one before it more closely than each draw does."""
    if min(draws.shape[:2]) < 2 or len(draws) < SHORTEST_CHAIN:
        return False
    signs = np.sign(draws - np.median(draws, axis=(0, 1)))
    signs -= signs.mean(axis=(0, 1))
    across, along = (signs[1:] * signs[:-1]).mean(), (signs[:, 1:] * signs[:, :-1]).mean()
    return bool(across > 2 * abs(along) + SWAPPED_AXES_ERRORS / np.sqrt(signs[..., 0].size))


def diagnose(sample: Sample, names: Sequence[str], divergences: int, advice: Advice) -> tuple[pd.DataFrame, list[str]]:
    """ESS and R-hat by parameter, and what is wrong with the run."""
    table, problems = _table(sample, names), []
    chains, length = sample.values.shape[:2]
    if chains == 1 and length < SHORTEST_LONE_CHAIN:
        problems.append(
            f"There is one chain of {length:,} draws, too short to be compared with itself. Run four chains, or one of "
            f"at least {SHORTEST_LONE_CHAIN:,} draws."
        )
    elif (r_hat := table["r_hat"].max()) > MOST_R_HAT:
        way_out = (
            f"{advice.longer}, unless the posterior has separate modes" if r_hat > SEPARATE_MODES else advice.longer
        )
        problems.append(
            f"{'The chains have' if chains > 1 else 'The chain has'} not mixed: R-hat is {r_hat:.3f} "
            f"for {table['r_hat'].idxmax()!r}, above {MOST_R_HAT}. {way_out}."
        )
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if sample.worth < LEAST_ESS and not sample.is_even:
        problems.append(
            f"With their {'repeats' if sample.weights is None else 'weights'}, the draws have an ESS of only "
            f"{sample.worth:.0f}, below {LEAST_ESS}. Use more proposals, or ones nearer the posterior."
        )
    elif ess.min() < LEAST_ESS:
        problems.append(f"{ess.idxmin()!r} has an ESS of only {ess.min():.0f}, below {LEAST_ESS}. {advice.longer}.")
    if (shape := sample.pareto_shape) > MOST_PARETO_SHAPE:
        problems.append(
            f"A few draws carry too much weight: the Pareto shape is {shape:.2f}, above {MOST_PARETO_SHAPE}. Use a "
            "proposal with heavier tails."
        )
    if divergences:
        problems.append(f"The run has {divergences} divergences. {advice.diverged}.")
    return table, problems


def _table(sample: Sample, names: Sequence[str]) -> pd.DataFrame:
    """Of the scalars that move."""
    from arviz_stats.base import array_stats

    moving = np.ptp(sample.values, axis=(0, 1)) > 0
    index = [name for name, moves in zip(names, moving) if moves]
    if not index:
        return pd.DataFrame(columns=["ess_bulk", "ess_tail", "r_hat"], dtype=float)
    draws = sample.values[:, :, moving]
    centred = np.moveaxis(draws - np.median(draws, axis=(0, 1)), 2, 0)
    standard = centred / np.abs(centred).max(axis=(1, 2), keepdims=True)  # ArviZ takes a scale of 1e-18 for a constant
    ceiling = np.inf if sample.is_even else sample.worth
    columns = {
        "ess_bulk": np.minimum(array_stats.ess(standard), ceiling),
        "ess_tail": np.minimum(array_stats.ess(standard, method="tail", prob=(0.05, 0.95)), ceiling),
        "r_hat": array_stats.rhat(standard if len(draws) > 1 else diagnostics.split(standard)),
    }
    return pd.DataFrame(columns, index)
