"""One test on draws: an average against what the claim says it is, in Monte Carlo standard errors.

False alarms come from standard errors that are too small, so each is the larger of the draws' own and the one that
the claim implies, effective sizes never exceed the number of draws, and p-values allow for their being estimated.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslm.numerics import Array
from bayeslm.validation.sample import Sample

ROUNDING = 1e-13  # of a standardised statistic that the claim says is constant


class Comparison(NamedTuple):
    names: tuple[str, ...]  # one scalar, or a pair
    statistic: str
    claimed: float
    observed: float
    error_sd: float  # observed − claimed, in posterior sds; for a pair, as it is
    error_mcse: float = np.nan
    p_value: float = np.nan  # nan if no test was made
    mcse_sd: float = np.nan  # set for the statistics on which "agree" needs precision
    certain: bool = False  # whether it is a fault beyond any chance, such as a draw outside the support


class Difference(NamedTuple):
    """Between the averages (k,) of some statistics on the two sides."""

    expected: Array
    observed: Array
    error: Array
    freedom: Array

    @property
    def z(self) -> Array:
        return np.nan_to_num((self.observed - self.expected) / self.error)

    def p_values(self, size: Array, allow: float) -> Array:
        """Of the part of the difference that exceeds `allow`, when the whole has that `size`."""
        excess = np.clip(1 - allow / np.abs(size), 0, 1) if allow else 1.0
        return two_sided(self.z * excess, self.freedom)


def two_sided(z: Array, freedom: Array) -> Array:
    return 2 * special.stdtr(freedom, -np.abs(z))


def difference(drawn: Sample, reference: Sample | None, exact: Array | None, least_sd: Array | float = 0) -> Difference:
    """Both samples hold the statistics. Without `exact` expectations, the reference gives them, with its own error."""
    sd, variance = np.maximum(drawn.sd, least_sd), np.zeros(1)
    if reference is not None:
        sd = np.maximum(sd, reference.sd)
        if exact is None:
            exact, variance = reference.mean, sd**2 / reference.effective
    assert exact is not None
    return Difference(exact, drawn.mean, np.sqrt(sd**2 / drawn.effective + variance) + ROUNDING, drawn.freedom)
