"""The PyMC model: the stated priors and the likelihood on the raw rows."""

from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCorrTransform

from bayeslm.declaration import Declaration, Group, Membership, Rows
from bayeslm.declaration.names import dim_name, variable_name
from bayeslm.numerics import Array
from bayeslm.ppl.coefficients import coefficients, scalar


def build(declaration: Declaration) -> pm.Model:
    rows, observation = declaration.data.rows("to_pymc()"), declaration.observation
    coords = {variable.dim: variable.labels for variable in declaration.variables if variable.dim}
    with pm.Model(coords={"row": range(len(rows)), **coords}) as model:
        extras = {name: scalar(name, declaration.priors.others[name]) for name in observation.extras}
        beta = coefficients(declaration, extras.get("sigma"))
        options = {
            name: pm.Data(name, value, dims="row" if np.ndim(value) else None) for name, value in rows.options.items()
        }
        if observation.is_categorical:
            eta = beta
        elif declaration.variable == "beta":
            eta = pt.dot(pm.Data("X", np.ascontiguousarray(rows.X), dims=("row", "coef")), beta) if rows.X.size else 0.0
        else:
            eta = pm.Data("X", rows.X[:, 0], dims="row") * beta[0]
        if "offset" in options:
            eta = eta + options["offset"]
        if "exposure" in options:
            eta = eta + pt.log(options["exposure"])
        for group, membership in zip(declaration.groups, rows.groups):
            eta = eta + _group_term(declaration, group, membership)
        _observe(declaration, rows, eta, observation.fixed | extras, options)
    return model


def _group_term(declaration: Declaration, group: Group, membership: Membership) -> Any:
    """Non-centred: standard Normal effects, correlated by an LKJ factor and scaled by their sds."""
    priors, dim = declaration.priors.others, group.dim
    sds = [scalar(name, priors[stated]) for stated, name in zip(group.sd_names, _free_sd_names(declaration, group))]
    standard = [pm.Normal(variable_name(f"z({name})"), dims=dim) for name in group.effect_names]
    effects = [sd * z for sd, z in zip(sds, standard)]
    for name, block, _ in group.correlations:
        transform = CholeskyCorrTransform(n=len(block))
        transform.name = "cholesky"  # pm.compute_log_likelihood cannot take off a name that has an underscore
        factor = pm.LKJCorr(_factor_name(name), n=len(block), eta=priors[name].eta, default_transform=transform)
        factor = factor * pt.stack([sds[column] for column in block])[:, None]
        if priors[name].basis is not None:
            factor = pt.dot(np.linalg.inv(priors[name].basis), factor)
        lengths = pt.sqrt((factor**2).sum(axis=1))
        for pair, i, j in zip(group.corr_names(block), *np.triu_indices(len(block), 1)):
            pm.Deterministic(variable_name(pair), (factor[i] * factor[j]).sum() / (lengths[i] * lengths[j]))
        for row, position in enumerate(block):
            effects[position] = sum(factor[row, k] * standard[other] for k, other in enumerate(block))
            if priors[name].basis is not None:
                pm.Deterministic(variable_name(group.sd_names[position]), lengths[row])
    level = pm.Data(variable_name(f"level({group.factor})"), membership.level, dims="row")
    total = 0.0
    for name, column, effect, values in zip(group.effect_names, group.columns, effects, membership.values.T):
        term = pm.Deterministic(variable_name(name), effect, dims=dim)[level]
        total = total + (term if column == "1" else term * pm.Data(variable_name(f"value({name})"), values, dims="row"))
    return total


def _free_sd_names(declaration: Declaration, group: Group) -> list[str]:
    """An sd is a free variable under its own name, unless its prior is stated on orthogonalised columns."""
    rebased = {
        c for name, block, _ in group.correlations if declaration.priors.others[name].basis is not None for c in block
    }
    return [variable_name("orthogonal_" * (i in rebased) + name) for i, name in enumerate(group.sd_names)]


def _factor_name(correlation: str) -> str:
    return dim_name(correlation.replace("corr", "chol", 1))  # PyMC names its dims after it


def _observe(declaration: Declaration, rows: Rows, eta: Any, extras: dict[str, Any], options: dict[str, Any]) -> None:
    family, name = declaration.observation.family, declaration.response_variable
    y = pm.Data("observed", rows.y.astype(np.int64) if family.discrete else rows.y, dims="row")
    if rows.noise_cov is not None:
        pm.MvNormal(name, eta, chol=extras["sigma"] * np.linalg.cholesky(rows.noise_cov), observed=y, dims="row")
        return
    if "sigma" in options:
        extras["sigma"] = options["sigma"]
    if "var_weights" in options:
        extras |= family.pymc_weighted(pt, options["var_weights"], **extras)
    if "trials" in options:
        extras["trials"] = options["trials"].astype("int64")
    stable = declaration.observation.link.pymc_stable_in(family.domain, pm, pt, eta)
    truncated = declaration.observation.bounded and not declaration.priors_keep_means_in_range
    if not (truncated or {"freq_weights", "censored"} & set(options) or family.pymc_far_tail(pt, stable) is not None):
        kind, keywords = family.pymc(pm, pt, stable, **extras)
        kind(name, **keywords, observed=y, dims="row")
        return

    def distribution(stable: Any, values: tuple[Any, ...], **size: Any) -> tuple[Any, dict[str, Any]]:
        stable = pt.switch(pt.isnan(stable), 0.0, stable) if truncated else stable
        kind, keywords = family.pymc(pm, pt, stable, **dict(zip(extras, values)))
        return kind.dist(**keywords, **size), keywords

    def logp(y: Any, repeats: Any, censored: Any, stable: Any, *values: Any) -> Any:
        each, keywords = distribution(stable, values)
        density = pm.logp(each, y)
        if "censored" in options:
            density = pt.switch(censored, family.pymc_log_survival(pm, pt, y, **keywords), density)
        if (far_tail := family.pymc_far_tail(pt, stable)) is not None:
            density += far_tail
        return pt.switch(pt.isnan(stable), -np.inf, repeats * density) if truncated else repeats * density

    def draw(repeats: Any, censored: Any, stable: Any, *rest: Any) -> Any:
        drawn = distribution(stable, rest[:-1], size=rest[-1])[0]
        # PyMC would turn a mean outside its range into a plausible count without a word.
        return pt.switch(pt.isnan(stable), -1 if family.discrete else np.nan, drawn) if truncated else drawn

    inputs = options.get("freq_weights", 1.0), options.get("censored", 0.0), stable, *extras.values()
    signature = "(),(),(k)->()" if declaration.observation.is_categorical else None
    pm.CustomDist(name, *inputs, logp=logp, dist=draw, signature=signature, observed=y, dims="row")


def free_values(declaration: Declaration, theta: Array) -> tuple[dict[str, Array], Array]:
    """The model's free variables at rows theta, and by how much their log density exceeds that of theta's own.

    The two differ only in that PyMC states LKJ on the Cholesky factor, and bayeslm on the correlations. The algebra
    is written afresh, since the density identity would not see a slip in any that it shared with the other route.
    """
    values = {
        variable.name: theta[:, variable.place if variable.dim else variable.place.start]
        for variable in declaration.variables
    }
    excess = np.zeros(len(theta))
    for group in declaration.groups:
        sds = np.column_stack([values[variable_name(name)] for name in group.sd_names])
        effects = np.stack([values[variable_name(name)] for name in group.effect_names], axis=1)
        standard = effects / sds[:, :, None]
        for name, block, _ in group.correlations:
            basis = declaration.priors.others[name].basis
            basis = np.eye(len(block)) if basis is None else basis
            correlations = [values[variable_name(pair)] for pair in group.corr_names(block)]
            root = np.linalg.cholesky(basis @ _covariance(sds[:, block], correlations) @ basis.T)
            sds[:, block] = np.linalg.norm(root, axis=2)
            values[_factor_name(name)] = factor = root / sds[:, block, None]
            standard[:, block] = np.linalg.solve(root, basis @ effects[:, block])
            excess += np.log(factor.diagonal(axis1=1, axis2=2)) @ np.arange(len(block))[::-1]
        values |= dict(zip(_free_sd_names(declaration, group), sds.T))
        values |= {variable_name(f"z({name})"): standard[:, i] for i, name in enumerate(group.effect_names)}
    return values, excess


def _covariance(sds: Array, correlations: list[Array]) -> Array:
    """(m, q, q) from sds (m, q) and each pair's correlations (m,)."""
    covariance = sds[:, :, None] * sds[:, None, :]
    for (i, j), correlation in zip(combinations(range(sds.shape[1]), 2), correlations):
        covariance[:, i, j] *= correlation
        covariance[:, j, i] *= correlation
    return covariance
