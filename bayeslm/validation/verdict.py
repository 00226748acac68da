"""`validate`: from a claim, a model and draws to a verdict."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslm import progress as bars
from bayeslm.answer import Answer
from bayeslm.errors import FitError, ModelError, listing
from bayeslm.model import Model
from bayeslm.numerics import Array, Seed, integer_seed, probabilities
from bayeslm.posterior import Posterior
from bayeslm.results.text import method
from bayeslm.spec import Spec
from bayeslm.validation import claims as claiming
from bayeslm.validation import health, statistics
from bayeslm.validation.claims import Claim
from bayeslm.validation.identity import ONLY_MARGINALS, Identity, check
from bayeslm.validation.layout import Draws, Layout
from bayeslm.validation.report import Report, finding
from bayeslm.validation.statistics import Comparison

if TYPE_CHECKING:
    from bayeslm.validation.routes import PyMCSide

FIT_DRAWS = 10_000


class _Run(NamedTuple):
    """What one set of draws says."""

    draws: Draws | None = None
    scalars: dict[str, Array] = {}  # noqa: RUF012
    diagnostics: pd.DataFrame | None = None
    problems: Sequence[str] = ()
    comparisons: Sequence[Comparison] = ()
    tests: int = 0
    untestable: Sequence[str] = ()


def validate(
    model: Any = None,
    *,
    claim: Any = None,
    samples: Any = None,
    alpha: float = 0.001,
    tolerance: float = 0.25,
    seed: Seed = None,
    mcmc: bool = True,
    progress: bool = True,
) -> Report:
    """Judge a claim about a posterior against PyMC's log density and against MCMC draws.

    `model` is a bayeslm `Model` or `Posterior`, or any `pm.Model`. `claim` is a `Posterior`, or maps variable names
    (or tuples of them) to SciPy distributions, `Moments` or plain means; it defaults to `model.fit()`. `samples` is a
    DataTree, a netCDF path or a dict of (chain, draw, ...) arrays; by default PyMC samples. With `mcmc=False` only
    the density identity and any claimed mode are checked.

    The verdict is "disagree" falsely with probability at most `alpha`. "agree" needs a healthy run that rules out an
    error of `tolerance` posterior sds in every mean and sd. Anything else is "inconclusive".

    >>> import numpy as np, bayeslm as blm
    >>> from scipy import stats
    >>> draws = {"mu": np.random.default_rng(0).normal(0.2, 1, (4, 1000))}
    >>> blm.validate(claim={"mu": stats.norm(0, 1)}, samples=draws, seed=0).verdict
    'disagree'
    """
    alpha, seed = float(probabilities(alpha, "alpha")[0]), integer_seed(seed)
    if not (isinstance(tolerance, int | float) and 0 < tolerance < np.inf):
        raise ModelError(f"tolerance must be a positive number of posterior sds; got {tolerance!r}.")
    if samples is not None and not mcmc:
        raise ModelError("mcmc=False checks the density alone, so it cannot go with samples=. Leave one out.")
    if isinstance(model, Posterior):
        model, claim = model.model, model if claim is None else claim
    claim_given = claim is not None
    given, side = None if samples is None else Draws.of(samples), _pymc_side(model, samples)
    with bars.shown("validating", progress), np.errstate(all="ignore"):
        if claim is None:
            if not isinstance(model, Model):
                raise ModelError("There is nothing to check. Give claim={'name': a SciPy distribution or Moments}.")
            claim = model.fit(seed=seed, draws=FIT_DRAWS, progress=progress)
        rng = np.random.default_rng([seed, 1])
        answer = claim._answer if isinstance(claim, Posterior) else None
        layout, claims = _claims(claim, answer, model, side, given, rng)
        identity = side.identity(claims, answer, rng) if side else None
        if side is None and isinstance(model, Model) and claim_given:
            identity = _own_identity(model._spec, claims, rng)
        run = _Run()
        if given is not None:
            run = _judge(given, layout, claims, side)
        elif mcmc and side:
            run = _own_run(
                side,
                layout,
                claims,
                seed,
                _margin(alpha) / tolerance,
                once=identity is not None and identity.passed is False,
            )
        modes = _modes(side, claims, run)
    if not mcmc and identity is None and not modes:
        raise ModelError(
            "mcmc=False needs one claim that covers all free variables with a density, or a claimed mode. "
            f"The free variables are {listing(side.density.free if side else ())}; a tuple of names can be one key."
        )
    return _report(identity, run, modes, claims, answer, alpha, tolerance, mcmc)


def _pymc_side(model: Any, samples: Any) -> "PyMCSide | None":
    """PyMC is imported only if it has to sample, or if the model is its own."""
    own = isinstance(model, Model)
    if samples is not None and (own or model is None):
        return None
    if not own and not ("pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)):
        raise ModelError(
            f"validate takes a bayeslm Model or a pm.Model, or else claim= with samples=; got {type(model).__name__}."
        )

    from bayeslm.validation.routes import PyMCSide

    return PyMCSide(model.to_pymc(), model._spec) if own else PyMCSide(model, None)


def _own_identity(spec: Spec, claims: Sequence[Claim], rng: np.random.Generator) -> Identity | None:
    """A claim against a bayeslm model's own log density, where PyMC is not to be imported."""
    claim = next((claim for claim in claims if set(claim.names) == set(spec.names) and claim.log_density), None)
    if claim is None or spec.groups:
        return None
    if spec.observation.is_categorical and not claim.joint:
        return ONLY_MARGINALS
    order = [claim.names.index(name) for name in spec.names]
    return check(claim, lambda points: spec.log_joint(points[:, order]), np.zeros(len(order), dtype=bool), rng)


def _claims(
    claim: Any,
    answer: Answer | None,
    model: Any,
    side: "PyMCSide | None",
    given: Draws | None,
    rng: np.random.Generator,
) -> tuple[Layout, list[Claim]]:
    if side is not None:
        layout = side.layout
    elif isinstance(model, Model) or answer is not None:
        layout = Layout.of_spec(answer.spec if answer is not None else model._spec)
    else:
        assert given is not None
        layout = given.layout
    if answer is None:
        return layout, claiming.from_mapping(claim, layout, rng)
    whole = claiming.from_answer(answer, rng, with_mode=side is not None)
    if (
        side is not None and side.spec is None
    ):  # someone's own PyMC model may drop constants, and name entries otherwise
        return layout, [replace(whole, names=layout.translate(Layout.of_spec(answer.spec)), log_evidence=None)]
    if missing := [name for name in whole.names if name not in layout.owner]:
        raise ModelError(f"The claimed posterior has {listing(missing)}, but the model has {listing(layout.owner)}.")
    if given is not None and not all(given.has(layout, name) for name in whole.names[len(answer.spec.population) :]):
        whole = whole.first(len(answer.spec.population))  # a sampler may have integrated the group effects out
    return layout, [whole]


def _margin(alpha: float) -> float:
    """The standard errors between an estimate and the error that it rules out. All must pass, so none is shared."""
    return float(-ndtri(alpha))


def _judge(draws: Draws, layout: Layout, claims: Sequence[Claim], side: "PyMCSide | None") -> _Run:
    claimed = [name for claim in claims for name in claim.names]
    others = [
        name for name in (side.free if side else layout.owner) if name not in set(claimed) and draws.has(layout, name)
    ]
    names = claimed + others[:1000]
    values = draws.scalars(layout, names)
    constant = np.ptp(values, axis=(0, 1)) == 0 if values.size else np.zeros(len(names), dtype=bool)
    unclaimed = np.arange(len(names)) >= len(claimed)
    if problem := health.unusable(values, names, constant & unclaimed):
        return _Run(draws, problems=[problem])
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
    return _Run(
        draws, scalars, diagnostics, problems, comparisons, sum(outcome.tests for outcome in outcomes), untestable
    )


def _own_run(
    side: "PyMCSide", layout: Layout, claims: Sequence[Claim], seed: int, demand: float, *, once: bool
) -> _Run:
    """Run again while the run is unhealthy or imprecise. Its differences play no part, so they are tested once."""
    run = _Run()
    try:
        bars.rename("sampling with PyMC")
        for attempt, tree in enumerate(side.runs(seed)):
            bars.report(attempt + 1, 3)
            run = _judge(Draws.of(tree), layout, claims, side)
            worst = np.nanmax([0.0, *(each.mcse_sd for each in run.comparisons)])
            if once or (not run.problems and worst * demand < 0.55):
                break
    except FitError as error:
        return run._replace(problems=[*run.problems, f"{error} Check the model with model.debug()."])
    return run


def _modes(side: "PyMCSide | None", claims: Sequence[Claim], run: _Run) -> list[Comparison]:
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


def _report(
    identity: Identity | None,
    run: _Run,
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
    faults += _first_few(
        map(finding, trusted.sort_values("error_mcse", key=np.abs, ascending=False).itertuples()), len(trusted)
    )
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


def _first_few(lines: Iterable[str], total: int, most: int = 5) -> list[str]:
    return [line for line, _ in zip(lines, range(most))] + [f"... and {total - most} more: see the table."] * (
        total > most
    )


def _imprecision(table: pd.DataFrame, alpha: float, tolerance: float) -> list[str]:
    bound = table["error_sd"].abs() + _margin(alpha) * table["mcse_sd"]
    if not bound.max() > tolerance:
        return []
    worst = table.loc[bound.idxmax()]
    factor = max(2, round((2 * _margin(alpha) * worst["mcse_sd"] / tolerance) ** 2))
    return [
        f"The run is too imprecise: it cannot rule out an error of {bound.max():.2f} posterior sds in the "
        f"{worst['statistic']} of {worst['parameter']!r}, and the tolerance is {tolerance:g}. Run about "
        f"{factor} times as long."
    ]
