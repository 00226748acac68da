"""The declaration itself, and the joint density that it defines."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayeslm.declaration.data import Data
from bayeslm.declaration.groups import Group, small_solve
from bayeslm.declaration.names import variable_name
from bayeslm.declaration.observation import Observation
from bayeslm.declaration.priors import Priors
from bayeslm.declaration.rows import OPTIONS, Rows
from bayeslm.distributions import JointNormal
from bayeslm.errors import ModelError
from bayeslm.numerics import LOG_2PI, Array, linalg, parallel
from bayeslm.numerics.domains import REAL
from bayeslm.prepare.data_scales import DataScales


class Variable(NamedTuple):
    """A variable as PyMC and ArviZ see it, and its place in the flat vector of parameters."""

    name: str
    place: slice
    dim: str | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Declaration:
    """Parameters travel as rows `theta` (m, size): coefficients, extras, group scales, then group effects."""

    observation: Observation
    data: Data
    priors: Priors
    coefficients: tuple[str, ...]
    groups: tuple[Group, ...] = ()
    variable: str = "beta"  # what the coefficients are called together: beta, mu, p or rate
    response: str = "y"

    @cached_property
    def survey(self) -> DataScales:
        return DataScales.of(self.data, self.observation, self.coefficients)

    @cached_property
    def population(self) -> list[str]:
        """The names of all parameters but the effects of single levels."""
        scales = (name for group in self.groups for name in group.scale_names)
        return [*self.coefficients, *self.observation.extras, *scales]

    @cached_property
    def names(self) -> list[str]:
        effects = (f"{name}[{level}]" for g in self.groups for name in g.effect_names for level in g.levels)
        return [*self.population, *effects]

    @cached_property
    def variables(self) -> list[Variable]:
        size = len(self.coefficients)
        found = [Variable(self.variable, slice(0, size))]
        if self.variable == "beta":
            found = [Variable("beta", slice(0, size), "coef", self.coefficients)] if size else []
        elif self.observation.is_categorical:
            found = [Variable("p", slice(0, size), "outcome", tuple(name[2:-1] for name in self.coefficients))]
        found += [Variable(variable_name(name), slice(i, i + 1)) for i, name in enumerate(self.population) if i >= size]
        at = len(self.population)
        for group in self.groups:
            for name in group.effect_names:
                place, dim = slice(at, at + len(group.levels)), group.dim
                found.append(Variable(variable_name(name), place, dim, group.levels))
                at = place.stop
        return found

    @cached_property
    def response_variable(self) -> str:
        taken = {"chain", "draw", "row", "X", "observed", "coef", *OPTIONS}
        taken |= {variable.name for variable in self.variables} | {variable.dim or "" for variable in self.variables}
        name = variable_name(self.response)
        return f"{name}_observed" if name in taken else name

    @cached_property
    def scale_places(self) -> list[slice]:
        ends = np.cumsum(
            [len(self.coefficients) + len(self.observation.extras), *(len(g.scale_names) for g in self.groups)]
        )
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def priors_keep_means_in_range(self) -> bool:
        """As a Beta prior does for a probability, and a Gamma prior for a rate."""
        support = self.priors.supports[0] if self.variable != "beta" else REAL
        return bool(self.observation.feasible(np.array([support.low, support.high])).all())

    def beta(self, theta: Array) -> Array:
        return theta[:, : len(self.coefficients)]

    def extras(self, theta: Array) -> Array:
        return theta[:, len(self.coefficients) :][:, : len(self.observation.extras)]

    def effects(self, theta: Array) -> list[Array]:
        """Each factor's effects, as (m, q, levels)."""
        found, at = [], len(self.population)
        for group in self.groups:
            shape = len(group.columns), len(group.levels)
            found.append(theta[:, at : at + shape[0] * shape[1]].reshape(len(theta), *shape))
            at += shape[0] * shape[1]
        return found

    def predictor(self, rows: Rows, theta: Array) -> Array:
        if self.observation.is_categorical:
            return theta
        return rows.predictor(self.beta(theta), self.effects(theta))

    def log_likelihood(self, rows: Rows, theta: Array) -> Array:
        """Of one repeat of each row, (m, n). Rows with correlated noise have one density together, (m, 1)."""
        eta = self.predictor(rows, theta)
        if rows.noise_cov is None:
            return self.observation.log_density(rows, eta, self.extras(theta))
        root = linalg.whitener(rows.noise_cov)
        whitened = Rows(rows.X, np.zeros(len(rows)))
        each = self.observation.log_density(whitened, (rows.y - eta) @ root.T, self.extras(theta))
        return each.sum(axis=1, keepdims=True) + linalg.log_det(root)

    def rebased(self, theta: Array, *, back: bool = False) -> Array:
        """The population parameters with the group scales that the priors are stated on; or `back`."""
        theta = theta[:, : len(self.population)].copy()
        for group, place in zip(self.groups, self.scale_places):
            theta[:, place] = group.rebased(theta[:, place], self.priors.others, back=back)
        return theta

    def scale_log_priors(self, theta: Array) -> dict[str, Array]:
        """The log prior (m,) of each extra parameter, group sd and block of correlations, as they are stated."""
        found, theta = {}, self.rebased(theta)
        for i, name in enumerate(self.population):
            if i >= len(self.coefficients) and not name.startswith("corr("):
                found[name] = self.priors.others[name].log_density(theta[:, i])
        for group, place in zip(self.groups, self.scale_places):
            for name, block, within in group.correlations:
                found[name] = self.priors.others[name].log_density(theta[:, place][:, within], len(block))
        return found

    def log_priors(self, theta: Array) -> dict[str, Array]:
        """The log prior (m,) by variable. Group effects enter standardised, as in the non-centred PyMC model."""
        with np.errstate(all="ignore"):
            sigma = self.extras(theta)[:, 0] if self.priors.normal.scaled else None
            found = {self.variable: self.priors.coefficient_log_density(self.beta(theta), sigma)}
            found |= self.scale_log_priors(theta)
            for group, place, effects in zip(self.groups, self.scale_places, self.effects(theta)):
                standard = small_solve(group.cholesky(theta[:, place]), effects)
                found |= dict(zip(group.effect_names, -0.5 * (standard**2 + LOG_2PI).sum(axis=2).T))
        return {variable_name(name): values for name, values in found.items()}

    def log_joint(self, theta: Array) -> Array:
        """Log prior plus log likelihood, (m,), straight from their definitions."""

        def likelihood(rows: Rows) -> Array:
            if rows.noise_cov is not None:
                return self.log_likelihood(rows, theta)[:, 0]
            blocks = [rows[span] for span in parallel.spans(len(rows), 4 * parallel.BLOCK_CELLS // len(theta))]
            return parallel.total(lambda block: block.total(self.log_likelihood(block, theta)), blocks)

        return self.data.total(likelihood) + sum(self.log_priors(theta).values())

    def exact_fit_error(self) -> ModelError:
        name = self.observation.extras[0]
        limit, prior = ("0", "InverseGamma") if name == "sigma" else ("infinity", "Gamma")
        merged = " If the response is constant within groups, keep one row for each." if self.groups else ""
        return ModelError(
            f"The posterior is improper: the model fits {self.response!r} exactly, so under {name} ~ "
            f"{self.priors.others[name]} all mass runs to {name} = {limit}. Give a known {name}, as in "
            f"priors={{'{name}': 1}}, or a prior that keeps it from there, such as {prior}.{merged}"
        )

    def stated_priors(self) -> dict[str, Any]:
        """The priors under keys that a builder takes back."""
        stated: dict[str, Any] = {name: prior for name, prior in zip(self.coefficients, self.priors.own) if prior}
        stated |= {key: block.prior for key, block in self.priors.terms.items()}
        if (joint := self.priors.joint) is not None:
            stated[self.variable] = joint
        return stated if isinstance(joint, JointNormal) and joint.noise else stated | self.priors.others
