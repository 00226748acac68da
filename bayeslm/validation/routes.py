"""The PyMC side of a validation: its density on a claim's points, its mode, and its sampler."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslm.answer import Answer
from bayeslm.numerics import Array
from bayeslm.ppl import build, sample
from bayeslm.ppl.density import Density
from bayeslm.sampling.sampled import Laplace, Sampled
from bayeslm.spec import Spec
from bayeslm.validation import identity
from bayeslm.validation.claims import Claim
from bayeslm.validation.layout import Layout
from bayeslm.validation.statistics import Comparison

MODE_TOLERANCE = 0.01  # posterior sds


@dataclass(frozen=True)
class PyMCSide:
    model: Any
    spec: Spec | None  # if bayeslm built the model

    @cached_property
    def density(self) -> Density:
        return Density(self.model)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of_spec(self.spec) if self.spec else Layout.of_shapes(self.density.layout())

    @cached_property
    def free(self) -> list[str]:
        """The scalars that the density is a function of."""
        return (
            self.spec.names
            if self.spec
            else [name for variable in self.density.free for name in self.layout.slots[variable].names]
        )

    def log_joint(self, names: Sequence[str], points: Array) -> Array:
        if self.spec is None:
            return self.density(self.layout.variables(names, points))
        values, excess = build.free_values(self.spec, points[:, [names.index(name) for name in self.spec.names]])
        return self.density(values) - excess

    def discrete(self, names: Sequence[str]) -> Array:
        return np.array([self.layout.owner[name][0] in self.density.discrete for name in names])

    def identity(
        self, claims: Sequence[Claim], answer: Answer | None, rng: np.random.Generator
    ) -> identity.Identity | None:
        claim = next((claim for claim in claims if set(claim.names) == set(self.free)), None)
        if claim is None or (self.spec and self.spec.groups and answer is None):
            return None

        def theirs(points: Array) -> Array:
            return self.log_joint(claim.names, points)

        if claim.log_density is not None and not claim.joint and self.density.constrained:
            return identity.ONLY_MARGINALS
        if not isinstance(answer, Sampled):
            return None if claim.log_density is None else identity.check(claim, theirs, self.discrete(claim.names), rng)
        points = answer.draws[rng.choice(len(answer.draws), 32)]
        if isinstance(answer, Laplace):
            return identity.compare(
                lambda x: answer.spec.log_joint(x) + answer.log_error(x), theirs, points, rng, up_to_constant=True
            )
        return identity.compare(answer.spec.log_joint, theirs, points, rng, up_to_constant=self.spec is None)

    def modes(self, claims: Sequence[Claim], draws: Array | None) -> list[Comparison]:
        """Each claimed mode against the maximum of PyMC's density. `draws` (m, free) give its scales and rivals."""
        claimed = {name: mode for claim in claims for name, mode in zip(claim.names, claim.mode) if np.isfinite(mode)}
        if not claimed or not set(claimed) <= set(self.free) or (self.spec and self.spec.groups):
            return []

        def joint(points: Array) -> Array:
            return self.log_joint(self.free, points)

        fixed = np.array([name in claimed for name in self.free])
        start = self._initial_point() if draws is None else draws.mean(axis=0)
        movable = ~self.discrete(self.free)
        rivals = start[None].copy() if draws is None else draws[:: len(draws) // 32 + 1]
        start = np.where(movable, start, np.round(start))
        start[fixed] = [claimed[name] for name in self.free if name in claimed]
        if draws is None:
            inside = start if np.isfinite(joint(start[None])[0]) else rivals[0]
            directions = self._within_simplexes()[movable]
            directions = directions * identity.local_scales(joint, inside, directions)[:, None]
            scale = np.abs(directions).max(axis=0, initial=0)
        else:
            scale = np.subtract(*np.quantile(draws, [0.8413, 0.1587], axis=0)) / 2 * movable
            scaled = np.divide(draws - draws.mean(axis=0), scale, out=np.zeros_like(draws), where=scale > 0)
            _, sizes, axes = np.linalg.svd(scaled[np.abs(scaled).max(axis=1) < 20][:4000], full_matrices=False)
            directions = (axes * sizes[:, None] / np.sqrt(min(len(scaled), 4000)))[
                sizes > 1e-12 * sizes.max(initial=0)
            ] * scale
        steps = np.eye(len(start))[~movable]
        best, height = identity.best_mode(joint, start, directions, np.vstack([rivals, start + steps, start - steps]))
        errors = (best - start) / np.where(scale > 0, scale, 1)
        # On a ridge or a plateau, a point far from the best one found may be just as high.
        as_high = fixed.all() and height - joint(start[None])[0] < MODE_TOLERANCE**2 / 8
        wrong = (np.abs(errors) > MODE_TOLERANCE) & (not as_high)
        return [
            Comparison(self.free[k], "mode", start[k], best[k], errors[k], np.nan, 0.0 if wrong[k] else np.nan)
            for k in np.flatnonzero(fixed)
        ]

    def _initial_point(self) -> Array:
        point = self.density.initial_point()
        return np.array(
            [
                np.ravel(point[variable])[position]
                for variable, position in map(self.layout.owner.__getitem__, self.free)
            ]
        )

    def _within_simplexes(self) -> Array:
        """One direction for each free scalar, keeping the sum of any simplex."""
        directions, owners = np.eye(len(self.free)), np.array([self.layout.owner[name][0] for name in self.free])
        for variable in self.density.simplexes:
            for row in np.flatnonzero(owners == variable).reshape(-1, self.layout.slots[variable].shape[-1]):
                directions[np.ix_(row, row)] -= 1 / len(row)
        return directions

    def runs(self, seed: int) -> Iterator[Any]:
        """Ever longer and more careful runs, none of them started or tuned from the claim."""
        start = sample.starting_values(self.spec) if self.spec else None
        walls = self.spec is not None and self.spec.observation.bounded and len(self.free) <= 10
        model, diverged = sample.lean(build.build(self.spec)) if self.spec else self.model, False
        for attempt, (draws, acceptance) in enumerate([(1500, 0.9), (4000, 0.97), (12_000, 0.995)]):
            slices = walls and diverged
            tree = sample.quietly(
                model, draws=draws, target_accept=acceptance, seed=seed + attempt, initvals=start, slices=slices
            )
            diverged = slices or sample.divergences(tree) > 0
            yield tree
