"""A model's priors as lines of text, with the defaults explained."""

import numpy as np

from bayeslm.declaration import Declaration
from bayeslm.distributions import DefaultNormal, DefaultStudentT, JointNormal

MOST_COEFFICIENTS = 40
MOST_NAMED = 8  # coefficients named in front of a prior that they share
TAG = "  [default]"


def prior_lines(declaration: Declaration) -> list[str]:
    priors, entries = declaration.priors, _coefficient_entries(declaration)
    if (more := len(entries) - MOST_COEFFICIENTS) > 0:
        entries = dict(list(entries.items())[:MOST_COEFFICIENTS]) | {f"... {more} more": "see .priors"}
    entries |= {
        name: _entry(declaration, name, prior)
        for name, prior in declaration.stated_priors().items()
        if name in priors.others
    }
    width = min(max(map(len, entries), default=0), 32)
    return [f"{name:<{width}} ~ {entry}" for name, entry in entries.items()] + _explanation(declaration)


def _entry(declaration: Declaration, key: str, prior: object) -> str:
    return f"{prior}{TAG}" if key in declaration.priors.defaults else str(prior)


def _coefficient_entries(declaration: Declaration) -> dict[str, str]:
    priors, joint = declaration.priors, declaration.priors.joint
    entries = {name: _entry(declaration, name, prior) for name, prior in zip(declaration.coefficients, priors.own)}
    for key, (columns, prior) in priors.terms.items():
        entries |= {declaration.coefficients[column]: f"{prior}, jointly over {key}" for column in columns}
    covered = [declaration.coefficients[column] for column in priors.joint_columns]
    if isinstance(joint, DefaultNormal):
        implied = (f"Normal(mu={mu:.4g}, sigma={sd:.4g}){TAG}" for mu, sd in zip(joint.mu, joint.sd))
        return entries | dict(zip(covered, implied))
    if isinstance(joint, DefaultStudentT):
        return entries | dict(zip(covered, _implied_students(joint)))
    if joint is None:
        return entries
    shared = covered if len(covered) <= MOST_NAMED else [*covered[:MOST_NAMED], "..."]
    if isinstance(joint, JointNormal) and joint.noise:
        shared = [*shared, "sigma"]
    entries = {name: entry for name, entry in entries.items() if name not in covered}
    return entries | {", ".join(shared): _entry(declaration, "beta", joint)}


def _implied_students(prior: DefaultStudentT) -> list[str]:
    """A coefficient that several terms move is a sum of Student t variables, and only close to one."""
    shares = prior.squares(prior.factor / prior.scale[:, None])
    centres = prior.factor @ prior.mu
    centres[np.abs(centres) < 1e-9 * prior.scale] = 0
    return [
        f"{'' if share > 1 - 1e-9 else 'about '}StudentT(nu={nu:g}, mu={mu:.4g}, sigma={scale:.4g}){TAG}"
        for share, nu, mu, scale in zip(shares.max(axis=1), prior.nu[shares.argmax(axis=1)], centres, prior.scale)
    ]


def _explanation(declaration: Declaration) -> list[str]:
    joint = declaration.priors.joint
    if isinstance(joint, DefaultNormal):
        lines = [
            f"The [default] coefficients are jointly Normal: with sd {joint.scale:.4g} on each of the centred, "
            "orthonormalised columns."
        ]
        is_given_others = joint.centres.any()
    elif isinstance(joint, DefaultStudentT):
        lines = [
            "The [default] coefficients expect modest effects per sd of a number or between levels of a factor, and",
            "smaller ones the more columns there are. Each term has heavy tails of its own, so clear data win.",
            "The intercept's prior is set at the predictors' medians; the lines above are what that implies at zero.",
        ]
        is_given_others = np.delete(joint.root, joint.covered, axis=1).any()
    else:
        return []
    if is_given_others:
        lines.append("They move with the coefficients that have priors of their own, and are shown with those at 0.")
    return lines
