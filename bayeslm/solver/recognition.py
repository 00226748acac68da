"""Which unknowns of a part are conjugate, given at most two others. All that is proposed here is confirmed later."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayeslm.errors import ModelError
from bayeslm.numerics import Array
from bayeslm.solver import pairs
from bayeslm.solver.conditional import Conditional
from bayeslm.solver.gaussian import Gaussian
from bayeslm.solver.scope import Scope

MOST_NUMERICAL = 2  # unknowns that are integrated or summed over
MOST_GAUSSIAN = 5000
MOST_SUSPECTS = 14  # of which every one and every two are tried as the numerical unknowns
POWER_RATIO = 64.0  # between the three values at which a Gamma's power is read
FORM_RATIOS = np.array([1 / 50, 0.3, 1.0, 4.0, 70.0])  # of a start's odds or value, at which a pair's form is tried
FORM_TOLERANCE = 1e-7  # relative
ADAPTATIONS = 3  # a start may be off by so many orders of magnitude that the first fit has no digits left in its shape
SCALE_PROBE = 30.0  # the log of the factor by which a precision is lowered, so that any fixed part of it would show


@dataclass(frozen=True, eq=False)
class Recogniser:
    scope: Scope
    rng: np.random.Generator

    def _where(self, low: float, high: float) -> Array:
        """The plain continuous entries with this range."""
        scope = self.scope
        plain = [own for each, own in scope.variables if not (each.discrete or each.simplex or each.other_constraint)]
        entries = np.concatenate([np.empty(0, dtype=int), *plain])
        return entries[(scope.bounds[0, entries] == low) & (scope.bounds[1, entries] == high)]

    @cached_property
    def real(self) -> Array:
        return self._where(-np.inf, np.inf)

    @cached_property
    def _generic_point(self) -> Array:
        """Starts are often zero, at which a product hides its other graph."""
        return self.scope.jittered(self.scope.graph.start, self.real[:MOST_GAUSSIAN], self.rng)

    @cached_property
    def pairs(self) -> list[pairs.Pair]:
        """The entries that have a conjugate form while all other variables are held fixed."""
        scope, start = self.scope, self.scope.graph.start
        found: list[pairs.Pair] = []
        positive, unit = self._where(0, np.inf), self._where(0, 1)
        candidates = np.concatenate([positive, unit, *(own for each, own in scope.variables if each.simplex)])
        for unknown, own in scope.variables:
            if unknown.simplex:
                found.append(pairs.DirichletPair(own, start[own], unknown.shape[-1]))
            if (entries := np.intersect1d(own, unit)).size:
                x = np.outer(FORM_RATIOS / (1 + FORM_RATIOS), np.ones(len(entries)))
                entries = entries[_is_line(x, x * (1 - x) * self._slopes(entries, x, candidates))]
                found.append(pairs.BetaPair(entries, start[entries]))
            if (entries := np.intersect1d(own, positive)).size:
                x = np.outer(POWER_RATIO ** np.arange(-1, 2), start[entries])
                powers = pairs.power_of(x * self._slopes(entries, x, candidates), POWER_RATIO)
                x = np.outer(FORM_RATIOS, start[entries])
                fits = _is_line(x**powers, x * self._slopes(entries, x, candidates))
                for power in np.unique(powers[fits]):
                    some = entries[fits & (powers == power)]
                    found.append(pairs.GammaPair(some, start[some], int(power)))
        return [pair for pair in found if pair.entries.size]

    def _slopes(self, entries: Array, values: Array, among: Array) -> Array:
        """Of the log density along some entries, when they have these values (p, entries)."""
        point, shifts = self._generic_point.copy(), np.zeros((len(values), len(self._generic_point)))
        point[entries], shifts[:, entries] = 0, values
        gradient = self.scope.graph.gradient(entries, among)
        return np.full(values.shape, np.nan) if gradient is None else gradient(point[None], shifts)[0]

    @cached_property
    def _paired(self) -> Array:
        return np.concatenate([np.empty(0, dtype=int), *(pair.entries for pair in self.pairs)])

    @cached_property
    def unpaired(self) -> Array:
        """The entries that have no conjugate form, whatever is given."""
        return np.setdiff1d(self.scope.entries, np.append(self.real, self._paired))

    @cached_property
    def nonlinear(self) -> Array:
        """The real entries that keep the log density from being quadratic in all of them."""
        found = np.empty(0, dtype=int)
        while culprits := self.scope.graph.degree(np.setdiff1d(self.real, found)).culprits:
            found = np.union1d(found, list(culprits))
        return found

    def choices(self) -> Iterator[Array]:
        """Sets of entries to integrate numerically, the smallest first."""
        scope = self.scope
        if any(each.other_constraint for each, _ in scope.variables):
            return
        suspects = np.append(self.nonlinear, self._paired)
        sizes = [scope.unknown(entry).size for entry in suspects]
        reach = scope.graph.term_counts[scope.graph.owner[suspects]]
        suspects = suspects[np.lexsort((-reach, sizes))][:MOST_SUSPECTS]
        groups = dict.fromkeys(tuple(scope.simplex(k)) for k in suspects if not scope.unknown(k).zero_sum_axes)
        room, found = MOST_NUMERICAL - len(self.unpaired), []
        for count in range(room + 1):
            for chosen in itertools.combinations(groups, count):
                if (freedom := sum(max(len(group) - 1, 1) for group in chosen)) <= room:
                    found.append((freedom, np.array([*self.unpaired, *itertools.chain(*chosen)], dtype=int)))
        yield from (np.sort(entries) for _, entries in sorted(found, key=lambda each: each[0]))
        if len(scope.entries) <= MOST_NUMERICAL and np.setdiff1d(self.real, self.nonlinear).size:
            yield scope.entries

    def conditional(self, numerical: Array, points: Array) -> Conditional | None:
        """The other entries' distribution given these, prepared at the first of some points; None if they have none."""
        scope, graph = self.scope, self.scope.graph
        real, base = np.setdiff1d(self.real, numerical), points[0].copy()
        rest = [_without(pair, numerical) for pair in self.pairs]
        found = Conditional(scope, base, pairs=[pair for pair in rest if pair.entries.size])
        if found.pairs:
            found = replace(found, pair_gradient=graph.gradient(np.sort(found.entries), self._paired))
            if found.pair_gradient is None:
                return None
        if not real.size:
            return _with_adapted_pairs(found)
        if graph.degree(real).order > 2 or (gradient := graph.gradient(real, real)) is None:
            return None
        if len(real) > MOST_GAUSSIAN:
            raise ModelError(
                f"{scope.listing(real)} are {len(real):,} Gaussian unknowns; solve takes at most {MOST_GAUSSIAN:,}. "
                "Use pm.sample, or a bayeslm model with group terms."
            )
        dense = Gaussian.dense(real, gradient, base[real], self._zero_sum_basis(real))
        steady = not any(scope.unknown(entry).discrete for entry in numerical)  # a count may switch ties on and off
        found = _with_adapted_pairs(replace(found, gaussian=dense.adapted(points, may_be_sparse=steady)))
        return _with_scales(found)

    def _zero_sum_basis(self, real: Array) -> Array | None:
        owners = [(each, np.intersect1d(own, real)) for each, own in self.scope.variables]
        if not any(each.zero_sum_axes for each, _ in owners):
            return None
        return block_diag(*(each.basis if each.zero_sum_axes else np.eye(len(own)) for each, own in owners))

    def refusal(self) -> ModelError:
        """Why no choice of numerical unknowns leaves the rest conjugate."""
        scope, reasons = self.scope, []
        if self.unpaired.size:
            reasons.append(f"it has no conjugate form in {scope.listing(self.unpaired)}")
        if self.nonlinear.size:
            reasons.append(f"its logarithm is not quadratic in {scope.listing(self.nonlinear)}")
        if self._paired.size and len(self.unpaired) <= MOST_NUMERICAL:
            reasons.append(
                f"in {scope.listing(self._paired)} it looks conjugate, but is not so jointly or in the tails"
            )
        if not reasons:
            reasons.append(f"the Gaussian that it seems to be in {scope.listing(self.real)} fails the density identity")
        return ModelError(
            f"solve has no exact answer for this posterior: {'; '.join(reasons)}. It integrates at most "
            f"{MOST_NUMERICAL} unknowns numerically, given which the rest must be conjugate or linear and Gaussian. "
            "Fix some of these, or sample with pm.sample; validate(model, samples=...) compares your draws with NUTS."
        )


def _is_line(t: Array, s: Array) -> Array:
    """Whether each column of s (p, entries) is a straight line in that of t."""
    order = np.argsort(t, axis=0)
    t, s = np.take_along_axis(t, order, 0), np.take_along_axis(s, order, 0)
    slope = (s[-1] - s[0]) / (t[-1] - t[0])
    return (np.abs(s - s[0] - slope * (t - t[0])) <= FORM_TOLERANCE * (1 + np.abs(s) + np.abs(s[0]))).all(axis=0)


def _without(pair: pairs.Pair, entries: Array) -> pairs.Pair:
    kept = ~np.isin(pair.entries, entries)
    return replace(pair, entries=pair.entries[kept], reference=pair.reference[kept])


def _with_adapted_pairs(conditional: Conditional) -> Conditional:
    for _ in range(ADAPTATIONS if any(isinstance(pair, pairs.GammaPair) for pair in conditional.pairs) else 0):
        state, base = conditional.given(conditional.base[None]), conditional.base.copy()
        adapted = [pair.adapted(parameters) for pair, parameters in zip(conditional.pairs, state.at_mean)]
        for pair in adapted:
            base[pair.entries] = pair.reference
        conditional = replace(conditional, pairs=adapted, base=base)
    return conditional


def _with_scales(conditional: Conditional) -> Conditional | None:
    """Each Gamma entry is moved by a factor of its own, by which a Gaussian precision that follows it is known."""
    gammas = np.flatnonzero(conditional.powers)
    if conditional.gaussian is None or not gammas.size:
        return conditional
    changes, moved = -SCALE_PROBE - np.arange(len(gammas)) / len(gammas), conditional.base.copy()
    moved[gammas] *= np.exp(changes / conditional.powers[gammas])
    after, before = conditional.gaussian.given(np.array([moved, conditional.base])).root.diagonal
    found = np.log(after / before)
    errors = np.abs(found[:, None] - np.append(changes, 0))
    if not errors.min(axis=1).max() < FORM_TOLERANCE:
        return None
    return replace(conditional, scaled_by=np.append(gammas, -1)[errors.argmin(axis=1)])
