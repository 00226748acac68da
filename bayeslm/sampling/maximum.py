"""The maximum of the likelihood, with R's conventions for its standard errors."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslm import linalg, parallel
from bayeslm.distributions import Flat, HalfFlat
from bayeslm.errors import FitError
from bayeslm.numerics import LOG_2PI, Array
from bayeslm.sampling.likelihood import weighted_gram
from bayeslm.sampling.newton import inverse_root, peaks
from bayeslm.sampling.regression import Regression
from bayeslm.spec import Observation, Priors, Rows, Spec
from bayeslm.spec.basis import Basis
from bayeslm.spec.propriety import require_overlap, require_rank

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


def maximise(spec: Spec) -> Maximum:
    """The priors and any group terms play no part."""
    size = len(spec.coefficients)
    flat = Priors((Flat(),) * size, None, dict.fromkeys(spec.observation.extras, HalfFlat()))
    spec = replace(spec, priors=flat, groups=())
    with np.errstate(all="ignore"), parallel.serial_blas(size < 300):
        require_rank(spec, np.arange(size), NO_MLE)
        return _least_squares(spec) if spec.observation.is_linear else _newton(spec)


def has_dispersion(observation: Observation) -> bool:
    family = observation.family
    return (
        family.dispersion_form
        and not observation.censored
        and bool(family.weighting and family.weighting[0] in observation.extras)
    )


def _least_squares(spec: Spec) -> Maximum:
    summary = spec.data.gaussian_summary
    triangle = summary.factor()
    beta, squares = linalg.solve_upper(triangle[:-1, :-1], triangle[:-1, -1]), triangle[-1, -1] ** 2
    factor, df = linalg.invert_upper(triangle[:-1, :-1]), summary.count - len(beta)
    constant = summary.log_precision - summary.count * LOG_2PI
    if not spec.observation.extras:
        return Maximum(beta, factor, float(constant - squares) / 2, 1.0, df)
    variance, dispersion = squares / summary.count, float(squares / df) if df else np.nan
    loglik = float(constant - summary.count * (1 + np.log(variance))) / 2
    return Maximum(np.append(beta, np.sqrt(variance)), factor * np.sqrt(dispersion), loglik, dispersion, df)


def _newton(spec: Spec) -> Maximum:
    observation, size = spec.observation, len(spec.coefficients)
    target = Regression(spec, Basis.of(spec), jacobian=False)
    peak = peaks(target, np.random.default_rng(0), precise=True)[0]
    theta, basis = target.at_mode(peak.point), target.basis.matrix

    def saturated(rows: Rows) -> int:
        densities = observation.log_density(rows, rows.predictor(theta[None, :size]), theta[None, size:])[0]
        return int(np.sum((observation.escapes(rows) != 0) & (densities > -1e-5)))

    if not peak.converged or spec.data.total(saturated):
        require_overlap(spec, np.arange(size), NO_MLE)
    for position, name in enumerate(observation.extras, size):
        limit = np.where(np.arange(len(theta)) == position, ENDLESS, theta)
        if spec.log_joint(limit[None])[0] > peak.value - 1e-6 and name != "sigma":
            return _at_infinity(spec, name, position)
    if not peak.converged:
        raise FitError(f"{NO_MLE} that Newton's method can reach: the likelihood may rise for ever. Use fit().")
    on_edge = observation.bounded and _against_a_wall(target, peak.point)
    caveat = (
        "The maximum is on the edge of the family's range, where standard errors mislead. Use fit()." if on_edge else ""
    )
    df, dispersion = spec.survey.design.count - size, 1.0
    if not observation.family.dispersion_form or observation.censored:
        return Maximum(theta, basis @ peak.factor[:size], peak.value, dispersion, df, caveat, on_edge)

    def sums(rows: Rows) -> tuple[Array, float]:
        deviation, variance = deviations(observation, theta, rows)
        return weighted_gram(rows, partial(_information, observation, theta), basis), rows.total(
            deviation**2 / variance
        )

    information, pearson = spec.data.total(sums)
    if not np.linalg.eigvalsh(information)[0] > 1e-13 * np.trace(information):
        raise FitError(f"{NO_MLE} inside the family's range: some fitted means run to its edge. Use fit().")
    if has_dispersion(observation):
        dispersion = float(pearson / df) if df else np.nan
    factor = basis @ linalg.invert_upper(np.linalg.cholesky(information, upper=True)) * np.sqrt(dispersion)
    return Maximum(theta, factor, peak.value, dispersion, df, caveat, on_edge)


def _against_a_wall(target: Regression, point: Array) -> bool:
    """Whether the likelihood would rise further if the means could leave their range."""
    _, gradient, hessian = target.expand(point)
    return not np.linalg.norm(gradient @ inverse_root(hessian)) < 1e-2


def _at_infinity(spec: Spec, name: str, position: int) -> Maximum:
    """Counts with no excess variance, or residuals with no excess tails: the fit of the limiting family."""
    observation = replace(spec.observation, fixed=spec.observation.fixed | {name: ENDLESS})
    priors = replace(spec.priors, others=dict.fromkeys(observation.extras, HalfFlat()))
    limit = _newton(replace(spec, observation=observation, priors=priors))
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
