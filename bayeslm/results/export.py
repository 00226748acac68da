"""To and from ArviZ's trees."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslm import limits, parallel
from bayeslm.answer import Answer
from bayeslm.errors import DataError, ModelError
from bayeslm.numerics import Array
from bayeslm.sampling.sampled import Sampled
from bayeslm.spec import Rows, Spec
from bayeslm.spec.simulate import prior_draws, responses

PRIOR_DRAWS = 1000


def as_chains(answer: Answer, draws: int, rng: np.random.Generator) -> Array:
    """(4, draws / 4, size). A sampled posterior is thinned evenly, pair by pair."""
    length = -(-draws // 4)
    if not isinstance(answer, Sampled):
        limits.check_draws(draws, len(answer.spec.names), "parameters")
        return answer.draw(4 * length, rng).reshape(4, length, -1)
    if length > (held := answer.chains.shape[1]):
        raise ModelError(f"This posterior holds {4 * held} draws, not {draws}. Fit again with draws={draws}.")
    return answer.chains if length == held else answer.chains[:, np.arange(length) * held // length]


def chains_of(spec: Spec, tree: Any) -> Array:
    """The rows theta (chain, draw, size) in a tree with this model's names."""
    found = (tree["posterior"][variable.name].to_numpy() for variable in spec.variables)
    return np.concatenate([values.reshape(*values.shape[:2], -1) for values in found], axis=2)


def read_netcdf(path: str | os.PathLike[str]) -> Any:
    import xarray as xr

    with open(path, "rb") as file:  # a file object, so that a path is never taken for a URL
        try:
            return xr.load_datatree(file, engine="h5netcdf", phony_dims="sort")
        except (OSError, ValueError, KeyError, RuntimeError, TypeError, AttributeError) as error:
            raise DataError(
                f"{path} is not a netCDF file, or is cut short or damaged ({error}). Check or restore it."
            ) from None


def _dataset(variables: Mapping[str, tuple[tuple[str, ...], Array]], coords: dict[str, Any]) -> Any:
    import xarray as xr

    sizes = {dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape)}
    coords = {dim: coords.get(dim, np.arange(size)) for dim, size in sizes.items()}
    sample_dims = [dim for dim in ("chain", "draw") if dim in sizes]
    return xr.Dataset(
        variables, coords, {"inference_library": "bayeslm"} | ({"sample_dims": sample_dims} if sample_dims else {})
    )


def parameters(spec: Spec, chains: Array) -> Any:
    variables = {
        name: (("chain", "draw", dim), chains[:, :, place].copy())
        if dim
        else (("chain", "draw"), chains[:, :, place.start].copy())
        for name, place, dim, _ in spec.variables
    }
    return _dataset(variables, {variable.dim: list(variable.labels) for variable in spec.variables if variable.dim})


def tree(spec: Spec, chains: Array, rng: np.random.Generator, per_row: bool | None, method: str = "") -> Any:
    import xarray as xr

    theta, shape = chains.reshape(-1, chains.shape[2]), chains.shape[:2]
    groups = {"posterior": parameters(spec, chains).assign_attrs(method=method)}
    log_priors = {
        name: values for name, values in spec.log_priors(theta).items() if name != "beta" or spec.coefficients
    }
    groups["log_prior"] = _dataset(
        {name: (("chain", "draw"), values.reshape(shape)) for name, values in log_priors.items()}, {}
    )
    prior = None
    if spec.priors.proper and (spec.data.in_memory or not spec.observation.bounded):
        try:
            prior = prior_draws(spec, min(len(theta), PRIOR_DRAWS), rng)
            groups["prior"] = parameters(spec, prior[None])
        except ModelError as error:
            warnings.warn(f"The prior groups are left out. {error}", stacklevel=3)
    if (rows := _rows_to_export(spec, len(theta), per_row)) is not None:
        name = spec.response_variable

        def by_row(values: Array, shape: tuple[int, ...]) -> Any:
            if spec.observation.family.discrete and np.all(values < 2**62):
                values = values.astype(np.int64)
            return _dataset({name: ((*("chain", "draw")[: len(shape)], "row"), values.reshape(*shape, -1))}, {})

        groups["observed_data"] = by_row(rows.y.copy(), ())
        groups["log_likelihood"] = _log_likelihood(spec, rows, theta, shape)
        groups["posterior_predictive"] = by_row(responses(spec, rows, theta, rng), shape)
        if prior is not None:
            groups["prior_predictive"] = by_row(responses(spec, rows, prior, rng), (1, len(prior)))
        constants = {
            name: (("row",), np.broadcast_to(values, len(rows)).copy()) for name, values in rows.options.items()
        }
        if spec.variable == "beta" and spec.coefficients:
            constants["X"] = ("row", "coef"), rows.X.copy()  # type: ignore[assignment]
        if constants:
            groups["constant_data"] = _dataset(constants, {"coef": list(spec.coefficients)})
    return xr.DataTree.from_dict(groups)


def _rows_to_export(spec: Spec, draws: int, per_row: bool | None) -> Rows | None:
    """The rows with their repeats written out, so that ArviZ's LOO leaves out one repeat."""
    if per_row is False:
        return None
    if per_row or spec.data.in_memory:
        rows = spec.data.rows("to_arviz(per_row=True)")
        count = int(rows.total(1.0))
        if per_row or draws * count <= limits.ARVIZ_CELLS:
            limits.check_draws(draws, count, "rows")
            return rows.expanded()
        way_out = (
            f"{draws:,} draws x {count:,} rows is above {limits.ARVIZ_CELLS:,}. Pass per_row=True or fewer "
            "draws=; loo() and predict() work in blocks"
        )
    else:
        way_out = "partitioned rows are never gathered. Use predict() on the frame, or fit a sample that fits in memory"
    warnings.warn(f"log_likelihood, observed_data and the predictive groups are left out: {way_out}.", stacklevel=4)
    return None


def _log_likelihood(spec: Spec, rows: Rows, theta: Array, shape: tuple[int, ...]) -> Any:
    if rows.noise_cov is not None:
        return _dataset(
            {spec.response_variable: (("chain", "draw"), spec.log_likelihood(rows, theta).reshape(shape))}, {}
        )
    values = np.empty((len(theta), len(rows)))

    def fill(some: slice) -> None:
        values[some] = spec.log_likelihood(rows, theta[some])

    parallel.each(fill, parallel.spans(len(theta), parallel.BLOCK_CELLS // len(rows)))
    return _dataset({spec.response_variable: (("chain", "draw", "row"), values.reshape(*shape, -1))}, {})
