"""From the priors that a user states, by any key, to one prior for every parameter."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslm import linalg
from bayeslm.distributions import (
    LKJ,
    DefaultNormal,
    Dirichlet,
    Flat,
    GPrior,
    HalfFlat,
    JointNormal,
    MvNormal,
    Normal,
    Prior,
    Truncated,
    Univariate,
)
from bayeslm.domains import REAL
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array
from bayeslm.spec import defaults
from bayeslm.spec.data import Data
from bayeslm.spec.groups import Group
from bayeslm.spec.observation import Observation
from bayeslm.spec.priors import Block, Priors
from bayeslm.spec.survey import Survey


def resolve(
    stated: Mapping[str, Any],
    coefficients: Sequence[str],
    terms: Mapping[str, Sequence[int]],
    observation: Observation,
    groups: Sequence[Group],
    data: Data,
) -> Priors:
    """Keys are coefficients, terms, "beta" for the remaining coefficients, and the other parameters."""

    def survey() -> Survey:
        return Survey.of(data, observation)

    scale_names = [*observation.extras, *(name for group in groups for name in group.scale_names)]
    places = {**terms, **{name: [column] for column, name in enumerate(coefficients)}}
    for key, prior in stated.items():
        if key not in places and key not in scale_names and key != "beta":
            valid = [*dict.fromkeys([*scale_names, "beta", *terms, *coefficients])]
            raise ModelError(f"No parameter is called {key!r}.{suggestion(key, valid)} Valid keys: {listing(valid)}.")
        if not isinstance(prior, Prior):
            raise ModelError(f"The prior for {key!r} must be a bayeslm prior such as Normal(0, 1); got {prior!r}.")

    by_coefficient = {key: prior for key, prior in stated.items() if key not in scale_names}
    own, joint, by_term = _coefficients(by_coefficient, places, coefficients, survey)
    others: dict[str, Any] = {name: _positive(name, stated[name]) for name in observation.extras if name in stated}
    if isinstance(joint, JointNormal) and joint.noise is not None:
        if not observation.is_gaussian or groups or any(own) or by_term:
            raise ModelError(f"{joint} must cover all coefficients of a Gaussian linear model without group terms.")
        if "sigma" in stated or "sigma" in observation.fixed:
            raise ModelError(f"{joint} includes a prior on sigma, which is also given in another way. Keep one.")
        others["sigma"] = joint.noise
    if isinstance(joint, GPrior) and joint.root is None:
        joint = _zellner(joint, coefficients, data, survey())
    if isinstance(joint, Dirichlet) != observation.is_categorical:
        raise ModelError("Dirichlet is the prior of dirichlet_categorical, and its only one.")
    if len(others) < len(observation.extras):
        others = defaults.extra_priors(survey()) | others
    others = {name: others[name] for name in observation.extras}
    for position, group in enumerate(groups):
        others |= _group(group, position, stated, data, survey)
    priors = Priors(tuple(own), joint, others, by_term)
    _ = priors.normal  # checks the joint prior's size now
    return priors


def _coefficients(
    stated: Mapping[str, Prior], places: Mapping[str, Sequence[int]], names: Sequence[str], survey: Callable[[], Survey]
) -> tuple[list[Univariate | None], Prior | None, dict[str, Block]]:
    own: list[Univariate | None] = [None] * len(names)
    owner: dict[int, str] = {}
    joint: Prior | None = None
    by_term: dict[str, Block] = {}
    for key in sorted(stated, key=lambda key: key == "beta"):
        prior = stated[key]
        columns = [c for c in range(len(names)) if c not in owner] if key == "beta" else places[key]
        if twice := [c for c in columns if c in owner]:
            raise ModelError(f"{names[twice[0]]!r} has a prior under both {owner[twice[0]]!r} and {key!r}. Keep one.")
        owner |= dict.fromkeys(columns, key)
        prior = prior.sized(len(columns)) if isinstance(prior, MvNormal) and columns else prior
        if type(prior) is MvNormal and key != "beta" and len(columns) < len(names):
            by_term[key] = Block(np.array(columns), prior)
        elif isinstance(prior, Univariate):
            for column, single in zip(columns, prior.split(len(columns), key)):
                own[column] = single
        elif isinstance(prior, JointNormal | Dirichlet) and joint is None and len(columns):
            joint = prior
        else:
            raise ModelError(f"{prior} cannot be the prior of {key!r}. Use one on numbers, such as Normal or MvNormal.")
    if isinstance(joint, DefaultNormal) and len(joint.centres) != len(names):
        raise ModelError(f"This default prior was made for a model of {len(joint.centres)} coefficients. Leave it out.")
    rest: Array = np.array([column for column in range(len(names)) if column not in owner])
    if not rest.size:
        return own, joint, by_term
    if joint is not None:
        raise ModelError(
            f"{joint} must cover all coefficients, but leaves out {listing(names[c] for c in rest)}. "
            "Give it under the key 'beta'."
        )
    default = defaults.coefficient_prior(survey(), rest)
    if len(rest) > 1 or default.centres.any():
        return own, default, by_term
    own[rest[0]] = Normal(default.mu[0], default.sd[0])
    return own, None, by_term


def _positive(name: str, prior: Prior) -> Univariate:
    if not isinstance(prior, Univariate):
        raise ModelError(
            f"{prior} cannot be the prior of {name!r}. Use one on positive numbers, such as HalfNormal(1)."
        )
    (prior,) = prior.split(1, name)
    if prior.support is not REAL:
        return prior
    return HalfFlat() if isinstance(prior, Flat) else Truncated(prior)


def _zellner(prior: GPrior, names: Sequence[str], data: Data, survey: Survey) -> GPrior:
    constant = survey.constant(np.arange(len(names)))
    if constant is None or np.count_nonzero(constant) != 1:
        raise ModelError("GPrior needs an intercept. Keep it in the formula, or add a column of ones.")
    order = np.argsort(constant == 0, kind="stable")
    triangle = linalg.triangulate(data.gaussian_summary.factor()[:, order])
    if (dependent := linalg.dependent_columns(triangle)).size:
        raise ModelError(
            f"GPrior needs independent columns, but {listing(names[c] for c in order[dependent])} are not."
        )
    root = np.zeros((len(names) - 1, len(names)))
    root[:, order[1:]] = triangle[1:, 1:]
    return GPrior(prior.g, root)


def _group(
    group: Group, position: int, stated: Mapping[str, Prior], data: Data, survey: Callable[[], Survey]
) -> dict[str, Prior]:
    rows = data.rows("A group term")
    values, correlations = rows.groups[position].values.copy(), {}
    for name, block, _ in group.correlations:
        chosen = {stated[key] for key in group.corr_names(block) if key in stated}
        if len(chosen) > 1 or not all(isinstance(prior, LKJ) for prior in chosen):
            raise ModelError(f"The correlations of {group.factor!r} take one prior, LKJ(eta), under the key {name!r}.")
        if not chosen and group.sd_names[block[0]] not in stated:
            keep = [group.sd_names[column] in stated for column in block]
            basis = defaults.group_basis(values[:, block], rows.repeats, keep)
            values[:, block] = values[:, block] @ np.linalg.inv(np.eye(len(block)) if basis is None else basis)
            chosen = {LKJ(basis=basis)}
        correlations[name] = chosen.pop() if chosen else LKJ()
    priors: dict[str, Prior] = {}
    for name, column in zip(group.sd_names, values.T):
        given = stated.get(name)
        priors[name] = _positive(name, given) if given else defaults.group_sd_prior(survey(), column, rows.repeats)
    return priors | correlations
