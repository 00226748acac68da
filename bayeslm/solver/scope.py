"""A part of a model that is independent of the rest, and its division into still smaller ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslm.analytic.integration import Axis
from bayeslm.errors import listing
from bayeslm.numerics import Array

if TYPE_CHECKING:
    from bayeslm.ppl.subgraphs import Subgraph
    from bayeslm.ppl.unknowns import Unknown

MOST_DIVIDED = 2000  # entries; each of the parts is evaluated with the whole graph, so the work grows as their square
TIE_PROBES = 3


@dataclass(frozen=True, eq=False)
class Scope:
    """Some `entries` of a subgraph's points, and the `elements` of its terms that they bear on: all, if None."""

    graph: "Subgraph"
    names: Sequence[str]  # of all the subgraph's entries
    entries: Array
    elements: Array | None = None

    def log_density(self, points: Array) -> tuple[Array, Array]:
        """At points (m, width): the values (m,) and their rounding."""
        return self.graph.log_density(points, self.elements)

    def unknown(self, entry: int) -> "Unknown":
        return self.graph.unknowns[self.graph.owner[entry]]

    @cached_property
    def variables(self) -> list[tuple["Unknown", Array]]:
        """Each variable that takes part, with those of its entries that do."""
        owners = self.graph.owner[self.entries]
        return [(self.graph.unknowns[k], self.entries[owners == k]) for k in np.unique(owners)]

    @cached_property
    def bounds(self) -> Array:
        """(2, width)"""
        return np.hstack([[each.low, each.high] for each in self.graph.unknowns])

    def axis(self, entry: int) -> Axis:
        low, high = self.bounds[:, entry]
        return Axis(low, high, self.graph.start[entry], self.unknown(entry).discrete)

    def simplex(self, entry: int) -> Array:
        """The entries that sum to one with this one, itself included; only itself if there are none."""
        if not (unknown := self.unknown(entry)).simplex:
            return np.array([entry])
        first, length = self.graph.places[self.graph.owner[entry]][0], unknown.shape[-1]
        return first + (entry - first) // length * length + np.arange(length)

    def labels(self, entries: Array) -> list[str]:
        """The entries' names, or a variable's own where all of it is among them."""
        labels = []
        for k in np.unique(self.graph.owner[entries]):
            own = np.sort(entries[self.graph.owner[entries] == k])
            unknown = self.graph.unknowns[k]
            labels += [unknown.name] if len(own) == unknown.size else [self.names[entry] for entry in own]
        return labels

    def listing(self, entries: Array) -> str:
        return listing(self.labels(entries))

    def jittered(self, point: Array, entries: Array, rng: np.random.Generator) -> Array:
        """The point with these entries moved a little, each within its own range."""
        point = point.copy()
        for entry in entries:
            axis = replace(self.axis(entry), start=point[entry])
            if axis.discrete:
                near = np.clip(point[entry] + np.array([-3, -2, -1, 1, 2, 3]), axis.low, axis.high)
                point[entry] = rng.choice(near[near != point[entry]] if axis.low < axis.high else near)
            else:
                point[entry] = axis.value(axis.coordinate(point[entry]) + rng.uniform(-1, 1))
        return point

    def divided(self, rng: np.random.Generator) -> list["Scope"]:
        """The sets of entries that share no element of any term, as those of a vector with a group of rows each."""
        graph, size = self.graph, len(self.entries)
        if self.elements is not None or size > MOST_DIVIDED:
            return [self]
        bears_on = sparse.csr_array((size, graph.element_count), dtype=bool)
        for _ in range(TIE_PROBES):
            point = self.jittered(graph.start, self.entries, rng)
            bears_on += graph.changed(point, self.jittered(point, self.entries, rng) - point)
        bears_on = graph.with_level_terms(bears_on).astype(int)
        firsts = [self.simplex(entry)[0] for entry in self.entries]
        sums = sparse.csr_array((np.ones(size), (self.entries, firsts)), shape=(size, size))
        count, part_of = connected_components(bears_on @ bears_on.T + sums, directed=False)
        if count == 1:
            return [self]
        part_of_element = part_of[bears_on.argmax(axis=0)]  # a constant goes with the first entry
        return [replace(self, entries=self.entries[part_of == k], elements=part_of_element == k) for k in range(count)]
