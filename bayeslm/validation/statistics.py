"""Tests on draws. Each compares an average with what the claim says it is, in Monte Carlo standard errors.

False alarms come from standard errors that are too small, so each is the larger of the draws' own and the one that
the claim implies, effective sizes never exceed the number of draws, and p-values allow for their being estimated.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslm import diagnostics
from bayeslm.numerics import Array
from bayeslm.validation.claims import Claim

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
ROUNDING = 1e-13  # of a standardised statistic that the claim says is constant
IQR_PER_SD = 1.349
SCREENED_PAIRS = 100
MOST_PAIRED = 300  # scalars of one claim whose dependence is compared


class Comparison(NamedTuple):
    parameter: str
    statistic: str
    analytic: float
    mcmc: float
    error_sd: float  # mcmc − analytic, in posterior sds; for dependence, as it is
    error_mcse: float
    p_value: float
    mcse_sd: float = np.nan  # set for the statistics on which "agree" needs precision


class Outcome(NamedTuple):
    comparisons: list[Comparison]
    tests: int  # with the pairs that were screened out
    untestable: list[str]


def _effective(values: Array) -> Array:
    """(chain, draw, k) -> (k,)"""
    total = values.shape[0] * values.shape[1]
    return np.fmin(diagnostics.ess(diagnostics.split(np.moveaxis(values.astype(float), 2, 0))), total)


def _p_value(z: Array, effective: Array) -> Array:
    return 2 * special.stdtr(np.maximum(effective / 10, 2), -np.abs(z))


def _average(
    statistic: Callable[[Array], Array], draws: Array, claim: Claim, expected: Array | None, widen: Array | float = 1.0
) -> tuple[Array, Array, Array, Array]:
    """The expected and observed averages (k,), the standard error of their difference, and its p-value."""
    values = statistic(draws)
    effective, sd, variance = _effective(values), values.std(axis=(0, 1)) * widen, np.zeros(1)
    if claim.reference is not None:
        reference = statistic(claim.reference)
        sd = np.maximum(sd, reference.std(axis=(0, 1)))
        if claim.noisy or expected is None:
            expected, variance = reference.mean(axis=(0, 1)), sd**2 / _effective(reference)
    assert expected is not None
    observed, error = values.mean(axis=(0, 1)), np.sqrt(sd**2 / effective + variance) + ROUNDING
    return expected, observed, error, _p_value(np.nan_to_num((observed - expected) / error), effective)


def compare(claim: Claim, draws: Array) -> Outcome:
    """`draws` is (chain, draw, k)."""
    flat = draws.reshape(-1, draws.shape[2])
    tails = claim.tails if claim.tails is not None else diagnostics.tail_orders(flat) * 4 / 3
    quantiles = None if claim.quantile is None else claim.quantile(LEVELS)
    scale = np.where(np.isfinite(claim.sd), claim.sd, flat.std(axis=0))
    if quantiles is not None and not claim.discrete:
        robust = (quantiles[4] - quantiles[2]) / IQR_PER_SD
        scale = np.where((tails > 2) | (robust == 0), scale, robust)
    scale = np.where(scale > 0, scale, 1.0)
    found = list(_moments(claim, draws, scale, tails))
    count, untestable = 0, []
    if quantiles is None:
        lacking = (np.isfinite(claim.mean) & (tails <= 2)) | (np.isfinite(claim.sd) & (tails <= 4))
        untestable = [name for name, flag in zip(claim.names, lacking) if flag]
    else:
        found += _quantiles(claim, draws, quantiles, scale, tails)
    for end, side, name in zip(claim.support or (), (-1, 1), ("minimum", "maximum")):
        furthest = side * (side * flat).max(axis=0)
        for k in np.flatnonzero(side * (furthest - end) > 1e-6 * scale):  # one such draw is enough
            found.append(
                Comparison(claim.names[k], name, end[k], furthest[k], (furthest[k] - end[k]) / scale[k], np.nan, 0.0)
            )
    if claim.joint and quantiles is not None and len(claim.names) > 1:
        pairs, count = _dependence(claim, draws, quantiles[3], scale, tails)
        found, count = found + pairs, count - len(pairs)
    return Outcome(found, count + sum(np.isfinite(each.p_value) for each in found), untestable)


def _moments(claim: Claim, draws: Array, scale: Array, tails: Array) -> Iterator[Comparison]:
    mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    centre, zeros = np.where(np.isfinite(claim.mean), claim.mean, mean), np.zeros(len(scale))
    # Without a claimed distribution, a run that saw too little of the tails would understate its own error.
    shortfall = 1.0 if claim.reference is not None else np.maximum(scale / sd, 1)
    _, shift, error, p_value = _average(lambda x: (x - centre) / scale, draws, claim, zeros, shortfall)
    for k in np.flatnonzero(np.isfinite(claim.mean) & (tails > 2)):
        yield Comparison(
            claim.names[k], "mean", claim.mean[k], mean[k], shift[k], shift[k] / error[k], p_value[k], error[k]
        )

    def squares(x: Array) -> Array:
        return ((x - x.mean(axis=(0, 1))) / scale) ** 2

    expected, observed, error, p_value = _average(squares, draws, claim, zeros + 1, shortfall**6)
    for k in np.flatnonzero(np.isfinite(claim.sd) & (tails > 4)):
        z = (observed[k] - expected[k]) / error[k]
        yield Comparison(claim.names[k], "sd", claim.sd[k], sd[k], sd[k] / scale[k] - 1, z, p_value[k], error[k] / 2)


def _quantiles(claim: Claim, draws: Array, claimed: Array, scale: Array, tails: Array) -> Iterator[Comparison]:
    flat = draws.reshape(-1, draws.shape[2])
    seen = np.quantile(flat, LEVELS, axis=0, method="inverted_cdf")
    levels = np.broadcast_to(LEVELS[:, None], claimed.shape) if claim.cdf is None else claim.cdf(claimed)
    effective = np.array([_effective(draws <= cut) for cut in seen])
    effective = np.minimum(effective, effective[3])  # a run that rarely left the bulk says little of its tails' pace
    if claim.noisy and claim.reference is not None:
        effective = 1 / (1 / effective + 1 / np.array([_effective(claim.reference <= cut) for cut in claimed]))
        levels = np.minimum(levels, 1 - 1 / claim.reference[..., 0].size)  # the draws may have missed the rarest values
    shares = (flat[:, None] <= claimed).mean(axis=0)
    hits = shares * effective
    below = special.betainc(effective - hits + 1e-9, hits + 1, 1 - levels)  # exact binomial tails
    above = special.betainc(hits + 1e-9, effective - hits + 1, levels)
    surprise = special.ndtri(np.clip(np.where(shares == levels, 0.5, np.minimum(below, above)), 1e-300, 0.5))
    p_values, errors = _p_value(surprise, effective), np.sqrt(levels * (1 - levels) / effective)
    z = np.nan_to_num((levels - shares) / errors)
    for k, name in enumerate(claim.names):
        ends = np.quantile(flat[:, k], np.clip(LEVELS + np.outer([-1, 1], errors[:, k]), 0, 1))
        mcse, off = (ends[1] - ends[0]) / 2 / scale[k], (seen[:, k] - claimed[:, k]) / scale[k]
        for j, level in enumerate(LEVELS):
            needed = mcse[j] if level == 0.5 and tails[k] <= 2 else np.nan
            label = "median" if level == 0.5 else f"{level:.1%} quantile".replace(".0%", "%")
            yield Comparison(name, label, claimed[j, k], seen[j, k], off[j], z[j, k], p_values[j, k], needed)
        if tails[k] <= 4:  # the quartiles have been tested; this row is for the precision that "agree" needs
            ours, theirs = claimed[4, k] - claimed[2, k], seen[4, k] - seen[2, k]
            change = (off[4] - off[2]) / IQR_PER_SD
            error = np.sqrt(mcse[2] ** 2 + mcse[4] ** 2 - mcse[2] * mcse[4] / 1.5) / IQR_PER_SD
            yield Comparison(name, "interquartile range", ours, theirs, change, change / error, np.nan, error)


def _dependence(claim: Claim, draws: Array, median: Array, scale: Array, tails: Array) -> tuple[list[Comparison], int]:
    """Every pair counts as a test, but only those that look worst get a standard error."""
    assert claim.reference is not None
    size = min(len(claim.names), MOST_PAIRED)
    i, j = np.triu_indices(size, 1)
    flat, reference = (x[:, :, :size].reshape(-1, size) for x in (draws, claim.reference))
    light, found = (tails[i] > 4) & (tails[j] > 4), []
    seen = np.corrcoef(flat.T)[i, j]
    rho = (np.corrcoef(reference.T) if claim.cov is None else claim.cov / np.outer(claim.sd, claim.sd))[i, j]
    worst = np.argsort(-np.nan_to_num(np.abs(seen - rho) / (1 - rho**2 + 1e-12)))
    if (pairs := worst[(light & np.isfinite(rho))[worst]][:SCREENED_PAIRS]).size:
        a, b, sign = i[pairs], j[pairs], np.where(rho[pairs] < 0, -1, 1)

        def across(x: Array) -> Array:
            """The variance across the ridge, 2 (1 − |rho|), which stays sensitive when rho is near 1."""
            z = (x - x.mean(axis=(0, 1))) / scale
            return (z[..., a] - sign * z[..., b]) ** 2

        expected, observed, error, p_value = _average(across, draws, claim, 2 * (1 - np.abs(rho[pairs])))
        for n, pair in enumerate(pairs):
            label, z = f"{claim.names[a[n]]}, {claim.names[b[n]]}", sign[n] * (expected[n] - observed[n]) / error[n]
            found.append(Comparison(label, "correlation", rho[pair], seen[pair], seen[pair] - rho[pair], z, p_value[n]))
    if not light.all():
        signs = [np.sign(x - median[:size]) for x in (flat, reference)]
        worst = np.argsort(-np.abs(signs[0].T @ signs[0] / len(flat) - signs[1].T @ signs[1] / len(reference))[i, j])
        a, b = (index[worst[~light[worst]][:SCREENED_PAIRS]] for index in (i, j))
        expected, observed, error, p_value = _average(
            lambda x: (x[..., a] > median[a]) == (x[..., b] > median[b]), draws, claim, None
        )
        for n, change in enumerate(observed - expected):
            label = f"{claim.names[a[n]]}, {claim.names[b[n]]}"
            found.append(
                Comparison(label, "concordance", expected[n], observed[n], change, change / error[n], p_value[n])
            )
    return found, len(i)
