"""Tests on each scalar's draws: its mean, sd, quantiles and support."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayeslm.numerics import Array, diagnostics
from bayeslm.validation.claims import Claim, Law
from bayeslm.validation.comparison import Comparison, difference, two_sided
from bayeslm.validation.sample import Sample

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE = 2, 3, 4  # among the levels
IQR_PER_SD = 1.349
QUARTILE_CORRELATION = 1 / 3  # between the errors of the two sample quartiles
TAIL_BENEFIT = 4 / 3  # of the doubt: whoever claims a moment also claims that it exists
SHORTFALL_POWER = 6  # generous, since a false alarm costs more than a little lost power
MOST_SHORTFALL = 1.5  # of the draws' sd; a greater one is the claim's fault, and not a matter of unseen tails
SUPPORT_SLACK = 1e-5  # relative to an end that was typed to six digits
MOST_SUPPORT_SLACK = 0.01  # sds


@dataclass(frozen=True, eq=False)
class MarginalTests:
    """The comparisons of one claim with draws of its scalars. Errors up to `allow` sds are no fault."""

    claim: Claim
    draws: Sample
    allow: float

    @cached_property
    def tails(self) -> Array:
        if self.claim.law is None:
            return TAIL_BENEFIT * diagnostics.tail_orders(self.draws.resampled(self.draws.count))
        return self.claim.law.tails

    @cached_property
    def claimed_quantiles(self) -> Array:
        assert self.claim.law is not None
        return self.claim.law.quantile(LEVELS)

    @cached_property
    def scale(self) -> Array:
        """The posterior sd, or what stands in for one that does not exist."""
        scale = np.where(np.isfinite(self.claim.sd), self.claim.sd, self.draws.sd)
        if self.claim.law is not None:
            robust = (self.claimed_quantiles[UPPER_QUARTILE] - self.claimed_quantiles[LOWER_QUARTILE]) / IQR_PER_SD
            scale = np.where((self.tails > 2) | (robust == 0), scale, robust)
        return np.where(scale > 0, scale, 1.0)

    @property
    def untestable(self) -> list[str]:
        """The scalars of which only moments are claimed, and whose tails are too heavy to test those."""
        claim, tails = self.claim, self.tails
        lacking = (np.isfinite(claim.mean) & (tails <= 2)) | (np.isfinite(claim.sd) & (tails <= 4))
        return [name for name, flag in zip(claim.names, lacking) if flag and claim.law is None]

    def comparisons(self) -> list[Comparison]:
        found = list(self._moments())
        if (law := self.claim.law) is not None:
            found += self._quantiles(law)
            if law.support is not None and not self.allow:
                found += self._outside(*law.support)
        return found

    def _moments(self) -> Iterator[Comparison]:
        claim, draws, scale, law = self.claim, self.draws, self.scale, self.claim.law
        centre = np.where(np.isfinite(claim.mean), claim.mean, draws.mean)

        def standardised(sample: Sample) -> Sample:
            return sample.map(lambda x: (x - centre) / scale)

        def squares(sample: Sample) -> Sample:
            return sample.map(lambda x: ((x - sample.mean) / scale) ** 2)

        def expected(value: float) -> Array | None:
            return None if law is not None and law.noisy else np.full(len(scale), value)

        reference = None if law is None else law.reference
        claimed_sd = np.where(np.isfinite(claim.sd), claim.sd / scale, 0)
        means = difference(standardised(draws), reference and standardised(reference), expected(0), claimed_sd)
        shifts = (draws.mean - centre) / scale
        z, p_values = means.z, means.p_values(shifts, self.allow)
        for k in np.flatnonzero(np.isfinite(claim.mean) & (self.tails > 2)):
            name = (claim.names[k],)
            yield Comparison(name, "mean", claim.mean[k], draws.mean[k], shifts[k], z[k], p_values[k], means.error[k])

        # With no claimed distribution to go by, a run that saw too little of the tails would understate its own error.
        # That rests on the fourth moment, which falls short by far more than the sd does.
        drawn = squares(draws)
        least_sd = drawn.sd * np.clip(scale / draws.sd, 1, MOST_SHORTFALL) ** SHORTFALL_POWER if law is None else 0
        variances = difference(drawn, reference and squares(reference), expected(1), least_sd)
        stretches = (draws.sd - claim.sd) / scale
        z, p_values = variances.z, variances.p_values(stretches, self.allow)
        for k in np.flatnonzero(np.isfinite(claim.sd) & (claim.sd > 0) & (self.tails > 4)):
            name, mcse = (claim.names[k],), variances.error[k] / 2
            yield Comparison(name, "sd", claim.sd[k], draws.sd[k], stretches[k], z[k], p_values[k], mcse)

    def _quantiles(self, law: Law) -> Iterator[Comparison]:
        """A quantile is tested by the share of the draws below it, which is binomial."""
        claimed, seen = self.claimed_quantiles, self.draws.quantile(LEVELS)
        levels = np.broadcast_to(LEVELS[:, None], claimed.shape) if law.cdf is None else law.cdf(claimed)
        below = [_below(self.draws, cut) for cut in seen]
        effective = np.array([each.effective for each in below])
        # A run that rarely left the bulk says little of its pace in the tails.
        effective = np.minimum(effective, effective[MEDIAN])
        freedom = np.array([np.minimum(each.freedom, below[MEDIAN].freedom) for each in below])
        shares = self.draws.cdf(claimed)
        if law.noisy:
            effective = 1 / (1 / effective + 1 / np.array([_below(law.reference, cut).effective for cut in claimed]))
            # The reference may have missed the rarest values.
            levels = np.where(shares == levels, levels, np.minimum(levels, 1 - 1 / law.reference.count))
        p_values = two_sided(_binomial_z(self._nearest_allowed(law, shares, levels), levels, effective), freedom)
        errors = np.sqrt(levels * (1 - levels) / effective)
        z = np.nan_to_num((levels - shares) / errors)
        offsets = (seen - claimed) / self.scale
        for k, name in enumerate(self.claim.names):
            around = np.clip(LEVELS + np.outer([-1, 1], errors[:, k]), 0, 1)
            low, high = self.draws.columns([k]).quantile(around.ravel()).reshape(around.shape)
            mcse = (high - low) / 2 / self.scale[k]
            for j, level in enumerate(LEVELS):
                label = "median" if j == MEDIAN else f"{level:.1%} quantile".replace(".0%", "%")
                needed = mcse[j] if j == MEDIAN and self.tails[k] <= 2 else np.nan
                yield Comparison(
                    (name,), label, claimed[j, k], seen[j, k], offsets[j, k], z[j, k], p_values[j, k], needed
                )
            if self.tails[k] <= 4:
                yield _interquartile_range(name, claimed[:, k], seen[:, k], mcse, self.scale[k])

    def _nearest_allowed(self, law: Law, shares: Array, levels: Array) -> Array:
        """The shares, moved towards their levels as far as errors of `allow` in the mean and the sd can explain."""
        if not self.allow:
            return shares
        slack = self.allow * (1 + np.abs(special.ndtri(LEVELS)))[:, None]
        least, most = (
            np.where(
                law.discrete,
                special.ndtr(special.ndtri(shares) + side * slack),
                self.draws.cdf(self.claimed_quantiles + side * slack * self.scale),
            )
            for side in (-1, 1)
        )
        return np.clip(levels, least, most)

    def _outside(self, low: Array, high: Array) -> Iterator[Comparison]:
        """One draw outside the support is enough."""
        for end, side, statistic in ((low, -1, "minimum"), (high, 1, "maximum")):
            furthest = side * (side * self.draws.possible).max(axis=0)
            errors = (furthest - end) / self.scale
            for k in np.flatnonzero(side * errors > support_slack(end, self.scale)):
                yield Comparison((self.claim.names[k],), statistic, end[k], furthest[k], errors[k], certain=True)


def support_slack(ends: Array, scale: Array) -> Array:
    """By how many sds an end of the support may be off through rounding."""
    return np.minimum(SUPPORT_SLACK * (1 + np.abs(ends) / scale), MOST_SUPPORT_SLACK)


def _below(sample: Sample, cuts: Array) -> Sample:
    return sample.map(lambda x: x <= cuts)


def _binomial_z(shares: Array, levels: Array, count: Array) -> Array:
    """The Normal deviate that is as surprising as such a share of `count` trials."""
    hits, tiny = shares * count, 1e-9
    at_most = special.betainc(count - hits + tiny, hits + 1, 1 - levels)
    at_least = special.betainc(hits + tiny, count - hits + 1, levels)
    return special.ndtri(np.clip(np.where(shares == levels, 0.5, np.minimum(at_most, at_least)), 1e-300, 0.5))


def _interquartile_range(name: str, claimed: Array, seen: Array, mcse: Array, scale: float) -> Comparison:
    """The quartiles have been tested; this row is for the precision that "agree" needs."""
    ranges = [each[UPPER_QUARTILE] - each[LOWER_QUARTILE] for each in (claimed, seen)]
    change = (ranges[1] - ranges[0]) / scale / IQR_PER_SD
    low, high = mcse[LOWER_QUARTILE], mcse[UPPER_QUARTILE]
    error = np.sqrt(low**2 + high**2 - 2 * QUARTILE_CORRELATION * low * high) / IQR_PER_SD
    return Comparison((name,), "interquartile range", ranges[0], ranges[1], change, change / error, mcse_sd=error)
