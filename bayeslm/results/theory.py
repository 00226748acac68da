"""The linear model's estimation theory, with names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.analytic.conditionals import Conditionals
from bayeslm.analytic.conjugate import GaussianConjugate
from bayeslm.analytic.moments import loadings
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array
from bayeslm.spec import Spec
from bayeslm.spec.basis import Basis, extra_start
from bayeslm.spec.propriety import check_posterior


def _known_noise(spec: Spec, purpose: str) -> GaussianConjugate:
    if not GaussianConjugate.applies(spec) or spec.observation.extras:
        raise ModelError(f"{purpose} needs a Gaussian model with a known sigma and Normal or flat priors. See llms().")
    check_posterior(spec)
    return GaussianConjugate(spec)


def weights(spec: Spec) -> pd.Series:
    _known_noise(spec, "weights()")
    rows = spec.data.rows("weights()")
    if len(spec.coefficients) > 1 or rows.noise_cov is not None:
        raise ModelError("weights() is for one unknown and independent noise. For several, see llms().weights.")
    readings = rows.X[:, 0] ** 2 * rows.precision * rows.option("freq_weights")
    precisions = np.append(np.sum(spec.priors.normal.root**2), readings)
    return pd.Series(precisions / precisions.sum(), ["prior", *rows.index], name="weight")


def expected_error(spec: Spec) -> pd.DataFrame:
    return pd.DataFrame(_known_noise(spec, "The error before the data").cov, spec.names, spec.names)


def prior_moments(spec: Spec, rng: np.random.Generator) -> tuple[pd.Series, pd.DataFrame]:
    if spec.observation.is_categorical:
        raise ModelError("Labels have no mean or covariance. Their prior probabilities are a / sum(a).")
    parts, index = loadings(spec, rng), spec.data.rows("").expanded().index
    return pd.Series(parts.reading_mean, index, name="mean"), pd.DataFrame(parts.reading_cov, index, index)


def full_conditional(spec: Spec, name: str, given: Mapping[str, float] | pd.Series) -> Any:
    from scipy import stats

    conditionals, names = Conditionals(spec), spec.names
    if name not in spec.coefficients:
        raise ModelError(
            f"There is no coefficient {name!r}.{suggestion(name, names)} There are {listing(spec.coefficients)}."
        )
    if wrong := [key for key in given.keys() if key not in names] + [n for n in names if n != name and n not in given]:  # noqa: SIM118
        raise ModelError(
            f"given must hold a value for each of {listing(n for n in names if n != name)}; see {listing(wrong)}."
        )
    theta = np.array([[0.0 if key == name else given[key] for key in names]], dtype=float)
    sigma = theta[:, -1] if spec.observation.extras else np.ones(1)
    if not (np.isfinite(theta).all() and sigma[0] > 0):
        raise ModelError(f"The given values must be finite, and sigma positive; got {dict(given)}.")
    mean, sd = conditionals.normal(names.index(name), spec.beta(theta), sigma)
    return stats.norm(mean[0], sd[0])


def gibbs(spec: Spec, draws: int, chains: int, warmup: int, rng: np.random.Generator) -> dict[str, Array]:
    conditionals, basis = Conditionals(spec), Basis.of(spec)
    beta = basis.start + 2 * rng.standard_normal((chains, len(basis.start))) @ basis.matrix.T
    drawn = conditionals.gibbs(np.hstack([beta, np.tile(extra_start(spec), (chains, 1))]), draws, warmup, rng)
    return {name: drawn[:, :, place if dim else place.start] for name, place, dim, _ in spec.variables}
