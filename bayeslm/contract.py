"""What an engine returns: a posterior as arrays, without names. `Posterior` is the layer that adds them."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayeslm.declaration import Declaration, Rows
from bayeslm.errors import ModelError
from bayeslm.numerics import Array


class Marginals(Protocol):
    """k univariate distributions side by side, with SciPy's method names. Arguments broadcast against (k,)."""

    def mean(self) -> Array: ...
    def std(self) -> Array: ...
    def ppf(self, levels: Array) -> Array: ...
    def cdf(self, x: Array) -> Array: ...
    def logpdf(self, x: Array) -> Array: ...


class ModelResult(ABC):
    """Vectors run over `declaration.names`. Nothing here is computed before it is asked for."""

    method: str
    declaration: Declaration

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def sd(self) -> Array: ...

    @property
    @abstractmethod
    def cov(self) -> Array:
        """Over `declaration.population`."""

    @property
    @abstractmethod
    def mode(self) -> Array: ...

    @property
    @abstractmethod
    def tails(self) -> Array:
        """For each parameter, the order below which its moments exist."""

    @property
    @abstractmethod
    def log_evidence(self) -> tuple[float, float]:
        """With its standard error. Improper priors count with the density that their docstrings state."""

    @abstractmethod
    def quantile(self, levels: Array) -> Array:
        """(k,) -> (k, size)"""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, size)"""

    @property
    def exact(self) -> "Exact | None":
        """This answer with its closed forms, if it has them."""
        return None

    def linear(self, weights: Array) -> Marginals | None:
        """The distribution of weights (k, p) times the coefficients, if that has a closed form."""
        return None

    @cached_property
    def fingerprint(self) -> Array:
        """Numbers that tell this posterior from others, rounded so that the order of a sum does not change them."""
        centre, spread = self._centre_and_spread()
        with np.errstate(all="ignore"):
            marks = np.append(np.round(centre / spread, 4), np.round(np.log(spread), 6))
        return np.nan_to_num(marks) + 0.0  # no negative zeros

    def _centre_and_spread(self) -> tuple[Array, Array]:
        return self.mean, self.sd


class Exact(ModelResult):
    """A posterior without Monte Carlo error, computed from one statistic of the rows that can be added up."""

    statistic_name = "totals"

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration

    @classmethod
    @abstractmethod
    def applies(cls, declaration: Declaration) -> bool: ...

    @classmethod
    @abstractmethod
    def statistic(cls, rows: Rows) -> Any: ...

    @property
    def exact(self) -> "Exact":
        return self

    def _centre_and_spread(self) -> tuple[Array, Array]:
        if np.isfinite(self.sd).all():
            return self.mean, self.sd
        lower, upper = self.quantile(np.array([0.25, 0.75]))
        return lower, upper - lower

    def check(self) -> None:
        """Raise if the posterior is improper."""

    @property
    @abstractmethod
    def marginals(self) -> Marginals: ...

    @abstractmethod
    def log_density(self, theta: Array) -> Array:
        """(m, size) -> (m,)"""

    @abstractmethod
    def predictive(self, rows: Rows) -> tuple[Marginals, Marginals]:
        """For each row, the distribution of its expected response and of a new response."""

    def log_predictive(self, rows: Rows) -> Array:
        return self.predictive(rows)[1].logpdf(rows.y)

    def leave_one_out(self, rows: Rows) -> Array | None:
        """log p(y_i | all other rows) for the fitted rows, if that has a closed form."""
        return None

    def marginal(self, position: int) -> Any:
        """A frozen SciPy distribution."""
        raise ModelError(
            f"The marginal of {self.declaration.names[position]!r} is not a standard distribution. Use quantile() or draws()."
        )

    @cached_property
    def mean(self) -> Array:
        return self.marginals.mean()

    @cached_property
    def sd(self) -> Array:
        return self.marginals.std()

    def quantile(self, levels: Array) -> Array:
        return self.marginals.ppf(levels[:, None])
