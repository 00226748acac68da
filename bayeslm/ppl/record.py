"""What an ArviZ tree needs to know of a PyMC model, copied from it."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_observations

from bayeslm.numerics import Array


class ModelRecord(NamedTuple):
    coords: dict[str, Sequence[Hashable]]
    dims: dict[str, Sequence[str | None]]
    dtypes: dict[str, str]
    observed: dict[str, Array]
    unnormalised: list[str]  # the flat priors and the potentials, whose constants are arbitrary

    @classmethod
    def of(cls, model: pm.Model) -> Self:
        flat = [rv for rv in model.free_RVs if getattr(rv.owner.op, "name", None) in ("flat", "half_flat")]
        coords, dims = coords_and_dims_for_inferencedata(model)
        return cls(
            coords,
            dims,
            {variable.name: variable.dtype for variable in (*model.free_RVs, *model.deterministics)},
            {name: np.array(values) for name, values in find_observations(model).items()},
            [variable.name for variable in (*flat, *model.potentials)],
        )
