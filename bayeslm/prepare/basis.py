"""Well-scaled, unbounded coordinates for the coefficients, and a feasible point, from the declaration alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslm.declaration import MEAN, Layout
from bayeslm.declaration.declaration import Declaration
from bayeslm.declaration.rows import Rows
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import REAL, UNIT, Box, Domain
from bayeslm.prepare.data_scales import data_scales
from bayeslm.prepare.defaults import extra_priors


@dataclass(frozen=True, eq=False)
class Basis(Domain):
    """beta = shift + matrix w. A bounded coefficient is its own entry of w, which is the exp or expit of a
    coordinate; the other entries are coordinates in which the columns are orthogonal. `start` is feasible."""

    start: Array
    shift: Array
    matrix: Array
    box: Box

    @classmethod
    def of(cls, declaration: Declaration, argument: str = MEAN) -> "Basis":
        """For the fixed term of this argument's predictor."""
        term = declaration.predictors[argument].fixed
        size, box = term.size, term.prior.domain
        if argument == MEAN:
            scales = data_scales(declaration)
            noise = min(scales.least_squares[1], scales.spread)
            data = scales.factor(np.arange(size)) * np.sqrt(scales.design.count) / noise
        else:  # on a log or log-odds scale, a row is worth about one unit
            noise = 1.0
            summary = declaration.data.total(
                lambda rows: linalg.Summary.of(rows.designs[term.name].values, rows.y, None, rows.repeats)
            )
            data = summary.factor()[:-1, :-1]
        stacked = np.vstack([data, term.prior.rough_root(noise)])
        is_free = np.array([interval is REAL for interval in box.intervals], dtype=bool)
        free, bounded = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        order = np.append(free, bounded)
        triangle = linalg.triangulate(stacked[:, order])
        triangle[len(free) :] = np.eye(size)[len(free) :]
        matrix = np.empty((size, size))
        matrix[np.ix_(order, order)] = linalg.invert_upper(triangle)
        if argument == MEAN:
            start = _feasible_point(declaration, 1 / linalg.column_lengths(stacked))
        else:
            start = term.prior.typical(box.from_coordinates(np.zeros((1, size)))[0][0])
        return cls(start, start - matrix[:, bounded] @ start[bounded], matrix, box)

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def log_det(self) -> float:
        return linalg.log_det(self.matrix)  # it is triangular but for the order of its entries

    def from_coordinates(self, u: Array) -> tuple[Array, Array]:
        w, log_jacobian = self.box.from_coordinates(u)
        return self.shift + w @ self.matrix.T, log_jacobian + self.log_det

    def to_coordinates(self, values: Array) -> Array:
        u = (values - self.shift) @ self.inverse.T
        for _, columns in self.box.bounded:
            u[..., columns] = values[..., columns]
        return self.box.to_coordinates(u)

    def slopes(self, u: Array) -> Array:
        """dw / du, entry by entry."""
        slopes = np.ones(u.shape)
        for interval, columns in self.box.bounded:
            slopes[..., columns] = np.exp(interval.log_slope(u[..., columns]))
        return slopes

    def pull_back(self, u: Array, by_beta: Array, *, jacobian: bool) -> Array:
        """The gradient by u of a function whose gradient by beta is given, plus that of the log `jacobian`."""
        gradient = by_beta @ self.matrix
        for interval, columns in self.box.bounded:
            gradient[:, columns] *= np.exp(interval.log_slope(u[:, columns]))
            if jacobian:
                gradient[:, columns] += interval.log_slope_gradient(u[:, columns])
        return gradient


def _feasible_point(declaration: Declaration, steps: Array) -> Array:
    """The intercept-only fit if that is allowed, else the point that keeps the means furthest from their limits."""
    scales, observation, supports = data_scales(declaration), declaration.observation, declaration.fixed_prior.supports
    constant = scales.constant(np.arange(len(steps)))
    point = scales.least_squares[0].copy() if constant is None else scales.centre * constant
    for column, support in enumerate(supports):
        if not support.contains(point[column]):
            point[column] = min(steps[column], 0.5) if support is UNIT else steps[column]
    low, high = sorted(observation.ends)

    def outside(rows: Rows) -> int:
        eta = rows.fixed_part(point)
        return int(np.sum((eta <= low) | (eta >= high)))

    if not observation.bounded or not declaration.data.total(outside):
        return point

    from scipy.optimize import linprog

    rows = declaration.data.rows(f"Finding a feasible start under the {observation.link.name} link").distinct
    scale = scales.spread / linalg.column_lengths(rows.X) * np.sqrt(len(rows))
    sides = [(sign * rows.X * scale, sign * (end - rows.offset)) for sign, end in ((-1, low), (1, high))]
    for column, support in enumerate(supports):
        unit = scales.spread * np.eye(len(steps))[[column]]
        sides += [
            (sign * unit, sign * end * scales.spread / scale[column])
            for sign, end in ((-1, support.low), (1, support.high))
        ]
    sides = [(left, np.broadcast_to(right, len(left))) for left, right in sides if np.isfinite(right).all()]
    left, right = (np.concatenate(parts) / scales.spread for parts in zip(*sides))
    cost, bounds = np.append(np.zeros(len(steps)), -1), [(None, None)] * len(steps) + [(None, 0.3)]
    result = linprog(cost, np.column_stack([left, np.ones(len(left))]), right, bounds=bounds)
    if result.status != 0 or result.x[-1] < 1e-9:
        raise ModelError(
            f"Under the {observation.link.name} link no coefficients put the mean of every row inside the range of "
            f"the {observation.family.name} family. Add an intercept, or use the default link."
        )
    return result.x[:-1] * scale


def rough_values(declaration: Declaration) -> dict[str, Array]:
    """Values (entries,) on the data's scale for the plain parameters, by name. One that needs none is left out."""
    found = {}
    for name, parameter in declaration.plain_parameters.items():
        if parameter.given_prior.centre is None:
            continue
        scales = data_scales(declaration)
        values = np.full(parameter.size, extra_priors(scales, scales.of_response)[name].centre, dtype=float)
        if parameter is declaration.noise and declaration.observation.is_identity:
            values *= scales.least_squares[1] / scales.of_response.sd
        low, high = parameter.domain.bounds
        found[parameter.name] = np.where((values > low) & (values < high), values, 0.5)
    return found


def rough_hyperparameters(declaration: Declaration) -> Array:
    """A row (1, size) of `rough_values`, modest sds and no correlations, in the order of `hyperparameters`."""
    layout = Layout(declaration.hyperparameters)
    values: dict[str, Array] = {each.name: np.zeros(each.size) for each in layout} | rough_values(declaration)
    for sd in (sd for term in declaration.scaled_terms for sd in term.prior.sds):
        prior = sd.given_prior
        values[sd.name] = np.asarray(prior.centre / 2 if prior.proper else data_scales(declaration).spread)
    return layout.join(values, (1,))
