"""From the identity, the comparisons and a run's health to a verdict with its reasons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslm.answer import Answer
from bayeslm.errors import listing
from bayeslm.results.text import method
from bayeslm.validation.claims import Claim
from bayeslm.validation.identity import Identity
from bayeslm.validation.report import Report, finding
from bayeslm.validation.runs import Run
from bayeslm.validation.statistics import Comparison


def margin(alpha: float) -> float:
    """The standard errors between an estimate and the error that it rules out. All must pass, so none is shared."""
    return float(-ndtri(alpha))


def conclude(
    identity: Identity | None,
    run: Run,
    modes: Sequence[Comparison],
    claims: Sequence[Claim],
    answer: Answer | None,
    alpha: float,
    tolerance: float,
    mcmc: bool,
) -> Report:
    table = pd.DataFrame([*run.comparisons, *modes], columns=Comparison._fields)
    table["disagrees"] = table["p_value"] < alpha / max(run.tests, 1)
    is_mode = table["statistic"] == "mode"
    table.loc[is_mode, "p_value"] = np.nan
    faults = [f"The density identity fails: {identity.message}."] if identity and identity.passed is False else []
    trusted = table[table["disagrees"] & (is_mode | (not run.problems))]
    faults += map(finding, trusted.sort_values("error_mcse", key=np.abs, ascending=False).head(5).itertuples())
    if len(trusted) > 5:
        faults.append(f"... and {len(trusted) - 5} more: see the table.")
    doubts = list(run.problems) or _imprecision(table, alpha, tolerance)
    if run.untestable:
        doubts.append(
            f"The tails of {listing(run.untestable)} are too heavy to test a mean or sd. Claim a distribution."
        )
    claimed_modes = [name for claim in claims for name, mode in zip(claim.names, claim.mode) if np.isfinite(mode)]
    if unchecked := [name for name in claimed_modes if answer is None and name not in set(table["parameter"][is_mode])]:
        doubts.append(
            f"The mode of {listing(unchecked)} is unchecked: that needs the PyMC model, and free variables of it."
        )
    if not mcmc and identity is not None and identity.passed is None:
        doubts.append(f"The density identity cannot be judged: {identity.message}. Use mcmc=True.")
    if not mcmc and identity is None and any(np.isfinite([claim.mean, claim.sd]).any() for claim in claims):
        doubts.append("Only the mode was checked; a claimed mean or sd needs draws. Use mcmc=True.")
    notes = [] if answer is None else [f"The claim is bayeslm's posterior: {method(answer)}."]
    if getattr(answer, "sampler", "") == "nuts":
        notes.append("PyMC's NUTS made that answer too, so only the density identity is an independent check.")
    verdict = "disagree" if faults else "inconclusive" if doubts else "agree"
    idata = run.draws.tree if run.draws else None
    return Report(
        verdict,
        faults or doubts,
        table,
        run.diagnostics,
        identity,
        idata,
        alpha,
        tolerance,
        run.tests,
        notes,
        claims,
        run.scalars,
    )


def _imprecision(table: pd.DataFrame, alpha: float, tolerance: float) -> list[str]:
    bound = table["error_sd"].abs() + margin(alpha) * table["mcse_sd"]
    if not bound.max() > tolerance:
        return []
    worst = table.loc[bound.idxmax()]
    factor = max(2, round((2 * margin(alpha) * worst["mcse_sd"] / tolerance) ** 2))
    return [
        f"The run is too imprecise: it cannot rule out an error of {bound.max():.2f} posterior sds in the "
        f"{worst['statistic']} of {worst['parameter']!r}, and the tolerance is {tolerance:g}. Run about "
        f"{factor} times as long."
    ]
