"""Tests on each pair of scalars: whether their values move together as claimed, and their spreads.

Every pair counts as a test, but only those that look worst get a standard error.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from bayeslm.numerics import Array
from bayeslm.validation.claims import Law
from bayeslm.validation.comparison import Comparison, difference
from bayeslm.validation.marginals import MarginalTests
from bayeslm.validation.sample import Sample

MOST_PAIRED = 300  # scalars of one claim whose dependence is compared
SCREENED_PAIRS = 100  # for correlations
SCREENED_SCORE_PAIRS = 25  # for each statistic of the scores, where the worst are much the likeliest to fail
LARGEST_SCORE = 3.0  # keeps a single far draw from deciding a test


class Features(NamedTuple):
    """Of each scalar: the Normal score of its rank, and the size of that score. Both are standardised."""

    value: Sample
    spread: Sample


class ScoreStatistic(NamedTuple):
    """A correlation between a feature of one scalar and a feature of another, which exists whatever the tails."""

    name: str
    first: Literal["value", "spread"]
    second: Literal["value", "spread"]


CONCORDANCE = ScoreStatistic("concordance", "value", "value")
VALUE_AND_SPREAD = ScoreStatistic("value-spread correlation", "value", "spread")
SPREADS = ScoreStatistic("spread correlation", "spread", "spread")


def compare(marginals: MarginalTests) -> tuple[list[Comparison], int]:
    """The comparisons, and the number of tests that they stand for."""
    law, size = marginals.claim.law, min(len(marginals.claim.names), MOST_PAIRED)
    if law is None or not law.joint or size < 2:
        return [], 0
    draws, reference = (sample.columns(slice(size)) for sample in (marginals.draws, law.reference))
    moving = (draws.sd > 0) & (reference.sd > 0)
    ordered = np.outer(moving, moving) & ~np.eye(size, dtype=bool)
    unordered, light = np.triu(ordered), np.outer(marginals.tails[:size] > 4, marginals.tails[:size] > 4)
    found = list(_correlations(marginals, law, draws, reference, unordered & light))
    features = [_features(sample) for sample in normal_scores(draws, reference)]
    tested = {CONCORDANCE: unordered & ~light, VALUE_AND_SPREAD: ordered, SPREADS: unordered}
    for statistic, pairs in tested.items():
        found += _score_correlations(marginals, statistic, features, pairs)
    return found, int(2 * unordered.sum() + ordered.sum())


def _worst(discrepancy: Array, pairs: Array, count: int) -> tuple[Array, Array]:
    i, j = np.nonzero(pairs & np.isfinite(discrepancy))
    chosen = np.argsort(-discrepancy[i, j])[:count]
    return i[chosen], j[chosen]


def _correlations(
    marginals: MarginalTests, law: Law, draws: Sample, reference: Sample, pairs: Array
) -> Iterator[Comparison]:
    claim, size, seen = marginals.claim, len(pairs), draws.correlation
    exact = law.cov is not None and not law.noisy
    claimed = reference.correlation if law.cov is None else (law.cov / np.outer(claim.sd, claim.sd))[:size, :size]
    i, j = _worst(np.abs(seen - claimed) / (1 - claimed**2 + 1e-12), pairs, SCREENED_PAIRS)
    if not len(i):
        return
    sign = np.where(claimed[i, j] < 0, -1, 1)

    def across(sample: Sample) -> Sample:
        """The variance across the ridge, 2 (1 − |rho|), which stays sensitive when rho is near 1."""
        standard = (sample.values - sample.mean) / marginals.scale[:size]
        return sample.map(lambda _: (standard[..., i] - sign * standard[..., j]) ** 2)

    found = difference(across(draws), across(reference), 2 * (1 - np.abs(claimed[i, j])) if exact else None)
    errors = seen[i, j] - claimed[i, j]
    z, p_values = -sign * found.z, found.p_values(errors, marginals.allow)
    for n, (a, b) in enumerate(zip(i, j)):
        names = claim.names[a], claim.names[b]
        yield Comparison(names, "correlation", claimed[a, b], seen[a, b], errors[n], z[n], p_values[n])


def normal_scores(draws: Sample, reference: Sample) -> tuple[Sample, Sample]:
    """Both samples with each value replaced by the Normal score of its rank in the reference."""
    ordered = np.sort(reference.flat.T)

    def scores(values: Array) -> Array:
        ranks = np.empty(values.shape)
        for k, known in enumerate(ordered):
            column = values[..., k].ravel()
            order = np.argsort(column)  # searching is several times quicker for sorted values
            doubled = np.empty(len(column))
            doubled[order] = sum(np.searchsorted(known, column[order], side) for side in ("left", "right"))
            ranks[..., k] = doubled.reshape(values.shape[:2]) / 2
        return np.clip(special.ndtri(ranks / reference.count), -LARGEST_SCORE, LARGEST_SCORE)

    return draws.map(scores), reference.map(scores)


def _features(scores: Sample) -> Features:
    def standardised(sample: Sample) -> Sample:
        """One that never changes becomes zero."""
        return sample.map(lambda x: np.where(sample.sd > 1e-9, (x - sample.mean) / sample.sd, 0))

    return Features(value=standardised(scores), spread=standardised(scores.map(np.abs)))


def _score_correlations(
    marginals: MarginalTests, statistic: ScoreStatistic, features: list[Features], pairs: Array
) -> Iterator[Comparison]:
    if not pairs.any():
        return
    factors = [(getattr(side, statistic.first), getattr(side, statistic.second)) for side in features]
    seen, claimed = (first.cross_moments(first.flat, second.flat) for first, second in factors)
    i, j = _worst(np.abs(seen - claimed), pairs, SCREENED_SCORE_PAIRS)

    def products(first: Sample, second: Sample) -> Sample:
        return first.map(lambda x: x[..., i] * second.values[..., j])

    found = difference(products(*factors[0]), products(*factors[1]), None)
    errors = found.observed - found.expected
    z, p_values = found.z, found.p_values(errors, marginals.allow)
    for n, (a, b) in enumerate(zip(i, j)):
        names = marginals.claim.names[a], marginals.claim.names[b]
        yield Comparison(names, statistic.name, found.expected[n], found.observed[n], errors[n], z[n], p_values[n])
