"""Default priors: weak, and the same in any units, at any origin and under any coding of factors."""

from dataclasses import replace

import numpy as np

from bayeslm import linalg
from bayeslm.distributions import DefaultNormal, HalfStudentT, LogNormal, Univariate
from bayeslm.families import Scales
from bayeslm.numerics import Array
from bayeslm.spec.survey import Survey

WIDTH = 2.5  # prior sds, in units of the response's spread on the link scale


def coefficient_prior(survey: Survey, columns: Array) -> DefaultNormal:
    """One Normal for `columns`, independent on their orthonormalised span."""
    size = len(survey.design.shift) - 1
    others = np.setdiff1d(np.arange(size), columns)
    means, sds = survey.design.means[:-1], survey.design.sds[:-1]
    scale, mean, centres = WIDTH * survey.spread, np.zeros(len(columns)), np.zeros(size)
    constant = survey.constant(columns)
    if constant is not None:
        root, mean = survey.factor(columns), survey.centre * constant + 0.0  # no negative zeros
        centres[others] = means[others]
    elif others.size and survey.constant(others) is not None:
        root = survey.factor(columns, centred=True)
    else:  # without an intercept, these columns must also carry the response's level
        root, scale = survey.factor(columns), WIDTH * float(np.hypot(survey.spread, survey.centre))
    unspanned = linalg.null_space(root)
    if unspanned.size:
        widths = np.where(sds > 1e-14 * np.abs(means), sds, np.where(means != 0, np.abs(means), 1.0))[columns]
        directions = np.linalg.qr(unspanned * (widths / linalg.column_lengths(root))[:, None])[0]
        root = linalg.absorb(root, directions.T * widths)
    return DefaultNormal(mean, root / scale, np.zeros(len(columns)) if constant is None else constant, centres, scale)


def extra_priors(survey: Survey) -> dict[str, Univariate]:
    """The family's own, moved so that the units of `var_weights` do not matter."""
    family = survey.observation.family
    factor = survey.var_weight ** -family.weighting[1] if family.weighting else 1.0
    name = family.weighting[0] if family.weighting else None
    sd = survey.scales.sd * factor / np.sqrt(survey.known_variance or 1.0) if name == "sigma" else survey.scales.sd
    priors = family.default_priors(Scales(survey.scales.mean, sd))
    if name is not None and name != "sigma" and isinstance(prior := priors[name], LogNormal):
        priors[name] = replace(prior, mu=prior.mu + np.log(factor))
    return priors


def group_basis(values: Array, repeats: Array | None, keep: list[bool]) -> Array | None:
    """The unit triangle that orthogonalises a group term's columns, except for the effects to `keep` as they are."""
    triangle = linalg.triangulate(values if repeats is None else values * np.sqrt(repeats)[:, None])
    identity = np.eye(len(triangle))
    if linalg.null_space(triangle).size or np.abs(np.triu(triangle / linalg.column_lengths(triangle), 1)).max() < 1e-9:
        return None
    return np.where(np.array(keep)[:, None], identity, triangle / triangle.diagonal()[:, None])


def group_sd_prior(survey: Survey, values: Array, repeats: Array | None) -> Univariate:
    """For the sd of effects that multiply `values`."""
    mean = np.average(values, weights=repeats)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=repeats))
    return HalfStudentT(4, survey.spread / (sd if sd > 1e-12 * abs(mean) else abs(mean) or 1.0))
