"""The free variables of a PyMC model as one flat vector of entries, with the values that each can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors
from scipy.linalg import helmert

from bayeslm.numerics import Array
from bayeslm.ppl.batched import Program
from bayeslm.ppl.density import steps_of


@dataclass(frozen=True, eq=False)
class Unknown:
    """One free variable. Its arrays are flat, in C order."""

    name: str
    shape: tuple[int, ...]
    low: Array
    high: Array
    discrete: bool
    simplex: bool  # whether it sums to one along its last axis
    zero_sum_axes: int  # it sums to zero along each of so many last axes
    other_constraint: bool  # as a correlation matrix has

    @property
    def size(self) -> int:
        return len(self.low)

    @cached_property
    def basis(self) -> Array:
        """Orthonormal columns (size, degrees of freedom) that keep its zero sums."""
        free = len(self.shape) - self.zero_sum_axes
        factors = [np.eye(length) if axis < free else helmert(length).T for axis, length in enumerate(self.shape)]
        return reduce(np.kron, factors)

    @classmethod
    def of(cls, model: pm.Model, rv: pt.TensorVariable, shape: tuple[int, ...]) -> "Unknown":
        # A variable that is declared without its usual transform still has its usual support.
        steps = steps_of(model.rvs_to_transforms[rv] or transforms._default_transform(rv.owner.op, rv))
        discrete = not rv.dtype.startswith("float")
        low, high = (np.broadcast_to(end, shape).ravel() for end in (_counts(rv) if discrete else _interval(rv, steps)))
        simplex = any(isinstance(step, transforms.SimplexTransform | transforms.SumTo1) for step in steps)
        zero_sums = [step.zerosum_axes for step in steps if isinstance(step, transforms.ZeroSumTransform)]
        matrix = any(type(step).__name__.startswith("Cholesky") for step in steps)
        return cls(rv.name, shape, low, high, discrete, simplex, sum(map(len, zero_sums)), matrix)


def _known(bound: pt.TensorVariable | float | None, otherwise: float) -> Array | float:
    """A bound's value, unless there is none or it depends on other unknowns."""
    if bound is None:
        return otherwise
    bound = pt.as_tensor(bound)
    if any(isinstance(each.type, pt.random.type.RandomType) for each in ancestors([bound])):
        return otherwise
    return Program([], [bound], [])([])[0][..., 0, 0].astype(float)


def _interval(rv: pt.TensorVariable, steps: Sequence[transforms.Transform]) -> tuple[Array | float, Array | float]:
    for step in steps:
        if isinstance(step, transforms.IntervalTransform):
            low, high = step.args_fn(*rv.owner.inputs)
            return _known(low, -np.inf), _known(high, np.inf)
        if isinstance(step, transforms.LogTransform | transforms.LogExpM1) or getattr(step, "positive", False):
            return 0.0, np.inf
        if isinstance(step, transforms.LogOddsTransform | transforms.SimplexTransform):
            return 0.0, 1.0
        if isinstance(step, transforms.CircularTransform):
            return -np.pi, np.pi
    return -np.inf, np.inf


def _counts(rv: pt.TensorVariable) -> tuple[Array | float, Array | float]:
    """Bounds that save a search. Where there are none here, the density's own are found."""
    op = rv.owner.op
    match getattr(op, "name", None):
        case "bernoulli":
            return 0.0, 1.0
        case "categorical":
            return 0.0, (op.dist_params(rv.owner)[0].type.shape[-1] or np.inf) - 1
        case "discrete_uniform":
            low, high = op.dist_params(rv.owner)
            return _known(low, -np.inf), _known(high, np.inf)
        case "binomial" | "beta_binomial":
            return 0.0, _known(op.dist_params(rv.owner)[0], np.inf)
    return -np.inf, np.inf
