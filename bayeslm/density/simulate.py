"""Draws from the prior, and responses given parameters."""

import numpy as np

from bayeslm.declaration.declaration import Declaration
from bayeslm.declaration.observation import Parameters
from bayeslm.declaration.rows import Rows
from bayeslm.errors import DataError, ModelError
from bayeslm.families import Family
from bayeslm.numerics import Array, limits, parallel
from bayeslm.numerics.domains import POSITIVE

LARGEST_MEAN = 1e150  # past this a mean cannot be squared, as some generators must


def prior_draws(declaration: Declaration, count: int, rng: np.random.Generator) -> Array:
    """(count, size). Draws that put a fitted row's mean outside its range are rejected."""
    declaration.priors.require_proper("Drawing from the prior")
    limits.check_draws(count, len(declaration.names), "parameters")
    if not declaration.observation.bounded:
        return stated_prior_draws(declaration, count, rng)
    kept, batch = np.empty((0, len(declaration.names))), max(count, 1000)
    for attempt in range(1, 1001):
        theta = stated_prior_draws(declaration, batch, rng)
        kept = np.vstack([kept, theta[_feasible(declaration, theta)]])
        if len(kept) >= count:
            return kept[:count]
        if attempt >= 10 and len(kept) < attempt * count / 1000:
            break
    raise ModelError(
        f"Hardly any prior draw keeps every mean in range under the {declaration.observation.link.name} link. "
        "Give priors that respect the range, or use the family's default link."
    )


def _feasible(declaration: Declaration, theta: Array) -> Array:
    def violations(rows: Rows) -> Array:
        alive = np.arange(len(theta))
        for span in parallel.spans(len(rows), 256):
            alive = alive[declaration.observation.feasible(declaration.predictor(rows[span], theta[alive])).all(axis=1)]
        return 1 - np.bincount(alive, minlength=len(theta))

    return declaration.data.total(violations) == 0


def stated_prior_draws(declaration: Declaration, count: int, rng: np.random.Generator) -> Array:
    """(count, size), whatever they imply for the means."""
    others = declaration.priors.others

    def draw(name: str) -> Array:
        return others[name].frozen().rvs(count, random_state=rng)

    extras = [draw(name) for name in declaration.observation.extras]
    beta = declaration.priors.draw_coefficients(rng, count, extras[0] if extras else None)
    scales, effects = [], []
    for group in declaration.groups:
        correlations = (others[name].draw(rng, count, len(block)) for name, block, _ in group.correlations)
        scales.append(group.rebased(np.column_stack([*map(draw, group.sd_names), *correlations]), others, back=True))
        standard = rng.standard_normal((count, len(group.columns), len(group.levels)))
        effects.append((group.cholesky(scales[-1]) @ standard).reshape(count, -1))
    return np.column_stack([beta, *extras, *scales, *effects])


def responses(declaration: Declaration, rows: Rows, theta: Array, rng: np.random.Generator) -> Array:
    """One new, uncensored response (m, n) for each draw and row."""
    limits.check_draws(len(theta), len(rows), "rows")
    observation, extras = declaration.observation, declaration.extras(theta)
    if observation.is_categorical:
        return observation.family.random(rng, theta, rows=len(rows)).astype(float)
    if rows.noise_cov is not None:
        noise = rng.standard_normal((len(theta), len(rows))) @ np.linalg.cholesky(rows.noise_cov).T
        return declaration.predictor(rows, theta) + noise * (extras if extras.size else 1.0)
    drawn = np.empty((len(theta), len(rows)))
    spans = parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta))

    def fill(job: tuple[slice, np.random.Generator]) -> None:
        span, stream = job
        block = rows[span]
        mean = checked_means(declaration, block, theta, rows.index[span])
        drawn[:, span] = _random(observation.family, stream, mean, observation.parameters(block, extras))

    parallel.each(fill, list(zip(spans, rng.spawn(len(spans)))))
    return drawn


def _random(family: Family, rng: np.random.Generator, mean: Array, parameters: Parameters) -> Array:
    """Heavy-tailed priors reach means that round to 0 or overflow. A response there is its mean, and never nan."""
    extreme = ~(np.abs(mean) < LARGEST_MEAN)
    if family.domain is POSITIVE and not family.discrete:
        extreme |= mean < 1 / LARGEST_MEAN
    if not extreme.any():
        return family.random(rng, mean, **parameters)
    return np.where(extreme, mean, family.random(rng, np.where(extreme, 0.5, mean), **parameters))


def checked_means(declaration: Declaration, rows: Rows, theta: Array, labels: Array) -> Array:
    """The means (m, n), which must all be inside the family's range."""
    mean = declaration.observation.mean(declaration.predictor(rows, theta))
    if declaration.observation.bounded and (outside := np.isnan(mean).mean(axis=0)).any():
        row = np.flatnonzero(outside)[0]
        raise DataError(
            f"In row {labels[row]}, {outside[row]:.1%} of the draws put the mean outside the range of the "
            f"{declaration.observation.family.name} family. Stay nearer the fitted rows, or use the default link."
        )
    return mean
