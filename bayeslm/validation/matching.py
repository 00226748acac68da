"""The matching of one set of names and labels to another."""

import numbers
from collections.abc import Mapping, Sequence

import numpy as np

from bayeslm.declaration import Layout, Parameter
from bayeslm.declaration.parameters import Labels, Shape
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array

type Key = str | tuple[str, ...]  # of a claim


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


def expected_shapes(layout: Layout) -> dict[str, Shape]:
    """Of every variable and every scalar."""
    return dict.fromkeys(layout.owner, ()) | {parameter.name: parameter.shape for parameter in layout}


def scalars_of(layout: Layout, variables: Sequence[str]) -> list[str]:
    return [name for variable in variables for name in layout[variable].entries]


def slot_of(layout: Layout, key: Key) -> Parameter:
    """The scalars that a claim's key stands for: a variable, one of its entries, or a tuple of those."""
    if isinstance(key, tuple):
        names = [name for part in key for name in slot_of(layout, part).entries]
        return Parameter(str(key), names, (len(names),), [None])
    if key in layout.parameters:
        return layout.parameters[key]
    if key in layout.owner:
        return Parameter.scalar(key)
    entries = [name for name in layout.owner if name not in layout.parameters]
    raise ModelError(
        f"The claim names {key!r}, which is no variable here.{suggestion(key, [*layout.parameters, *entries])} "
        f"The variables are {listing(layout.parameters)}"
        + (f", with the entries {listing(entries, 10)}." if entries else ".")
    )


def translate(layout: Layout, other: Layout) -> list[str]:
    """What the other layout's scalars are called here: by label where both have labels, else by position."""
    names: list[str] = []
    for variable, theirs in other.parameters.items():
        if variable not in layout.parameters and all(name in layout.owner for name in theirs.entries):
            names += theirs.entries
            continue
        ours = slot_of(layout, variable)
        given, wanted = (slot.labels[0] if len(slot.shape) == 1 else None for slot in (ours, theirs))
        order = label_order(given, wanted, len(theirs.entries))
        if order is None or len(ours.entries) != len(theirs.entries):
            raise ModelError(f"The claim has {listing(theirs.entries)}, but the model has {listing(ours.entries)}.")
        names += [ours.entries[i] for i in order]
    return names


def variables_from(layout: Layout, names: Sequence[str], values: Array) -> dict[str, Array]:
    """Rows of named scalars (m, k) as the variables (m, ...) that they fill."""
    column = {name: i for i, name in enumerate(names)}
    whole = Layout(each for each in layout if all(entry in column for entry in each.entries))
    return whole.split(values[:, [column[name] for name in whole.names]])


def rows_from(layout: Layout, names: Sequence[str], variables: Mapping[str, Array]) -> Array:
    """The inverse of `variables_from`."""
    given = Layout(layout[name] for name in variables)
    column = {name: i for i, name in enumerate(given.names)}
    return given.join(variables, (len(next(iter(variables.values()))),))[:, [column[name] for name in names]]
