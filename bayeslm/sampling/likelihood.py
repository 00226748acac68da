"""The log likelihood and its derivatives for many parameter values at once, as sums over blocks of rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayeslm.declaration import MEAN, Declaration, Rows
from bayeslm.declaration.observation import Keywords
from bayeslm.density import responses
from bayeslm.density.joint import by_row, extra_values, family_keywords, linear_predictor, noise_sd, sum_of_terms
from bayeslm.numerics import LOG_2PI, Array, parallel
from bayeslm.numerics.domains import Interval

STEP = 1e-4  # for central differences, in unconstrained coordinates


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each method is one pass over the data, at rows theta (m, size) of a declaration without scaled terms.

    A gradient (m, size) is by each predictor's coefficients, and by the coordinates of each plain parameter.
    A `barrier` adds that multiple of the log distance from each row's predictor to its limits.
    """

    declaration: Declaration
    barrier: float = 0.0

    def value(self, theta: Array) -> Array:
        return self.declaration.data.total(_Pass(self.declaration, self.barrier, theta, value=True, gradient=False))[
            :, 0
        ]

    def gradient(self, theta: Array, *, value: bool = True) -> tuple[Array, Array]:
        """The value (zeros if it is not wanted) and the gradient."""
        both = self.declaration.data.total(_Pass(self.declaration, self.barrier, theta, value=value, gradient=True))
        return both[:, 0], both[:, 1:]

    def with_curvature(self, theta: Array, basis: Array) -> tuple[Array, Array, Array]:
        """As `gradient`; and at the first row, minus the Hessian by the mean's coefficients in this `basis`."""
        evaluate = _Pass(self.declaration, self.barrier, theta, value=True, gradient=True)
        weigh = partial(_curvature, self.declaration, self.barrier, theta[:1])
        both, curvature = self.declaration.data.total(
            lambda rows: (evaluate(rows), weighted_gram(rows.distinct, weigh, basis))
        )
        return both[:, 0], both[:, 1:], curvature


class LinearLikelihood(Likelihood):
    """The Gaussian linear model's, from its summary: no pass over the rows."""

    def value(self, theta: Array) -> Array:
        return self.gradient(theta)[0]

    def gradient(self, theta: Array, *, value: bool = True) -> tuple[Array, Array]:
        declaration, summary = self.declaration, self.declaration.data.gaussian_summary
        factor, sigma = summary.factor(), noise_sd(declaration, theta)[:, None]
        design, response = factor[:, :-1], factor[:, -1]
        residuals = (response - declaration.beta(theta) @ design.T) / sigma
        squares = np.vecdot(residuals, residuals)
        total = (summary.log_precision - squares - summary.count * LOG_2PI) / 2 - summary.count * np.log(sigma[:, 0])
        gradient = np.empty(theta.shape)
        declaration.layout.put(gradient, residuals @ design / sigma, declaration.location)
        if (noise := declaration.noise) is not None:
            assert isinstance(noise.domain, Interval)
            log_sigma_slope = np.exp(noise.domain.log_slope(noise.domain.free(sigma))) / sigma
            declaration.layout.put(gradient, (squares - summary.count)[:, None] * log_sigma_slope, noise)
        return total, gradient

    def with_curvature(self, theta: Array, basis: Array) -> tuple[Array, Array, Array]:
        rotated = self.declaration.data.gaussian_summary.factor()[:, :-1] @ basis / noise_sd(self.declaration, theta)[0]
        return *self.gradient(theta), rotated.T @ rotated


class _Nudge(NamedTuple):
    """A plain parameter's values, one step to either side along one coordinate."""

    argument: str
    position: int
    up: Array
    down: Array


class _Pass:
    """Call it with rows for the value (m, 1), or for the value and the gradient (m, 1 + size)."""

    def __init__(self, declaration: Declaration, barrier: float, theta: Array, *, value: bool, gradient: bool) -> None:
        self.declaration, self.barrier, self.theta, self.value, self.gradient = (
            declaration,
            barrier,
            theta,
            value,
            gradient,
        )
        self.nudges: list[_Nudge] = []
        for argument, parameter in declaration.plain_parameters.items() if gradient else ():
            u = parameter.domain.to_coordinates(declaration.layout.take(theta, parameter))
            for position, step in zip(declaration.layout.positions(parameter), STEP * np.eye(parameter.size)):
                up, down = (by_row(parameter, parameter.domain.from_coordinates(at)[0]) for at in (u + step, u - step))
                self.nudges.append(_Nudge(argument, position, up, down))

    def __call__(self, rows: Rows) -> Array:
        observation = self.declaration.observation
        total = _sum_blocks(self._kernel, rows.distinct, len(self.theta))
        if observation.extras or self.value:
            enough = rows.distinct if observation.modelled else rows.responses
            total += _sum_blocks(self._constant, enough, len(self.theta) if observation.extras else 1)
        return total

    def _by_plain_parameters(self, total: Callable[[Keywords], Array], extras: Keywords, some: slice) -> Array:
        """A function of the extra parameters, and its derivatives by those that are plain."""
        found = np.zeros((some.stop - some.start, 1 + self.theta.shape[1] if self.gradient else 1))
        if self.value:
            found[:, 0] = total(extras)
        for argument, position, up, down in self.nudges:
            rise = total(extras | {argument: up[some]}) - total(extras | {argument: down[some]})
            found[:, 1 + position] = rise / (2 * STEP)
        return found

    def _constant(self, block: Rows, some: slice) -> Array:
        observation = self.declaration.observation

        def total(extras: Keywords) -> Array:
            return block.total(responses.constant(observation, block, observation.keywords(block, extras)))

        return self._by_plain_parameters(total, extra_values(self.declaration, block, self.theta[some]), some)

    def _kernel(self, block: Rows, some: slice) -> Array:
        declaration, observation, theta = self.declaration, self.declaration.observation, self.theta[some]
        eta, extras = linear_predictor(declaration, block, theta), extra_values(declaration, block, theta)
        stable = observation.stable(eta)

        def total(extras: Keywords) -> Array:
            return responses.kernel_sum(observation, block, stable, observation.keywords(block, extras))

        found = self._by_plain_parameters(total, extras, some)
        slacks = [eta - end for end in observation.ends if np.isfinite(end)] if self.barrier else []
        for slack in slacks:
            found[:, 0] += self.barrier * block.total(np.log(np.abs(slack)))
        for argument, predictor in declaration.predictors.items() if self.gradient else ():
            if argument == MEAN:
                score = responses.score(observation, block, eta, stable, observation.keywords(block, extras))
                for slack in slacks:
                    score = score + self.barrier / slack
            else:
                own = sum_of_terms(declaration, predictor, block, theta)
                moved = (extras | {argument: predictor.link.mean(own + step)} for step in (STEP, -STEP))
                up, down = (
                    responses.log_density(observation, block, eta, observation.keywords(block, x)) for x in moved
                )
                score = (up - down) / (2 * STEP)
            weighted = score if block.repeats is None else score * block.repeats
            X = block.designs[predictor.fixed.name].values
            declaration.layout.put(found[:, 1:], weighted @ X, predictor.coefficients)
        return found


def weighted_gram(rows: Rows, weigh: Callable[[Rows], Array], basis: Array) -> Array:
    """Σ weight z zᵀ over the rows z = basisᵀ x. Changing the basis first keeps the digits of a bad design."""

    def of(span: slice) -> Array:
        block = rows[span]
        weights = np.ravel(weigh(block)) * (1.0 if block.repeats is None else block.repeats)
        rotated = basis.T @ block.X.T
        return (rotated * weights) @ rotated.T

    size = max(2 * parallel.BLOCK_CELLS // max(len(basis), 8), 4 * len(basis))
    return parallel.total(of, parallel.spans(len(rows), size))


def _sum_blocks(work: Callable[[Rows, slice], Array], rows: Rows, count: int) -> Array:
    """Σ over blocks of rows of work(block, some of `count` draws), in an order that no thread count changes."""
    length = min(len(rows), max(1024, parallel.BLOCK_CELLS // max(count, 4)))
    blocks = [rows[span] for span in parallel.spans(len(rows), length)] if length < len(rows) else [rows]
    batches = parallel.spans(count, parallel.BLOCK_CELLS // len(blocks[0]))
    shares = parallel.spans(len(blocks), 1 if len(batches) == 1 else 32)

    def task(job: tuple[slice, slice]) -> Array:
        return reduce(operator.add, (work(block, job[1]) for block in blocks[job[0]]))

    found = parallel.each(task, [(share, some) for share in shares for some in batches])
    return reduce(operator.add, (np.vstack(found[at : at + len(batches)]) for at in range(0, len(found), len(batches))))


def _curvature(declaration: Declaration, barrier: float, theta: Array, rows: Rows) -> Array:
    """Minus the second derivative by each row's predictor, with that of the barrier."""
    observation, eta = declaration.observation, linear_predictor(declaration, rows, theta)
    curvature = responses.curvature(observation, rows, eta, family_keywords(declaration, rows, theta))
    return curvature + sum(barrier / (eta - end) ** 2 for end in observation.ends if barrier and np.isfinite(end))
