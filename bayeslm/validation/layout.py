"""Variables of any shape as named scalars, and anyone's draws matched to those names."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayeslm.errors import DataError, ModelError, listing, suggestion
from bayeslm.numerics import Array
from bayeslm.results.export import read_netcdf
from bayeslm.spec import Spec
from bayeslm.spec.names import variable_name


class Slot(NamedTuple):
    shape: tuple[int, ...]
    labels: Sequence[Sequence[Any] | None]  # of each axis
    names: list[str]  # of its scalars, in C order

    @classmethod
    def of(cls, name: str, shape: tuple[int, ...], labels: Sequence[Sequence[Any] | None]) -> "Slot":
        axes = [range(length) if axis is None else axis for length, axis in zip(shape, labels)]
        names = [f"{name}[{', '.join(map(str, index))}]" for index in itertools.product(*axes)]
        return cls(shape, labels, names if shape else [name])


@dataclass(frozen=True)
class Layout:
    slots: dict[str, Slot]

    @classmethod
    def of_spec(cls, spec: Spec) -> Self:
        return cls(
            {
                name: Slot((len(labels),) if dim else (), [labels] if dim else [], spec.names[place])
                for name, place, dim, labels in spec.variables
            }
        )

    @classmethod
    def of_shapes(cls, shapes: Mapping[str, tuple[tuple[int, ...], Sequence[Any]]]) -> Self:
        return cls({name: Slot.of(name, *entry) for name, entry in shapes.items()})

    @cached_property
    def owner(self) -> dict[str, tuple[str, int]]:
        """Each scalar's variable, and its position in it."""
        return {scalar: (name, i) for name, slot in self.slots.items() for i, scalar in enumerate(slot.names)}

    def slot(self, key: Any) -> Slot:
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
            labels = [
                None if slot.labels in ([], [None]) else list(map(str, slot.labels[0] or ())) for slot in (ours, theirs)
            ]
            if len(ours.names) != len(theirs.names) or (labels[0] and labels[1] and set(labels[0]) != set(labels[1])):
                raise ModelError(f"The claim has {listing(theirs.names)}, but the model has {listing(ours.names)}.")
            names += (
                [ours.names[labels[0].index(label)] for label in labels[1]] if labels[0] and labels[1] else ours.names
            )
        return names

    def variables(self, names: Sequence[str], values: Array) -> dict[str, Array]:
        """Rows of scalars (m, k) as the variables (m, ...) that they fill."""
        column = {name: i for i, name in enumerate(names)}
        whole = {name: slot for name, slot in self.slots.items() if all(scalar in column for scalar in slot.names)}
        return {
            name: values[:, [column[s] for s in slot.names]].reshape(len(values), *slot.shape)
            for name, slot in whole.items()
        }


@dataclass(frozen=True)
class Draws:
    arrays: dict[str, Array]  # (chain, draw, ...)
    labels: dict[str, list[Any]]  # for each variable and each further axis, its labels or None
    divergences: int
    tree: Any

    @classmethod
    def of(cls, samples: Any) -> Self:
        """From a DataTree, a Dataset, a netCDF path or a dict of arrays."""
        tree = read_netcdf(samples) if isinstance(samples, str | os.PathLike) else samples
        divergences, group = 0, tree
        if hasattr(tree, "children"):
            if tree.children and "posterior" not in tree.children:
                raise DataError(f"The samples have no posterior group, only {listing(tree.children)}.")
            stats = tree.children.get("sample_stats", {})
            divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
            group = tree.children.get("posterior", tree).to_dataset()
        if not isinstance(group, Mapping) or not len(group):
            raise DataError(
                "samples must be a DataTree, a netCDF path or a dict of (chain, draw, ...) arrays; got "
                f"{type(samples).__name__}."
            )
        arrays: dict[str, Array] = {}
        labels = {}
        for name, values in group.items():
            if {"chain", "draw"} <= set(getattr(values, "dims", ())):
                values = values.transpose("chain", "draw", ...)
                labels[str(name)] = [_labels(values, dim) for dim in values.dims[2:]]
            array = np.asarray(values)
            if (
                array.ndim < 2
                or array.dtype.kind not in "fiub"
                or array.shape[:2] != next(iter(arrays.values()), array).shape[:2]
            ):
                raise DataError(
                    f"The draws of {name!r} have shape {array.shape} and type {array.dtype}, but must be "
                    "numbers of shape "
                    "(chain, draw, ...), with the same chains and draws for every variable."
                )
            arrays[str(name)] = array
            labels.setdefault(str(name), [None] * (array.ndim - 2))
        return cls(arrays, labels, divergences, tree if hasattr(tree, "children") else _as_tree(arrays, labels))

    @property
    def layout(self) -> Layout:
        return Layout.of_shapes({name: (array.shape[2:], self.labels[name]) for name, array in self.arrays.items()})

    def has(self, layout: Layout, name: str) -> bool:
        return layout.owner[name][0] in self.arrays or name in self.arrays

    def scalars(self, layout: Layout, names: Iterable[str]) -> Array:
        """(chain, draw, k). A coefficient may also come as a variable of its own, as Bambi gives it."""
        matched: dict[str, Array] = {}
        columns = []
        for name in names:
            variable, position = layout.owner[name]
            if not self.has(layout, name):
                raise DataError(
                    f"The draws have no {variable!r}.{suggestion(variable, self.arrays)} They hold "
                    f"{listing(self.arrays)}."
                )
            if variable not in self.arrays:
                columns.append(self._matched(name, Slot((), [], [name]))[:, :, 0])
                continue
            if variable not in matched:
                matched[variable] = self._matched(variable, layout.slots[variable])
            columns.append(matched[variable][:, :, position])
        return np.stack(columns, axis=2).astype(float)

    def _matched(self, name: str, slot: Slot) -> Array:
        array = self.arrays[name]
        for axis, (theirs, ours) in enumerate(zip(self.labels[name], slot.labels)):
            if theirs is not None and ours is not None:
                theirs, ours = list(map(str, theirs)), list(map(str, ours))
                if sorted(theirs) != sorted(ours):
                    raise DataError(
                        f"The draws of {name!r} have the labels {listing(theirs)}, but the model has {listing(ours)}."
                    )
                position = {label: i for i, label in enumerate(theirs)}
                array = array.take([position[label] for label in ours], axis=axis + 2) if theirs != ours else array
        if array.shape[2:] != slot.shape and not math.prod(array.shape[2:]) == math.prod(slot.shape) == 1:
            raise DataError(
                f"The draws of {name!r} have shape {array.shape}, but must be (chain, draw) + "
                f"{slot.shape}: {listing(slot.names)}."
            )
        return array.reshape(*array.shape[:2], -1)


def _as_tree(arrays: Mapping[str, Array], labels: Mapping[str, list[Any]]) -> Any:
    import xarray as xr

    variables = {}
    coords: dict[str, list[Any]] = {}
    for name, array in arrays.items():
        dims = [variable_name(f"{name}_dim_{axis}") for axis in range(array.ndim - 2)]
        variables[variable_name(name)] = ["chain", "draw", *dims], array
        coords |= {dim: axis for dim, axis in zip(dims, labels[name]) if axis is not None}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def _labels(values: Any, dim: Any) -> list[Any] | None:
    """An axis's labels, unless they are only its positions."""
    labels = values[dim].to_numpy().tolist()
    return None if labels == list(range(len(labels))) else labels
