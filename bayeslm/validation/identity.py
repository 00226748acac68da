"""The outcome of holding one log density against another, and how a difference between them is judged."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayeslm.numerics import Array
from bayeslm.validation.search import robust_sd

SWAMPED = 0.01  # nats of rounding, above which a pass would prove little
VARIES = "log p(theta, data) - log q(theta) varies by"


class Profile(NamedTuple):
    """log p − log q less its usual value, along the scalar that shows its variation best."""

    name: str
    values: Array
    gaps: Array  # infinite where only one density is zero

    @classmethod
    def of(cls, names: list[str], points: Array, gaps: Array) -> "Profile":
        points, gaps = points[~np.isnan(gaps)], gaps[~np.isnan(gaps)]
        offsets = np.abs(points[np.abs(gaps).argmax()] - np.median(points, axis=0)) / robust_sd(points)
        k = int(np.nan_to_num(offsets).argmax())
        return cls(names[k], points[:, k], gaps)


@dataclass(frozen=True)
class DensityIdentity:
    """The density identity: log p(theta, data) − log q(theta) is constant exactly if q is the posterior.

    `passed` is None if that could not be judged. `spread` is the range of the difference, of which rounding allows
    `tolerance`. `error_sd` is its sd under the claim: a Normal whose mean is off by that many posterior sds has the
    same. It is infinite if the claim misses part of the posterior.
    """

    passed: bool | None
    spread: float
    tolerance: float
    log_evidence: float | None
    message: str
    error_sd: float = np.nan
    profile: Profile | None = field(default=None, repr=False, compare=False)


def not_judged(reason: str) -> DensityIdentity:
    return DensityIdentity(None, np.nan, np.nan, None, reason)


def in_sds(error: float) -> str:
    return f"as much as an error of {error:.2g} posterior sds"


def up_to_rounding(what: str, spread: float, tolerance: float, error: float, level: float | None) -> DensityIdentity:
    """The outcome if the densities must be equal."""
    measured = f"{what} {spread:.1e} (rounding allows {tolerance:.0e})"
    if spread > tolerance:
        return DensityIdentity(False, spread, tolerance, None, f"{measured}, {in_sds(error)}", error)
    if tolerance > SWAMPED:
        reason = f"rounding of {tolerance:.1g} swamps it; centre and scale the data"
        return DensityIdentity(None, spread, tolerance, None, reason, error)
    return DensityIdentity(True, spread, tolerance, level, measured, error)


def up_to_allowance(spread: float, tolerance: float, error: float, allowed: float, scalars: int) -> DensityIdentity:
    """The outcome for an approximation. An error e in a Normal's mean counts as e, and one in its sd as e sqrt(2)."""
    if error <= allowed:
        passed, verdict = True, f"within the {allowed:.2g} allowed"
    elif error > allowed * np.sqrt(3 * scalars):
        passed, verdict = False, f"beyond the {allowed:.2g} allowed"
    else:
        passed, verdict = None, f"which may or may not be within {allowed:.2g} in each mean and sd"
    return DensityIdentity(passed, spread, tolerance, None, f"{VARIES} {spread:.1e}, {in_sds(error)}, {verdict}", error)
