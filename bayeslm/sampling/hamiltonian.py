"""Many short Hamiltonian chains at once. In whitened coordinates the Gaussian part of the motion is a rotation,
which is applied exactly, so only the posterior's departure from a Normal limits the step (Shahbaba et al., 2014)."""

import numpy as np

from bayeslm.numerics import CHAINS, Array, progress
from bayeslm.sampling.proposal import Mixture
from bayeslm.sampling.target import Target
from bayeslm.sampling.whitening import balanced_root

WALKERS = 128
TURN = 0.6 * np.pi  # a little past a quarter turn, which makes successive draws slightly antithetic
MOST_STEPS = 24  # a target that needs more is left to NUTS
JITTER = (0.85, 1.15)  # of the step, so that no trajectory is periodic (Neal, 2011, section 3.2)
# A target is hard if it takes more steps than this. A quarter of the walkers then take short ones, which get out of
# its narrow places.
EASY_STEPS, HARD_STEP_SIZES = 4, (1, 1, 1, 0.3)
TARGET_ACCEPTANCE = 0.8  # as in Stan
LEAST_ACCEPTANCE = 0.3  # with the trajectories that cross a boundary; below it, they must get shorter
ADAPTATION_RATE = 1.2  # of the log step; high, since each acceptance is a mean over all the walkers
WHOLE_JUMPS = 0.3  # the share of jumps at their full length; the rest reach what lies between or beyond


class Ensemble:
    """`jumps` (k, d) lead to far tails and other modes; Metropolis moves along them follow each trajectory.

    So does an independence move from `proposal`, if there is one.
    """

    def __init__(
        self,
        target: Target,
        start: Array,
        centre: Array,
        factor: Array,
        jumps: Array,
        proposal: Mixture | None,
        rng: np.random.Generator,
    ) -> None:
        self.target, self.centre, self.factor, self.jumps, self.rng = target, centre, factor, jumps, rng
        self.proposal, self.points = proposal, start
        self.values, self.gradients = target.gradient(start)
        self.angle = TURN / 3

    def _accept(self, points: Array, values: Array, gradients: Array, log_ratio: Array) -> Array:
        chance = np.where(np.isfinite(gradients).all(axis=1), np.nan_to_num(np.exp(np.minimum(log_ratio, 0))), 0.0)
        moved = self.rng.random(len(points)) < chance
        self.points = np.where(moved[:, None], points, self.points)
        self.values = np.where(moved, values, self.values)
        self.gradients = np.where(moved[:, None], gradients, self.gradients)
        return chance

    def step(self) -> float:
        """One trajectory for each walker. Returns by how much the acceptance exceeds its target."""
        steps = int(np.clip(np.ceil(TURN / self.angle - 0.05), 1, MOST_STEPS))
        angle = min(TURN / steps, self.angle) * self.rng.uniform(*JITTER, (len(self.points), 1))
        if steps > EASY_STEPS:
            angle *= self.rng.choice(HARD_STEP_SIZES, (len(self.points), 1))
        cos, sin = np.cos(angle), np.sin(angle)
        position = np.linalg.solve(self.factor, (self.points - self.centre).T).T
        momentum = self.rng.standard_normal(position.shape)
        before = self.values - np.vecdot(momentum, momentum) / 2
        force = self.gradients @ self.factor + position
        strayed = np.zeros(len(position), dtype=bool)
        for leap in range(steps):
            momentum = momentum + angle / 2 * force
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            points = self.centre + position @ self.factor.T
            values, gradients = self.target.gradient(points, value=leap == steps - 1)
            force = gradients @ self.factor + position
            outside = ~np.isfinite(force).all(axis=1)
            strayed |= outside
            force[outside] = 0  # beyond a boundary: coast, and perhaps come back
            momentum = momentum + angle / 2 * force
        accepted = self._accept(points, values, gradients, values - np.vecdot(momentum, momentum) / 2 - before)
        if len(self.jumps):
            self._jump()
            self._jump()
        if self.proposal is not None:
            self._propose(self.proposal)
        # A smaller step does not keep a trajectory inside a boundary, so only the others say if the step is too large.
        inside = accepted[~strayed].mean() if not strayed.all() else 0.0
        return float(min(inside - TARGET_ACCEPTANCE, accepted.mean() - LEAST_ACCEPTANCE))

    def _jump(self) -> None:
        count = len(self.points)
        signs, whole = self.rng.choice([-1, 1], count), self.rng.random(count) < WHOLE_JUMPS
        sizes = signs * np.where(whole, 1, np.exp(self.rng.normal(-0.5, 1.5, count)))
        points = self.points + sizes[:, None] * self.jumps[self.rng.integers(len(self.jumps), size=count)]
        values, gradients = self.target.gradient(points)
        self._accept(points, values, gradients, values - self.values)

    def _propose(self, proposal: Mixture) -> None:
        points = proposal.pairs(len(self.points), self.rng)[:, 0]
        values, gradients = self.target.gradient(points)
        odds = proposal.log_density(self.points) - proposal.log_density(points)
        self._accept(points, values, gradients, values - self.values + odds)

    def warm_up(self, windows: int, length: int) -> None:
        """Tune the step, and after each window but the last the whitening."""
        for window in range(windows):
            points, gradients = [], []
            for _ in range(length):
                self.angle = min(self.angle * np.exp(ADAPTATION_RATE * self.step()), TURN)
                points.append(self.points)
                gradients.append(self.gradients)
            if window == 0:  # walkers that started far out in a boundary's corner join the others
                lost = ~(self.values > np.median(self.values) - 10 - 5 * np.sqrt(len(self.centre)))
                source = np.where(lost, self.rng.choice(np.flatnonzero(~lost), len(lost)), np.arange(len(lost)))
                self.points = self.points[source]
                self.values = self.values[source]
                self.gradients = self.gradients[source]
            if window < windows - 1:
                self._whiten(np.vstack(points[1:]), np.vstack(gradients[1:]))

    def _whiten(self, points: Array, gradients: Array) -> None:
        positions, forces = np.linalg.solve(self.factor, (points - self.centre).T).T, gradients @ self.factor
        if not np.isfinite(forces).all():
            return
        self.centre, self.factor = points.mean(axis=0), self.factor @ balanced_root(positions.T, forces.T)

    def run(self, length: int, thin: int) -> Array:
        """Chains (4, length, d), each a quarter of the walkers' paths end to end."""
        each = -(-CHAINS * length // len(self.points))
        kept = np.empty((len(self.points), each, len(self.centre)))
        for iteration in range(each * thin):
            self.step()
            kept[:, iteration // thin] = self.points
            progress.report(iteration + 1, each * thin)
        return kept.reshape(CHAINS, -1, kept.shape[2])[:, :length]
