"""`validate`: from a claim, a model and draws to a verdict."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslm import progress as bars
from bayeslm.answer import Answer
from bayeslm.errors import ModelError, listing
from bayeslm.model import Model
from bayeslm.numerics import Seed, integer_seed, probabilities
from bayeslm.posterior import Posterior
from bayeslm.spec import Spec
from bayeslm.validation import claims as claiming
from bayeslm.validation.claims import Claim
from bayeslm.validation.conclusion import conclude, margin
from bayeslm.validation.identity import ONLY_MARGINALS, Identity, check
from bayeslm.validation.layout import Draws, Layout
from bayeslm.validation.report import Report
from bayeslm.validation.runs import Run, checked_modes, judge, own_run

if TYPE_CHECKING:
    from bayeslm.validation.routes import PyMCSide

FIT_DRAWS = 10_000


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
        run = Run()
        if given is not None:
            run = judge(given, layout, claims, side)
        elif mcmc and side:
            settled = identity is not None and identity.passed is False
            run = own_run(side, layout, claims, seed, margin(alpha) / tolerance, once=settled)
        modes = checked_modes(side, claims, run)
    if not mcmc and identity is None and not modes:
        raise ModelError(
            "mcmc=False needs one claim that covers all free variables with a density, or a claimed mode. "
            f"The free variables are {listing(side.density.free if side else ())}; a tuple of names can be one key."
        )
    return conclude(identity, run, modes, claims, answer, alpha, tolerance, mcmc)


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
    if side is not None and side.spec is None:
        # Someone's own PyMC model may drop constants, and name its entries otherwise.
        return layout, [replace(whole, names=layout.translate(Layout.of_spec(answer.spec)), log_evidence=None)]
    if missing := [name for name in whole.names if name not in layout.owner]:
        raise ModelError(f"The claimed posterior has {listing(missing)}, but the model has {listing(layout.owner)}.")
    if given is not None and not all(given.has(layout, name) for name in whole.names[len(answer.spec.population) :]):
        whole = whole.first(len(answer.spec.population))  # a sampler may have integrated the group effects out
    return layout, [whole]
