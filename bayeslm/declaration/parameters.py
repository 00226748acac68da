"""Named parameters, and the one place that knows where each lies in the flat vector."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeslm.declaration.names import variable_name
from bayeslm.distributions import ParameterPrior
from bayeslm.numerics import Array
from bayeslm.numerics.domains import REAL, Domain

type Shape = tuple[int, ...]
type Labels = Sequence[Hashable] | None  # of one axis; None if it has only positions


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array of unknowns. `entries` are the names of its scalars, in C order, as summaries show them."""

    name: str
    entries: list[str]
    shape: Shape = ()
    labels: Sequence[Labels] = ()
    dims: tuple[str, ...] = ()
    domain: Domain = REAL
    prior: ParameterPrior | None = None  # a term's coefficients have none of their own: the term has it
    latent: bool = False  # whether summaries leave it out, as they do the effects of single levels
    as_scalars: bool = False  # whether each entry is a variable of its own in PyMC and ArviZ

    @classmethod
    def scalar(cls, name: str) -> Self:
        return cls(name, [name])

    @classmethod
    def vector(cls, name: str, dim: str, labels: Sequence[str], entries: Sequence[str] | None = None) -> Self:
        entries = [f"{name}[{label}]" for label in labels] if entries is None else entries
        return cls(name, list(entries), (len(labels),), (labels,), (dim,))

    @classmethod
    def array(cls, name: str, shape: Shape, labels: Sequence[Labels]) -> Self:
        axes = [range(length) if axis is None else axis for length, axis in zip(shape, labels)]
        entries = [f"{name}[{', '.join(map(str, index))}]" for index in itertools.product(*axes)]
        return cls(name, entries if shape else [name], shape, labels)

    @property
    def size(self) -> int:
        return len(self.entries)

    @property
    def given_prior(self) -> ParameterPrior:
        assert self.prior is not None, f"{self.name} has no prior of its own"
        return self.prior

    def with_prior(self, prior: ParameterPrior) -> Self:
        return replace(self, prior=prior, domain=prior.domain(self.size))


class Layout:
    """Parameters end to end. Values travel as rows `theta` (m, size), and only a layout slices or transforms them.

    >>> layout = Layout([Parameter.vector("b", "coef", ["x", "z"]), Parameter.scalar("sigma")])
    >>> layout.names, layout.take(np.array([[1, 2, 3]]), layout["sigma"]).tolist()
    (['b[x]', 'b[z]', 'sigma'], [[3]])
    """

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.size = 0
        self._places: dict[str, slice] = {}
        for parameter in self:
            self._places[parameter.name] = slice(self.size, self.size + parameter.size)
            self.size += parameter.size

    @classmethod
    def of_axes(cls, axes: Mapping[str, tuple[Shape, Sequence[Labels]]]) -> Self:
        return cls(Parameter.array(name, shape, labels) for name, (shape, labels) in axes.items())

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters.values())

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[name]

    @cached_property
    def names(self) -> list[str]:
        return [entry for parameter in self for entry in parameter.entries]

    @cached_property
    def owner(self) -> dict[str, tuple[str, int]]:
        """Each scalar's parameter, and its position in it."""
        return {entry: (parameter.name, i) for parameter in self for i, entry in enumerate(parameter.entries)}

    @cached_property
    def population(self) -> "Layout":
        """The parameters that summaries show."""
        return Layout(parameter for parameter in self if not parameter.latent)

    @cached_property
    def variables(self) -> "Layout":
        """The same vector as the variables of PyMC and ArviZ, under names that they can store."""
        found: list[Parameter] = []
        for parameter in self:
            if parameter.as_scalars:
                found += [Parameter(variable_name(entry), [entry]) for entry in parameter.entries]
            elif parameter.size:
                found.append(replace(parameter, name=variable_name(parameter.name)))
        return Layout(found)

    @property
    def coords(self) -> dict[str, list[Hashable]]:
        return {dim: list(axis) for each in self for dim, axis in zip(each.dims, each.labels) if axis is not None}

    @property
    def bounds(self) -> Array:
        """The lowest and the highest value of each scalar, (2, size)."""
        ends = np.empty((2, self.size))
        for parameter in self:
            ends[0, self.place(parameter)], ends[1, self.place(parameter)] = parameter.domain.bounds
        return ends

    def place(self, *parameters: Parameter) -> slice | Array:
        """Where some parameters lie: a slice if they are neighbours, so that taking them copies nothing."""
        if len(parameters) == 1:
            return self._places[parameters[0].name]
        places = [self._places[parameter.name] for parameter in parameters]
        if all(first.stop == second.start for first, second in itertools.pairwise(places)):
            return slice(places[0].start, places[-1].stop) if places else slice(0)
        return np.concatenate([np.arange(place.start, place.stop) for place in places])

    def positions(self, *parameters: Parameter) -> Array:
        return np.arange(self.size)[self.place(*parameters)]

    def take(self, theta: Array, *parameters: Parameter) -> Array:
        """(..., size) -> (..., their entries)"""
        return theta[..., self.place(*parameters)]

    def put(self, theta: Array, values: Array, *parameters: Parameter) -> None:
        theta[..., self.place(*parameters)] = values

    def split(self, theta: Array) -> dict[str, Array]:
        """(..., size) -> each parameter in its own shape, (..., *shape)"""
        return {each.name: self.take(theta, each).reshape((*theta.shape[:-1], *each.shape)) for each in self}

    def join(self, values: Mapping[str, Array], leading: Shape = ()) -> Array:
        """The inverse of `split`, for values whose first axes have the shape `leading`."""
        return np.concatenate([np.reshape(values[each.name], (*leading, each.size)) for each in self], axis=-1)

    @cached_property
    def _coordinate_places(self) -> list[slice]:
        ends = itertools.accumulate((each.size - each.domain.constraints for each in self), initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def constrain(self, u: Array) -> tuple[Array, Array]:
        """Rows theta from unconstrained coordinates (m, d), and the log Jacobian (m,) of that map."""
        theta, log_jacobian = np.empty((len(u), self.size)), np.zeros(len(u))
        for parameter, place in zip(self, self._coordinate_places):
            theta[:, self._places[parameter.name]], log_volume = parameter.domain.from_coordinates(u[:, place])
            log_jacobian += log_volume
        return theta, log_jacobian

    def unconstrain(self, theta: Array) -> Array:
        return np.hstack([each.domain.to_coordinates(self.take(theta, each)) for each in self])
