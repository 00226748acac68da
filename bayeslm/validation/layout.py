"""Variables of any shape as named scalars, and the matching of one set of labels to another."""

import itertools
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayeslm.declaration import Declaration
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array

type Shape = tuple[int, ...]
type Labels = Sequence[Hashable] | None  # of one axis; None if it has only positions
type Key = str | tuple[str, ...]  # of a claim


class Slot(NamedTuple):
    """The scalars that make up one variable, or that one key of a claim stands for."""

    shape: Shape
    labels: Sequence[Labels]
    names: list[str]  # in C order

    @classmethod
    def of(cls, name: str, shape: Shape, labels: Sequence[Labels]) -> "Slot":
        axes = [range(length) if axis is None else axis for length, axis in zip(shape, labels)]
        names = [f"{name}[{', '.join(map(str, index))}]" for index in itertools.product(*axes)]
        return cls(shape, labels, names if shape else [name])


def label_order(given: Labels, wanted: Labels, length: int) -> list[int] | None:
    """Where each wanted label is among the given ones, or None if they do not match.

    Equal labels match by label. Otherwise labels that count from 0, or from 1 as Stan's do, are positions.
    """
    if given is None:
        return list(range(length))
    if wanted is not None and sorted(map(str, given)) == sorted(map(str, wanted)):
        if list(given) == list(wanted):  # which may hold a label twice
            return list(range(length))
        position = {str(label): i for i, label in enumerate(given)}
        return [position[str(label)] for label in wanted]
    if len(given) != length:
        return None
    if all(isinstance(label, numbers.Integral) for label in given):
        counted = np.array(given)
        if counted.min() in (0, 1) and np.all(np.diff(np.sort(counted)) == 1):
            return np.argsort(counted).tolist()
    return list(range(length)) if wanted is None else None


@dataclass(frozen=True)
class Layout:
    slots: dict[str, Slot]

    @classmethod
    def of_declaration(cls, declaration: Declaration) -> Self:
        return cls(
            {
                name: Slot((len(labels),) if dim else (), [labels] if dim else [], declaration.names[place])
                for name, place, dim, labels in declaration.variables
            }
        )

    @classmethod
    def of_axes(cls, axes: Mapping[str, tuple[Shape, Sequence[Labels]]]) -> Self:
        return cls({name: Slot.of(name, shape, labels) for name, (shape, labels) in axes.items()})

    @cached_property
    def owner(self) -> dict[str, tuple[str, int]]:
        """Each scalar's variable, and its position in it."""
        return {scalar: (name, i) for name, slot in self.slots.items() for i, scalar in enumerate(slot.names)}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """Of every variable and every scalar."""
        return dict.fromkeys(self.owner, ()) | {name: slot.shape for name, slot in self.slots.items()}

    def scalars(self, variables: Sequence[str]) -> list[str]:
        return [name for variable in variables for name in self.slots[variable].names]

    def slot(self, key: Key) -> Slot:
        """The scalars that a claim's key stands for: a variable, one of its entries, or a tuple of those."""
        if isinstance(key, tuple):
            names = [name for part in key for name in self.slot(part).names]
            return Slot((len(names),), [None], names)
        if key in self.slots:
            return self.slots[key]
        if key in self.owner:
            return Slot((), [], [key])
        entries = [name for name in self.owner if name not in self.slots]
        raise ModelError(
            f"The claim names {key!r}, which is no variable here.{suggestion(key, [*self.slots, *entries])} "
            f"The variables are {listing(self.slots)}"
            + (f", with the entries {listing(entries, 10)}." if entries else ".")
        )

    def translate(self, other: "Layout") -> list[str]:
        """What the other layout's scalars are called here: by label where both have labels, else by position."""
        names = []
        for variable, theirs in other.slots.items():
            if variable not in self.slots and all(name in self.owner for name in theirs.names):
                names += theirs.names
                continue
            ours = self.slot(variable)
            given, wanted = (slot.labels[0] if len(slot.shape) == 1 else None for slot in (ours, theirs))
            order = label_order(given, wanted, len(theirs.names))
            if order is None or len(ours.names) != len(theirs.names):
                raise ModelError(f"The claim has {listing(theirs.names)}, but the model has {listing(ours.names)}.")
            names += [ours.names[i] for i in order]
        return names

    def variables(self, names: Sequence[str], values: Array) -> dict[str, Array]:
        """Rows of scalars (m, k) as the variables (m, ...) that they fill."""
        column = {name: i for i, name in enumerate(names)}
        whole = {name: slot for name, slot in self.slots.items() if all(scalar in column for scalar in slot.names)}
        return {
            name: values[:, [column[s] for s in slot.names]].reshape(len(values), *slot.shape)
            for name, slot in whole.items()
        }

    def rows(self, names: Sequence[str], variables: Mapping[str, Array]) -> Array:
        """The inverse of `variables`."""
        flat = {name: values.reshape(len(values), len(self.slots[name].names)) for name, values in variables.items()}
        return np.column_stack(
            [flat[variable][:, position] for variable, position in map(self.owner.__getitem__, names)]
        )
