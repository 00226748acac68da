"""The maximum of the likelihood, with R's conventions for its standard errors (McCullagh and Nelder, 1989)."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslm.declaration import Declaration, Fixed, Known, Layout, Observation, Predictor, Rows
from bayeslm.declaration.observation import Keywords
from bayeslm.density import responses
from bayeslm.density.joint import extra_values, linear_predictor, log_joint, log_likelihood
from bayeslm.distributions import Flat, HalfFlat
from bayeslm.errors import FitError
from bayeslm.numerics import LOG_2PI, Array, linalg, parallel
from bayeslm.numerics.domains import REAL
from bayeslm.prepare.data_scales import data_scales
from bayeslm.prepare.propriety import require_overlap, require_rank, without_scaled_terms
from bayeslm.sampling.likelihood import weighted_gram
from bayeslm.sampling.newton import find_modes, inverse_root
from bayeslm.sampling.sampled import target_of
from bayeslm.sampling.target import Target

NO_MLE = "There is no maximum likelihood estimate"
ENDLESS = 1e14  # stands for an infinite shape


class Maximum(NamedTuple):
    layout: Layout
    theta: Array
    factor: Array  # times its transpose, the coefficients' covariance
    loglik: float
    dispersion: float
    df_resid: float
    caveat: str = ""
    on_edge: bool = False  # of the family's range, where `factor` means nothing


def maximise(declaration: Declaration) -> Maximum:
    """The priors and any group terms play no part."""
    size = len(declaration.coefficients)
    bare = without_scaled_terms(declaration)
    arguments = dict(bare.arguments) | {
        name: each.with_prior(HalfFlat()) for name, each in bare.plain_parameters.items()
    }
    for name, each in bare.predictors.items():
        flat = Fixed((Flat(),) * each.fixed.size)
        arguments[name] = Predictor.of(each.link, each.fixed.name, each.coefficients, flat)
    declaration = bare.with_arguments(arguments)
    with np.errstate(all="ignore"), parallel.serial_blas(size < parallel.WIDE):
        require_rank(declaration, np.arange(size), NO_MLE)
        return _least_squares(declaration) if declaration.observation.is_linear else _newton(declaration)


def has_dispersion(observation: Observation) -> bool:
    family = observation.family
    return (
        family.dispersion_form
        and not observation.censored
        and bool(family.weighting and family.weighting[0] in observation.extras)
    )


def _least_squares(declaration: Declaration) -> Maximum:
    summary = declaration.data.gaussian_summary
    triangle = summary.factor()
    beta, squares = linalg.solve_upper(triangle[:-1, :-1], triangle[:-1, -1]), triangle[-1, -1] ** 2
    factor, df = linalg.invert_upper(triangle[:-1, :-1]), summary.count - len(beta)
    constant = summary.log_precision - summary.count * LOG_2PI
    if not declaration.observation.extras:
        return Maximum(declaration.layout, beta, factor, float(constant - squares) / 2, 1.0, df)
    variance, dispersion = squares / summary.count, float(squares / df) if df else np.nan
    loglik = float(constant - summary.count * (1 + np.log(variance))) / 2
    return Maximum(
        declaration.layout,
        declaration.layout.join(dict(zip(declaration.layout.parameters, [beta, np.sqrt(variance)]))),
        factor * np.sqrt(dispersion),
        loglik,
        dispersion,
        df,
    )


def _newton(declaration: Declaration) -> Maximum:
    observation, size = declaration.observation, len(declaration.coefficients)
    target = replace(target_of(declaration), jacobian=False)
    mode = find_modes(target, np.random.default_rng(0), precise=True)[0]
    theta, basis = target.at_mode(mode.point), target.basis.matrix

    def saturated(rows: Rows) -> int:
        densities = log_likelihood(declaration, rows, theta[None])[0]
        return int(np.sum((observation.escapes(rows) != 0) & (densities > -1e-5)))

    if not mode.converged or declaration.data.total(saturated):
        require_overlap(declaration, np.arange(size), NO_MLE)
    for name, parameter in declaration.plain_parameters.items():
        limit = theta.copy()
        declaration.layout.put(limit, np.array(ENDLESS), parameter)
        if parameter is not declaration.noise and log_joint(declaration, limit[None])[0] > mode.value - 1e-6:
            return _at_infinity(declaration, name)
    if not mode.converged:
        raise FitError(f"{NO_MLE} that Newton's method can reach: the likelihood may rise for ever. Use fit().")
    on_edge = observation.bounded and _on_the_boundary(target, mode.point)
    caveat = (
        "The maximum is on the edge of the family's range, where standard errors mislead. Use fit()." if on_edge else ""
    )
    df, dispersion = data_scales(declaration).design.count - size, 1.0
    if not observation.family.dispersion_form or observation.censored:
        return Maximum(
            declaration.layout,
            theta,
            basis @ declaration.beta(mode.factor.T).T,
            mode.value,
            dispersion,
            df,
            caveat,
            on_edge,
        )

    def sums(rows: Rows) -> tuple[Array, float]:
        deviation, variance = deviations(declaration, theta, rows)
        return weighted_gram(rows, partial(_information, declaration, theta), basis), rows.total(
            deviation**2 / variance
        )

    information, pearson = declaration.data.total(sums)
    if not np.linalg.eigvalsh(information)[0] > 1e-13 * np.trace(information):
        raise FitError(f"{NO_MLE} inside the family's range: some fitted means run to its edge. Use fit().")
    if has_dispersion(observation):
        dispersion = float(pearson / df) if df else np.nan
    factor = basis @ linalg.invert_upper(np.linalg.cholesky(information, upper=True)) * np.sqrt(dispersion)
    return Maximum(declaration.layout, theta, factor, mode.value, dispersion, df, caveat, on_edge)


def _on_the_boundary(target: Target, point: Array) -> bool:
    """Whether the likelihood would rise further if the means could leave their range."""
    _, gradient, hessian = target.expand(point)
    return not np.linalg.norm(gradient @ inverse_root(hessian)) < 1e-2


def _at_infinity(declaration: Declaration, name: str) -> Maximum:
    """Counts with no excess variance, or residuals with no excess tails: the fit of the limiting family."""
    limit = _newton(declaration.with_arguments({**declaration.arguments, name: Known(ENDLESS)}))
    caveat = (
        f"The likelihood is highest as {name} runs to infinity, so this is the limiting model's fit. {limit.caveat}"
    )
    theta = declaration.layout.join(limit.layout.split(limit.theta) | {name: np.array(ENDLESS)})
    return limit._replace(layout=declaration.layout, theta=theta, caveat=caveat.strip())


def at_unit_dispersion(declaration: Declaration, theta: Array, rows: Rows) -> tuple[Array, Keywords]:
    """The predictor (1, n), and the family's parameters with any dispersion set to 1."""
    extras = extra_values(declaration, rows, theta[None])
    if has_dispersion(declaration.observation):
        extras |= dict.fromkeys(declaration.plain_parameters, np.ones((1, 1)))
    return linear_predictor(declaration, rows, theta[None]), declaration.observation.keywords(rows, extras)


def deviations(declaration: Declaration, theta: Array, rows: Rows) -> tuple[Array, Array]:
    """y less its fitted mean, and its variance at unit dispersion."""
    observation, (eta, parameters) = declaration.observation, at_unit_dispersion(declaration, theta, rows)
    mean = observation.link.mean(eta)
    return rows.y - mean[0] * rows.option("trials"), observation.family.variance(mean, **parameters)[0]


def _information(declaration: Declaration, theta: Array, rows: Rows) -> Array:
    observation, (eta, parameters) = declaration.observation, at_unit_dispersion(declaration, theta, rows)
    slope = observation.mean_slope(eta) * rows.option("trials")
    return np.nan_to_num(slope**2 / observation.family.variance(observation.link.mean(eta), **parameters), posinf=0)


def unit_deviance(declaration: Declaration, theta: Array, rows: Rows) -> Array:
    """Of each row: twice its log likelihood's shortfall from the best that any mean gives it."""
    observation, domain = declaration.observation, declaration.observation.family.domain
    with np.errstate(all="ignore"):
        eta, parameters = at_unit_dispersion(declaration, theta, rows)
        best = domain.free(rows.y / rows.option("trials"))[None]
        if domain is not REAL:
            best = np.clip(best, -700, 700)
            for step in () if observation.family.dispersion_form else 32 * 0.5 ** np.arange(45):
                best += step * np.sign(observation.family.score(rows.y, best, **parameters))  # the best mean is not y
        saturated = np.where(rows.option("censored"), 0, responses.kernel(observation, rows, best, parameters))
        return np.maximum(
            2 * (saturated - responses.kernel(observation, rows, observation.stable(eta), parameters)), 0
        )[0]
