"""Parameters drawn from a model's prior, data drawn from them, and fits of those data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslm import fitting
from bayeslm import progress as bars
from bayeslm.answer import Answer
from bayeslm.errors import DataError, FitError, ModelError
from bayeslm.numerics import Array, integer_seed
from bayeslm.spec import Data, Rows, Spec
from bayeslm.spec.simulate import prior_draws, responses
from bayeslm.validation.layout import Layout

if TYPE_CHECKING:
    import pymc as pm

FEWEST_SIMULATIONS = 20
REFIT_DRAWS = 2000
LARGEST_RESPONSE = 1e15  # past it a float no longer holds every count


class Simulation(NamedTuple):
    truth: Array  # of all the source's scalars
    observed: dict[str, Array]
    log_likelihood: Callable[[Array], Array]  # (m, free) -> (m,)


@dataclass(frozen=True, kw_only=True)
class Source:
    """Simulations from a model of either kind, for someone's own sampler."""

    layout: Layout
    free: list[str]  # the scalars that the likelihood takes
    ranked: list[str]  # those worth a rank of their own
    simulations: Iterator[Simulation]

    @classmethod
    def of_spec(cls, spec: Spec, count: int, rng: np.random.Generator) -> "Source":
        def simulations() -> Iterator[Simulation]:
            for truth, rows in _data_sets(spec, count, rng):
                observed = {spec.response_variable: rows.y.astype(int if spec.observation.family.discrete else float)}
                if spec.observation.censored:
                    observed["censored"] = rows.option("censored") != 0
                yield Simulation(truth, observed, partial(log_likelihood, replace(spec, data=Data([rows]))))

        return cls(layout=Layout.of_spec(spec), free=spec.names, ranked=spec.population, simulations=simulations())

    @classmethod
    def of_pymc(cls, model: "pm.Model", count: int, rng: np.random.Generator) -> "Source":
        from bayeslm.ppl.density import axes
        from bayeslm.ppl.simulate import Simulator

        simulator, layout = Simulator(model), Layout.of_axes(axes(model))
        free = layout.scalars(simulator.free)

        def likelihood(observed: Mapping[str, Array], points: Array) -> Array:
            return simulator.log_likelihood(layout.variables(free, points), observed)

        def simulations() -> Iterator[Simulation]:
            for step, drawn in enumerate(simulator.simulations(count, integer_seed(rng))):
                bars.report(step, count)
                observed = {name: drawn[name] for name in simulator.observed}
                if all(np.isfinite(values).all() for values in observed.values()):
                    truth = np.concatenate([np.ravel(drawn[name]) for name in layout.slots]).astype(float)
                    copies = {
                        name: values.copy() for name, values in observed.items()
                    }  # the sampler may change its own
                    yield Simulation(truth, copies, partial(likelihood, observed))

        return cls(layout=layout, free=free, ranked=list(layout.owner), simulations=simulations())


def log_likelihood(spec: Spec, theta: Array) -> Array:
    return spec.log_joint(theta) - sum(spec.log_priors(theta).values())


def refits[R](
    spec: Spec, count: int, method: str | None, rng: np.random.Generator, measure: Callable[[Array, Answer, Rows], R]
) -> Iterator[R]:
    """`measure(truth, fit, rows)` for each simulated data set that `fit()` can fit."""
    fitting.check_method(spec, method)
    fitted = 0
    for truth, rows in _data_sets(spec, count, rng):
        try:
            with bars.shown("", enabled=False):
                answer = fitting.fit(replace(spec, data=Data([rows])), integer_seed(rng), REFIT_DRAWS, method)
                result = measure(truth, answer, rows)
        except (FitError, ModelError, DataError):
            continue
        fitted += 1
        yield result
    if not fitted:
        raise FitError("None of the simulated data sets could be fitted. Give narrower priors.")


def _data_sets(spec: Spec, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Rows]]:
    """True parameters with their rows, but for those with a response that rounded onto the edge of its range."""
    rows = spec.data.rows("Simulating data").expanded()
    for step, truth in enumerate(prior_draws(spec, count, rng)):
        bars.report(step, count)
        simulated = _simulated(spec, rows, truth, rng)
        if (spec.observation.family.allows(simulated.y) & (np.abs(simulated.y) < LARGEST_RESPONSE)).all():
            yield truth, simulated


def _simulated(spec: Spec, rows: Rows, truth: Array, rng: np.random.Generator) -> Rows:
    """Rows that were censored keep their limits, and are censored again if the new response passes them."""
    y = responses(spec, rows, truth[None], rng)[0]
    if not spec.observation.censored:
        return replace(rows, y=y)
    censored = (rows.option("censored") != 0) & (y > rows.y)
    return replace(rows, y=np.where(censored, rows.y, y), options=rows.options | {"censored": censored.astype(float)})
