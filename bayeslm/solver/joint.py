"""The posterior of a whole PyMC model: its parts side by side, confirmed by PyMC's own log density."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.ppl import density, factors, record
from bayeslm.solver import deterministics, identity, planning
from bayeslm.solver.mixtures import Marginals
from bayeslm.solver.part import Part
from bayeslm.solver.scope import Scope
from bayeslm.validation.layout import Layout

if TYPE_CHECKING:
    import pymc as pm

PROBE_SEED = 0  # of the points at which forms and the identity are tried, so that a model always gets the same answer


class Block(NamedTuple):
    names: list[str]
    marginals: Marginals


class Joint:
    """Points (m, free) hold the entries of the free variables, in the model's order."""

    def __init__(self, model: "pm.Model") -> None:
        rng, pymc_density = np.random.default_rng(PROBE_SEED), density.Density(model)
        self.layout = Layout.of_axes(density.axes(model))
        self.free = self.layout.scalars(pymc_density.free)
        self.record = record.Record.of(model)
        independent, self.whole = factors.factorise(pymc_density)
        self.parts: list[Part] = []
        for factor in independent:
            names = self.layout.scalars([unknown.name for unknown in factor.unknowns])
            self.parts += planning.solved(Scope(factor, names, np.arange(len(names))), rng)
        self.log_evidence = sum(part.log_evidence for part in self.parts)
        self.identity = self._confirmed(pymc_density, rng)

    @cached_property
    def _columns(self) -> list[list[int]]:
        column = {name: k for k, name in enumerate(self.free)}
        return [[column[part.scope.names[entry]] for entry in part.scope.entries] for part in self.parts]

    def _side_by_side(self, points: Sequence[Array]) -> Array:
        """From each part's points (..., width)."""
        joined = np.empty((*points[0].shape[:-1], len(self.free)))
        for part, columns, own in zip(self.parts, self._columns, points):
            joined[..., columns] = own[..., part.scope.entries]
        return joined

    def _confirmed(self, pymc_density: density.Density, rng: np.random.Generator) -> identity.Outcome:
        """Until here the graph was evaluated by our own code, and part by part."""
        points, *sums = zip(*(part.probes(rng) for part in self.parts))
        probes = identity.Probes(self._side_by_side(points), *(np.sum(each, axis=0) for each in sums))
        outcome = identity.check(
            lambda x: pymc_density(self.layout.variables(self.free, x)), probes, self.whole.discrete, rng
        )
        if not outcome.holds:
            raise ModelError(
                f"solve has no exact answer for {listing(pymc_density.free)}: the posterior that it recognised fails the "
                "density identity against PyMC's own log density. Sample with pm.sample."
            )
        return outcome

    @cached_property
    def free_blocks(self) -> list[Block]:
        return [
            Block([part.scope.names[entry] for entry in entries], marginals)
            for part in self.parts
            for entries, marginals in part.marginals()
        ]

    @cached_property
    def deterministic_blocks(self) -> list[Block]:
        """Of the deterministics that have exact marginals."""
        blocks = []
        for part in self.parts:
            for name in part.scope.factor.deterministics:
                names = self.layout.scalars([name])
                if names and (marginals := deterministics.marginals(part, name, len(names))) is not None:
                    blocks.append(Block(names, marginals))
        return blocks

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, free)"""
        joined = np.empty((count, len(self.free)))
        for part, columns in zip(self.parts, self._columns):
            joined[:, columns] = part.draw(count, rng)[:, part.scope.entries]
        return joined

    @cached_property
    def mode(self) -> Array:
        """(free,)"""
        return self._side_by_side([part.mode for part in self.parts])

    def variables(self, points: Array, deterministic: Sequence[str]) -> dict[str, Array]:
        """The free variables and the named deterministics (m, ...) at points."""
        found = self.layout.variables(self.free, points)
        for name in deterministic:
            values = self.whole.deterministic(name)(points, np.zeros((1, len(self.free))))
            found[name] = values.reshape(len(points), *self.layout.shapes[name])
        return found
