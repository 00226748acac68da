"""From the priors that a user states, by any key, to one prior for every parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslm.declaration.data import Data
from bayeslm.declaration.groups import Group
from bayeslm.declaration.priors import Block, Priors
from bayeslm.distributions import (
    LKJ,
    DefaultNormal,
    DefaultStudentT,
    Dirichlet,
    Flat,
    GPrior,
    HalfFlat,
    Joint,
    JointNormal,
    MvNormal,
    Prior,
    Truncated,
    Univariate,
)
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import REAL
from bayeslm.prepare.data_scales import DataScales
from bayeslm.prepare.defaults import Defaults

CATCH_ALL = ("slopes", "beta")  # in the order in which they take the coefficients that have no prior yet


def resolve(
    stated: Mapping[str, Any], terms: Mapping[str, Sequence[int]], groups: Sequence[Group], defaults: Defaults
) -> Priors:
    """Keys are coefficients, terms, "slopes" and "beta" for those that remain, and the other parameters."""
    coefficients, observation = defaults.coefficients, defaults.observation
    scale_names = [*observation.extras, *(name for group in groups for name in group.scale_names)]
    places = {**terms, **{name: [column] for column, name in enumerate(coefficients)}}
    places.pop("beta", None)  # a column of that name has the coefficient beta[beta]
    for key, prior in stated.items():
        if key not in places and key not in scale_names and key not in CATCH_ALL:
            valid = [*dict.fromkeys([*scale_names, *CATCH_ALL, *terms, *coefficients])]
            raise ModelError(f"No parameter is called {key!r}.{suggestion(key, valid)} Valid keys: {listing(valid)}.")
        if not isinstance(prior, Prior):
            raise ModelError(f"The prior for {key!r} must be a bayeslm prior such as Normal(0, 1); got {prior!r}.")

    by_coefficient = {key: prior for key, prior in stated.items() if key not in scale_names}
    priors = _coefficients(by_coefficient, places, defaults)
    joint = priors.joint
    others: dict[str, Any] = {name: _positive(name, stated[name]) for name in observation.extras if name in stated}
    if isinstance(joint, JointNormal) and joint.noise is not None:
        if not observation.is_gaussian or groups or any(priors.own) or priors.terms:
            raise ModelError(f"{joint} must cover all coefficients of a Gaussian linear model without group terms.")
        if "sigma" in stated or "sigma" in observation.fixed:
            raise ModelError(f"{joint} includes a prior on sigma, which is also given in another way. Keep one.")
        others["sigma"] = joint.noise
    if isinstance(joint, GPrior) and joint.root is None:
        joint = _zellner(joint, coefficients, defaults.data, defaults.survey)
    if isinstance(joint, Dirichlet) != observation.is_categorical:
        raise ModelError("Dirichlet is the prior of dirichlet_categorical, and its only one.")
    given = {*stated, *others}
    if len(others) < len(observation.extras):
        others = defaults.of_extras() | others
    others = {name: others[name] for name in observation.extras}
    for position, group in enumerate(groups):
        others |= _group(group, position, stated, defaults)
        given |= {name for name, block, _ in group.correlations if given & set(group.corr_names(block))}
    priors = replace(priors, joint=joint, others=others, defaults=priors.defaults | (others.keys() - given))
    _ = priors.normal  # checks the joint prior's size now
    return priors


def _coefficients(stated: Mapping[str, Prior], places: Mapping[str, Sequence[int]], defaults: Defaults) -> Priors:
    names = defaults.coefficients
    own: list[Univariate | None] = [None] * len(names)
    owner: dict[int, str] = {}
    joint: Prior | None = None
    by_term: dict[str, Block] = {}
    for key in [*(key for key in stated if key in places), *(k for k in CATCH_ALL if k in stated and k not in places)]:
        prior = stated[key]
        columns = places[key] if key in places else [c for c in _catch_all(key, defaults) if c not in owner]
        if twice := [c for c in columns if c in owner]:
            raise ModelError(f"{names[twice[0]]!r} has a prior under both {owner[twice[0]]!r} and {key!r}. Keep one.")
        if key == "slopes" and not columns:
            continue  # one dict of priors serves `y ~ 1` and the larger models that it is compared with
        owner |= dict.fromkeys(columns, key)
        prior = prior.sized(len(columns)) if isinstance(prior, MvNormal) and columns else prior
        if type(prior) is MvNormal and key != "beta" and len(columns) < len(names):
            by_term[key] = Block(np.array(columns), prior)
        elif isinstance(prior, Univariate):
            for column, single in zip(columns, prior.split(len(columns), key)):
                own[column] = single
        elif isinstance(prior, Joint | Dirichlet) and joint is None and len(columns):
            joint = prior
            _require_same_design(prior, columns, len(names))
        else:
            raise ModelError(f"{prior} cannot be the prior of {key!r}. Use one on numbers, such as Normal or MvNormal.")
    rest: Array = np.array([column for column in range(len(names)) if column not in owner])
    if rest.size and joint is not None:
        raise ModelError(
            f"{joint} must cover all coefficients, but leaves out {listing(names[c] for c in rest)}. "
            "Give it under the key 'beta'."
        )
    if rest.size:
        default = defaults.of_coefficients(rest)
        if isinstance(default, Univariate):
            own[rest[0]] = default
            return Priors(tuple(own), None, {}, by_term, frozenset([names[rest[0]]]))
        joint = default
    is_default = isinstance(joint, DefaultNormal | DefaultStudentT)
    return Priors(tuple(own), joint, {}, by_term, frozenset(["beta"] if is_default else []))


def _catch_all(key: str, defaults: Defaults) -> list[int]:
    """The columns that "slopes" or "beta" may cover. In an array, the intercept is the constant column."""
    columns = list(range(len(defaults.coefficients)))
    if key == "slopes" and columns:
        constant = defaults.survey.constant(np.array(columns))
        if constant is not None and np.count_nonzero(constant) == 1:
            columns.remove(int(np.flatnonzero(constant)[0]))
    return columns


def _require_same_design(prior: Prior, columns: Sequence[int], size: int) -> None:
    """`model.priors` holds a default prior as it was made for one design."""
    if isinstance(prior, DefaultNormal) and len(prior.centres) != size:
        raise ModelError(f"This default prior was made for a model of {len(prior.centres)} coefficients. Leave it out.")
    if isinstance(prior, DefaultStudentT) and (prior.root.shape[1], list(prior.covered)) != (size, list(columns)):
        raise ModelError(
            f"This default prior was made for {len(prior.covered)} of a model's {prior.root.shape[1]} coefficients, "
            "which are not those left to it here. Leave it out."
        )


def _positive(name: str, prior: Prior) -> Univariate:
    if not isinstance(prior, Univariate):
        raise ModelError(
            f"{prior} cannot be the prior of {name!r}. Use one on positive numbers, such as HalfNormal(1)."
        )
    (prior,) = prior.split(1, name)
    if prior.support is not REAL:
        return prior
    return HalfFlat() if isinstance(prior, Flat) else Truncated(prior)


def _zellner(prior: GPrior, names: Sequence[str], data: Data, survey: DataScales) -> GPrior:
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


def _group(group: Group, position: int, stated: Mapping[str, Prior], defaults: Defaults) -> dict[str, Prior]:
    values, correlations = defaults.data.rows("A group term").groups[position].values.copy(), {}
    for name, block, _ in group.correlations:
        chosen = {stated[key] for key in group.corr_names(block) if key in stated}
        if len(chosen) > 1 or not all(isinstance(prior, LKJ) for prior in chosen):
            raise ModelError(f"The correlations of {group.factor!r} take one prior, LKJ(eta), under the key {name!r}.")
        if not chosen and group.sd_names[block[0]] not in stated:
            keep = [group.sd_names[column] in stated for column in block]
            basis = defaults.group_basis(values[:, block], keep)
            values[:, block] = values[:, block] @ np.linalg.inv(np.eye(len(block)) if basis is None else basis)
            chosen = {LKJ(basis=basis)}
        correlations[name] = chosen.pop() if chosen else LKJ()
    priors: dict[str, Prior] = {}
    for name, column in zip(group.sd_names, values.T):
        given = stated.get(name)
        priors[name] = _positive(name, given) if given else defaults.of_group_sd(column)
    return priors | correlations
