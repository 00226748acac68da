"""The density identity for a claim that has a density of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslm.numerics import Array
from bayeslm.validation import identity, rounding, search
from bayeslm.validation.claims import Claim, Law, wrapped
from bayeslm.validation.identity import DensityIdentity, Profile
from bayeslm.validation.marginals import support_slack
from bayeslm.validation.search import NamedDensity

OWN_POINTS = 128  # enough to measure an error to about a tenth
PROBED_SCALARS = 16
BEYOND_EXTREMES = (1.02, 1.1, 1.4, 2.0)  # multiples of the distance from the centre
BEYOND_DRAWS = (-2, 3, 6, 12)
BEYOND_ENDS = np.array([1e-3, 0.1])  # sds
NEGLIGIBLE = 45.0  # nats below the claim's own draws, where a density may underflow to zero
ROUGH = 15.0  # nats below them, from where far tails may have lost their digits
MISSED_MASS = 20.0  # nats by which the model exceeds an approximation that has missed part of it
TAIL_GROWTH = 200  # a smooth error is at most so many times larger at the probes than among the draws

ONLY_MARGINALS = identity.not_judged("the model ties its entries together, and only marginals are claimed")


@dataclass(frozen=True, eq=False)
class DensityClaim:
    """Claims that cover a model's free variables between them, taken as independent of each other."""

    claims: Sequence[Claim]
    laws: Sequence[Law]

    @classmethod
    def covering(cls, claims: Sequence[Claim], free: Sequence[str]) -> "DensityClaim | None":
        wanted = set(free)
        parts = [claim for claim in claims if claim.law and claim.law.log_density and set(claim.names) <= wanted]
        if sum(len(claim.names) for claim in parts) != len(wanted):
            return None
        return cls(parts, [claim.law for claim in parts if claim.law])

    @cached_property
    def names(self) -> list[str]:
        return [name for claim in self.claims for name in claim.names]

    @cached_property
    def places(self) -> list[Array]:
        return np.split(np.arange(len(self.names)), np.cumsum([len(claim.names) for claim in self.claims])[:-1])

    @cached_property
    def blocks(self) -> Array:
        """A number (k,) for each scalar. Only those that share one have their dependence claimed."""
        return np.concatenate([np.where(law.joint, place[0], place) for law, place in zip(self.laws, self.places)])

    @property
    def is_joint(self) -> bool:
        return not self.blocks.any()

    @cached_property
    def draws(self) -> Array:
        count = min(law.reference.count for law in self.laws)
        return np.hstack([law.reference.flat[-count:] for law in self.laws])

    @cached_property
    def angle_centres(self) -> Array:
        centres = np.full(len(self.names), np.nan)
        for law, place in zip(self.laws, self.places):
            centres[place] = np.nan if law.angle_centres is None else law.angle_centres
        return centres

    @cached_property
    def support(self) -> Array:
        """(2, k), infinite where it is not known."""
        ends = np.outer([-np.inf, np.inf], np.ones(len(self.names)))
        for law, place in zip(self.laws, self.places):
            if law.support is not None:
                ends[:, place] = law.support
        return ends

    def log_density(self, points: Array) -> Array:
        terms = (law.log_density(points[:, at]) for law, at in zip(self.laws, self.places) if law.log_density)
        total = sum(terms, np.zeros(len(points)))
        return np.where(np.isnan(total), -np.inf, total)


def check(
    formula: DensityClaim, model: NamedDensity, visited: Array, allow: float, rng: np.random.Generator
) -> DensityIdentity:
    """`visited` (m, k) are points that some sampler went to, which the claim may know nothing of."""
    if not formula.is_joint and model.onto_constraints is not None:
        return ONLY_MARGINALS
    model = _turning_angles(model, formula)
    own = search.evenly(formula.draws[np.argsort(formula.draws[:, 0])], 2 * OWN_POINTS + 1)[1::2]
    points = np.vstack([rng.permutation(own), model.snapped(_probes(formula, model, visited, rng))])
    claimed = np.where(_at_an_end(formula, points, model.discrete), np.nan, formula.log_density(points))
    found = _Gaps(formula, model, points, model.log_density(points), claimed)
    outcome = found.judged(allow, rng)
    if outcome.passed is not True and not formula.is_joint and not found.factorises(outcome.tolerance, rng):
        return ONLY_MARGINALS
    return replace(outcome, profile=found.profile())


def _turning_angles(model: NamedDensity, formula: DensityClaim) -> NamedDensity:
    """A model may keep an angle in (−pi, pi), in (0, 2 pi), or around the claim's centre."""
    centres = formula.angle_centres
    if np.isnan(centres).all():
        return model
    some = search.evenly(formula.draws, OWN_POINTS)
    windows = [np.where(np.isnan(centres), np.nan, middle) for middle in (centres, 0.0, np.pi)]
    window = max(windows[::-1], key=lambda middle: np.isfinite(model.log_density(wrapped(some, middle))).sum())
    return model.with_log_density(lambda points: model.log_density(wrapped(points, window)))


def _probes(formula: DensityClaim, model: NamedDensity, visited: Array, rng: np.random.Generator) -> Array:
    """Points beyond the claim's own draws: a claim with too small a support, or too few modes, passes at those."""
    draws = formula.draws
    centre = draws.mean(axis=0) if np.isfinite(draws.mean(axis=0)).all() else draws[0]
    extremes, some = search.extremes(draws, PROBED_SCALARS), draws[rng.integers(len(draws), size=8)]
    probes = [centre + factor * (extremes - centre) for factor in BEYOND_EXTREMES]
    probes += [centre + factor * (some - centre) for factor in BEYOND_DRAWS]
    scale = search.robust_sd(draws)
    for ends, side in zip(formula.support, (-1, 1)):
        for k in np.flatnonzero(np.isfinite(ends))[:PROBED_SCALARS]:
            probes.append(some[: len(BEYOND_ENDS)].copy())
            probes[-1][:, k] = ends[k] + side * (1 if model.discrete[k] else BEYOND_ENDS * scale[k])
    if len(visited := visited[np.isfinite(visited).all(axis=1)]):
        probes += [search.extremes(visited, PROBED_SCALARS), search.evenly(visited, PROBED_SCALARS)]
    if model.handwritten:
        probes.append(search.far_modes(model, draws))
    return np.vstack(probes)


def _at_an_end(formula: DensityClaim, points: Array, discrete: Array) -> Array:
    """Which points are so near an end of the support that rounding decides on which side they fall."""
    if any(claim.author != "user" for claim in formula.claims):
        return np.zeros(len(points), dtype=bool)
    scale = search.robust_sd(formula.draws)
    near = [
        (np.abs(points - ends) <= support_slack(ends, scale) * scale) & (ends != np.round(ends)) & ~discrete
        for ends in formula.support
    ]
    return np.any(near, axis=(0, 2))


@dataclass(frozen=True, eq=False)
class _Gaps:
    """The two log densities at the claim's own draws, which come first, and at the probes."""

    formula: DensityClaim
    model: NamedDensity
    points: Array
    modelled: Array
    claimed: Array  # nan where it is not to be judged

    @cached_property
    def usable(self) -> Array:
        """The own draws at which both densities are finite."""
        return np.flatnonzero(np.isfinite((self.modelled - self.claimed)[:OWN_POINTS]))

    @cached_property
    def level(self) -> float:
        return float(np.median((self.modelled - self.claimed)[self.usable]))

    @cached_property
    def gaps(self) -> Array:
        return self.modelled - self.claimed - self.level

    @cached_property
    def depths(self) -> Array:
        """How far each point lies below the claim's own draws, by whichever density is higher there."""
        higher = np.maximum(self.claimed, self.modelled - self.level)
        return np.where(higher < np.inf, self.claimed[self.usable].min() - higher, np.inf)

    @cached_property
    def error(self) -> float:
        """In posterior sds. A share s of the draws outside the model's support counts as a shift of 2 sqrt(s) does."""
        outside = np.mean(self.gaps[:OWN_POINTS] == -np.inf)
        return float(np.hypot(self.gaps[self.usable].std(), 2 * np.sqrt(outside)))

    @cached_property
    def spread(self) -> float:
        return float(np.ptp(self.gaps[np.isfinite(self.gaps) & (self.depths < ROUGH)]))

    def judged(self, allow: float, rng: np.random.Generator) -> DensityIdentity:
        if not len(self.usable):
            return DensityIdentity(
                False, np.inf, 0.0, None, "the model's density is zero wherever the claim has mass", np.inf
            )
        tolerance = rounding.machine_tolerance(
            lambda x: self.model.log_density(x) - self.formula.log_density(x),
            self.points[self.usable],
            self.modelled[self.usable],
            self.model.discrete,
            rng,
        )
        exact = self._exactly(tolerance)
        allowed = allow + float(np.linalg.norm([law.resolution for law in self.formula.laws]))
        if exact.passed is not False or not allowed:
            return exact
        if (missed := (self.gaps > MISSED_MASS) & (self.depths < 1)).any():
            return self._fault(missed, "the claim misses mass that the model has", tolerance, np.inf)
        return identity.up_to_allowance(self.spread, tolerance, self.error, allowed, len(self.formula.names))

    def _exactly(self, tolerance: float) -> DensityIdentity:
        laws, matters = self.formula.laws, self.depths < NEGLIGIBLE
        if (lacking := (self.gaps == np.inf) & matters).any():
            return self._fault(lacking, "the claim's support is too small: the model has mass", tolerance, np.inf)
        if (excess := (self.gaps == -np.inf) & matters).any():
            return self._fault(excess, "the claim's support is too large: the model has no mass", tolerance, self.error)
        if (missed := (self.gaps > MISSED_MASS + TAIL_GROWTH * self.error) & (self.depths < ROUGH)).any():
            return self._fault(missed, "the claim misses a mode that the model has", tolerance, np.inf)
        evidence = self.level if all(law.normalised for law in laws) else None
        outcome = identity.up_to_rounding(identity.VARIES, self.spread, tolerance, self.error, evidence)
        if outcome.passed is False and self._is_typed_rounding(tolerance):
            message = f"{identity.VARIES} {self.spread:.1e}, which numbers typed to six digits explain"
            return replace(outcome, passed=True, log_evidence=evidence, message=message)
        stated = laws[0].log_evidence
        if outcome.passed is not False and stated is not None and abs(self.level - stated) > tolerance:
            message = f"it implies the log evidence {self.level:.8g}, not {stated:.8g}"
            return replace(outcome, passed=False, log_evidence=self.level, message=message)
        return outcome

    def _is_typed_rounding(self, tolerance: float) -> bool:
        by_hand = all(claim.author == "user" for claim in self.formula.claims)
        if not by_hand or self.spread > tolerance + TAIL_GROWTH * self.error:
            return False
        own, gaps = self.points[self.usable], self.gaps[self.usable]
        return rounding.is_typed_rounding(self.formula.log_density, own, gaps, self.model.discrete)

    def _fault(self, wrong: Array, what: str, tolerance: float, error: float) -> DensityIdentity:
        point = self.points[np.where(wrong, self.depths, np.inf).argmin()]
        draws = self.formula.draws
        distance = np.nanmax(np.abs(point - np.median(draws, axis=0)) / search.robust_sd(draws), initial=0)
        where = f"at {self.model.describe(point)}, {distance:.3g} posterior sds from the claim's median"
        return DensityIdentity(False, np.inf, tolerance, None, f"{what} {where}", error)

    def factorises(self, tolerance: float, rng: np.random.Generator) -> bool:
        """Whether swapping blocks between two points leaves the sum of the model's log densities as it was.

        The points include those that the model rules out, since it may do so for a combination of values alone.
        """
        own = self.points[: OWN_POINTS // 2]
        ruled_out = self.points[(self.modelled == -np.inf) & np.isfinite(self.claimed)][:PROBED_SCALARS]
        first = np.vstack([own, np.repeat(ruled_out, 4, axis=0)])
        second = np.resize(self.points[OWN_POINTS // 2 : OWN_POINTS], first.shape)
        swap = (rng.random(first.shape) < 0.5)[:, self.formula.blocks]
        log_density = self.model.log_density
        before = log_density(first) + log_density(second)
        after = log_density(np.where(swap, first, second)) + log_density(np.where(swap, second, first))
        return bool(np.all((before == after) | (np.abs(after - before) < 4 * max(tolerance, rounding.LEAST_TOLERANCE))))

    def profile(self) -> Profile | None:
        if not len(self.usable):
            return None
        shown = self.depths < np.where(np.isfinite(self.gaps), ROUGH, NEGLIGIBLE)
        return Profile.of(self.formula.names, self.points[shown], self.gaps[shown])
