"""Values in any container as a pandas Series or NumPy array, with one value for each row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from bayeslm.errors import DataError
from bayeslm.numerics import Array

if TYPE_CHECKING:
    from narwhals.typing import IntoSeries

type Vector = pd.Series | Array


def as_series(values: object, name: str) -> Vector:
    """A one-dimensional pandas Series or NumPy array."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if type(values).__module__.startswith(("polars", "pyarrow")) and getattr(values, "width", 1) == 1:
        return _from_narwhals(cast("IntoSeries", values.to_series() if hasattr(values, "to_series") else values))
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} has rows of different lengths. Give one value for each row.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # NumPy would turn the numbers and nans of a mixed list into text
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise DataError(f"{name} has shape {array.shape}, but must hold one value for each row: (n,) or (n, 1).")
    return array.reshape(-1)


def _from_narwhals(values: "IntoSeries") -> pd.Series:
    import narwhals as nw

    series = nw.from_native(values, series_only=True)
    if isinstance(series.dtype, nw.Enum):
        return pd.Series(pd.Categorical(series.to_list(), categories=list(series.dtype.categories), ordered=True))
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(instants).dt.tz_localize("UTC").dt.tz_convert(series.dtype.time_zone)
    if series.dtype.is_integer() and series.null_count():  # NumPy would make floats of long identifiers
        return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy()))
    plain_array = (series.dtype.is_numeric() and series.dtype != nw.Decimal) or series.dtype.is_temporal()
    return pd.Series(series.to_numpy() if plain_array else series.to_list())


def aligned(given: object, name: str, index: pd.Index | None, length: int) -> Vector:
    """One value for each row. A Series is matched by label if the rows have labels, never by position."""
    values = as_series(given, name)
    if isinstance(values, pd.Series) and index is not None and not values.index.equals(index):
        if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
            raise DataError(
                f"The index of {name} does not match the rows' index, so they cannot be paired by label. "
                "Give both the same index, or pass .to_numpy() to pair them by position."
            )
        values = values.reindex(index)
    if len(values) != length:
        raise DataError(f"{name} has {len(values)} values, but there are {length} rows. Give one value for each row.")
    return values


def first_index(values: Iterable[object]) -> pd.Index | None:
    return next((value.index for value in values if isinstance(value, pd.Series | pd.DataFrame)), None)
