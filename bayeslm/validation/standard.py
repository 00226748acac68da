"""The standard to which a validation holds a claim."""

import numbers
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayeslm.errors import ModelError
from bayeslm.numerics import probabilities


@dataclass(frozen=True)
class Standard:
    alpha: float  # the chance of a false "disagree"
    tolerance: float  # the error that "agree" rules out, in posterior sds beyond `allow`
    allow: float  # the error that is no disagreement, in posterior sds

    @classmethod
    def checked(cls, alpha: float, tolerance: float, allow: float) -> Self:
        if not (_is_number(tolerance) and tolerance > 0):
            raise ModelError(f"tolerance must be a positive number of posterior sds; got {tolerance!r}.")
        if not (_is_number(allow) and allow >= 0):
            raise ModelError(f"allow must be zero or a positive number of posterior sds, such as 0.1; got {allow!r}.")
        return cls(float(probabilities(alpha, "alpha")[0]), float(tolerance), float(allow))

    @property
    def margin(self) -> float:
        """The standard errors between an estimate and the error that it rules out. All must pass, so none is shared."""
        return float(-ndtri(self.alpha))


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
