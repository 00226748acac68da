"""From the priors that a user states, by any key, to a declaration in which every parameter has one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayeslm.declaration import COLUMNS, MEAN, Argument, Declaration, Fixed, Known, Parameter, Predictor, Scaled, Term
from bayeslm.declaration.data import Data
from bayeslm.declaration.fixed import Block
from bayeslm.declaration.terms import Correlation
from bayeslm.distributions import (
    LKJ,
    DefaultNormal,
    DefaultStudentT,
    Dirichlet,
    Flat,
    GPrior,
    HalfFlat,
    Joint,
    MvNormal,
    Prior,
    Truncated,
    Univariate,
)
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.families import CATEGORICAL
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import REAL
from bayeslm.prepare.data_scales import DataScales
from bayeslm.prepare.defaults import Defaults

CATCH_ALL = ("slopes", "beta")  # in the order in which they take the coefficients that have no prior yet


def resolve(
    stated: Mapping[str, Prior],
    location: Parameter,
    terms: Mapping[str, Sequence[int]],
    scaled: Sequence[Term[Scaled]],
    defaults: Defaults,
    response: str,
) -> Declaration:
    """`location` is the mean's coefficients, and `terms` has the positions among them of each term of a formula.

    Keys are coefficients, terms, "slopes" and "beta" for those that remain, and the other parameters.
    """
    observation = defaults.observation
    other_keys = [*observation.extras, *(name for term in scaled for name in term.prior.scales.names)]
    places = {**terms, **{name: [column] for column, name in enumerate(location.entries)}}
    places.pop("beta", None)  # a column of that name has the coefficient beta[beta]
    for key, prior in stated.items():
        if key not in places and key not in other_keys and key not in CATCH_ALL:
            valid = [*dict.fromkeys([*other_keys, *CATCH_ALL, *terms, *location.entries])]
            raise ModelError(f"No parameter is called {key!r}.{suggestion(key, valid)} Valid keys: {listing(valid)}.")
        if not isinstance(prior, Prior):
            raise ModelError(f"The prior for {key!r} must be a bayeslm prior such as Normal(0, 1); got {prior!r}.")

    by_coefficient = {key: prior for key, prior in stated.items() if key not in other_keys}
    fixed, default_keys = _coefficients(by_coefficient, places, defaults)
    extras = {name: _positive(name, stated[name]) for name in observation.extras if name in stated}
    if (joint := fixed.joint) is not None and joint.noise is not None:
        if not observation.is_gaussian or scaled or any(fixed.own) or fixed.terms:
            raise ModelError(f"{joint} must cover all coefficients of a Gaussian linear model without group terms.")
        if "sigma" in stated or "sigma" in observation.known:
            raise ModelError(f"{joint} includes a prior on sigma, which is also given in another way. Keep one.")
        extras["sigma"] = joint.noise
    if isinstance(joint, GPrior) and joint.root is None:
        fixed = replace(fixed, joint=_zellner(joint, location.entries, defaults.data, defaults.scales))
    given = {*stated, *extras}
    if len(extras) < len(observation.extras):
        extras = {name: prior for name, prior in defaults.of_extras().items() if name in observation.extras} | extras
    _ = fixed.normal  # checks the joint prior's size now

    scaled = [_with_priors(term, stated, defaults) for term in scaled]
    arguments: dict[str, Argument] = {MEAN: Predictor.of(observation.link, COLUMNS, location, fixed, scaled)}
    arguments |= {name: Known(value) for name, value in observation.known.items()}
    arguments |= {name: Parameter.scalar(name).with_prior(extras[name]) for name in observation.extras}
    default_keys |= extras.keys() - given
    default_keys |= {each.name for term in scaled for each in term.prior.scales if given.isdisjoint(each.entries)}
    return Declaration.of(
        observation.family,
        arguments,
        defaults.data,
        censored=observation.censored,
        response=response,
        defaults=default_keys,
    )


def of_labels(probabilities: Parameter, prior: Dirichlet, data: Data) -> Declaration:
    """The model whose one parameter is the vector of its labels' probabilities."""
    declaration = Declaration.of(CATEGORICAL, {MEAN: probabilities.with_prior(prior)}, data)
    return replace(declaration, categories=tuple(map(str, probabilities.labels[0] or ())))


def _coefficients(
    stated: Mapping[str, Prior], places: Mapping[str, Sequence[int]], defaults: Defaults
) -> tuple[Fixed, set[str]]:
    """With the keys under which it is a default."""
    names = defaults.coefficients
    own: list[Univariate | None] = [None] * len(names)
    owner: dict[int, str] = {}
    joint: Joint | None = None
    by_term: dict[str, Block[Joint]] = {}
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
        elif isinstance(prior, Dirichlet):
            raise ModelError("Dirichlet is the prior of dirichlet_categorical, and its only one.")
        elif isinstance(prior, Joint) and joint is None and len(columns):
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
            return Fixed(tuple(own), None, by_term), {names[rest[0]]}
        joint = default
    return Fixed(tuple(own), joint, by_term), {"beta"} if joint is not None and joint.is_default else set()


def _catch_all(key: str, defaults: Defaults) -> list[int]:
    """The columns that "slopes" or "beta" may cover. In an array, the intercept is the constant column."""
    columns = list(range(len(defaults.coefficients)))
    if key == "slopes" and columns:
        constant = defaults.scales.constant(np.array(columns))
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


def _zellner(prior: GPrior, names: Sequence[str], data: Data, scales: DataScales) -> GPrior:
    constant = scales.constant(np.arange(len(names)))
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


def _with_priors(term: Term[Scaled], stated: Mapping[str, Prior], defaults: Defaults) -> Term[Scaled]:
    values, sds = defaults.data.rows("A group term").designs[term.name].values.copy(), term.prior.sds
    correlations = []
    for members, parameter in term.prior.correlations:
        chosen = [stated[key] for key in parameter.entries if key in stated]
        prior = chosen[0] if chosen else LKJ()
        if len(set(chosen)) > 1 or not isinstance(prior, LKJ):
            raise ModelError(
                f"The correlations of {term.factor!r} take one prior, LKJ(eta), under the key {parameter.name!r}."
            )
        if not chosen and sds[members[0]].name not in stated:
            prior = LKJ(basis=defaults.group_basis(values[:, members], [sds[k].name in stated for k in members]))
            if prior.basis is not None:
                values[:, members] = values[:, members] @ np.linalg.inv(prior.basis)
        correlations.append(Correlation(members, parameter.with_prior(prior)))
    sds = tuple(
        sd.with_prior(_positive(sd.name, stated[sd.name]) if sd.name in stated else defaults.of_group_sd(column))
        for sd, column in zip(sds, values.T)
    )
    return replace(term, prior=Scaled(sds, tuple(correlations)))
