"""What a run must reach, as docs/models.md promises."""

from typing import NamedTuple

import numpy as np

from bayeslm.contract import USUAL_DRAWS
from bayeslm.declaration import Layout
from bayeslm.numerics import Array, diagnostics, parallel

# At 4,000 draws, an ESS of 1,000 and an R-hat of 1.01.
LEAST_EFFICIENCY = 0.25
LEAST_FURTHER_EFFICIENCY = 0.1  # of the draws beyond the usual number
R_HAT_EXCESS = 0.01  # a shorter run's R-hat is noisier, and may exceed 1 by more in proportion

LEVEL_SLACK = 2  # the worst of thousands of noisy estimates is held to half that ESS and twice that excess
SUSPECTS = 12  # levels that get the full diagnostics, which for all would cost as much as drawing them
BATCH = 16  # draws; several times the autocorrelation time that is allowed
LEVELS_AT_ONCE = 32


class CheckedRun(NamedTuple):
    draws: Array  # (chain, draw, size), in the named parameters
    health: diagnostics.Health  # of the population parameters
    sampler: str


class Assessment(NamedTuple):
    health: diagnostics.Health
    problem: str | None
    shortfall: float  # the ESS that is needed over the ESS that was reached, at worst


def assess(layout: Layout, chains: Array, *, levels: bool) -> Assessment:
    """Of draws (chain, draw, size), with the health of the population parameters.

    The effects of single `levels` need no check where each was drawn afresh, given the population's.
    """
    population = _assess(layout.take(chains, *layout.population), layout.population.names, slack=1)
    latent = Layout(parameter for parameter in layout if parameter.latent)
    if not levels or not latent.size:
        return population
    effects = layout.take(chains, *latent)
    suspects = np.argsort(_stickiness(effects))[-SUSPECTS:]
    worst = _assess(effects[:, :, suspects], [latent.names[each] for each in suspects], LEVEL_SLACK)
    problem = population.problem or worst.problem
    return Assessment(population.health, problem, max(population.shortfall, worst.shortfall))


def _assess(chains: Array, names: list[str], slack: float) -> Assessment:
    health, total = diagnostics.health(chains), chains.shape[0] * chains.shape[1]
    ess, r_hat = np.nan_to_num(np.minimum(health.ess_bulk, health.ess_tail)), np.nan_to_num(health.r_hat, nan=np.inf)
    needed = LEAST_EFFICIENCY * min(total, USUAL_DRAWS) + LEAST_FURTHER_EFFICIENCY * max(total - USUAL_DRAWS, 0)
    problem, shortfall = None, needed / slack / max(ess.min(), 1)
    if shortfall > 1:
        problem = f"{names[ess.argmin()]!r} reached only {ess.min():.0f} effective draws of {total}"
    elif r_hat.max() > 1 + slack * R_HAT_EXCESS * max(USUAL_DRAWS / total, 1):
        problem = f"{names[r_hat.argmax()]!r} has an R-hat of {r_hat.max():.3f}"
    return Assessment(health, problem, shortfall)


def _stickiness(chains: Array) -> Array:
    """For each parameter, the share of its variance that lies between batches of draws; or of its square's, if more."""
    length = chains.shape[1] // BATCH * BATCH

    def of(span: slice) -> Array:
        batches = chains[:, :length, span].reshape(-1, BATCH, span.stop - span.start)
        centred = batches - batches.mean(axis=(0, 1))
        shares = [values.mean(axis=1).var(axis=0) / values.var(axis=(0, 1)) for values in (centred, centred**2)]
        return np.nan_to_num(np.maximum(*shares), nan=np.inf)

    return np.concatenate(parallel.each(of, parallel.spans(chains.shape[2], LEVELS_AT_ONCE)))
