"""The three ranges that a mean or a parameter can have, each with the scale on which it is stable and unbounded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from bayeslm.numerics import Array, expit, softplus


@dataclass(frozen=True, eq=False)
class Domain:
    """An interval, and a map x = constrain(s) onto it from the whole line: s, exp(s) or expit(s)."""

    name: str
    low: float
    high: float
    constrain: Callable[[Array], Array]
    free: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]  # log dx/ds
    log_slope_gradient: Callable[[Array], Array]

    def __reduce__(self) -> str:
        return self.name.upper()

    def __repr__(self) -> str:
        return self.name.upper()

    def contains(self, x: Array) -> Array:
        return (x > self.low) & (x < self.high)


REAL = Domain("real", -np.inf, np.inf, lambda s: s, lambda x: x, np.zeros_like, np.zeros_like)
POSITIVE = Domain("positive", 0.0, np.inf, np.exp, np.log, lambda s: s, np.ones_like)
UNIT = Domain("unit", 0.0, 1.0, expit, logit, lambda s: s - 2 * softplus(s), lambda s: 1 - 2 * expit(s))
