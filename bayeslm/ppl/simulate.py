"""Parameters and data drawn from any PyMC model, and the likelihood of such data."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pymc.logprob import conditional_logp

from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.ppl.density import Points, interpreted, steps_of


class Simulator:
    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.free: list[str] = [rv.name for rv in model.free_RVs]
        self.observed: list[str] = [rv.name for rv in model.observed_RVs]
        if not self.free or not self.observed:
            raise ModelError("calibrate needs a model with a free variable, and one with observed= data.")
        ordered = [
            rv
            for rv in model.free_RVs
            if any(isinstance(step, transforms.Ordered) for step in steps_of(model.rvs_to_transforms[rv]))
        ]
        if ignored := [variable.name for variable in (*model.potentials, *ordered)]:
            raise ModelError(
                f"Draws from the model would ignore the Potential or the ordering of {listing(ignored)}, so it cannot "
                "be calibrated. State it as a distribution, or use validate(model, samples=...)."
            )

    def simulations(self, count: int, seed: int) -> Iterator[dict[str, Array]]:
        """Joint draws of all variables, free, deterministic and observed, one at a time."""
        variables = [*self.model.free_RVs, *self.model.deterministics, *self.model.observed_RVs]
        try:
            draw = pm.compile([], variables, mode=interpreted(), random_seed=seed)
            for _ in range(count):
                yield {variable.name: np.array(value) for variable, value in zip(variables, draw())}
        except NotImplementedError as error:
            raise ModelError(
                f"PyMC cannot draw from this model: {str(error).splitlines()[0]}. calibrate needs proper priors, and "
                "a dist= or random= for each CustomDist."
            ) from error

    @cached_property
    def _log_likelihood(self) -> Callable[..., Array]:
        values = {rv: rv.type() for rv in (*self.model.free_RVs, *self.model.observed_RVs)}
        terms = conditional_logp(values, warn_rvs=False)
        total = sum(terms[values[rv]].sum() for rv in self.model.observed_RVs)
        return pm.compile(list(values.values()), total, on_unused_input="ignore")

    def log_likelihood(self, points: Points, observed: Points) -> Array:
        """(m,) for the free variables' values (m, ...) and one data set."""
        columns = [np.asarray(points[rv.name]).astype(rv.dtype) for rv in self.model.free_RVs]
        data = [observed[name] for name in self.observed]
        return np.array([self._log_likelihood(*map(np.asarray, point), *data) for point in zip(*columns)])
