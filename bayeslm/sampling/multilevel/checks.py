"""Whether a run of many short chains can be trusted."""

from typing import NamedTuple

import numpy as np

from bayeslm.declaration import Layout
from bayeslm.numerics import CHAINS, Array, diagnostics
from bayeslm.sampling.convergence import assess

# A divergent trajectory is rejected, so the danger is only a region that the chains cannot enter. A first run must show
# almost none. But a group with no events makes a cliff that some trajectories hit at any step, so a later, more careful
# run may show more. Up to 1.5% left no trace in the quantiles of such models, when set against quadrature.
MOST_DIVERGENT, MOST_DIVERGENT_WITH_CARE = 0.002, 0.01
MOST_DRIFT = 5.0  # standard errors between the chains' first and last quarters; chance gives that about once in 10⁵


class Verdict(NamedTuple):
    chains: Array  # (4, length, size)
    health: diagnostics.Health  # of the population parameters
    problem: str | None
    shortfall: float  # the ESS that is needed over the ESS that was reached, at worst


def judge(layout: Layout, draws: Array, divergent_share: float, length: int, *, careful: bool = False) -> Verdict:
    """For draws (short chains, each, size), which are laid end to end to make four chains of `length`."""
    chains = draws.reshape(CHAINS, -1, layout.size)[:, :length]
    health, problem, shortfall = assess(layout, chains, levels=True)
    if divergent_share > (MOST_DIVERGENT_WITH_CARE if careful else MOST_DIVERGENT):
        problem = f"{divergent_share:.1%} of the trajectories diverged"
    return Verdict(chains, health, problem or _drift(layout, draws), shortfall)


def _drift(layout: Layout, draws: Array) -> str | None:
    """Chains that are all still leaving their start agree with each other, so R-hat would not show it."""
    values, quarter = layout.take(draws, *layout.population), max(draws.shape[1] // 4, 1)
    above = values > np.median(values, axis=(0, 1))
    changes = above[:, -quarter:].mean(axis=1) - above[:, :quarter].mean(axis=1)
    drifting = np.abs(changes.mean(axis=0)) > MOST_DRIFT * changes.std(axis=0, ddof=1) / np.sqrt(len(changes))
    return f"{layout.population.names[drifting.argmax()]!r} was still drifting" if drifting.any() else None
