"""Unknowns whose conditional distribution is a Beta, a Gamma or a Dirichlet, whatever likelihood made it so.

Each has a log density whose slope, times a known function of x, is a straight line in another. So the gradient at two
points gives the parameters of all entries at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special, stats

from bayeslm.analytic.pairs import simplex_mode
from bayeslm.numerics import Array, expit
from bayeslm.solver.standard import StandardArray

# The parameters of each entry, given each of m points; a method's `x` is (m, r, entries) and its result (m, r).
type Parameters = tuple[Array, ...]

PROBE_RATIO = 2.0
POWERS = (1, -1, -2)  # of a rate or precision, a variance, and an sd
FARTHEST = 15.0  # on a log scale from the typical value; further out, a spelling such as 1 − (1 − p) loses its digits
NEAREST_END = 1e-9
EPSILON = float(np.finfo(float).eps)


class PairFit(NamedTuple):
    parameters: Parameters
    rounding: Array  # (m,): the error that their rounding leaves in a log density


@dataclass(frozen=True, eq=False)
class Pair(ABC):
    entries: Array
    reference: Array  # near where the mass is

    @abstractmethod
    def probes(self) -> Array:
        """Two values (2, entries)."""

    @abstractmethod
    def _line(self, x: Array) -> tuple[Array, Array]:
        """f(x) and t(x), for which f times the slope of the log density is linear in t."""

    @abstractmethod
    def _parameters(self, intercept: Array, slope: Array) -> Parameters: ...

    def fit(self, gradients: Array) -> PairFit:
        """From the gradients (m, 2, entries) at the probes."""
        factor, t = self._line(self.probes())
        low, high = np.moveaxis(gradients * factor, 1, 0)
        slope = (high - low) / (t[1] - t[0])
        parameters = self._parameters(low - slope * t[0], slope)
        # Each shape has an absolute error, and its logarithm enters the normalising constant.
        smallest = np.minimum(np.abs(self._least_shape(parameters)), 1)
        return PairFit(parameters, 4 * EPSILON * ((1 + np.abs(low) + np.abs(high)) / smallest).sum(axis=1))

    def _least_shape(self, parameters: Parameters) -> Array:
        return parameters[0]

    def adapted(self, parameters: Parameters) -> Self:
        """With its reference moved to where these parameters (1, entries) have their mass, if that helps."""
        return self

    @abstractmethod
    def displaced(self, parameters: Parameters, z: Array) -> Array:
        """The values that lie about z (m, r, entries) sds from the typical one."""

    @abstractmethod
    def log_density(self, parameters: Parameters, x: Array) -> Array: ...

    @abstractmethod
    def draw(self, parameters: Parameters, count: int, rng: np.random.Generator) -> Array:
        """(m, count, entries)"""

    @abstractmethod
    def mode(self, parameters: Parameters) -> Array:
        """(m, entries); nan if the density is flat or unbounded."""

    @abstractmethod
    def marginals(self, parameters: Parameters) -> StandardArray: ...


def _each_draw(parameters: Parameters) -> list[Array]:
    return [values[:, None] for values in parameters]


def _size(parameters: Parameters, count: int) -> tuple[int, int, int]:
    return len(parameters[0]), count, parameters[0].shape[1]


class BetaPair(Pair):
    def probes(self) -> Array:
        return np.outer([0.25, 0.75], np.ones(len(self.entries)))

    def _line(self, x: Array) -> tuple[Array, Array]:
        return x * (1 - x), x

    def _parameters(self, intercept: Array, slope: Array) -> Parameters:
        return intercept + 1, 1 - slope - intercept

    def _least_shape(self, parameters: Parameters) -> Array:
        return np.minimum(*parameters)

    def displaced(self, parameters: Parameters, z: Array) -> Array:
        a, b = _each_draw(parameters)
        log_odds = np.log(a / b) + (z * np.sqrt(1 / a + 1 / b)).clip(-FARTHEST, FARTHEST)
        return expit(log_odds).clip(max=1 - NEAREST_END)

    def log_density(self, parameters: Parameters, x: Array) -> Array:
        a, b = _each_draw(parameters)
        return ((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)).sum(axis=2)

    def draw(self, parameters: Parameters, count: int, rng: np.random.Generator) -> Array:
        a, b = _each_draw(parameters)
        return rng.beta(a, b, size=_size(parameters, count))

    def mode(self, parameters: Parameters) -> Array:
        return _simplex_mode(np.stack(parameters, axis=-1))[..., 0]

    def marginals(self, parameters: Parameters) -> StandardArray:
        return StandardArray(stats.beta, parameters)


@dataclass(frozen=True, eq=False)
class GammaPair(Pair):
    """x ** power is Gamma(shape, rate)."""

    power: int = 1

    def probes(self) -> Array:
        return np.outer([1 / PROBE_RATIO, PROBE_RATIO], self.reference)

    def _line(self, x: Array) -> tuple[Array, Array]:
        return x, x**self.power

    def _parameters(self, intercept: Array, slope: Array) -> Parameters:
        return (intercept + 1) / self.power, -slope / self.power

    def adapted(self, parameters: Parameters) -> Self:
        typical = (np.fmax(parameters[0][0], 1) / parameters[1][0]) ** (1 / self.power)
        return replace(self, reference=np.where(np.isfinite(typical) & (typical > 0), typical, self.reference))

    def displaced(self, parameters: Parameters, z: Array) -> Array:
        shape, rate = _each_draw(parameters)
        return (shape / rate * np.exp((z / np.sqrt(shape)).clip(-FARTHEST, FARTHEST))) ** (1 / self.power)

    def log_density(self, parameters: Parameters, x: Array) -> Array:
        shape, rate = _each_draw(parameters)
        scaled = rate * x**self.power
        return (shape * np.log(scaled) - scaled - special.gammaln(shape) + np.log(abs(self.power) / x)).sum(axis=2)

    def draw(self, parameters: Parameters, count: int, rng: np.random.Generator) -> Array:
        shape, rate = _each_draw(parameters)
        return rng.gamma(shape, 1 / rate, size=_size(parameters, count)) ** (1 / self.power)

    def mode(self, parameters: Parameters) -> Array:
        excess = _excess(parameters[0], 1 / self.power)
        return np.where(excess >= 0, (excess / parameters[1]) ** (1 / self.power), np.nan)

    def marginals(self, parameters: Parameters) -> StandardArray:
        shape, rate = parameters
        scale, zeros = rate ** (-1 / self.power), np.zeros(shape.shape)
        if self.power == -2:
            return StandardArray(stats.gengamma, (shape, zeros - 2, zeros, scale))
        return StandardArray(stats.gamma if self.power == 1 else stats.invgamma, (shape, zeros, scale))


def power_of(scaled_slopes: Array, ratio: float) -> Array:
    """The power that suits each entry, from x times the slope (3, entries) at values in the given ratio."""
    lower, upper = np.diff(scaled_slopes, axis=0)
    estimate = np.nan_to_num(np.log(upper / lower) / np.log(ratio), nan=1, posinf=1, neginf=1)
    return np.array(POWERS)[np.abs(estimate[:, None] - POWERS).argmin(axis=1)]


@dataclass(frozen=True, eq=False)
class DirichletPair(Pair):
    """Each run of `length` entries sums to one."""

    length: int

    def _rows(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], -1, self.length)

    def _normalised(self, values: Array) -> Array:
        return (self._rows(values) / self._rows(values).sum(axis=-1, keepdims=True)).reshape(values.shape)

    def probes(self) -> Array:
        even = np.full(len(self.entries), 1 / self.length)
        return np.array([even, (even + (np.arange(len(even)) % self.length == 0)) / 2])

    def _line(self, x: Array) -> tuple[Array, Array]:
        return x, x  # the line is level, unless the model divides by the sum

    def _parameters(self, intercept: Array, slope: Array) -> Parameters:
        return (intercept + 1,)

    def displaced(self, parameters: Parameters, z: Array) -> Array:
        (a,) = _each_draw(parameters)
        return self._normalised(a * np.exp((z / np.sqrt(a)).clip(-FARTHEST / 2, FARTHEST / 2)))

    def log_density(self, parameters: Parameters, x: Array) -> Array:
        (a,) = _each_draw(parameters)
        totals = special.gammaln(self._rows(a).sum(axis=-1)).sum(axis=2)
        return totals + ((a - 1) * np.log(x) - special.gammaln(a)).sum(axis=2)

    def draw(self, parameters: Parameters, count: int, rng: np.random.Generator) -> Array:
        (a,), size = _each_draw(parameters), _size(parameters, count)
        logs = np.log(rng.gamma(a + 1, size=size)) - rng.exponential(size=size) / a  # a small shape would underflow
        return special.softmax(self._rows(logs), axis=-1).reshape(size)

    def mode(self, parameters: Parameters) -> Array:
        return _simplex_mode(self._rows(parameters[0])).reshape(parameters[0].shape)

    def marginals(self, parameters: Parameters) -> StandardArray:
        rows = self._rows(parameters[0])
        return StandardArray(
            stats.beta, (parameters[0], (rows.sum(axis=-1, keepdims=True) - rows).reshape(len(rows), -1))
        )


def _excess(shapes: Array, over: float) -> Array:
    """Zero where only the rounding of the probes keeps it from that."""
    return np.where(np.abs(shapes - over) < NEAREST_END, 0, shapes - over)


def _simplex_mode(a: Array) -> Array:
    return simplex_mode(1 + _excess(a, 1))
