"""Well-scaled, unbounded coordinates for the coefficients, and a feasible point, from the declaration alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslm.declaration.declaration import Declaration
from bayeslm.declaration.rows import Rows
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import POSITIVE, REAL, UNIT, Domain
from bayeslm.prepare.defaults import extra_priors


@dataclass(frozen=True, eq=False)
class Basis:
    """beta = shift + matrix w. A bounded coefficient is its own entry of w, which is the exp or expit of a
    coordinate; the other entries are coordinates in which the columns are orthogonal. `start` is feasible."""

    start: Array
    shift: Array
    matrix: Array
    bounded: tuple[tuple[Domain, Array], ...]

    @classmethod
    def of(cls, declaration: Declaration) -> "Basis":
        survey, priors = declaration.survey, declaration.priors
        size, supports = len(declaration.coefficients), np.array(priors.supports)
        noise = min(survey.least_squares[1], survey.spread)
        data = survey.factor(np.arange(size)) * np.sqrt(survey.design.count) / noise
        stacked = np.vstack([data, priors.rough_root(noise)])
        free, bounded = np.flatnonzero(supports == REAL), np.flatnonzero(supports != REAL)
        order = np.append(free, bounded)
        triangle = linalg.triangulate(stacked[:, order])
        triangle[len(free) :] = np.eye(size)[len(free) :]
        matrix = np.empty((size, size))
        matrix[np.ix_(order, order)] = linalg.invert_upper(triangle)
        start = _feasible_point(declaration, 1 / linalg.column_lengths(stacked))
        kinds = tuple((domain, np.flatnonzero(supports == domain)) for domain in (POSITIVE, UNIT) if domain in supports)
        return cls(start, start - matrix[:, bounded] @ start[bounded], matrix, kinds)

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def log_det(self) -> float:
        return linalg.log_det(self.matrix)  # it is triangular but for the order of its entries

    def coordinates(self, beta: Array) -> Array:
        values = (beta - self.shift) @ self.inverse.T
        for domain, columns in self.bounded:
            values[..., columns] = domain.free(beta[..., columns])
        return values


def _feasible_point(declaration: Declaration, steps: Array) -> Array:
    """The intercept-only fit if that is allowed, else the point that keeps the means furthest from their limits."""
    survey, observation, supports = declaration.survey, declaration.observation, declaration.priors.supports
    constant = survey.constant(np.arange(len(steps)))
    point = survey.least_squares[0].copy() if constant is None else survey.centre * constant
    for column, support in enumerate(supports):
        if not support.contains(point[column]):
            point[column] = min(steps[column], 0.5) if support is UNIT else steps[column]
    low, high = sorted(observation.ends)

    def outside(rows: Rows) -> int:
        eta = rows.predictor(point[None])
        return int(np.sum((eta <= low) | (eta >= high)))

    if not observation.bounded or not declaration.data.total(outside):
        return point

    from scipy.optimize import linprog

    rows = declaration.data.rows(f"Finding a feasible start under the {observation.link.name} link").distinct
    scale = survey.spread / linalg.column_lengths(rows.X) * np.sqrt(len(rows))
    sides = [(sign * rows.X * scale, sign * (end - rows.offset)) for sign, end in ((-1, low), (1, high))]
    for column, support in enumerate(supports):
        unit = survey.spread * np.eye(len(steps))[[column]]
        sides += [
            (sign * unit, sign * end * survey.spread / scale[column])
            for sign, end in ((-1, support.low), (1, support.high))
        ]
    sides = [(left, np.broadcast_to(right, len(left))) for left, right in sides if np.isfinite(right).all()]
    left, right = (np.concatenate(parts) / survey.spread for parts in zip(*sides))
    cost, bounds = np.append(np.zeros(len(steps)), -1), [(None, None)] * len(steps) + [(None, 0.3)]
    result = linprog(cost, np.column_stack([left, np.ones(len(left))]), right, bounds=bounds)
    if result.status != 0 or result.x[-1] < 1e-9:
        raise ModelError(
            f"Under the {observation.link.name} link no coefficients put the mean of every row inside the range of "
            f"the {observation.family.name} family. Add an intercept, or use the default link."
        )
    return result.x[:-1] * scale


def extra_start(declaration: Declaration) -> Array:
    """Rough values for the extra parameters."""
    values = {
        name: float(prior.centre) for name, prior in extra_priors(declaration.survey, declaration.survey.scales).items()
    }
    if "sigma" in values and declaration.observation.is_identity:
        values["sigma"] *= declaration.survey.least_squares[1] / declaration.survey.scales.sd
    allowed = (
        declaration.priors.others[name].support.contains(values[name]) for name in declaration.observation.extras
    )
    return np.array([values[name] if ok else 0.5 for name, ok in zip(declaration.observation.extras, allowed)])
