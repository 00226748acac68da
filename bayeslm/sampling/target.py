"""A posterior density in unbounded coordinates: all that the optimiser and the samplers know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslm.declaration import Declaration
from bayeslm.distributions.correlation import from_partial, to_partial
from bayeslm.numerics import Array
from bayeslm.prepare.basis import Basis, extra_start

LOG_WIDTH = 1.5  # about the sd of the log of a parameter under the usual priors on positive numbers


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """Points are rows u (m, d). Without the `jacobian`, the maximum is the mode in the named parameters."""

    declaration: Declaration
    basis: Basis
    jacobian: bool = True
    softness: float = 0.0  # rounds off kinks and boundaries, so that Newton's method can approach them

    @abstractmethod
    def log_density(self, u: Array) -> Array:
        """(m,), with all constants; −inf where the density is zero."""

    @abstractmethod
    def named(self, u: Array, rng: np.random.Generator) -> Array:
        """Rows theta. Whatever the target integrates out is drawn given u."""

    @abstractmethod
    def unbounded(self, theta: Array) -> Array: ...

    @abstractmethod
    def starts(self) -> Array:
        """Points from which to climb."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly the row densities that one evaluation is worth."""

    smooth = True  # whether Newton's method needs no `softness`

    def at_mode(self, u: Array) -> Array:
        return self.named(u[None], np.random.default_rng(0))[0]

    def logarithmic(self, size: int) -> Array:
        """Which coordinates are logs, in which a long step is never sensible."""
        return np.ones(size, dtype=bool)

    def axes(self, size: int) -> Array:
        """How each named parameter (row) depends on the coordinates, up to a monotone map."""
        return np.eye(size)

    def prior_shape(self) -> tuple[Array, Array]:
        """A rough centre (d,) and precision (d, d) of the prior, in these coordinates."""
        start = self.starts()[0]
        return start, np.eye(len(start)) / LOG_WIDTH**2

    def other_starts(self, mode: Array, covariance: Array, rng: np.random.Generator) -> Array:
        """Many places where another mode may hide. Only those high up and beyond a valley are followed."""
        return np.empty((0, len(mode)))

    def rival_starts(self, mode: Array, covariance: Array) -> Array:
        """A few places that are always followed. By default, the other peaks along each coordinate."""
        found = []
        for line in along_each(mode, range(len(mode))):
            values = self.log_density(line)
            higher = (values[1:-1] > values[:-2]) & (values[1:-1] > values[2:])
            found += list(line[1:-1][higher & (np.abs(line[1:-1] - mode).max(axis=1) > 0)])
        return np.reshape(found, (-1, len(mode)))

    def gradient(self, u: Array, *, value: bool = True) -> tuple[Array, Array]:
        steps = 1e-4 * np.vstack([np.zeros(u.shape[1]), np.eye(u.shape[1]), -np.eye(u.shape[1])])
        values = self.log_density((u + steps[:, None]).reshape(-1, u.shape[1])).reshape(len(steps), -1)
        up, down = np.split(values[1:], 2)
        return values[0], (up - down).T / 2e-4

    def expand(self, u: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and minus the Hessian at one point."""
        values, gradients = self.gradient(stencil(u))
        return values[0], gradients[0], curvature(gradients)

    @cached_property
    def scales(self) -> "Scales":
        return Scales(self.declaration)


def along_each(point: Array, coordinates: Iterable[int]) -> list[Array]:
    """Lines through a point that scan a log scale over some ten orders of magnitude."""
    return [point + np.outer(np.arange(-12, 12.1, 0.5), np.eye(len(point))[i]) for i in coordinates]


def stencil(u: Array) -> Array:
    return u + 1e-3 * np.vstack([np.zeros(len(u)), np.eye(len(u)), -np.eye(len(u))])


def curvature(gradients: Array) -> Array:
    """Minus the Hessian, from the gradients on a `stencil`."""
    up, down = np.split(gradients[1:], 2)
    return (down - up + (down - up).T) / 4e-3


class Scales:
    """Unbounded coordinates for the extra parameters, the group sds and the correlations."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration, size = declaration, len(declaration.coefficients)
        names = declaration.population[size:]
        self.size = len(names)
        self.domains = {
            i: declaration.priors.others[name].support for i, name in enumerate(names) if not name.startswith("corr(")
        }
        self.blocks = [
            (slice(place.start - size + within.start, place.start - size + within.stop), len(block))
            for group, place in zip(declaration.groups, declaration.scale_places)
            for _, block, within in group.correlations
        ]

    def values(self, u: Array) -> tuple[Array, Array]:
        """The named values (m, size) and the log Jacobian (m,) of those that the priors are stated on."""
        values, log_jacobian = np.empty_like(u), np.zeros(len(u))
        for i, domain in self.domains.items():
            values[:, i] = domain.constrain(u[:, i])
            log_jacobian += domain.log_slope(u[:, i])
        for place, size in self.blocks:
            values[:, place], volume = from_partial(np.tanh(u[:, place]), size)
            log_jacobian += volume - 2 * np.log(np.cosh(u[:, place])).sum(axis=1)
        return self._rebased(values, back=True), log_jacobian

    def _rebased(self, values: Array, *, back: bool) -> Array:
        size = len(self.declaration.coefficients)
        return self.declaration.rebased(np.hstack([np.zeros((len(values), size)), values]), back=back)[:, size:]

    def unbounded(self, values: Array) -> Array:
        return self._free(self._rebased(values, back=False))

    def _free(self, values: Array) -> Array:
        u = np.empty_like(values)
        for i, domain in self.domains.items():
            u[:, i] = domain.free(values[:, i])
        for place, size in self.blocks:
            u[:, place] = np.arctanh(to_partial(values[:, place], size))
        return u

    def start(self) -> Array:
        values = np.zeros(self.size)
        names = self.declaration.population[len(self.declaration.coefficients) :]
        for i in self.domains:
            prior = self.declaration.priors.others[names[i]]
            values[i] = prior.centre / 2 if prior.proper else self.declaration.survey.spread
        extras = extra_start(self.declaration)
        values[: len(extras)] = extras
        return self._free(values[None])[0]
