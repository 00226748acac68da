"""Any PyMC model's log density in its variables as declared: no transforms, so no Jacobian."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values

from bayeslm.numerics import Array

INTERPRETED_CELLS = 20_000  # with fewer observations, compiling costs more than it saves


class Density:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.free = [rv.name for rv in model.free_RVs]
        self.discrete = {rv.name for rv in model.free_RVs if rv.dtype.startswith(("int", "uint", "bool"))}
        transforms = model.rvs_to_transforms
        self.simplexes = {rv.name for rv in model.free_RVs if getattr(transforms[rv], "name", "") == "simplex"}
        tying = (pm.distributions.transforms.SimplexTransform, pm.distributions.transforms.ZeroSumTransform)
        self.constrained = any(isinstance(transforms[rv], tying) for rv in model.free_RVs)

    def layout(self) -> dict[str, tuple[tuple[int, ...], list[Any]]]:
        """Each free and deterministic variable's shape, and the labels of its axes where they have any."""
        found = {}
        for variable in (*self.model.free_RVs, *self.model.deterministics):
            dims = self.model.named_vars_to_dims.get(variable.name) or (None,) * variable.ndim
            labels = [self.model.coords.get(dim) for dim in dims]
            shape = tuple(length if axis is None else len(axis) for axis, length in zip(labels, variable.type.shape))
            if None in shape:
                shape = tuple(variable.shape.eval(mode="FAST_COMPILE"))
            found[variable.name] = shape, labels
        return found

    @cached_property
    def _function(self) -> Any:
        model = self.model
        values = {rv: rv.type() for rv in model.free_RVs}
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        terms = list(conditional_logp(values | observed, warn_rvs=False).values())
        # A transform such as `ordered` is part of a variable's support, though not of its distribution.
        mapped = [t.forward(rv, *rv.owner.inputs) for rv in model.free_RVs if (t := model.rvs_to_transforms[rv])]
        extra = replace_rvs_by_values([*model.potentials, *mapped], rvs_to_values=values | observed)
        total = sum(term.sum() for term in [*terms, *extra[: len(model.potentials)]])
        for image in extra[len(model.potentials) :]:
            total = pt.switch(pt.isnan(image).any(), -np.inf, total)
        cells = sum(int(np.size(value.eval(mode="FAST_COMPILE"))) for value in observed.values())
        optimizer = pytensor.graph.rewriting.db.RewriteDatabaseQuery(["fast_compile", "canonicalize", "stabilize"])
        mode = pytensor.compile.Mode("py", optimizer) if cells < INTERPRETED_CELLS else None
        return pm.compile(list(values.values()), total, mode=mode, on_unused_input="ignore")

    def __call__(self, points: Mapping[str, Array]) -> Array:
        """(m,) from each free variable's values (m, ...)."""
        columns = [np.asarray(points[rv.name]).astype(rv.dtype) for rv in self.model.free_RVs]
        with np.errstate(all="ignore"):
            values = np.array([self._function(*map(np.asarray, point)) for point in zip(*columns)], dtype=float)
        return np.where(np.isnan(values), -np.inf, values)

    def initial_point(self) -> dict[str, Array]:
        make = pm.initial_point.make_initial_point_fn(model=self.model, return_transformed=False)
        return {name: np.asarray(value, dtype=float) for name, value in make(0).items()}
