"""Labels, for `dirichlet_categorical`. The "mean" is the whole vector of probabilities, not one number a row."""

from typing import Any

import numpy as np

from bayeslm.families.base import Family
from bayeslm.numerics import Array


class CategoricalResponse(Family):
    name, links, discrete = "categorical", ("identity",), True

    def kernel(self, y: Array, s: Array) -> Array:
        return np.log(s[:, y.astype(int)])

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def random(self, rng: np.random.Generator, mean: Array, rows: int = 1) -> Array:
        return np.array([rng.choice(len(p), rows, p=p) for p in mean])

    def pymc(self, pm: Any, pt: Any, s: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Categorical, {"p": s}
