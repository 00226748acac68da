"""Independence Metropolis on groups of mirrored proposals, all evaluated in one pass over the data.

A step proposes a whole group and accepts it by the ratio of the groups' mean importance weights. Two draws are then
resampled from the current group, and each follows the posterior exactly (Andrieu, Doucet and Holenstein, 2010).
A group of one mirrored pair cancels the posterior's skew in the ratio; larger groups make up for a poorer proposal.
"""

from typing import NamedTuple

import numpy as np

from bayeslm.numerics import CHAINS, Array
from bayeslm.sampling.proposal import Mixture
from bayeslm.sampling.target import Target

EVEN = 0.2  # the variance that a step's mean weight may have, for an acceptance near 0.75
WARMUP = 8  # steps; the chain forgets its start at its first acceptance


class Trial(NamedTuple):
    points: Array  # (pairs, 2, d)
    log_weights: Array  # (pairs, 2)

    @classmethod
    def of(cls, target: Target, proposal: Mixture, pairs: int, rng: np.random.Generator) -> "Trial":
        points = proposal.pairs(pairs, rng)
        flat = points.reshape(-1, points.shape[2])
        return cls(points, (target.log_density(flat) - proposal.log_density(flat)).reshape(pairs, 2))

    @property
    def weights(self) -> Array:
        """With mean 1."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.mean()

    @property
    def log_evidence(self) -> float:
        return float(self.log_weights.max() - np.log(self.weights.max()))

    @property
    def unevenness(self) -> float:
        """The variance of the weights, counting little of what mirroring cancels. It is 0 for a perfect proposal."""
        weights = self.weights
        return float(np.nan_to_num(0.8 * weights.mean(axis=1).var() + 0.2 * weights.var(), nan=np.inf))


def run(target: Target, proposal: Mixture, length: int, group: int, rng: np.random.Generator) -> tuple[Array, Trial]:
    """Chains (4, length, d) with `group` pairs a step, and all that was proposed."""
    steps = -(-length // 2) + WARMUP
    trial = Trial.of(target, proposal, CHAINS * steps * group, rng)
    weights = trial.weights.reshape(-1, group, 2).transpose(0, 2, 1).reshape(-1, 2 * group).cumsum(axis=1)
    totals, thresholds = weights[:, -1].tolist(), rng.random(len(weights)).tolist()
    states, current = [], 0
    for step, (total, threshold) in enumerate(zip(totals, thresholds)):
        if step % steps == 0 or total >= threshold * totals[current]:
            current = step
        states.append(current)
    kept = np.reshape(states, (CHAINS, steps))[:, WARMUP:].ravel()
    positions = (rng.random((len(kept), 1)) + np.array([0, 0.5])) % 1 * weights[kept, -1:]
    chosen = np.minimum((positions[:, :, None] >= weights[kept, None]).sum(axis=2), 2 * group - 1)
    draws = trial.points[kept[:, None] * group + chosen % group, chosen // group]
    return draws.reshape(CHAINS, -1, draws.shape[2])[:, :length], trial
