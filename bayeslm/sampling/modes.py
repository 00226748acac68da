"""The modes that sampling starts from, and the improper posteriors that looking for them reveals."""

import numpy as np

from bayeslm.declaration import Rows
from bayeslm.errors import FitError, ModelError
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import POSITIVE
from bayeslm.prepare.propriety import VANISHED
from bayeslm.sampling.newton import Quadratic, find_modes, profile_along
from bayeslm.sampling.target import Target

FAR = np.array([14.0, 16.0])  # two distances in the log of a parameter, between which its density must fall
RUNAWAY = 18.0  # in the log of an extra parameter, from its start: the climb has gone down the neck of a funnel


def modes_to_sample(target: Target, rng: np.random.Generator) -> list[Quadratic]:
    """The highest first. Where the density has no top, as in a funnel, a place at the funnel's mouth."""
    found = find_modes(target, rng)
    if not np.isfinite(found[0].value):
        raise FitError("the density is zero or not finite at every starting point")
    _refuse_endless_tails(target, found[0])
    extras = len(target.declaration.observation.extras)
    if target.declaration.groups or not extras:
        return found
    if np.abs(found[0].point - target.starts()[0])[-extras:].max() > RUNAWAY or not found[0].converged:
        rows, rank = _fitted_exactly(target, found[0].point)
        if 0 < rows <= rank:  # the neck narrows as fast as the density rises, so it holds little mass
            start = np.append(found[0].point[:-extras], target.starts()[0][-extras:])
            return profile_along(target, start, len(start) - extras)[:1]
    first_extra = target.at_mode(found[0].point)[-extras]
    if (
        target.declaration.observation.extras[0] == "sigma"
        and first_extra < VANISHED * target.declaration.survey.scales.sd
    ):
        raise target.declaration.exact_fit_error()
    return found


def _fitted_exactly(target: Target, point: Array) -> tuple[float, int]:
    """How many uncensored rows the coefficients at this point fit exactly, and the rank of those rows."""
    declaration, theta = target.declaration, target.at_mode(point)[None]

    def summary(rows: Rows) -> linalg.Summary:
        gaps = np.abs(declaration.observation.link.mean(declaration.predictor(rows, theta))[0] - rows.y)
        exact = rows[(gaps < 1e-4 * declaration.survey.scales.sd) & (rows.option("censored") == 0)]
        return linalg.Summary.of(exact.X, exact.y, None, exact.repeats)

    found = declaration.data.total(summary)
    triangle = found.factor()[:-1, :-1]
    return found.count, len(triangle) - linalg.null_space(triangle).shape[1]


def _refuse_endless_tails(target: Target, peak: Quadratic) -> None:
    """A positive parameter with an improper prior needs a density that falls at both ends."""
    declaration, start = target.declaration, target.starts()[0]
    priors = dict(zip(declaration.coefficients, declaration.priors.own)) | declaration.priors.others
    for at, name in enumerate(declaration.population[-len(start) :]):
        if (prior := priors.get(name)) and not prior.proper and prior.support is POSITIVE:
            points, reached = np.tile(start, (4, 1)), np.clip(peak.point[at] - start[at], -30, 30)
            points[:, at] += np.append(min(reached, 0) - FAR, max(reached, 0) + FAR)
            near, far = target.log_density(points).reshape(2, 2).T
            if np.any(np.isfinite(far) & (far > near - 0.05)):
                raise ModelError(
                    f"The posterior is improper: under {prior} the data do not bound {name!r}. "
                    "Give it a proper prior, such as the default."
                )
