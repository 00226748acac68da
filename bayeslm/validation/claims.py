"""What is claimed about a posterior, in one form whatever its source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslm import diagnostics
from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.sampling.sampled import Sampled
from bayeslm.validation.layout import Layout, Slot

REFERENCE_DRAWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Moments:
    """A claim in plain numbers, each shaped like the variable or a Series by label. `mode` is part of the joint MAP.

    >>> Moments(mean=0.5, sd=0.1)
    Moments(mean=0.5, sd=0.1, mode=None)
    """

    mean: Any = None
    sd: Any = None
    mode: Any = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Claim:
    """About k scalars. A vector holds nan where nothing is claimed."""

    names: list[str]
    mean: Array
    sd: Array
    mode: Array
    tails: Array | None = None  # the order below which moments exist, if known
    quantile: Callable[[Array], Array] | None = None  # levels (j,) -> (j, k)
    cdf: Callable[[Array], Array] | None = None  # where a quantile may hold more than its level: atoms, rounding
    discrete: bool = False
    reference: Array | None = None  # draws (chain, draw, k) of the claim itself
    noisy: bool = False  # whether the numbers above come from those draws
    joint: bool = False  # whether dependence is claimed too
    cov: Array | None = None
    log_density: Callable[[Array], Array] | None = None  # (m, k) -> (m,); if not `joint`, as if independent
    support: tuple[Array, Array] | None = None
    log_evidence: float | None = None

    def first(self, count: int) -> "Claim":
        """The part of a sampled claim that is about its first scalars."""
        quantile, vectors = self.quantile, ("names", "mean", "sd", "mode", "tails")
        assert quantile is not None
        assert self.reference is not None
        parts = {name: getattr(self, name)[:count] for name in vectors}
        return replace(
            self, **parts, quantile=lambda levels: quantile(levels)[:, :count], reference=self.reference[:, :, :count]
        )


def from_answer(answer: Answer, rng: np.random.Generator, *, with_mode: bool) -> Claim:
    names = answer.spec.names
    mode = answer.mode if with_mode and not answer.spec.groups else np.full(len(names), np.nan)
    common: dict[str, Any] = {
        "names": names,
        "mean": answer.mean,
        "sd": answer.sd,
        "mode": mode,
        "quantile": answer.quantile,
        "joint": True,
    }
    if isinstance(answer, Sampled):
        return Claim(**common, tails=_cautious(answer.draws, answer.tails), reference=answer.chains, noisy=True)
    assert isinstance(answer, Exact)
    reference = answer.draw(4 * int(np.clip(1e6 // len(names), 500, REFERENCE_DRAWS // 4)), rng).reshape(
        4, -1, len(names)
    )
    return Claim(
        **common,
        tails=answer.tails,
        reference=reference,
        cov=answer.cov,
        log_density=answer.log_density,
        log_evidence=answer.log_evidence[0],
    )


def _cautious(draws: Array, estimated: Array) -> Array:
    """Tail orders estimated from draws come out too high for heavy tails. A wild kurtosis gives those away too."""
    squares = (draws - draws.mean(axis=0)) ** 2
    return np.minimum(
        estimated * 2 / 3, np.where((squares**2).mean(axis=0) > 15 * squares.mean(axis=0) ** 2, 4, np.inf)
    )


def from_mapping(claim: Any, layout: Layout, rng: np.random.Generator) -> list[Claim]:
    if not isinstance(claim, Mapping) or not claim:
        raise ModelError(
            "claim must be a Posterior, or a dict from variable names to SciPy distributions or Moments. "
            f"The variables are {listing(layout.slots)}."
        )
    claims = [_entry(key, value, layout.slot(key), rng) for key, value in claim.items()]
    names = [name for each in claims for name in each.names]
    if len(set(names)) < len(names):
        raise ModelError(f"The claim covers {next(n for n in names if names.count(n) > 1)!r} twice. Keep one entry.")
    return claims


def _entry(key: Any, value: Any, slot: Slot, rng: np.random.Generator) -> Claim:
    if hasattr(value, "ppf") and hasattr(value, "dist"):
        return _univariate(key, value, slot, rng)
    if hasattr(value, "icdf"):
        return _univariate(key, _Modern(value), slot, rng)
    if hasattr(value, "rvs") and not hasattr(value, "freeze") and not callable(value):
        return _multivariate(key, value, slot, rng)
    moments = value if isinstance(value, Moments) else Moments(mean=value)
    mean, sd, mode = (_numbers(key, field, getattr(moments, field), slot) for field in ("mean", "sd", "mode"))
    if np.isnan([mean, sd, mode]).all() or (sd <= 0).any():
        raise ModelError(f"The claim for {key!r} must give a mean, a positive sd or a mode; got {value!r}.")
    return Claim(names=slot.names, mean=mean, sd=sd, mode=mode)


def _wrong_shape(key: Any, shape: tuple[int, ...], slot: Slot) -> ModelError:
    return ModelError(
        f"The claim for {key!r} has shape {shape}, but the variable has shape {slot.shape}: {listing(slot.names)}."
    )


def _numbers(key: Any, field: str, value: Any, slot: Slot) -> Array:
    if value is None:
        return np.full(len(slot.names), np.nan)
    if (
        isinstance(value, pd.Series)
        and len(slot.shape) == 1
        and slot.labels[0] is not None
        and not isinstance(value.index, pd.RangeIndex)
    ):
        labels = next((list(each) for each in (slot.labels[0], slot.names) if set(each) == set(value.index)), None)
        if labels is None:
            raise ModelError(
                f"The {field} claimed for {key!r} has the labels {listing(value.index)}, not {listing(slot.labels[0])}."
            )
        value = value[labels]
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise ModelError(
            f"The claim for {key!r} must be a frozen SciPy distribution, Moments or finite numbers; got {value!r}."
        )
    if array.shape not in (slot.shape, ()) and not array.size == len(slot.names) == 1:
        raise _wrong_shape(key, array.shape, slot)
    return np.broadcast_to(array.ravel(), len(slot.names))


class _Modern:
    """SciPy's newer distribution objects, such as stats.Normal(), under the classic names."""

    def __init__(self, inner: Any) -> None:
        self.ppf = inner.icdf
        self.cdf = inner.cdf
        self.logpdf = inner.logpdf
        self.support = inner.support
        self.inner = inner
        if not np.isfinite(inner.logpdf(inner.median())).all():
            self.logpmf = inner.logpmf

    def stats(self, _: str) -> tuple[Any, ...]:
        return self.inner.mean(), self.inner.variance(), self.inner.kurtosis()

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.ppf(random_state.random(size))


def _univariate(key: Any, frozen: Any, slot: Slot, rng: np.random.Generator, **joint: Any) -> Claim:
    size, shape = len(slot.names), slot.shape or (1,)
    with np.errstate(all="ignore"):
        median = np.asarray(frozen.ppf(0.5))
        if median.shape not in (slot.shape, ()) and not median.size == size == 1:
            raise _wrong_shape(key, median.shape, slot)
        if not np.isfinite(median).all():
            raise ModelError(
                f"The distribution claimed for {key!r} has invalid parameters, such as a scale that is not positive."
            )
        mean, variance, kurtosis = (np.broadcast_to(np.ravel(moment), size) for moment in frozen.stats("mvk"))
    discrete = hasattr(getattr(frozen, "dist", frozen), "logpmf")

    def flat(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: function(x.reshape(len(x), *shape)).reshape(len(x), size)

    density = flat(frozen.logpmf if discrete else frozen.logpdf)
    if not joint:
        drawn = frozen.rvs((4 * max(REFERENCE_DRAWS // 4 // max(size // 100, 1), 100), *shape), random_state=rng)
        joint = {"reference": drawn.reshape(4, -1, size).astype(float), "log_density": lambda x: density(x).sum(axis=1)}
        joint["support"] = tuple(np.broadcast_to(np.ravel(end), size) for end in frozen.support())
    return Claim(
        names=slot.names,
        mean=mean,
        sd=np.sqrt(variance),
        mode=np.full(size, np.nan),
        tails=np.select([~np.isfinite(variance), ~np.isfinite(kurtosis)], [2.0, 4.0], np.inf),
        quantile=lambda levels: flat(frozen.ppf)(np.repeat(levels[:, None], size, axis=1)),
        cdf=flat(frozen.cdf),
        discrete=discrete,
        **joint,
    )


def _multivariate(key: Any, frozen: Any, slot: Slot, rng: np.random.Generator) -> Claim:
    from scipy import stats

    drawn = np.asarray(frozen.rvs(REFERENCE_DRAWS, random_state=rng), dtype=float)
    size, event = len(slot.names), drawn.shape[1:]
    if drawn[0].size != size:
        raise _wrong_shape(key, event, slot)
    reference, kind = drawn.reshape(4, -1, size), type(frozen).__name__.removesuffix("_frozen")

    def log_density(points: Array) -> Array:
        def one(point: Array) -> float:
            try:
                return float((getattr(frozen, "logpdf", None) or frozen.logpmf)(point.reshape(event)))
            except (ValueError, np.linalg.LinAlgError):  # SciPy's way to say that a point is outside the support
                return -np.inf

        return np.array([one(point) for point in points])

    joint: dict[str, Any] = {"reference": reference, "joint": True, "log_density": log_density}
    if kind == "multivariate_normal":
        marginals, cov = stats.norm(frozen.mean, np.sqrt(frozen.cov.diagonal())), frozen.cov
    elif kind == "multivariate_t" and frozen.df < np.inf:
        marginals = stats.t(frozen.df, frozen.loc, np.sqrt(frozen.shape.diagonal()))
        cov = frozen.shape * (frozen.df / (frozen.df - 2) if frozen.df > 2 else np.nan)
    elif kind == "dirichlet":
        marginals, cov = stats.beta(frozen.alpha, frozen.alpha.sum() - frozen.alpha), frozen.cov()
    else:
        flat = drawn.reshape(-1, size)
        joint |= {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "mode": np.full(size, np.nan)}
        joint |= {"cdf": lambda x: (flat[:, None] <= x).mean(axis=0), "discrete": not hasattr(frozen, "logpdf")}
        tails = _cautious(flat, diagnostics.tail_orders(flat))
        return Claim(
            names=slot.names,
            tails=tails,
            quantile=lambda levels: np.quantile(flat, levels, axis=0),
            noisy=True,
            **joint,
        )
    return _univariate(key, marginals, Slot((size,), [None], slot.names), rng, cov=cov, **joint)
