"""The PyMC model's free variables: their names, and their values at given parameters. It imports no PyMC."""

from itertools import combinations

import numpy as np

from bayeslm.declaration import Declaration, Parameter, Scaled, Term
from bayeslm.declaration.names import dim_name, variable_name
from bayeslm.numerics import Array


def free_sd_names(term: Term[Scaled]) -> list[str]:
    """An sd is a free variable under its own name, unless its prior is stated on orthogonalised columns."""
    rebased = {member for each in term.prior.correlations if each.prior.basis is not None for member in each.members}
    names = (f"orthogonal_{sd.name}" if i in rebased else sd.name for i, sd in enumerate(term.prior.sds))
    return list(map(variable_name, names))


def standard_name(coefficients: Parameter) -> str:
    return variable_name(f"z({coefficients.name})")


def factor_name(correlations: Parameter) -> str:
    return dim_name(correlations.name.replace("corr", "chol", 1))  # PyMC names its dims after it


def free_values(declaration: Declaration, theta: Array) -> tuple[dict[str, Array], Array]:
    """The model's free variables at rows theta, and by how much their log density exceeds that of theta's own.

    The two differ only in that PyMC states LKJ on the Cholesky factor, and bayeslm on the correlations. The algebra
    is written afresh, since the density identity would not see a slip in any that it shared with the other route.
    """
    values, excess = declaration.layout.variables.split(theta), np.zeros(len(theta))
    for term in declaration.scaled_terms:
        sds, effects = declaration.layout.take(theta, *term.prior.sds).copy(), declaration.effects(term, theta)
        standard = effects / sds[:, :, None]
        for each in term.prior.correlations:
            block = each.members
            basis = np.eye(len(block)) if each.prior.basis is None else each.prior.basis
            correlations = list(declaration.layout.take(theta, each.parameter).T)
            root = np.linalg.cholesky(basis @ _covariance(sds[:, block], correlations) @ basis.T)
            sds[:, block] = np.linalg.norm(root, axis=2)
            values[factor_name(each.parameter)] = factor = root / sds[:, block, None]
            standard[:, block] = np.linalg.solve(root, basis @ effects[:, block])
            excess += np.log(factor.diagonal(axis1=1, axis2=2)) @ np.arange(len(block))[::-1]
        values |= dict(zip(free_sd_names(term), sds.T))
        values |= {standard_name(parameter): standard[:, i] for i, parameter in enumerate(term.coefficients)}
    return values, excess


def _covariance(sds: Array, correlations: list[Array]) -> Array:
    """(m, q, q) from sds (m, q) and each pair's correlations (m,)."""
    covariance = sds[:, :, None] * sds[:, None, :]
    for (i, j), correlation in zip(combinations(range(sds.shape[1]), 2), correlations):
        covariance[:, i, j] *= correlation
        covariance[:, j, i] *= correlation
    return covariance
