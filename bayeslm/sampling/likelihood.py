"""The log likelihood and its derivatives for many parameter values at once, as sums over blocks of rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from bayeslm.declaration import Data, Observation, Rows
from bayeslm.numerics import LOG_2PI, Array, linalg, parallel

STEP = 1e-4  # for differences in the logs of the extra parameters


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each method is one pass over the data. Gradients are (m, p + e): by beta, then by the logs of the extras.

    A `barrier` adds that multiple of the log distance from each row's predictor to its limits.
    """

    observation: Observation
    data: Data
    barrier: float = 0.0

    def value(self, beta: Array, extras: Array) -> Array:
        return self.data.total(partial(_evaluate, self.observation, self.barrier, beta, extras, True, False))[:, 0]

    def gradient(self, beta: Array, extras: Array, *, value: bool = True) -> tuple[Array, Array]:
        """The value (zeros if it is not wanted) and the gradient."""
        both = self.data.total(partial(_evaluate, self.observation, self.barrier, beta, extras, value, True))
        return both[:, 0], both[:, 1:]

    def expand(self, beta: Array, extras: Array, basis: Array) -> tuple[float, Array, Array]:
        """At one point: the value, the gradient, and minus the Hessian in the coordinates of `basis`."""
        size, count = len(beta), len(extras)
        stencil = extras * np.exp(10 * STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)]))
        both, curvature = self._expansion(np.tile(beta, (len(stencil), 1)), stencil, basis)
        columns = (both[1 + count :, 1:] - both[1 : 1 + count, 1:]) / (20 * STEP)
        hessian = np.empty((size + count,) * 2)
        hessian[:size, :size], hessian[size:, size:] = curvature, columns[:, size:]
        hessian[size:, :size] = columns[:, :size] @ basis
        hessian[:size, size:] = hessian[size:, :size].T
        return both[0, 0], both[0, 1:], hessian

    def _expansion(self, beta: Array, extras: Array, basis: Array) -> tuple[Array, Array]:
        observation, barrier = self.observation, self.barrier

        def both(rows: Rows) -> tuple[Array, Array]:
            weigh = partial(_curvature, observation, barrier, beta[:1], extras[:1])
            return _evaluate(observation, barrier, beta, extras, True, True, rows), weighted_gram(
                rows.distinct, weigh, basis
            )

        return self.data.total(both)


def weighted_gram(rows: Rows, weigh: Callable[[Rows], Array], basis: Array) -> Array:
    """Σ weight z zᵀ over the rows z = basisᵀ x. Changing the basis first keeps the digits of a bad design."""

    def of(span: slice) -> Array:
        block = rows[span]
        weights = np.ravel(weigh(block)) * (1.0 if block.repeats is None else block.repeats)
        rotated = basis.T @ block.X.T
        return (rotated * weights) @ rotated.T

    size = max(2 * parallel.BLOCK_CELLS // max(len(basis), 8), 4 * len(basis))
    return parallel.total(of, parallel.spans(len(rows), size))


def _evaluate(
    observation: Observation, barrier: float, beta: Array, extras: Array, value: bool, gradient: bool, rows: Rows
) -> Array:
    """(m, 1) with the value, or (m, 1 + p + e) with the gradient too."""
    size, count = beta.shape[1], extras.shape[1]
    width = 1 + gradient * (size + count)
    nudges = np.exp(STEP * np.eye(count))

    def with_extras(term: Callable[[Any], Array], block: Rows, some: slice) -> Array:
        found = np.zeros((some.stop - some.start, width))
        if value:
            found[:, 0] = term(observation.parameters(block, extras[some]))
        for i, nudge in enumerate(nudges if gradient else ()):
            up, down = (term(observation.parameters(block, extras[some] * step)) for step in (nudge, 1 / nudge))
            found[:, 1 + size + i] = (up - down) / (2 * STEP)
        return found

    def kernel(block: Rows, some: slice) -> Array:
        eta = block.predictor(beta[some])
        stable = observation.stable(eta)
        found = with_extras(partial(observation.kernel_sum, block, stable), block, some)
        slacks = [eta - end for end in observation.ends if barrier and np.isfinite(end)]
        found[:, 0] += sum(barrier * block.total(np.log(np.abs(slack))) for slack in slacks)
        if gradient:
            score = observation.score(block, eta, stable, observation.parameters(block, extras[some]))
            for slack in slacks:
                score = score + barrier / slack
            found[:, 1 : 1 + size] = (score if block.repeats is None else score * block.repeats) @ block.X
        return found

    def constant(block: Rows, some: slice) -> Array:
        return with_extras(lambda parameters: block.total(observation.constant(block, parameters)), block, some)

    total = _sum_blocks(kernel, rows.distinct, len(beta))
    if count or value:
        total += _sum_blocks(constant, rows.responses, len(beta) if count else 1)
    return total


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


def _curvature(observation: Observation, barrier: float, beta: Array, extras: Array, rows: Rows) -> Array:
    """Minus the second derivative by each row's predictor, from differences of its score."""
    eta, parameters = rows.predictor(beta), observation.parameters(rows, extras)
    step = 1e-5 * parameters.get("sigma", 1.0) / np.abs(observation.slope(eta, observation.stable(eta)))
    if not observation.is_identity:
        step = np.minimum(step, 1e-3 * np.maximum(np.abs(eta), 1))
    step = np.maximum(step, 1e-15 * np.abs(eta))
    up, down = eta + step, eta - step
    fall = observation.score(rows, down, observation.stable(down), parameters)
    curvature = (fall - observation.score(rows, up, observation.stable(up), parameters)) / (up - down)
    return curvature + sum(barrier / (eta - end) ** 2 for end in observation.ends if barrier and np.isfinite(end))


class LinearLikelihood(Likelihood):
    """The Gaussian linear model's, from its summary: no pass over the rows."""

    def _parts(self, beta: Array, extras: Array) -> tuple[linalg.Summary, Array, Array, Array]:
        summary = self.data.gaussian_summary
        factor = summary.factor()
        sigma = extras if extras.size else np.ones((len(beta), 1))
        return summary, factor[:, :-1], (factor[:, -1] - beta @ factor[:, :-1].T) / sigma, sigma

    def value(self, beta: Array, extras: Array) -> Array:
        return self.gradient(beta, extras)[0]

    def gradient(self, beta: Array, extras: Array, *, value: bool = True) -> tuple[Array, Array]:
        summary, design, residuals, sigma = self._parts(beta, extras)
        squares = np.vecdot(residuals, residuals)
        total = (summary.log_precision - squares - summary.count * LOG_2PI) / 2 - summary.count * np.log(sigma[:, 0])
        gradient = residuals @ design / sigma
        return total, np.column_stack([gradient, squares - summary.count]) if extras.size else gradient

    def _expansion(self, beta: Array, extras: Array, basis: Array) -> tuple[Array, Array]:
        _, design, _, sigma = self._parts(beta, extras)
        rotated = design @ basis / sigma[0]
        return np.column_stack(self.gradient(beta, extras)), rotated.T @ rotated
