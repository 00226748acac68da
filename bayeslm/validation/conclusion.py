"""From the identity, the comparisons and a run's health to a verdict with its reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bayeslm.errors import listing
from bayeslm.validation import dependence
from bayeslm.validation.claims import Claim
from bayeslm.validation.comparison import Comparison
from bayeslm.validation.identity import DensityIdentity
from bayeslm.validation.runs import Run
from bayeslm.validation.standard import Standard

type Verdict = Literal["agree", "disagree", "inconclusive"]

MOST_FINDINGS = 5


class Side(NamedTuple):
    heading: str  # of a column
    phrase: str  # in a sentence


@dataclass(frozen=True, eq=False, kw_only=True)
class Dossier:
    """All that a validation found."""

    claims: Sequence[Claim]
    claim_side: Side
    draws_side: Side
    run: Run
    used_draws: bool  # false under mcmc=False
    identity: DensityIdentity | None = None
    identity_names: Sequence[str] = ()  # the scalars that the identity is about
    modes: Sequence[Comparison] = ()
    model_faults: Sequence[str] = ()
    notes: Sequence[str] = ()

    def findings(self, alpha: float) -> list[Comparison]:
        """The comparisons that count as faults, the worst first. Those of an unhealthy run do not."""
        trusted = not self.run.problems and not any(claim.law and claim.law.problems for claim in self.claims)
        found = [each for each in self.modes if each.certain] + (self.run.faults(alpha) if trusted else [])
        return sorted(found, key=lambda each: -np.inf if each.certain else -abs(each.error_mcse))


def conclude(evidence: Dossier, standard: Standard) -> tuple[Verdict, list[str]]:
    if faults := list(_faults(evidence, standard)):
        return "disagree", faults
    if doubts := list(_doubts(evidence, standard)):
        return "inconclusive", doubts
    return "agree", []


def _faults(evidence: Dossier, standard: Standard) -> Iterator[str]:
    yield from evidence.model_faults
    if evidence.identity is not None and evidence.identity.passed is False:
        yield f"The density identity fails: {evidence.identity.message}."
    findings = evidence.findings(standard.alpha)
    yield from (_in_words(each, evidence) for each in findings[:MOST_FINDINGS])
    if len(findings) > MOST_FINDINGS:
        yield f"... and {len(findings) - MOST_FINDINGS} more: see the table."


def _in_words(found: Comparison, evidence: Dossier) -> str:
    first, last = found.names[0], found.names[-1]
    if found.claimed == found.observed:  # a quantile of a count, whose share is what differs
        return (
            f"Too {'few' if found.error_mcse > 0 else 'many'} of the draws of {first!r} are at most {found.claimed:g}, "
            f"its {found.statistic} in {evidence.claim_side.phrase}: off by {abs(found.error_mcse):.1f} MCSE."
        )
    subject = {
        dependence.VALUE_AND_SPREAD.name: f"The dependence of the spread of {last!r} on {first!r}, as a correlation,",
        dependence.SPREADS.name: f"The dependence between the spreads of {first!r} and {last!r}, as a correlation,",
    }.get(found.statistic, f"The {found.statistic} of {' and '.join(map(repr, found.names))}")
    digits = 6 if len(found.names) == 1 else 3
    source = "PyMC's density" if found.statistic == "mode" else evidence.draws_side.phrase
    sizes = [f"{abs(found.error_sd):.3g} posterior sds"] if len(found.names) == 1 else []
    if np.isfinite(found.error_mcse):
        sizes.append(f"{abs(found.error_mcse):.1f} MCSE")
    return (
        f"{subject} is {found.claimed:.{digits}g} in {evidence.claim_side.phrase} and {found.observed:.{digits}g} in "
        f"{source}: off by {', '.join(sizes)}."
    )


def _doubts(evidence: Dossier, standard: Standard) -> Iterator[str]:
    run = evidence.run
    if evidence.used_draws:
        problems = [*run.problems, *(each for claim in evidence.claims if claim.law for each in claim.law.problems)]
        yield from problems or _imprecision(evidence, standard)
    else:
        yield from _unchecked(evidence, standard)
    if run.untestable:
        yield f"The tails of {listing(run.untestable)} are too heavy to test a mean or sd. Claim a distribution."
    checked = {each.names[0] for each in evidence.modes}
    stated = (zip(claim.names, claim.mode) for claim in evidence.claims if claim.author == "user")
    if unchecked := [name for pairs in stated for name, mode in pairs if np.isfinite(mode) and name not in checked]:
        yield f"The mode of {listing(unchecked)} is unchecked: that needs the PyMC model, and free variables of it."


def _unchecked(evidence: Dossier, standard: Standard) -> Iterator[str]:
    """What the density alone leaves open."""
    if evidence.identity is not None and evidence.identity.passed is None:
        yield f"The density identity cannot be judged: {evidence.identity.message}. Use mcmc=True."
    covered, unchecked = set(evidence.identity_names), []
    for claim in evidence.claims:
        stated = np.isfinite(claim.mean) | np.isfinite(claim.sd) | (claim.law is not None)
        unchecked += [name for name, flag in zip(claim.names, stated) if flag and name not in covered]
        if claim.law is not None and claim.law.resolution > standard.tolerance:
            yield (
                f"The grid for {listing(claim.names)} is too coarse to rule out an error of {standard.tolerance:g} "
                "posterior sds. Use more points."
            )
    if unchecked:
        yield (
            f"What is claimed of {listing(unchecked)} is unchecked: the density alone judges only a mode, and "
            "distributions that cover all free variables. Use mcmc=True."
        )


def _imprecision(evidence: Dossier, standard: Standard) -> Iterator[str]:
    def bound(each: Comparison) -> float:
        return abs(each.error_sd) + standard.margin * each.mcse_sd

    needed = [each for each in evidence.run.comparisons if not np.isnan(bound(each))]
    limit = standard.allow + standard.tolerance
    if not needed or bound(worst := max(needed, key=bound)) <= limit:
        return
    factor = max(2, round((2 * standard.margin * worst.mcse_sd / standard.tolerance) ** 2))
    yield (
        f"The run is too imprecise: it cannot rule out an error of {bound(worst):.2f} posterior sds in the "
        f"{worst.statistic} of {worst.names[0]!r}, and the tolerance is {limit:g}. Run about {factor} times as long."
    )
