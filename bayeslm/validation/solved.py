"""The answer of `solve` as a claim about a hand-written PyMC model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayeslm.declaration import Layout
from bayeslm.validation import claims as claiming
from bayeslm.validation.claims import Claim, Law
from bayeslm.validation.identity import VARIES, DensityIdentity, up_to_rounding
from bayeslm.validation.matching import rows_from

if TYPE_CHECKING:
    from bayeslm.solver.result import Solved


def claims_of(solved: "Solved", names: Sequence[str], rng: np.random.Generator) -> list[Claim]:
    """About these scalars. A deterministic with no exact marginal is claimed through exact draws."""
    variables = Layout(solved.variables[name] for name in dict.fromkeys(solved.variables.owner[n][0] for n in names))
    free = solved.draw_free(claiming.reference_count(max(variables.size, solved.free.size)), rng)
    draws = variables.split(solved.completed(free, variables))
    claims = []
    if exact := [name for name in names if solved.has_marginal(name)]:
        marginals = solved.marginals_of(exact)
        discrete = np.array([name in solved.discrete for name in exact])
        law = Law(
            reference=claiming.independent_sample(rows_from(variables, exact, draws)),
            noisy=False,
            quantile=lambda levels: marginals.ppf(levels[:, None]),
            cdf=marginals.cdf if discrete.any() else None,
            tails=marginals.tails(),
            discrete=discrete,
            joint=True,
        )
        claims.append(
            Claim(names=exact, mean=marginals.mean(), sd=marginals.std(), mode=np.full(len(exact), np.nan), law=law)
        )
    if others := [name for name in names if not solved.has_marginal(name)]:
        law = claiming.sampled_law(claiming.independent_sample(rows_from(variables, others, draws)))
        claims.append(claiming.from_sampled_law(others, law))
    return [replace(claim, author="bayeslm") for claim in claims]


def identity_of(solved: "Solved") -> DensityIdentity:
    """As `solve` found it before it gave its answer."""
    found = solved.confirmation
    return up_to_rounding(VARIES, found.spread, found.tolerance, np.nan, solved.log_evidence[0])
