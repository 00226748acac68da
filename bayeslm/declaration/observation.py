"""From the linear predictor to the response: a family and a link, with the row options applied."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayeslm.declaration.rows import Rows
from bayeslm.families import CATEGORICAL, FAMILIES, Family
from bayeslm.links import LINKS, Link
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE, REAL, UNIT

type Parameters = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Observation:
    family: Family
    link: Link
    fixed: dict[str, float] = field(default_factory=dict)  # known extras; a known sigma is 1 times the rows' own
    censored: bool = False  # whether any row may be

    @cached_property
    def extras(self) -> tuple[str, ...]:
        """The extra parameters that are unknown."""
        return tuple(name for name in self.family.extras if name not in self.fixed)

    @property
    def is_gaussian(self) -> bool:
        """Whether the response is Normal around the linear predictor."""
        return type(self.family) is type(FAMILIES["gaussian"]) and self.is_identity

    @property
    def is_linear(self) -> bool:
        """Whether the likelihood depends on the rows only through their Gaussian summary."""
        return self.is_gaussian and not self.censored

    @property
    def is_identity(self) -> bool:
        return type(self.link) is type(LINKS["identity"])

    @property
    def is_log(self) -> bool:
        return type(self.link) is type(LINKS["log"])

    @property
    def is_categorical(self) -> bool:
        return type(self.family) is type(CATEGORICAL)

    def sizes(self, rows: Rows) -> Array | None:
        """What each row stands for, (n,), or None if all stand for one: repeats x trials x a count's exposure."""
        sizes = rows.option("freq_weights") * rows.option("trials")
        if self.family.discrete and self.family.domain is POSITIVE and self.is_log:
            sizes = sizes * np.exp(rows.offset)
        return np.broadcast_to(sizes, len(rows)) if np.any(sizes != 1) else None

    def parameters(self, rows: Rows, extras: Any) -> Parameters:
        """What the family takes besides y and the mean, from values (m, extras). Each broadcasts to (m, n)."""
        values: Parameters = self.fixed | {name: extras[:, i, None] for i, name in enumerate(self.extras)}
        if "sigma" in rows.options:
            values["sigma"] = values["sigma"] * rows.options["sigma"]
        if "var_weights" in rows.options and self.family.weighting:
            name, power = self.family.weighting
            values[name] = values[name] * rows.options["var_weights"] ** power
        if "trials" in rows.options:
            values["trials"] = rows.options["trials"]
        return values

    def stable(self, eta: Array) -> Array:
        return self.link.stable_in(self.family.domain, eta)

    def slope(self, eta: Array, stable: Array) -> Any:
        return self.link.slope_in(self.family.domain, eta, stable)

    def mean(self, eta: Array) -> Array:
        """The inverse link, or nan where that is outside the family's range."""
        with np.errstate(all="ignore"):
            mean = self.link.mean(eta)
        return np.where(self.feasible(eta), mean, np.nan) if self.bounded else mean

    def mean_slope(self, eta: Array) -> Any:
        """d mean / d eta."""
        own = self.link.stable(eta)
        return self.link.slope(eta, own) * np.exp(self.link.domain.log_slope(own))

    def kernel(self, rows: Rows, stable: Array, parameters: Parameters) -> Array:
        return _by_censoring(self.family.kernel, self.family.log_survival, rows, stable, parameters)

    def kernel_sum(self, rows: Rows, stable: Array, parameters: Parameters) -> Array:
        if "censored" in rows.options:
            return rows.total(self.kernel(rows, stable, parameters))
        return self.family.kernel_sum(rows.y, stable, rows.repeats, **parameters)

    def constant(self, rows: Rows, parameters: Parameters) -> Array:
        constant = self.family.constant(rows.y, **parameters)
        return constant * (1 - rows.options["censored"]) if "censored" in rows.options else constant

    def stable_score(self, rows: Rows, stable: Array, parameters: Parameters) -> Array:
        return _by_censoring(self.family.score, self.family.survival_score, rows, stable, parameters)

    def score(self, rows: Rows, eta: Array, stable: Array, parameters: Parameters) -> Array:
        """d log density / d eta, for each row."""
        score = self.stable_score(rows, stable, parameters)
        if self.link.canonical and self.link.domain is self.family.domain:
            return score
        return score * self.slope(eta, stable)

    def log_density(self, rows: Rows, eta: Array, extras: Array) -> Array:
        """Of one repeat of each row: (m, n). Where a mean leaves its range the density is zero."""
        with np.errstate(all="ignore"):
            parameters = self.parameters(rows, extras)
            values = self.kernel(rows, self.stable(eta), parameters) + self.constant(rows, parameters)
        values[np.isnan(values)] = -np.inf
        return values

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The predictors at which the mean reaches the bottom and the top of its range."""
        domain = max(self.family.domain, self.link.domain, key=lambda domain: (domain.low, -domain.high))
        if domain is REAL:
            return -np.inf, np.inf
        with np.errstate(all="ignore"):
            bottom, low, high, top = self.link.link(np.array([domain.low, 0.25, 0.75, domain.high]))
        direction = np.sign(high - low) * np.inf
        return float(-direction if np.isnan(bottom) else bottom), float(direction if np.isnan(top) else top)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.ends).any())

    def feasible(self, eta: Array) -> Array:
        return (eta >= min(self.ends)) & (eta <= max(self.ends))

    def escapes(self, rows: Rows) -> Array:
        """For each row, the direction (−1 or 1) in which eta can run off while its likelihood rises, or 0."""
        at_bottom = (rows.y == 0) & self.family.discrete
        at_top = (rows.y == rows.option("trials")) & (self.family.discrete and self.family.domain is UNIT)
        bottom, top = (np.sign(end) * np.isinf(end) for end in self.ends)
        return np.where(at_top | (rows.option("censored") != 0), top, np.where(at_bottom, bottom, 0.0))


def _by_censoring(
    observed: Callable[..., Array], censored: Callable[..., Array], rows: Rows, stable: Array, parameters: Parameters
) -> Array:
    if "censored" not in rows.options:
        return observed(rows.y, stable, **parameters)
    flags = np.broadcast_to(rows.options["censored"], len(rows)) != 0
    values = np.empty(np.broadcast_shapes(stable.shape, *map(np.shape, parameters.values())))
    for function, which in ((observed, np.flatnonzero(~flags)), (censored, np.flatnonzero(flags))):
        own = {k: v[..., which] if np.shape(v)[-1:] == (len(rows),) else v for k, v in parameters.items()}
        values[..., which] = function(rows.y[which], stable[..., which], **own)
    return values
