"""Joint draws of a few linear combinations of an exact posterior's parameters, without drawing them all."""

from functools import singledispatch

import numpy as np

from bayeslm.analytic.conjugate import GaussianConjugate
from bayeslm.analytic.quadrature import SigmaQuadrature
from bayeslm.contract import Exact
from bayeslm.numerics import Array, parallel

# Values of sigma, at evenly spaced quantiles. They are off by at most 1 / 8000 in probability, which is a tenth of
# the Monte Carlo error of the draws around them.
SIGMAS = 4000


@singledispatch
def draw_combinations(result: Exact, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """About `count` draws (count, k) of `weights` (k, size) times the parameters."""
    blocks = parallel.spans(count, 16 * parallel.BLOCK_CELLS // weights.shape[1])
    return np.vstack([result.draw(block.stop - block.start, rng) @ weights.T for block in blocks])


@draw_combinations.register
def _conjugate(result: GaussianConjugate, weights: Array, count: int, rng: np.random.Generator) -> Array:
    on_beta = result.declaration.beta(weights)
    sigma = np.ones(SIGMAS) if result.noise is None else result.noise.ppf(_even_levels())
    means = on_beta @ result.centre + sigma[:, None] * result.declaration.extras(weights).sum(axis=1)
    spread = on_beta @ result.factor
    return _normal_draws(means, sigma[:, None, None] ** 2 * (spread @ spread.T), count, rng)


@draw_combinations.register
def _quadrature(result: SigmaQuadrature, weights: Array, count: int, rng: np.random.Generator) -> Array:
    pencil, on_beta, sigma = result.pencil, result.declaration.beta(weights), result.sigma.ppf(_even_levels())
    spread = on_beta @ pencil.directions
    means = on_beta @ pencil.centre + sigma[:, None] * result.declaration.extras(weights).sum(axis=1)
    covariances = np.empty((SIGMAS, len(weights), len(weights)))
    for span in parallel.spans(SIGMAS, parallel.BLOCK_CELLS // spread.size):
        shifts, precision = pencil.given(sigma[span])
        means[span] += shifts @ spread.T
        covariances[span] = (spread / precision[:, None]) @ spread.T
    return _normal_draws(means, covariances, count, rng)


def _even_levels() -> Array:
    return (np.arange(SIGMAS) + 0.5) / SIGMAS


def _normal_draws(means: Array, covariances: Array, count: int, rng: np.random.Generator) -> Array:
    """Equally many draws from each of the Normals (j, k) and (j, k, k), which may be singular."""
    sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))[:, :, None]
    units = np.where(sds > 0, sds, 1.0)
    variances, directions = np.linalg.eigh(covariances / (units * units.mT))
    factors = sds * directions * np.sqrt(np.maximum(variances, 0))[:, None]
    standard = rng.standard_normal((len(means), count // len(means), means.shape[1]))
    return (means[:, None] + standard @ factors.mT).reshape(-1, means.shape[1])
