"""What one set of draws says about the claims, and the validator's own runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayeslm import progress as bars
from bayeslm.errors import FitError
from bayeslm.numerics import Array
from bayeslm.validation import health, statistics
from bayeslm.validation.claims import Claim
from bayeslm.validation.layout import Draws, Layout
from bayeslm.validation.statistics import Comparison

if TYPE_CHECKING:
    from bayeslm.validation.routes import PyMCSide

MOST_UNCLAIMED = 1000  # scalars whose health is checked though nothing is claimed of them


class Run(NamedTuple):
    """What one set of draws says."""

    draws: Draws | None = None
    scalars: dict[str, Array] = {}  # noqa: RUF012
    diagnostics: pd.DataFrame | None = None
    problems: Sequence[str] = ()
    comparisons: Sequence[Comparison] = ()
    tests: int = 0
    untestable: Sequence[str] = ()


def judge(draws: Draws, layout: Layout, claims: Sequence[Claim], side: "PyMCSide | None") -> Run:
    claimed = [name for claim in claims for name in claim.names]
    present = (name for name in (side.free if side else layout.owner) if draws.has(layout, name))
    names = list(dict.fromkeys([*claimed, *present]))[: len(claimed) + MOST_UNCLAIMED]
    values = draws.scalars(layout, names)
    constant = np.ptp(values, axis=(0, 1)) == 0 if values.size else np.zeros(len(names), dtype=bool)
    unclaimed = np.arange(len(names)) >= len(claimed)
    if problem := health.unusable(values, names, constant & unclaimed):
        return Run(draws, problems=[problem])
    diagnostics, problems = health.diagnose(
        values[:, :, ~constant], np.array(names)[~constant].tolist(), draws.divergences
    )
    ends = np.cumsum([len(claim.names) for claim in claims])
    outcomes = [
        statistics.compare(claim, values[:, :, end - len(claim.names) : end]) for claim, end in zip(claims, ends)
    ]
    comparisons = [each for outcome in outcomes for each in outcome.comparisons]
    untestable = [name for outcome in outcomes for name in outcome.untestable]
    scalars = dict(zip(names, np.moveaxis(values, 2, 0)))
    return Run(
        draws, scalars, diagnostics, problems, comparisons, sum(outcome.tests for outcome in outcomes), untestable
    )


def own_run(side: "PyMCSide", layout: Layout, claims: Sequence[Claim], seed: int, demand: float, *, once: bool) -> Run:
    """Run again while the run is unhealthy or imprecise. Its differences play no part, so they are tested once."""
    run = Run()
    try:
        bars.rename("sampling with PyMC")
        for attempt, tree in enumerate(side.runs(seed)):
            bars.report(attempt + 1, 3)
            run = judge(Draws.of(tree), layout, claims, side)
            worst = np.nanmax([0.0, *(each.mcse_sd for each in run.comparisons)])
            if once or (not run.problems and worst * demand < 0.55):
                break
    except FitError as error:
        return run._replace(problems=[*run.problems, f"{error} Check the model with model.debug()."])
    return run


def checked_modes(side: "PyMCSide | None", claims: Sequence[Claim], run: Run) -> list[Comparison]:
    if side is None:
        return []
    if all(name in run.scalars for name in side.free):
        return side.modes(claims, np.column_stack([run.scalars[name].ravel() for name in side.free]))
    whole = next((c for c in claims if c.reference is not None and set(side.free) == set(c.names)), None)
    if whole is None or whole.reference is None:
        return side.modes(claims, None)
    return side.modes(
        claims, whole.reference.reshape(-1, len(whole.names))[:, [whole.names.index(name) for name in side.free]]
    )
