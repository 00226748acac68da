"""The maximum of the likelihood, with R's conventions for its standard errors."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslm.declaration import Declaration, Observation, Priors, Rows
from bayeslm.distributions import Flat, HalfFlat
from bayeslm.errors import FitError
from bayeslm.numerics import LOG_2PI, Array, linalg, parallel
from bayeslm.prepare.basis import Basis
from bayeslm.prepare.propriety import require_overlap, require_rank
from bayeslm.sampling.likelihood import weighted_gram
from bayeslm.sampling.newton import find_modes, inverse_root
from bayeslm.sampling.regression import Regression

NO_MLE = "There is no maximum likelihood estimate"
ENDLESS = 1e14  # stands for an infinite shape


class Maximum(NamedTuple):
    theta: Array  # the coefficients, then the extra parameters
    factor: Array  # times its transpose, the coefficients' covariance
    loglik: float
    dispersion: float
    df_resid: float
    caveat: str = ""
    on_edge: bool = False  # of the family's range, where `factor` means nothing


def maximise(declaration: Declaration) -> Maximum:
    """The priors and any group terms play no part."""
    size = len(declaration.coefficients)
    flat = Priors((Flat(),) * size, None, dict.fromkeys(declaration.observation.extras, HalfFlat()))
    declaration = replace(declaration, priors=flat, groups=())
    with np.errstate(all="ignore"), parallel.serial_blas(size < 300):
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
        return Maximum(beta, factor, float(constant - squares) / 2, 1.0, df)
    variance, dispersion = squares / summary.count, float(squares / df) if df else np.nan
    loglik = float(constant - summary.count * (1 + np.log(variance))) / 2
    return Maximum(np.append(beta, np.sqrt(variance)), factor * np.sqrt(dispersion), loglik, dispersion, df)


def _newton(declaration: Declaration) -> Maximum:
    observation, size = declaration.observation, len(declaration.coefficients)
    target = Regression(declaration, Basis.of(declaration), jacobian=False)
    peak = find_modes(target, np.random.default_rng(0), precise=True)[0]
    theta, basis = target.at_mode(peak.point), target.basis.matrix

    def saturated(rows: Rows) -> int:
        densities = observation.log_density(rows, rows.predictor(theta[None, :size]), theta[None, size:])[0]
        return int(np.sum((observation.escapes(rows) != 0) & (densities > -1e-5)))

    if not peak.converged or declaration.data.total(saturated):
        require_overlap(declaration, np.arange(size), NO_MLE)
    for position, name in enumerate(observation.extras, size):
        limit = np.where(np.arange(len(theta)) == position, ENDLESS, theta)
        if declaration.log_joint(limit[None])[0] > peak.value - 1e-6 and name != "sigma":
            return _at_infinity(declaration, name, position)
    if not peak.converged:
        raise FitError(f"{NO_MLE} that Newton's method can reach: the likelihood may rise for ever. Use fit().")
    on_edge = observation.bounded and _on_the_boundary(target, peak.point)
    caveat = (
        "The maximum is on the edge of the family's range, where standard errors mislead. Use fit()." if on_edge else ""
    )
    df, dispersion = declaration.survey.design.count - size, 1.0
    if not observation.family.dispersion_form or observation.censored:
        return Maximum(theta, basis @ peak.factor[:size], peak.value, dispersion, df, caveat, on_edge)

    def sums(rows: Rows) -> tuple[Array, float]:
        deviation, variance = deviations(observation, theta, rows)
        return weighted_gram(rows, partial(_information, observation, theta), basis), rows.total(
            deviation**2 / variance
        )

    information, pearson = declaration.data.total(sums)
    if not np.linalg.eigvalsh(information)[0] > 1e-13 * np.trace(information):
        raise FitError(f"{NO_MLE} inside the family's range: some fitted means run to its edge. Use fit().")
    if has_dispersion(observation):
        dispersion = float(pearson / df) if df else np.nan
    factor = basis @ linalg.invert_upper(np.linalg.cholesky(information, upper=True)) * np.sqrt(dispersion)
    return Maximum(theta, factor, peak.value, dispersion, df, caveat, on_edge)


def _on_the_boundary(target: Regression, point: Array) -> bool:
    """Whether the likelihood would rise further if the means could leave their range."""
    _, gradient, hessian = target.expand(point)
    return not np.linalg.norm(gradient @ inverse_root(hessian)) < 1e-2


def _at_infinity(declaration: Declaration, name: str, position: int) -> Maximum:
    """Counts with no excess variance, or residuals with no excess tails: the fit of the limiting family."""
    observation = replace(declaration.observation, fixed=declaration.observation.fixed | {name: ENDLESS})
    priors = replace(declaration.priors, others=dict.fromkeys(observation.extras, HalfFlat()))
    limit = _newton(replace(declaration, observation=observation, priors=priors))
    caveat = (
        f"The likelihood is highest as {name} runs to infinity, so this is the limiting model's fit. {limit.caveat}"
    )
    return limit._replace(theta=np.insert(limit.theta, position, ENDLESS), caveat=caveat.strip())


def at_unit_dispersion(observation: Observation, theta: Array, rows: Rows) -> tuple[Array, dict[str, Any]]:
    """The predictor (1, n), and the family's parameters with any dispersion set to 1."""
    size = rows.X.shape[1]
    extras = np.ones((1, 1)) if has_dispersion(observation) else theta[None, size:]
    return rows.predictor(theta[None, :size]), observation.parameters(rows, extras)


def deviations(observation: Observation, theta: Array, rows: Rows) -> tuple[Array, Array]:
    """y less its fitted mean, and its variance at unit dispersion."""
    eta, parameters = at_unit_dispersion(observation, theta, rows)
    mean = observation.link.mean(eta)
    return rows.y - mean[0] * rows.option("trials"), observation.family.variance(mean, **parameters)[0]


def _information(observation: Observation, theta: Array, rows: Rows) -> Array:
    eta, parameters = at_unit_dispersion(observation, theta, rows)
    slope = observation.mean_slope(eta) * rows.option("trials")
    return np.nan_to_num(slope**2 / observation.family.variance(observation.link.mean(eta), **parameters), posinf=0)
