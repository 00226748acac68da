"""Choose the method for a declaration: an exact rule, our samplers, and PyMC's NUTS last."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslm import diagnostics, limits, parallel, progress
from bayeslm.analytic import RULES
from bayeslm.answer import Answer, Exact
from bayeslm.errors import FitError, ModelError, listing
from bayeslm.frames.partitioned import Partitions, is_partitioned
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array
from bayeslm.results.export import chains_of
from bayeslm.sampling import ladder
from bayeslm.sampling.sampled import Laplace, Sampled, target_of
from bayeslm.spec import Rows, Spec
from bayeslm.spec.propriety import check_posterior

METHODS = ("conjugate", "quadrature", "mcmc", "nuts", "laplace")
NEGLIGIBLE_DIVERGENCES = 2e-4  # of a careful run: well under the Monte Carlo error of the draws kept
NUTS_RUNS = [(2, 0.9), (6, 0.97), (16, 0.995)]  # ever more careful: the thinning and the target acceptance
UNTHINNED_CELLS = 12_000_000  # values that PyMC holds at once, about 100 MB
SHORTEST_RUN = 250  # draws a chain; fewer cannot be checked


def exact_rule(spec: Spec, method: str | None = None) -> type[Exact] | None:
    return next((rule for rule in RULES if method in (None, rule.method) and rule.applies(spec)), None)


def require_proper(spec: Spec) -> Exact | None:
    """Refuse an improper posterior. The check of an exact one is most of its cost, so that is returned."""
    check_posterior(spec)
    if (rule := exact_rule(spec)) is None:
        return None
    answer = rule(spec)
    answer.check()
    return answer


def check_method(spec: Spec, method: str | None) -> None:
    if method is not None and method not in METHODS:
        raise ModelError(f"method must be one of {listing(METHODS)}, or None for the best; got {method!r}.")
    exact = method in ("conjugate", "quadrature")
    if (exact and exact_rule(spec, method) is None) or (method == "laplace" and spec.observation.is_categorical):
        raise ModelError(f"method={method!r} does not apply to this model. Leave method out, and fit() chooses.")


def fit(spec: Spec, seed: int, draws: int, method: str | None) -> Answer:
    check_method(spec, method)
    with np.errstate(all="ignore"), parallel.serial_blas(len(spec.coefficients) < 300 or exact_rule(spec) is None):
        exact = require_proper(spec)
        if exact is not None and method in (None, exact.method):
            return exact
        if rule := exact_rule(spec, method):
            return rule(spec)
        limits.check_draws(draws, len(spec.names), "parameters")
        length = max(-(-draws // 4), 4)
        if method == "laplace":
            return Laplace.of(spec, length, seed)
        run = _sample(spec, max(length, SHORTEST_RUN), seed, only_nuts=method == "nuts")
        return Sampled(spec, run.draws[:, :length], run.sampler, seed, run.health if length >= SHORTEST_RUN else None)


def _sample(spec: Spec, length: int, seed: int, *, only_nuts: bool) -> ladder.Run:
    tried = ""
    if not only_nuts and not spec.observation.is_categorical and len((target := target_of(spec)).starts()):
        try:
            return ladder.sample(target, length, np.random.default_rng(seed))
        except FitError as error:
            tried = f"With the fast samplers, {error}. "
    if spec.data.in_memory:
        try:
            return _nuts(spec, length, seed)
        except FitError as error:
            tried += f"With PyMC's NUTS, {error}. "
    raise FitError(
        f"No sampler passed its checks. {tried}Narrower or lighter-tailed priors usually help, such as HalfNormal on "
        f"a scale; the keys are {listing(spec.stated_priors())}. model.sample() returns a run to inspect."
    )


def _nuts(spec: Spec, length: int, seed: int) -> ladder.Run:
    progress.rename("sampling with NUTS")
    rng = np.random.default_rng(seed)
    for attempt, (thin, acceptance) in enumerate(NUTS_RUNS):
        progress.report(attempt, len(NUTS_RUNS))
        draws, diverged = _thinned_nuts(spec, length, thin, acceptance, rng)
        health = diagnostics.health(draws[:, :, : len(spec.population)])
        problem, total = ladder.complaint(health, spec.population, 4 * length), 4 * length * thin
        if spec.observation.bounded:  # a trajectory that hits a wall is reported as divergent, and is rightly rejected
            diverged = 0
        if diverged > (total * NEGLIGIBLE_DIVERGENCES if attempt else 0):
            problem = f"{diverged} of {total} trajectories diverged"
        if problem is None:
            if diverged:
                message = f"{diverged} of {total} trajectories diverged: quantiles past 99.9% may be off."
                warnings.warn(message, stacklevel=5)
            return ladder.Run(draws, health, "nuts")
    raise FitError(problem)


def _thinned_nuts(spec: Spec, length: int, thin: int, acceptance: float, rng: np.random.Generator) -> tuple[Array, int]:
    """Draws (4, length, size) and the divergences. PyMC cannot thin, so a long run is made in stretches."""
    from bayeslm.ppl import build, sample

    model, names = sample.lean(build.build(spec)), [variable.name for variable in spec.variables]
    draws, diverged = np.empty((4, length, len(spec.names))), 0
    for stretch in parallel.spans(length, max(UNTHINNED_CELLS // (4 * len(spec.names)), SHORTEST_RUN) // thin):
        tree = sample.quietly(
            model,
            draws=(stretch.stop - stretch.start) * thin,
            target_accept=acceptance,
            seed=rng,
            initvals=sample.starting_values(spec),
            var_names=names,
        )
        draws[:, stretch] = chains_of(spec, tree.isel(draw=slice(None, None, thin), missing_dims="ignore"))
        diverged += sample.divergences(tree)
    return draws, diverged


def extended(answer: Answer, reader: Reader, data: tuple[Any, ...], options: Mapping[str, Any]) -> tuple[Spec, Reader]:
    """The declaration with more rows, under the same priors and encodings."""
    spec = answer.spec
    part: Rows | Partitions
    if data and is_partitioned(data[0]):
        part = Partitions.of(data, options, reader)
        censored = reader.may_censor(**options)
    else:
        part, _, reader = reader.read(data, options, "fit")
        if not len(part):
            return spec, reader
        censored = "censored" in part.options and bool(np.any(part.options["censored"]))
    observation = replace(spec.observation, censored=True) if censored else spec.observation
    carried = (answer.statistic_name, answer.statistic) if isinstance(answer, Exact) else ()
    joined = spec.data.extended(part, *carried)
    return Spec(
        observation, joined, spec.priors, spec.coefficients, reader.groups, spec.variable, spec.response
    ), reader
