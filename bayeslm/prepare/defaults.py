"""Default priors: weak, and the same in any units, at any origin, under any coding and for any layout of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslm.declaration.data import Data
from bayeslm.declaration.observation import Observation
from bayeslm.declaration.recipe import Recipe
from bayeslm.distributions import (
    DefaultNormal,
    DefaultStudentT,
    HalfStudentT,
    Joint,
    LogNormal,
    Normal,
    StudentT,
    Univariate,
)
from bayeslm.families import Scales
from bayeslm.numerics import Array, linalg
from bayeslm.prepare.data_scales import DataScales
from bayeslm.prepare.response_scale import ResponseScale, response_scale
from bayeslm.prepare.standardise import CONSTANT, AnovaTerm, standardised_terms
from bayeslm.prepare.tally import Tally

# Widths are in units of the linear predictor: see `ResponseScale`. benchmarks/priors.py measures what they cover.
NORMAL_WIDTH = 2.5  # no coefficient of orthonormal columns can exceed 1, so the Gaussian model's data always win
INTERCEPT_WIDTH = 2.5
SLOPES_WIDTH = 1.5  # shared by all p columns, as 1.5 / √p each: that cancels the inflation that many columns cause
DEGREES_OF_FREEDOM = 3.0  # the heaviest tails that leave a separated coefficient a mean and an sd
FURTHER_DEGREES = 0.5  # for each further column of a term; with none, many alike levels pull in one that stands out


@dataclass(frozen=True, eq=False)
class Defaults:
    """A model's default priors. The rows are read only when one is asked for."""

    observation: Observation
    data: Data
    coefficients: Sequence[str]
    recipes: Sequence[Recipe] | None = None  # None if each column is a variable of its own

    @cached_property
    def scales(self) -> DataScales:
        return DataScales.of(self.data, self.observation, self.coefficients)

    @cached_property
    def scale(self) -> ResponseScale:
        return response_scale(self.scales, self.data)

    def of_coefficients(self, columns: Array) -> Univariate | Joint:
        """One prior for `columns`, given the other coefficients: a plain one, if it is on one and given none."""
        if self.observation.is_linear:
            normal = _normal(self.scales, columns)
            return normal if len(columns) > 1 or normal.centres.any() else Normal(normal.mu[0], normal.sd[0])
        student = self._student(columns)
        if np.count_nonzero(student.root) > 1:
            return student
        return StudentT(student.nu[0], (student.factor @ student.mu)[0], student.scale[0])

    def _student(self, columns: Array) -> DefaultStudentT:
        size, (_, centre, unit) = len(self.coefficients), self.scale
        constant = self.scales.constant(np.arange(size))
        recipes = self.recipes or [Recipe.plain(name) for name in self.coefficients]
        terms = standardised_terms(recipes, self.data, self.observation, constant)
        if constant is None:  # without an intercept, the slopes must also carry the response's level
            slope_scale = SLOPES_WIDTH * np.hypot(unit, centre) / np.sqrt(size)
        else:
            slope_scale = SLOPES_WIDTH * unit / np.sqrt(max(size - 1, 1))
        roots, locations = [], []
        for term, rows in _free_parts(terms, columns):
            scale = INTERCEPT_WIDTH * unit if term == CONSTANT else slope_scale
            roots.append(rows / scale)
            locations.append(np.full(len(rows), centre / scale if term == CONSTANT else 0.0))
        sizes = np.array([len(root) for root in roots])
        return DefaultStudentT(
            DEGREES_OF_FREEDOM + FURTHER_DEGREES * (sizes - 1),
            np.concatenate(locations),
            np.vstack(roots),
            sizes,
            columns,
        )

    def of_extras(self) -> dict[str, Univariate]:
        return extra_priors(self.scales, self.scale.response)

    def group_basis(self, values: Array, keep: list[bool]) -> Array | None:
        """The unit triangle that orthogonalises a group term's columns, except for the effects to `keep`."""
        sizes = self._row_sizes
        triangle = linalg.triangulate(values if sizes is None else values * np.sqrt(sizes)[:, None])
        overlap = np.abs(np.triu(triangle / linalg.column_lengths(triangle), 1)).max()
        if linalg.null_space(triangle).size or overlap < 1e-9:
            return None
        return np.where(np.array(keep)[:, None], np.eye(len(triangle)), triangle / triangle.diagonal()[:, None])

    def of_group_sd(self, values: Array) -> Univariate:
        """For the sd of effects that multiply `values` (n,)."""
        tally = Tally.of(values, self._row_sizes)
        centre, unit = tally.standardisation(tally.sd)
        if not unit > 1e-12 * abs(centre):
            unit = abs(centre) or 1.0
        if self.observation.is_linear:  # here the unit is the sd of the response, which no group sd can exceed by much
            return HalfStudentT(4, self.scale.unit / unit)
        return HalfStudentT(DEGREES_OF_FREEDOM, SLOPES_WIDTH * self.scale.unit / unit)

    @cached_property
    def _row_sizes(self) -> Array | None:
        return self.observation.sizes(self.data.rows("A group term"))


def _free_parts(terms: dict[AnovaTerm, Array], columns: Array) -> list[tuple[AnovaTerm | None, Array]]:
    """Of each term, the orthonormal part (r, p) that `columns` can move while all higher terms stand still.

    Together the parts have one row for each column. Directions that move no term come last, under None.
    """
    lengths = linalg.column_lengths(np.vstack(list(terms.values())))
    free = np.eye(len(lengths))[:, columns]  # orthonormal directions, in units of `lengths`; used ones become zero
    parts: list[tuple[AnovaTerm | None, Array]] = []
    for term in sorted(terms, key=lambda term: -sum(map(len, term))):
        touched = np.flatnonzero(terms[term].any(axis=0))
        moves = terms[term][:, touched] / lengths[touched] @ free[touched]
        if not (active := np.flatnonzero(moves.any(axis=0))).size:
            continue
        within, sizes, directions = np.linalg.svd(moves[:, active])
        if rank := int(np.sum(sizes > linalg.RANK_TOLERANCE)):
            parts.append((term, terms[term] if rank == len(moves) else within[:, :rank].T @ terms[term]))
            directions[:rank] = 0
            free[:, active] = free[:, active] @ directions.T
    if (unspanned := free[:, free.any(axis=0)]).size:
        parts.append((None, unspanned.T * lengths))
    return parts


def _normal(scales: DataScales, columns: Array) -> DefaultNormal:
    """One Normal for `columns`, independent on their orthonormalised span."""
    size = len(scales.design.shift) - 1
    others = np.setdiff1d(np.arange(size), columns)
    means, sds = scales.design.means[:-1], scales.design.sds[:-1]
    scale, mean, centres = NORMAL_WIDTH * scales.spread, np.zeros(len(columns)), np.zeros(size)
    constant = scales.constant(columns)
    if constant is not None:
        root, mean = scales.factor(columns), scales.centre * constant + 0.0  # no negative zeros
        centres[others] = means[others]
    elif others.size and scales.constant(others) is not None:
        root = scales.factor(columns, centred=True)
    else:  # without an intercept, these columns must also carry the response's level
        root, scale = scales.factor(columns), NORMAL_WIDTH * float(np.hypot(scales.spread, scales.centre))
    widths = np.where(sds > 1e-14 * np.abs(means), sds, np.where(means != 0, np.abs(means), 1.0))
    root = linalg.completed(root, widths[columns])
    return DefaultNormal(mean, root / scale, np.zeros(len(columns)) if constant is None else constant, centres, scale)


def extra_priors(scales: DataScales, response: Scales) -> dict[str, Univariate]:
    """The family's own, moved so that the units of `var_weights` do not matter."""
    family = scales.observation.family
    if family.weighting is None:
        return family.default_priors(response)
    name, power = family.weighting
    factor = scales.var_weight**-power
    if name == family.scale:
        return family.default_priors(response._replace(sd=response.sd * factor / np.sqrt(scales.known_variance or 1.0)))
    priors = family.default_priors(response)
    if isinstance(prior := priors[name], LogNormal):
        priors[name] = replace(prior, mu=prior.mu + np.log(factor))
    return priors
