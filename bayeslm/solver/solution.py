"""What `solve` returns: the layer that adds names to a solved model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslm import limits, streams
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array, Seed, count, integer_seed, interval_levels, probabilities
from bayeslm.results import export, text

if TYPE_CHECKING:
    import xarray as xr
    from scipy.stats._distn_infrastructure import rv_frozen

    from bayeslm.solver.joint import Block, Joint
    from bayeslm.solver.mixtures import Marginals

DRAWS = 4000
CHAINS = 4
MOST_FORMULAS = 20


@dataclass(frozen=True, eq=False)
class Marginal:
    """One entry's exact distribution where that is not a standard one, under the method names of SciPy's."""

    _marginals: "Marginals"

    @staticmethod
    @np.errstate(all="ignore")
    def _each(function: Callable[[float], Array], values: ArrayLike) -> Array:
        return np.reshape([function(value)[0] for value in np.ravel(values).astype(float)], np.shape(values))[()]

    @np.errstate(all="ignore")
    def mean(self) -> float:
        return float(self._marginals.moments.mean[0])

    @np.errstate(all="ignore")
    def std(self) -> float:
        return float(self._marginals.moments.sd[0])

    def var(self) -> float:
        return self.std() ** 2

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, confidence: float) -> tuple[float, float]:
        low, high = self.ppf(interval_levels(confidence))
        return float(low), float(high)

    def ppf(self, q: ArrayLike) -> Array:
        probabilities(np.ravel(q), "q")
        return self._each(self._marginals.ppf, q)

    def cdf(self, x: ArrayLike) -> Array:
        return self._each(lambda value: self._marginals.cdf_and_pdf(np.array([value]))[0], x)

    def sf(self, x: ArrayLike) -> Array:
        return 1 - self.cdf(x)

    def pdf(self, x: ArrayLike) -> Array:
        """The density, or for a discrete unknown, the probability."""
        return self._each(lambda value: self._marginals.cdf_and_pdf(np.array([value]))[1], x)

    pmf = pdf


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The exact posterior of a PyMC model. Entries are named `a`, `b[0]`, or `b[label]` under dims.

    They are those of the free variables, and of each deterministic that is linear in the Gaussian unknowns or monotone
    in one other unknown. `to_arviz` has every deterministic.

    >>> import pymc as pm, bayeslm as blm
    >>> with pm.Model() as model:
    ...     _ = pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[1, 3])
    >>> solution = blm.solve(model)
    >>> solution.summary().round(3)
         mean     sd  lower  upper
    mu  1.333  0.577  0.384  2.283
    >>> round(solution.log_evidence, 6)
    -4.720517
    """

    _joint: "Joint"
    _seed: int

    @property
    def exact(self) -> bool:
        """Always true: `solve` gives no other answer."""
        return True

    @property
    def method(self) -> str:
        """ "conjugate" if all is in closed form, or "quadrature" if some unknown is integrated or summed numerically."""
        return "quadrature" if any(part.quadrature for part in self._joint.parts) else "conjugate"

    @property
    @np.errstate(all="ignore")
    def formulas(self) -> list[str]:
        """What was recognised, a line for each distribution, with its parameters."""
        from bayeslm.solver.formulas import formulas

        return [line for part in self._joint.parts for line in formulas(part)]

    @property
    def log_evidence(self) -> float:
        """log p(data), with PyMC's constants. A flat prior counts as a density of one, and a potential as written."""
        return float(self._joint.log_evidence)

    @cached_property
    @np.errstate(all="ignore")
    def _blocks(self) -> list["Block"]:
        return [*self._joint.free_blocks, *self._joint.deterministic_blocks]

    @cached_property
    def _names(self) -> list[str]:
        solved = {name for block in self._blocks for name in block.names}
        return [name for name in self._joint.layout.owner if name in solved]

    @np.errstate(all="ignore")
    def _gathered(self, of: Callable[["Marginals"], Array], label: str | float) -> pd.Series:
        values = {name: value for block in self._blocks for name, value in zip(block.names, of(block.marginals))}
        return pd.Series([values[name] for name in self._names], self._names, dtype=float, name=label)

    @property
    def mean(self) -> pd.Series:
        """inf or nan where there is none."""
        return self._gathered(lambda marginals: marginals.moments.mean, "mean")

    @property
    def sd(self) -> pd.Series:
        return self._gathered(lambda marginals: marginals.moments.sd, "sd")

    @property
    @np.errstate(all="ignore")
    def mode(self) -> pd.Series:
        """The joint MAP estimate in the free variables as declared; nan for a part whose density has no maximum."""
        return self._frame(self._joint.mode[None]).iloc[0].rename("mode")

    def quantile(self, q: ArrayLike) -> pd.Series | pd.DataFrame:
        """A Series for one level `q`; for several, a DataFrame with a row for each."""
        rows = [self._gathered(methodcaller("ppf", level), level) for level in probabilities(q, "q")]
        return rows[0] if np.ndim(q) == 0 else pd.DataFrame(rows)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Mean, sd and an equal-tailed interval."""
        lower, upper = map(self.quantile, interval_levels(prob))
        return pd.DataFrame({"mean": self.mean, "sd": self.sd, "lower": lower, "upper": upper})

    def marginal(self, name: str) -> "rv_frozen | Marginal":
        """One entry's distribution: a frozen SciPy one where it is standard, and otherwise a `Marginal`."""
        for block in self._blocks:
            if name in block.names:
                one = block.marginals.column(block.names.index(name))
                return one.frozen() or Marginal(one)
        layout = self._joint.layout
        if name in layout.shapes and layout.slot(name).names[0] not in self._names:
            raise ModelError(f"The deterministic {name!r} has no exact marginal here. Use the draws in to_arviz().")
        raise ModelError(f"There is no entry {name!r}.{suggestion(name, self._names)} There are {listing(self._names)}.")

    def _frame(self, points: Array) -> pd.DataFrame:
        layout = self._joint.layout
        owners = {layout.owner[name][0] for name in self._names}
        variables = self._joint.variables(points, [name for name in self._joint.whole.deterministics if name in owners])
        return pd.DataFrame(layout.rows(self._names, variables).astype(float), columns=self._names)

    def _points(self, size: int, seed: Seed, width: int) -> Array:
        limits.check_draws(size, width, "entries")
        # Two models that were both solved with seed=1 get unrelated draws.
        own = self._seed if seed is None else integer_seed(seed)
        return self._joint.draw(size, streams.stream(own, f"{self.log_evidence:.8g}", *self._joint.free))

    @np.errstate(all="ignore")
    def draws(self, n: int | None = None, *, seed: Seed = None) -> pd.DataFrame:
        """(n, entries): independent draws, 4,000 by default."""
        return self._frame(self._points(DRAWS if n is None else count(n, "draws"), seed, len(self._names)))

    @np.errstate(all="ignore")
    def to_arviz(self, *, draws: int | None = None, seed: Seed = None) -> "xr.DataTree":
        """Independent draws of every free and deterministic variable as four chains, with the observed data."""
        import xarray as xr

        joint, length = self._joint, -(-(DRAWS if draws is None else count(draws, "draws")) // CHAINS)
        points = self._points(CHAINS * length, seed, len(joint.layout.owner))
        chains = {
            name: values.reshape(CHAINS, length, *values.shape[1:]).astype(joint.record.dtypes[name])
            for name, values in joint.variables(points, list(joint.whole.deterministics)).items()
        }
        groups = {"posterior": self._dataset(chains, ("chain", "draw"))}
        if joint.record.observed:
            groups["observed_data"] = self._dataset(joint.record.observed, ())
        return xr.DataTree.from_dict(groups)

    def _dataset(self, variables: Mapping[str, Array], leading: tuple[str, ...]) -> "xr.Dataset":
        record, labelled = self._joint.record, {}
        for name, values in variables.items():
            dims = record.dims.get(name) or [None] * (values.ndim - len(leading))
            labelled[name] = (*leading, *(dim or f"{name}_dim_{k}" for k, dim in enumerate(dims))), values.copy()
        return export._dataset(labelled, record.coords)

    def __repr__(self) -> str:
        joint, formulas = self._joint, self.formulas
        lines = [f"Posterior of a PyMC model, exact ({self.method}), with 90% intervals"]
        lines += [f"  {line}" for line in formulas[:MOST_FORMULAS]]
        if len(formulas) > MOST_FORMULAS:
            lines.append(f"  ... and {len(formulas) - MOST_FORMULAS:,} more: see .formulas")
        lines.append(text.table(self.summary()))
        arbitrary = f", up to the constants of {listing(joint.record.improper)}" if joint.record.improper else ""
        lines.append(f"Log evidence {self.log_evidence:.6f}{arbitrary}. The density identity holds.")
        if left := [name for name, slot in joint.layout.slots.items() if not set(slot.names) <= set(self._names)]:
            lines.append(f"Only as draws, in to_arviz(): {listing(left)}.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return text.preformatted(self)
