"""Points far out along rays from the mode, and down any funnel. A chain can look healthy and never go there."""

from typing import NamedTuple, Self

import numpy as np

from bayeslm.numerics import Array
from bayeslm.sampling.newton import Quadratic, profile_along
from bayeslm.sampling.proposal import Mixture
from bayeslm.sampling.target import Target

RADII = 4.0 * 2.0 ** np.arange(9)  # in posterior sds, from where a Normal has ended to where a Cauchy nearly has
NEGLIGIBLE = 6.0  # nats below the mode, at which a stretch of a ray holds under about 0.1% of the mass

LOOSE = 0.25  # an sd of the log of the noise scale above which the coefficients' spread varies enough for a funnel


class Probes(NamedTuple):
    """The points that still have mass, and their log densities."""

    points: Array
    values: Array

    @classmethod
    def of(cls, target: Target, mode: Quadratic) -> Self:
        factor = mode.factor
        axes = target.axes(len(factor))
        along = axes @ factor  # each parameter with the others following it
        alone = np.linalg.solve(factor, np.linalg.inv(axes)).T
        widest = np.linalg.eigh(factor.T @ factor)[1].T[-3:]
        directions = np.vstack([along, alone, widest])
        directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ factor.T
        directions = np.vstack([directions, -directions])
        points, values = [], []
        for radius in RADII:  # only directions in which there is still mass go on
            found = target.log_density(mode.point + radius * directions)
            matters = found + np.log(radius) > mode.value - NEGLIGIBLE
            directions = directions[matters]
            points.append(mode.point + radius * directions)
            values.append(found[matters])
            if not matters.any():
                break
        if target.funnel is not None and np.linalg.norm(factor[target.funnel]) > LOOSE:
            tops = profile_along(target, mode.point, target.funnel)
            points.append(np.array([top.point for top in tops]))
            values.append(np.array([top.value for top in tops]))
        return cls(np.vstack(points), np.concatenate(values))

    def missed_by(self, proposal: Mixture, log_weight: float) -> Array:
        """The points whose importance weight under the proposal would exceed this."""
        if not len(self.points):
            return self.points
        return self.points[~(self.values - proposal.log_density(self.points) < log_weight)]
