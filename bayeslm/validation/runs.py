"""What one set of draws says about the claims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayeslm.declaration import Layout
from bayeslm.numerics import Array
from bayeslm.validation import dependence, health
from bayeslm.validation.claims import Claim
from bayeslm.validation.comparison import Comparison
from bayeslm.validation.draws import Draws
from bayeslm.validation.marginals import MarginalTests
from bayeslm.validation.sample import Sample, origins_of

MOST_UNCLAIMED = 1000  # scalars whose health is checked though nothing is claimed of them
MOST_GRID_ERROR = 0.1  # sds; a grid coarser than that has to be allowed for in so many words
NEARLY_CERTAIN = 0.05  # the sd of a discrete scalar that a whole run may never see move


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    draws: Draws | None = None
    names: Sequence[str] = ()  # of the sample's scalars: the claimed ones in order, then others
    sample: Sample | None = None  # None if the draws are unusable
    diagnostics: pd.DataFrame | None = None
    problems: Sequence[str] = ()  # why its comparisons cannot be trusted
    comparisons: Sequence[Comparison] = ()
    tests: int = 0
    untestable: Sequence[str] = ()

    def doubted(self, problem: str) -> "Run":
        return replace(self, problems=[problem, *self.problems])

    def faults(self, alpha: float) -> list[Comparison]:
        """The comparisons that differ beyond chance, with Bonferroni's correction."""
        return [each for each in self.comparisons if each.certain or each.p_value < alpha / max(self.tests, 1)]


def examined(
    draws: Draws,
    layout: Layout,
    claims: Sequence[Claim],
    others: Sequence[str],
    advice: health.Advice,
    required: Sequence[str] = (),
) -> Run:
    """The draws' health in the claimed scalars, in the `required` ones, and in those `others` that they hold."""
    judged = [*(name for claim in claims for name in claim.names), *required]
    present = (name for name in others if draws.has(layout, name))
    names = list(dict.fromkeys([*judged, *present]))[: len(judged) + MOST_UNCLAIMED]
    values = draws.scalars(layout, names)
    if draws.weights is not None:  # a draw without weight may be anything, even nan
        void = (draws.weights == 0)[:, :, None] & ~np.isfinite(values)
        values = np.where(void, np.median(values[draws.weights > 0], axis=0), values)
    may_be_constant = np.ptp(values, axis=(0, 1)) == 0 if values.size else np.zeros(len(names), dtype=bool)
    for claim, place in zip(claims, _places(claims)):
        values[:, :, place] = claim.aligned(values[:, :, place])
        may_be_constant[place] &= _is_nearly_certain(claim)
    if problem := health.unusable(values, names, may_be_constant):
        return Run(draws=draws, problems=[problem])
    sample = Sample(values, draws.weights)
    origins = origins_of(sample.flat[:, : len(judged)]) if judged else None
    if origins is None and len(names) > len(judged):
        origins = origins_of(sample.flat)
    sample = replace(sample, origins=origins)
    diagnostics, problems = health.diagnose(sample, names, draws.divergences or 0, advice)
    return Run(draws=draws, names=names, sample=sample, diagnostics=diagnostics, problems=problems)


def compared(run: Run, claims: Sequence[Claim], allow: float) -> Run:
    """With the comparisons for the claims, whose scalars come first in the run."""
    if run.sample is None:
        return run
    comparisons: list[Comparison] = []
    untestable: list[str] = []
    tests = 0
    for claim, place in zip(claims, _places(claims)):
        grid_error = min(claim.law.resolution, MOST_GRID_ERROR) if claim.law else 0.0
        marginals = MarginalTests(claim, run.sample.columns(place), allow + grid_error)
        single, (pairs, pair_tests) = marginals.comparisons(), dependence.compare(marginals)
        comparisons += [*single, *pairs]
        tests += sum(not np.isnan(each.p_value) for each in single) + pair_tests
        untestable += marginals.untestable
    return replace(run, comparisons=comparisons, tests=tests, untestable=untestable)


def _places(claims: Sequence[Claim]) -> list[slice]:
    ends = np.cumsum([len(claim.names) for claim in claims])
    return [slice(end - len(claim.names), end) for claim, end in zip(claims, ends)]


def _is_nearly_certain(claim: Claim) -> Array:
    discrete = False if claim.law is None else claim.law.discrete
    return (claim.sd == 0) | (discrete & (claim.sd < NEARLY_CERTAIN))
