"""The log evidence, by annealed importance sampling (Neal, 2001).

One bridge from a Normal to the posterior fails once hundreds of levels each differ a little from Normal. So the chains
cross in many small steps, from the standard Normal of the sampler's coordinates.
"""

import numpy as np

from bayeslm.declaration import Declaration
from bayeslm.numerics import LOG_2PI, Array, log_mean_exp, progress
from bayeslm.sampling.multilevel.chains import Dynamics
from bayeslm.sampling.multilevel.joint import JointDensity
from bayeslm.sampling.multilevel.sampler import CAREFUL_DRAWS, Sampler

PATHS = 256  # enough to estimate the standard error itself
# Ever more steps, each with the standard error that is good enough at its cost. The first costs as much as the fit.
SCHEDULE = ((16, 0.03), (64, 0.05), (256, 0.1), (1024, np.inf))


def annealed_evidence(declaration: Declaration, theta: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The estimate and its standard error. The posterior's draws theta (m, size) only shape the coordinates."""
    joint = JointDensity(declaration)
    scales, unknowns = joint.scales_and_unknowns(theta[rng.choice(len(theta), CAREFUL_DRAWS)])
    dynamics = Dynamics.fitted(joint, scales, unknowns)
    sampler = Sampler(dynamics, dynamics.state_at(scales[:, : joint.chains], unknowns[:, : joint.chains]), rng)
    sampler.tune(CAREFUL_DRAWS)
    for steps, enough in SCHEDULE:
        log_weights = np.concatenate([_cross(sampler, steps) for _ in range(PATHS // joint.chains)])
        estimate = float(log_mean_exp(log_weights))
        error = float(np.exp(log_weights - estimate).std(ddof=1) / np.sqrt(PATHS))
        if error < enough:
            break
    return estimate, error


def _cross(sampler: Sampler, steps: int) -> Array:
    """The log weight (m,) of one path for each chain."""
    size, chains = sampler.state.position.shape
    sampler.state = sampler.dynamics.state(sampler.rng.standard_normal((size, chains)))
    log_weights = np.full(chains, size * LOG_2PI / 2)
    powers = np.linspace(0, 1, steps + 1) ** 2  # short steps first, where the Normal reaches far beyond the posterior
    for step in range(steps):
        log_weights += (powers[step + 1] - powers[step]) * sampler.state.excess
        sampler.step(powers[step + 1])
        progress.report(step + 1, steps)
    return log_weights
