"""Averages over draws and their Monte Carlo error, whether the draws are chained, weighted or resampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslm.numerics import Array, diagnostics

DRAWS_PER_FREEDOM = 10  # an ESS is itself estimated, about as well as a variance from a tenth as many draws
HEAVY_WEIGHT = 5.0  # times the mean; the shape of a tail that stays below this does not matter
HARSHEST_DISCOUNT = 0.2  # of the effective size; heavier weights than that stands for make a run unhealthy
NEARBY = 20  # draws; repeats that close together show as autocorrelation
SCATTERED_SHARE = 0.01  # fewer far-flung repeats than this change no standard error
LATTICE_SHARE = 0.1  # of the gaps between values; if so many are equal, the values were rounded or lie on a grid


@dataclass(frozen=True, eq=False)
class Sample:
    values: Array  # (chain, draw, k)
    weights: Array | None = None  # (chain, draw), with mean 1
    origins: Array | None = None  # (chain x draw,); resampled copies of one draw share a number
    independent: bool = False

    @property
    def flat(self) -> Array:
        return self.values.reshape(self.count, -1)

    @property
    def count(self) -> int:
        return self.values.shape[0] * self.values.shape[1]

    @property
    def is_even(self) -> bool:
        """Whether every draw counts once."""
        return self.weights is None and self.origins is None

    def map(self, statistic: Callable[[Array], Array]) -> "Sample":
        """The sample of a statistic (chain, draw, k) -> (chain, draw, j)."""
        return replace(self, values=np.asarray(statistic(self.values), dtype=float))

    def columns(self, which: slice | Sequence[int]) -> "Sample":
        return replace(self, values=self.values[:, :, which])

    def average(self, rows: Array) -> Array:
        """Of anything (chain x draw, ...) that has a row for each draw."""
        return rows.mean(axis=0) if self.weights is None else np.tensordot(self.weights.ravel(), rows, 1) / self.count

    @cached_property
    def mean(self) -> Array:
        return self.average(self.flat)

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self.average((self.flat - self.mean) ** 2))

    def cross_moments(self, left: Array, right: Array) -> Array:
        """The averages (i, j) of the products of columns (chain x draw, i) and (chain x draw, j)."""
        return left.T @ (right if self.weights is None else right * self.weights.reshape(-1, 1)) / self.count

    @cached_property
    def correlation(self) -> Array:
        standard = (self.flat - self.mean) / self.sd
        return self.cross_moments(standard, standard)

    def quantile(self, levels: Array) -> Array:
        """(j,) -> (j, k). Each is one of the draws."""
        weights = None if self.weights is None else self.weights.ravel()
        return np.quantile(self.flat, levels, axis=0, method="inverted_cdf", weights=weights)

    def cdf(self, cuts: Array) -> Array:
        """The shares (j, k) of the draws at or below cuts (j, k)."""
        return np.minimum([self.average(self.flat <= cut) for cut in cuts], 1)

    @cached_property
    def possible(self) -> Array:
        """The draws (m, k) that have any weight."""
        return self.flat if self.weights is None else self.flat[self.weights.ravel() > 0]

    def resampled(self, count: int) -> Array:
        """Up to `count` evenly spaced draws (m, k) of equal weight."""
        count = min(count, self.count)
        weights = np.ones(self.count) if self.weights is None else self.weights.ravel()
        return self.flat[np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) * self.count / count)]

    def _by_origin(self, rows: Array) -> Array:
        """Weighted rows (chain x draw, k), with the copies of each draw added up."""
        rows = rows if self.weights is None else rows * self.weights.reshape(-1, 1)
        if self.origins is None:
            return rows
        return np.column_stack([np.bincount(self.origins, column) for column in rows.T])

    @cached_property
    def worth(self) -> float:
        """Kish's effective size: what the draws would be worth without any autocorrelation."""
        return float(self.count**2 / (self._by_origin(np.ones((self.count, 1))) ** 2).sum())

    @cached_property
    def pareto_shape(self) -> float:
        """Of the largest weights, or of the largest numbers of copies (Vehtari et al., 2024); 0 if none is heavy."""
        weights = self._by_origin(np.ones((self.count, 1)))[:, 0]
        weights = weights[weights > 0]
        if self.is_even or weights.max() < HEAVY_WEIGHT * weights.mean():
            return 0.0
        if self.weights is None:
            weights += np.random.default_rng(0).random(len(weights))  # the fit cannot take ties
        return float(1 / diagnostics.tail_orders(weights[:, None])[0])

    @cached_property
    def effective(self) -> Array:
        """The effective size (k,) of each mean. It never exceeds `worth`."""
        if self.independent:
            return np.full(self.values.shape[2], float(self.count))
        if self.is_even:
            return self._chain_ess(self.values)
        # The delta method for a ratio of sums: each draw contributes its weight times its deviation.
        deviations = self.values - self.mean
        terms = deviations if self.weights is None else deviations * self.weights[:, :, None]
        along_chains = (terms**2).mean(axis=(0, 1)) / self._chain_ess(terms)
        among_copies = (self._by_origin(self.flat - self.mean) ** 2).sum(axis=0) / self.count**2
        # Most runs miss the largest weights, and so look better than they are. A Pareto variance grows as 1 / (1 − 2k).
        discount = max(1 - 2 * self.pareto_shape, HARSHEST_DISCOUNT)
        return discount * np.fmin(self.sd**2 / np.maximum(along_chains, among_copies), self.worth)

    def _chain_ess(self, values: Array) -> Array:
        return np.fmin(diagnostics.ess(diagnostics.split(np.moveaxis(values, 2, 0))), self.count)

    @cached_property
    def freedom(self) -> Array:
        """The degrees of freedom (k,) of each mean's standard error. A few heavy draws leave few (Satterthwaite)."""
        freedom = self.effective / DRAWS_PER_FREEDOM
        if not self.is_even:
            squares = self._by_origin((self.flat - self.mean) / self.sd) ** 2
            freedom = np.fmin(freedom, squares.sum(axis=0) ** 2 / (squares**2).sum(axis=0))
        return np.maximum(freedom, 2)


def origins_of(rows: Array) -> Array | None:
    """If rows (m, k) were resampled and shuffled, a number (m,) that copies share. Autocorrelation misses those.

    Discrete and rounded values repeat by chance, so only a continuous column can tell.
    """
    telling = next((column for column in rows.T if not _on_a_lattice(column)), None)
    if telling is None or len(np.unique(telling)) > (1 - SCATTERED_SHARE) * len(rows):
        return None
    origins = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    atoms = np.flatnonzero((rows == np.round(rows)).all(axis=1))  # such as a spike at zero
    origins[atoms] = origins.max() + 1 + np.arange(len(atoms))
    order = np.argsort(origins, kind="stable")
    scattered = (np.diff(origins[order]) == 0) & (np.diff(order) > NEARBY)
    return origins if scattered.mean() > SCATTERED_SHARE else None


def _on_a_lattice(column: Array) -> bool:
    if np.all(column == np.round(column)):
        return True
    gaps = np.diff(np.unique(column))
    if len(gaps) < 2:
        return True
    commonest = np.unique(np.round(np.log(gaps), 4), return_counts=True)[1].max()
    return bool(commonest >= max(2, LATTICE_SHARE * len(gaps)))
