"""Warm-up, and runs that grow more careful until one passes its checks."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayeslm.declaration import Declaration
from bayeslm.errors import FitError
from bayeslm.numerics import CHAINS, Array, progress
from bayeslm.sampling.convergence import CheckedRun
from bayeslm.sampling.multilevel.chains import ChainState, Dynamics, Move
from bayeslm.sampling.multilevel.checks import judge
from bayeslm.sampling.multilevel.joint import JointDensity
from bayeslm.sampling.multilevel.metric import Metric
from bayeslm.sampling.multilevel.start import laplace_start
from bayeslm.sampling.multilevel.surrogate import HEAD_EFFECTS

NAME = "multilevel"


class Care(NamedTuple):
    rejection: float  # the share of trajectories that may be rejected
    head_effects: int  # the size up to which a second factor is eliminated exactly


# A rejection costs more effective draws in the tails than a further leap costs time, so few are allowed. Factors that
# cross only locally, as pupils and teachers do within schools, mix slowly unless they are eliminated exactly.
ATTEMPTS = (Care(0.13, HEAD_EFFECTS), Care(0.1, 1000), Care(0.06, 1000), Care(0.03, 1000))
MOST_LEAPS = 48  # a posterior that needs more has a shape that these coordinates do not suit
MOST_WORK = 400  # leaps for each kept draw; beyond this NUTS does as well
SPARE_THINNING = 1.4  # times what the last run's ESS calls for, since a low ESS tends to be overestimated

START_SPREAD = 0.7  # of the Laplace approximation's, whose full width can reach where the likelihood is steep
# Few draws are enough to learn from, since weights and gradients vary far less than the draws do.
FIRST_DRAWS, ADAPTATION_DRAWS, CAREFUL_DRAWS = 128, 256, 512
MOST_ADAPTATION_THINNING = 4  # the short chains are independent of each other, so more would add little
MOST_ADAPTATIONS = 12  # one or two are usual
STILL = 0.5  # posterior sds that the scales' mean may move between two adaptations, if warm-up is to end
TUNING_DRAWS = 256  # that set the number of leaps


def sample(declaration: Declaration, length: int, rng: np.random.Generator) -> CheckedRun:
    """Four chains of `length` draws that passed their checks. Each is a quarter of the short chains, end to end."""
    try:
        return _checked_run(declaration, length, rng)
    except np.linalg.LinAlgError:
        raise FitError("the scales lie so far apart that rounding swamps the surrogate") from None


def _checked_run(declaration: Declaration, length: int, rng: np.random.Generator) -> CheckedRun:
    progress.rename("finding the mode")
    sampler = Sampler.start(JointDensity(declaration), rng)
    progress.rename("warming up")
    sampler.warm_up()
    progress.rename("sampling")
    verdict, thin = judge(declaration.layout, *sampler.run(CHAINS * length, thin=1), length), 1
    for care in ATTEMPTS[1:]:
        if verdict.problem is None or thin * sampler.leaps >= MOST_WORK or sampler.leaps == MOST_LEAPS:
            break
        thin = max(int(np.ceil(thin * verdict.shortfall * SPARE_THINNING)), thin)
        del verdict  # the next run needs the room
        sampler.care = care
        sampler.adapt(CAREFUL_DRAWS, thin=min(thin, MOST_ADAPTATION_THINNING))
        sampler.tune(CAREFUL_DRAWS)
        thin = min(thin, -(-MOST_WORK // sampler.leaps))
        verdict = judge(declaration.layout, *sampler.run(CHAINS * length, thin), length, careful=True)
    if verdict.problem is not None:
        raise FitError(verdict.problem)
    return CheckedRun(verdict.chains, verdict.health, NAME)


@dataclass
class Sampler:
    """The chains, and what they have learned. Nothing is learned during `run`."""

    dynamics: Dynamics
    state: ChainState
    rng: np.random.Generator
    leaps: int = 2
    care: Care = ATTEMPTS[0]

    @classmethod
    def start(cls, joint: JointDensity, rng: np.random.Generator) -> Self:
        start = laplace_start(joint)
        dynamics = Dynamics(start.transport, Metric.of_scales(start.point, start.root))
        position = START_SPREAD * rng.standard_normal((len(start.point), joint.chains))
        state = dynamics.state(position)
        while (outside := ~np.isfinite(state.excess)).any() and position[:, outside].any():
            position = position * np.where(outside, 0.25, 1)  # the centre itself has a positive density
            state = dynamics.state(position)
        return cls(dynamics, state, rng)

    @property
    def joint(self) -> JointDensity:
        return self.dynamics.transport.joint

    def step(self, power: float = 1.0) -> Move:
        with progress.shown("", enabled=False):  # or each pass over the rows would report itself
            move = self.dynamics.step(self.state, self.leaps, self.rng, power)
        self.state = move.state
        return move

    def tune(self, draws: int, thin: int = 1) -> tuple[Array, Array]:
        """The scales and unknowns of at least so many draws, made while choosing the number of leaps.

        That is the fewest which reject no more than is allowed. Rejections fall as the square of the leaps.
        """
        scales, unknowns, difficulties = [], [], []
        for _ in range(-(-draws // self.joint.chains)):
            for _ in range(thin):
                difficulties.append(self.step().rejection * self.leaps**2)
                wanted = np.ceil(np.sqrt(np.mean(difficulties) / self.care.rejection))
                self.leaps = int(np.clip(wanted, max(self.leaps // 2, 1), MOST_LEAPS))
            scales.append(self.state.scales)
            unknowns.append(self.state.unknowns)
        return np.hstack(scales), np.hstack(unknowns)

    def adapt(self, draws: int, thin: int = 1) -> Array:
        """Refit the transport and the metric to so many fresh draws, and return their scales (k, m)."""
        scales, unknowns = self.tune(draws, thin)
        self.dynamics = Dynamics.fitted(self.joint, scales, unknowns, self.care.head_effects)
        self.state = self.dynamics.state_at(self.state.scales, self.state.unknowns)
        return scales

    def warm_up(self) -> None:
        """With many sparse levels the Laplace approximation is many sds off, so adapt until the scales stand still."""
        self._leave_the_start()
        scales = self.adapt(FIRST_DRAWS)
        for _ in range(MOST_ADAPTATIONS):
            self.tune(self.joint.chains)
            before, scales = scales, self.adapt(ADAPTATION_DRAWS)
            if (np.abs(scales.mean(axis=1) - before.mean(axis=1)) < STILL * scales.std(axis=1)).all():
                break
        self.tune(TUNING_DRAWS)

    def _leave_the_start(self) -> None:
        """Tune until most chains have moved. The rest began somewhere too steep, and become copies of those."""
        first, chains = self.state.position, np.arange(self.joint.chains)
        for _ in range(MOST_LEAPS):
            self.tune(len(chains))
            moved = (self.state.position != first).any(axis=0)
            if moved.mean() > 0.5:
                self.state = self.state.of(np.where(moved, chains, self.rng.choice(chains[moved], len(chains))))
                return
        raise FitError("the chains could not leave their starting points")

    def run(self, total: int, thin: int) -> tuple[Array, float]:
        """At least `total` rows theta as (chains, each, size), and the share of trajectories that diverged."""
        joint, each = self.joint, -(-total // self.joint.chains)
        draws, divergent = np.empty((joint.chains, each, joint.declaration.layout.size)), 0.0
        for draw in range(each):
            for _ in range(thin):
                divergent += self.step().divergent_share
            draws[:, draw] = joint.theta(self.state.scales, self.state.unknowns)
            progress.report(draw + 1, each)
        return draws, divergent / (each * thin)
