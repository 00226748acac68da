"""SciPy's several kinds of distribution behind one interface, and as claims."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayeslm.declaration import Parameter
from bayeslm.declaration.parameters import Shape
from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.validation.claims import (
    Claim,
    Law,
    from_sampled_law,
    independent_sample,
    reference_count,
    sampled_law,
    wrapped,
)
from bayeslm.validation.matching import Key
from bayeslm.validation.sample import Sample

type SciPy = Any  # SciPy's frozen distributions have no public base class

FAR_LEVELS = np.array([1e-4, 1e-6, 1e-8])  # equal ratios, far enough out for a power law to show
ORDER_MARGIN = 0.98  # so that a tail of order exactly 2 or 4 counts as lacking that moment
UNTESTABLE_KURTOSIS = 100  # the sd then rests on events that a run may never see, as if it had no fourth moment
MOMENT_ERRORS = 8  # standard errors by which SciPy's moments may differ from its own draws


class Distribution(Protocol):
    """Of the k scalars of one slot."""

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, k)"""

    def log_density(self, points: Array) -> Array:
        """(m, k) -> (m,)"""


def adapted(value: object, slot: Parameter) -> "SciPyUnivariate | SciPyMultivariate | None":
    """None if the value is no distribution with all its parameters given."""
    from scipy import stats

    if isinstance(value, stats.rv_continuous | stats.rv_discrete):  # a grid, or the user's own subclass
        complete = not value.numargs and getattr(stats, value.name, None) is not value
        return SciPyUnivariate(value, slot.shape) if complete else None
    if hasattr(value, "ppf") and hasattr(value, "dist"):
        return SciPyUnivariate(value, slot.shape)
    if hasattr(value, "icdf") and not isinstance(value, type):
        return SciPyUnivariate(_Modern(value), slot.shape)
    if hasattr(value, "rvs") and not callable(value):
        return SciPyMultivariate(value)
    return None


def wrong_shape(key: Key, shape: Shape, slot: Parameter) -> ModelError:
    return ModelError(
        f"The claim for {key!r} has shape {shape}, but the variable has shape {slot.shape}: {listing(slot.entries)}."
    )


class _Modern:
    """SciPy's newer distribution objects, such as stats.Normal() and stats.Mixture, under the classic names."""

    def __init__(self, inner: SciPy) -> None:
        self.inner = inner
        self.ppf = inner.icdf
        self.isf = inner.iccdf
        self.cdf = inner.cdf
        self.logpdf = inner.logpdf
        self.support = inner.support
        if np.isposinf(inner.logpdf(inner.icdf(0.4))).all():  # the density of an atom
            self.logpmf = inner.logpmf

    def stats(self, moments: str) -> tuple[Array, Array, Array]:
        return self.inner.mean(), self.inner.variance(), self.inner.kurtosis()

    def rvs(self, size: Shape, random_state: np.random.Generator) -> Array:
        if np.ndim(self.support()[0]):
            return self.ppf(random_state.random(size))
        return self.inner.sample(size, rng=random_state)


@dataclass(frozen=True)
class SciPyUnivariate:
    """One distribution for each scalar, with parameters that broadcast to `shape`."""

    frozen: SciPy
    shape: Shape

    @property
    def family(self) -> SciPy:
        return getattr(self.frozen, "dist", self.frozen)

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.family, "logpmf")

    @property
    def is_count(self) -> bool:
        return self.is_discrete and not np.any(np.mod(getattr(self.family, "xk", 0), 1))

    @property
    def is_angle(self) -> bool:
        return getattr(self.family, "name", None) == "vonmises"

    @cached_property
    def median(self) -> Array:
        return np.asarray(self.frozen.ppf(0.5))

    def _each(self, function: Callable[[Array], Array], points: Array) -> Array:
        return function(points.reshape(len(points), *self.shape)).reshape(points.shape)

    def _at_levels(self, function: Callable[[Array], Array], levels: Array) -> Array:
        if not self.median.ndim:  # each scalar has the same, and some quantile functions are slow
            return np.repeat(function(levels)[:, None], np.prod(self.shape, dtype=int), axis=1)
        return self._each(function, np.repeat(levels[:, None], self.median.size, axis=1))

    def quantile(self, levels: Array) -> Array:
        return self._at_levels(self.frozen.ppf, levels)

    def cdf(self, points: Array) -> Array:
        return self._each(self.frozen.cdf, points)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.reshape(self.frozen.rvs(size=(count, *self.shape), random_state=rng), (count, -1)).astype(float)

    def log_density(self, points: Array) -> Array:
        return self._each(self.frozen.logpmf if self.is_discrete else self.frozen.logpdf, points).sum(axis=1)

    def tail_orders(self) -> Array:
        """(k,), from how fast the far quantiles move apart. SciPy may report a number for an infinite moment."""
        orders = np.full(np.prod(self.shape, dtype=int), np.inf)
        if self.is_discrete or self.is_angle:  # the far quantiles of a heavy discrete tail take too long to find
            return orders
        for function, end in zip((self.frozen.ppf, self.frozen.isf), self.frozen.support()):
            if np.isfinite(end).all():
                continue
            try:
                near, far = np.abs(np.diff(self._at_levels(function, FAR_LEVELS), axis=0))
            except (ValueError, RuntimeError):  # a numerical inverse that gives up so far out
                continue
            growth = np.log(far / near)
            orders = np.fmin(orders, np.where(growth > 0, np.log(FAR_LEVELS[0] / FAR_LEVELS[1]) / growth, np.inf))
        return ORDER_MARGIN * orders

    def claim(self, key: Key, slot: Parameter, rng: np.random.Generator) -> Claim:
        size = len(slot.entries)
        if self.median.shape not in (slot.shape, ()) and not self.median.size == size == 1:
            raise wrong_shape(key, self.median.shape, slot)
        if not np.isfinite(self.median).all():
            raise ModelError(
                f"The distribution claimed for {key!r} has invalid parameters, such as a scale that is not positive."
            )
        shaped = self if self.shape else replace(self, shape=(1,))
        return shaped._claim_from(slot.entries, shaped.draw(reference_count(size), rng))

    def _claim_from(self, names: list[str], drawn: Array) -> Claim:
        def each(values: Array) -> Array:
            return np.broadcast_to(np.ravel(values), len(names)).astype(float)

        centres = each(self.median) if self.is_angle else None
        reference = independent_sample(drawn if centres is None else wrapped(drawn, centres))
        # SciPy takes seconds to integrate an angle's moments.
        stated = (reference.mean, reference.sd**2, np.zeros(1)) if self.is_angle else self.frozen.stats(moments="mvk")
        mean, variance, kurtosis = map(each, stated)
        lacking = np.select(
            [~(np.isfinite(variance) & (variance >= 0)), ~(kurtosis < UNTESTABLE_KURTOSIS)], [2.0, 4.0], np.inf
        )
        tails = np.minimum(lacking, self.tail_orders())
        mean, sd = np.where(tails > 1, mean, np.nan), np.where(tails > 2, np.sqrt(variance), np.inf)
        # SciPy integrates numerically where it has no formula, which may miss a narrow mode.
        noisy = self.is_angle or _contradicts(reference, mean, sd, tails)
        if noisy:
            mean, sd = reference.mean, np.where(tails > 2, reference.sd, np.inf)
        low, high = map(each, self.frozen.support())
        law = Law(
            reference=reference,
            noisy=noisy,
            quantile=self.quantile,
            cdf=self.cdf,
            tails=tails,
            discrete=np.full(len(names), self.is_discrete),
            joint=False,
            log_density=self.log_density,
            support=(low, high),
            angle_centres=centres,
        )
        return Claim(names=names, mean=mean, sd=sd, mode=np.full(len(names), np.nan), law=law)


def _contradicts(reference: Sample, mean: Array, sd: Array, tails: Array) -> bool:
    """Whether moments are plainly not those of the draws."""
    limit = MOMENT_ERRORS / np.sqrt(reference.count)
    squares = reference.map(lambda x: (x - reference.mean) ** 2)
    wrong_mean = (tails > 2) & (np.abs(mean - reference.mean) > limit * reference.sd)
    wrong_sd = (tails > 4) & (np.abs(sd**2 - squares.mean) > limit * np.maximum(squares.sd, squares.mean))
    return bool(np.any((wrong_mean | wrong_sd) & (reference.sd > 0)))


@dataclass(frozen=True)
class SciPyMultivariate:
    frozen: SciPy
    is_angle = False

    @property
    def kind(self) -> str:
        return type(self.frozen).__name__.removesuffix("_frozen")

    @property
    def is_count(self) -> bool:
        return not hasattr(self.frozen, "logpdf")

    @cached_property
    def event_shape(self) -> Shape:
        return self._drawn(2, np.random.default_rng(0)).shape[1:]

    def _drawn(self, count: int, rng: np.random.Generator) -> Array:
        drawn = self.frozen.rvs(size=max(count, 2), random_state=rng)  # SciPy drops the axis of a single draw
        return (np.column_stack(drawn) if isinstance(drawn, tuple) else np.asarray(drawn, dtype=float))[:count]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._drawn(count, rng).reshape(count, -1)

    def log_density(self, points: Array) -> Array:
        if self.kind == "normal_inverse_gamma":
            return self.frozen.logpdf(points[:, 0], points[:, 1])
        if self.kind in ("multivariate_normal", "multivariate_t"):
            return np.reshape(self.frozen.logpdf(points), len(points))
        return np.array([self._log_density_at(point) for point in points])

    def _log_density_at(self, point: Array) -> float:
        density = self.frozen.logpmf if self.is_count else self.frozen.logpdf
        try:
            return float(density(point.reshape(self.event_shape)))
        except (ValueError, np.linalg.LinAlgError):  # SciPy's way to say that a point is outside the support
            return -np.inf

    def _marginals(self) -> tuple[SciPy, Array] | None:
        """Their distribution and their covariance, where those are known."""
        from scipy import stats

        frozen = self.frozen
        if self.kind == "multivariate_normal":
            return stats.norm(frozen.mean, np.sqrt(frozen.cov.diagonal())), frozen.cov
        if self.kind == "multivariate_t" and frozen.df < np.inf:
            cov = frozen.shape * (frozen.df / (frozen.df - 2) if frozen.df > 2 else np.nan)
            return stats.t(frozen.df, frozen.loc, np.sqrt(frozen.shape.diagonal())), cov
        if self.kind == "dirichlet":
            return stats.beta(frozen.alpha, frozen.alpha.sum() - frozen.alpha), frozen.cov()
        return None

    def claim(self, key: Key, slot: Parameter, rng: np.random.Generator) -> Claim:
        if np.prod(self.event_shape) != len(slot.entries):
            raise wrong_shape(key, self.event_shape, slot)
        drawn = self.draw(reference_count(len(slot.entries)), rng)
        if (known := self._marginals()) is None:
            law = replace(sampled_law(independent_sample(drawn)), log_density=self.log_density)
            return from_sampled_law(slot.entries, law)
        claim = SciPyUnivariate(known[0], (len(slot.entries),))._claim_from(slot.entries, drawn)
        assert claim.law is not None
        return replace(
            claim, law=replace(claim.law, joint=True, cov=known[1], log_density=self.log_density, support=None)
        )
