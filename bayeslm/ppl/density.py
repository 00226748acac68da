"""Any PyMC model's log density in its variables as declared: no transforms, so no Jacobian."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values

from bayeslm.declaration.parameters import Labels
from bayeslm.numerics import Array

type Points = Mapping[str, Array]  # each free variable's values (m, ...)
type Axes = tuple[tuple[int, ...], Sequence[Labels]]  # a shape, and each axis's labels if it has any

INTERPRETED_CELLS = 20_000  # with fewer observations, compiling costs more than it saves


def interpreted() -> pytensor.compile.Mode:
    optimizer = pytensor.graph.rewriting.db.RewriteDatabaseQuery(["fast_compile", "canonicalize", "stabilize"])
    return pytensor.compile.Mode("py", optimizer)


def axes(model: pm.Model) -> dict[str, Axes]:
    """Of each free and deterministic variable."""
    found: dict[str, Axes] = {}
    for variable in (*model.free_RVs, *model.deterministics):
        dims = model.named_vars_to_dims.get(variable.name) or (None,) * variable.ndim
        labels = [model.coords.get(dim) for dim in dims]
        shape = tuple(length if axis is None else len(axis) for axis, length in zip(labels, variable.type.shape))
        if None in shape:
            shape = tuple(variable.shape.eval(mode="FAST_COMPILE"))
        found[variable.name] = shape, labels
    return found


def steps_of(transform: transforms.Transform | None) -> list[transforms.Transform]:
    """A chain of transforms as its links."""
    return [] if transform is None else list(getattr(transform, "transform_list", [transform]))


class Terms(NamedTuple):
    """A model as graphs of its free variables' values."""

    inputs: list[pt.TensorVariable]
    terms: list[pt.TensorVariable]  # whose elements add up to the log density
    deterministics: dict[str, pt.TensorVariable]
    images: dict[pt.TensorVariable, pt.TensorVariable]  # of each variable that has a transform, under it


class Density:
    """Call it with points for their log density (m,). For only a `few_points`, it is never compiled."""

    def __init__(self, model: pm.Model, *, few_points: bool = False) -> None:
        self.model, self.few_points = model, few_points
        self.free: list[str] = [rv.name for rv in model.free_RVs]
        # A function of discrete variables alone is discrete, whatever its type.
        self.discrete: set[str] = {
            variable.name
            for variable in (*model.free_RVs, *model.deterministics)
            if variable.dtype.startswith(("int", "uint", "bool")) or not model.continuous_value_vars
        }
        self.tied: set[str] = {rv.name for rv in model.free_RVs if self._ties_entries(rv)}

    def _ties_entries(self, rv: pt.TensorVariable) -> bool:
        """Whether a variable has fewer degrees of freedom than entries, as a simplex or a symmetric matrix has."""
        sums = transforms.SimplexTransform, transforms.ZeroSumTransform
        fixed_sum = any(isinstance(step, sums) for step in steps_of(self.model.rvs_to_transforms[rv]))
        return fixed_sum or self.model.rvs_to_values[rv].ndim < rv.ndim

    def _graph_inputs(self) -> tuple[dict[pt.TensorVariable, pt.TensorVariable], ...]:
        """What stands for the free variables, and for the observed ones."""
        model = self.model
        return {rv: rv.type() for rv in model.free_RVs}, {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}

    def _transformed(self, rv: pt.TensorVariable) -> pt.TensorVariable:
        transform = self.model.rvs_to_transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    def terms(self) -> Terms:
        model = self.model
        values, observed = self._graph_inputs()
        terms = list(conditional_logp(values | observed, warn_rvs=False).values())
        mapped = [rv for rv in model.free_RVs if model.rvs_to_transforms[rv]]
        graphs = [*model.potentials, *model.deterministics, *map(self._transformed, mapped)]
        replaced = iter(replace_rvs_by_values(graphs, rvs_to_values=values | observed))
        terms += [next(replaced) for _ in model.potentials]
        deterministics = {each.name: next(replaced) for each in model.deterministics}
        return Terms(list(values.values()), terms, deterministics, dict(zip(mapped, replaced)))

    @cached_property
    def _log_density(self) -> Callable[..., Array]:
        inputs, terms, _, images = self.terms()
        total = sum(term.sum() for term in terms)
        # A transform such as `ordered` is part of a variable's support, though not of its distribution.
        for image in images.values():
            total = pt.switch(pt.isnan(image).any(), -np.inf, total)
        observed = self._graph_inputs()[1]
        cells = sum(int(np.size(value.eval(mode="FAST_COMPILE"))) for value in observed.values())
        mode = interpreted() if self.few_points or cells < INTERPRETED_CELLS else None
        return pm.compile(inputs, total, mode=mode, on_unused_input="ignore")

    @cached_property
    def _forward(self) -> Callable[..., list[Array]]:
        values, observed = self._graph_inputs()
        images = replace_rvs_by_values([self._transformed(rv) for rv in values], rvs_to_values=values | observed)
        return pm.compile(list(values.values()), images, mode=interpreted(), on_unused_input="ignore")

    @cached_property
    def _backward(self) -> Callable[..., list[Array]]:
        inputs = [self.model.rvs_to_values[rv] for rv in self.model.free_RVs]
        outputs = self.model.replace_rvs_by_values(self.model.free_RVs)
        return pm.compile(inputs, outputs, mode=interpreted(), on_unused_input="ignore")

    def _each[R](self, function: Callable[..., R], points: Points) -> list[R]:
        columns = [np.asarray(points[rv.name]).astype(rv.dtype) for rv in self.model.free_RVs]
        with np.errstate(all="ignore"):
            return [function(*map(np.asarray, point)) for point in zip(*columns)]

    def _mapped(self, function: Callable[..., list[Array]], points: Points) -> dict[str, Array]:
        return {name: np.array(rows, dtype=float) for name, rows in zip(self.free, zip(*self._each(function, points)))}

    def _at_one(self, *point: Array) -> Array | float:
        try:
            return self._log_density(*point)
        except (ValueError, IndexError, ArithmeticError):
            # Outside the prior's support the rest of the graph may meet a singular matrix, or an index out of range.
            if self._evaluates:
                return -np.inf
            raise

    @cached_property
    def _evaluates(self) -> bool:
        """A model that fails even at PyMC's own start raises its error here."""
        return bool(self._each(self._log_density, self.initial_point()))

    def __call__(self, points: Points) -> Array:
        values = np.array(self._each(self._at_one, points), dtype=float)
        return np.where(np.isnan(values), -np.inf, values)

    def unconstrained(self, points: Points) -> dict[str, Array]:
        """The points in the coordinates that PyMC's samplers move in."""
        return self._mapped(self._forward, points)

    def constrained(self, coordinates: Points) -> dict[str, Array]:
        """The inverse of `unconstrained`."""
        return self._mapped(self._backward, coordinates)

    def initial_point(self) -> dict[str, Array]:
        """Where PyMC would start, as one point (1, ...)."""
        point = pm.initial_point.make_initial_point_fn(model=self.model, return_transformed=False)(0)
        return {name: np.asarray(point[name], dtype=float)[None] for name in self.free}
