"""A joint posterior claimed as a product of conditionals, such as {"v": invgamma(...), "m": lambda v: norm(...)}."""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslm.declaration import Parameter
from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.validation import distributions
from bayeslm.validation.claims import Claim, from_sampled_law, independent_sample, reference_count, sampled_law, wrapped
from bayeslm.validation.distributions import Distribution, SciPyMultivariate, SciPyUnivariate
from bayeslm.validation.matching import Key

ROW_BY_ROW_DRAWS = 6000  # SciPy takes half a millisecond to freeze a distribution
TRIAL_ROWS = 7  # on which a function shows whether it takes many values at once


@dataclass(frozen=True)
class Factor:
    """One entry of the product. `function` takes the values of `parents` by keyword, and gives a SciPy distribution."""

    key: Key
    slot: Parameter
    parents: Mapping[str, Parameter]
    function: Callable[..., object]
    vectorised: bool = False

    def _distribution(self, given: Mapping[str, Array]) -> SciPyUnivariate | SciPyMultivariate:
        value = self.function(**given)
        if (distribution := distributions.adapted(value, self.slot)) is None:
            raise ModelError(
                f"The claim for {self.key!r} must give a frozen SciPy distribution, given {listing(self.parents)}; "
                f"got {value!r}. A log density takes all its variables as one key, such as ('a', 'b')."
            )
        return distribution

    def given_one(self, columns: Mapping[str, Array], row: int) -> SciPyUnivariate | SciPyMultivariate:
        return self._distribution(
            {
                parent: np.reshape([columns[name][row] for name in slot.entries], slot.shape)[()]
                for parent, slot in self.parents.items()
            }
        )

    def _given_all(self, columns: Mapping[str, Array]) -> Distribution:
        given = {}
        for parent, slot in self.parents.items():
            padding = (1,) * (len(self.slot.shape) - len(slot.shape))
            given[parent] = np.column_stack([columns[name] for name in slot.entries]).reshape(-1, *padding, *slot.shape)
        return self._distribution(given)

    def draw(self, columns: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
        if self.vectorised:
            return self._given_all(columns).draw(count, rng)
        return np.vstack([self.given_one(columns, row).draw(1, rng) for row in range(count)])

    def log_density(self, columns: Mapping[str, Array]) -> Array:
        points = np.column_stack([columns[name] for name in self.slot.entries])
        if self.vectorised:
            return self._given_all(columns).log_density(points)
        return np.array([self.given_one(columns, row).log_density(point[None])[0] for row, point in enumerate(points)])

    def tried(self, columns: Mapping[str, Array]) -> "Factor":
        """The factor, vectorised if that gives the same densities on some rows."""
        together = replace(self, vectorised=True)
        try:
            same = np.allclose(together.log_density(columns), self.log_density(columns), rtol=1e-10, atol=1e-10)
        except Exception:  # the user's function, given arrays that it was not written for
            return self
        return together if same else self

    def check(self, distribution: SciPyUnivariate | SciPyMultivariate) -> None:
        shape = distribution.median.shape if isinstance(distribution, SciPyUnivariate) else distribution.event_shape
        broadcasts = isinstance(distribution, SciPyUnivariate) and not shape
        if not broadcasts and np.prod(shape) != len(self.slot.entries):
            raise distributions.wrong_shape(self.key, shape, self.slot)


def in_order(factors: Sequence[Factor]) -> list[Factor]:
    """Parents first."""
    owner = {name: i for i, factor in enumerate(factors) for name in factor.slot.entries}
    graph = {
        i: {owner[name] for slot in factor.parents.values() for name in slot.entries}
        for i, factor in enumerate(factors)
    }
    try:
        return [factors[i] for i in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(
            f"The claims for {listing(factors[i].key for i in error.args[1][1:])} depend on each other, as full "
            "conditionals do. A product starts from a marginal: p(a) p(b | a)."
        ) from None


def claim(factors: Sequence[Factor], rng: np.random.Generator) -> Claim:
    ready, angles = [], []
    trial: dict[str, Array] = {}
    counts: set[str] = set()  # these reach a function as integers, so that it can index with them

    def by_name(names: Sequence[str], rows: Array) -> dict[str, Array]:
        return {name: column.astype(int) if name in counts else column for name, column in zip(names, rows.T)}

    for factor in in_order(factors):
        factor.check(example := factor.given_one(trial, 0))
        if example.is_count:
            counts |= set(factor.slot.entries)
        trial |= by_name(factor.slot.entries, _drawn(factor, trial, TRIAL_ROWS, rng))
        ready.append(factor.tried(trial))
        angles += [example.is_angle] * len(factor.slot.entries)
    names = list(trial)
    count = reference_count(len(names))
    if not all(factor.vectorised for factor in ready):
        count = min(count, ROW_BY_ROW_DRAWS)
    columns: dict[str, Array] = {}
    for factor in ready:
        columns |= by_name(factor.slot.entries, _drawn(factor, columns, count, rng))
    drawn = np.column_stack(list(columns.values()))
    centres = np.where(angles, np.angle(np.exp(1j * drawn).mean(axis=0)), np.nan)

    def log_density(points: Array) -> Array:
        total = np.zeros(len(points))
        for factor in ready:  # a function is never asked about values that its parents cannot take
            if (possible := total > -np.inf).any():
                total[possible] += factor.log_density(by_name(names, points[possible]))
        return total

    law = sampled_law(independent_sample(wrapped(drawn, centres)))
    return from_sampled_law(names, replace(law, log_density=log_density, angle_centres=centres))


def _drawn(factor: Factor, columns: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
    try:
        drawn = factor.draw(columns, count, rng)
    except ModelError:
        raise
    except ValueError as error:
        raise ModelError(f"The distribution claimed for {factor.key!r} cannot be drawn from: {error}") from error
    if not np.isfinite(drawn).all():
        raise ModelError(f"The distribution claimed for {factor.key!r} gives non-finite draws. Check its parameters.")
    return drawn
