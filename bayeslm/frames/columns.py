"""One column as users hold it, made into float64 numbers or plain labels, or refused by name."""

import datetime
import decimal
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.errors import DataError
from bayeslm.numerics import Array

_NUMBER = r"[(+\-−–]?\s*[$€£¥]?\s*[+\-−]?[.,]?\d[\d.,'’_\s]*(?:[eE][+-]?\d+)?\s*[%$€£¥)\-]?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{4}}-[01]\d|\d{{1,2}}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}|\d{{1,2}}:\d\d(?::\d\d)?)(?:[T ,].*)?"
)
NUMBER_LIKE = re.compile(rf"['=\"]*{_NUMBER}\"?")
MEASURE_LIKE = re.compile(rf"[<>~≤≥]?\s*(?:[A-Z]{{3}} )?{_NUMBER}\s*[^\d\s]{{0,8}}")
DATE_LIKE = re.compile(_DATE, re.IGNORECASE)
TRUTH = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers (nan where missing), or codes into `levels` (−1 where missing)."""

    name: str
    values: Array
    levels: list[Any] | None = None
    declared: bool = False  # whether a categorical dtype gave the levels and their order
    dated: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: Any) -> "Column":
        return replace(self, values=self.values[which])

    @property
    def missing(self) -> Array:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    @cached_property
    def labelled(self) -> "Column":
        """The column as labels, with those that occur as its levels."""
        if self.levels is None:
            codes, found = pd.factorize(self.values)
            return replace(self, values=codes, levels=[plain(value) for value in found])
        present = np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:] > 0
        codes = np.append(np.cumsum(present) - 1, -1)[self.values]
        return replace(self, values=codes, levels=[level for level, seen in zip(self.levels, present) if seen])

    @property
    def seen(self) -> list[Any]:
        return self.labelled.levels or []

    def as_array(self) -> Array:
        return self.values if self.levels is None else np.array([*self.levels, None], dtype=object)[self.values]

    def numbers(self, use: str) -> Array:
        """The values, which must be numbers for this `use`."""
        if self.levels is None:
            return self.values
        if all(isinstance(level, int | float) for level in self.seen):
            return np.array([*self.seen, np.nan], dtype=float)[self.labelled.values]
        raise not_numbers(self.name, self.seen, self.dated, f"{use} needs numbers")

    def truths(self) -> Array | None:
        """0 and 1 for numbers, booleans, and yes/no or true/false in any case. None for other labels."""
        if self.levels is None:
            return self.values
        values = [level if isinstance(level, int | float) else TRUTH.get(level.strip().lower()) for level in self.seen]
        return None if None in values else np.array([*values, np.nan], dtype=float)[self.labelled.values]


def plain(value: Any) -> Any:
    """A label as a Python str, int or float, so that 2, 2.0 and Decimal(2) are one level."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        if (number := float(value)).is_integer():
            return int(number)
        single = np.float32(number) if abs(number) < 1e38 else np.nan  # float32's 0.1 is the level 0.1
        return float(str(single)) if float(single) == number else number
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def as_series(values: Any, name: str) -> Any:
    """A one-dimensional pandas Series or NumPy array."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if type(values).__module__.startswith(("polars", "pyarrow")) and getattr(values, "width", 1) == 1:
        return _from_narwhals(values.to_series() if hasattr(values, "width") else values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} has rows of different lengths. Give one value for each row.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # NumPy would turn the numbers and nans of a mixed list into text
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise DataError(f"{name} has shape {array.shape}, but must hold one value for each row: (n,) or (n, 1).")
    return array.reshape(-1)


def _from_narwhals(values: Any) -> pd.Series:
    import narwhals as nw

    series = nw.from_native(values, series_only=True)
    if series.dtype == nw.Enum:
        return pd.Series(pd.Categorical(series.to_list(), categories=list(series.dtype.categories)))
    plain_array = (series.dtype.is_numeric() and series.dtype != nw.Decimal) or series.dtype.is_temporal()
    return pd.Series(series.to_numpy() if plain_array else series.to_list())


def read_column(values: Any, name: str) -> Column:
    values = as_series(values, name)
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        array = np.asarray(values)
        if dtype.kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > 2**53:
            return _labels(name, *pd.factorize(array))  # identifiers, which float64 would run together
        return Column(name, array.astype(float, copy=False))
    series = pd.Series(values)
    if isinstance(dtype, pd.CategoricalDtype):
        return replace(_labels(name, series.cat.codes.to_numpy(), series.cat.categories), declared=True)
    if dtype.kind in "fiub":
        return Column(name, series.to_numpy(dtype=float, na_value=np.nan))
    try:
        codes, found = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise DataError(f"{name!r} holds values such as {series.iloc[0]!r}. Give one number or label a row.") from None
    column = _labels(name, codes, found)
    if all(isinstance(level, int | float) for level in column.seen):
        return Column(name, column.numbers(""))
    return column


def _labels(name: str, codes: Array, found: Iterable[Any]) -> Column:
    found = list(found)
    if complex_values := [value for value in found if isinstance(value, complex)]:
        raise DataError(f"{name!r} holds the complex number {complex_values[0]}. Use its real part or its size.")
    position: dict[Any, int] = {}
    recoded = [
        -1 if isinstance(level, str) and not level.strip() else position.setdefault(level, len(position))
        for level in map(plain, found)
    ]
    times = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64 | pd.Period
    dated = any(isinstance(value, times) for value in found)
    return Column(name, np.array([*recoded, -1])[codes], list(position), dated=dated)


def _matching(pattern: re.Pattern[str], levels: Sequence[Any]) -> list[Any]:
    return [level for level in levels if len(text := str(level).strip()) < 60 and pattern.fullmatch(text)]


def not_numbers(name: str, levels: Sequence[Any], dated: bool, problem: str) -> DataError:
    """Why a column of labels cannot be taken as numbers, with the value that most likely made it text."""
    if dated or 2 * len(dates := _matching(DATE_LIKE, levels)) >= len(levels):
        return DataError(
            f"{name!r} holds dates or times such as {(levels if dated else dates)[0]!r}, and {problem}. "
            "Convert it to a number in a unit of your choice, such as days since the start."
        )
    texts = [level for level in levels if isinstance(level, str)]
    unreadable = np.flatnonzero(pd.to_numeric(pd.Series(texts), errors="coerce").isna())
    example = texts[unreadable[0] if unreadable.size else 0]
    hint = "pandas.to_numeric; or with na_values=, decimal= or thousands= in pandas.read_csv"
    if example.strip() == name:
        hint = "dropping that row, which repeats the header"
    return DataError(f"{name!r} holds text such as {example!r}, and {problem}. Make it numbers by {hint}.")


def refuse_disguised_numbers(name: str, levels: Sequence[Any], dated: bool) -> None:
    """A bare term of text is a factor, unless the text is numbers or dates that were read wrongly."""
    some = levels[:1000]
    pattern = MEASURE_LIKE if len(some) > 12 else NUMBER_LIKE
    if dated or 2 * len({*_matching(pattern, some), *_matching(DATE_LIKE, some)}) >= len(some):
        error = not_numbers(name, some, dated, "as a bare term each value would become a category")
        raise DataError(f"{error} If categories are meant, write C({name}).")


def tidy(label: Any) -> Any:
    """Without stray spaces, and with accents in one encoding: differences that no reader can see."""
    return unicodedata.normalize("NFC", " ".join(label.split())) if isinstance(label, str) else label


def _skeleton(label: Any) -> str:
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", tidy(str(label)))))
    return visible.casefold().rstrip(".,; ") or visible


def refuse_near_twins(name: str, levels: Iterable[Any], way_out: str) -> None:
    first: dict[str, Any] = {}
    for level in levels:
        twin = first.setdefault(_skeleton(level), level)
        if twin != level:
            raise DataError(
                f"{name!r} has the levels {twin!r} and {level!r}, which differ only in case, spaces or spelling marks. "
                f"Make them one, as with .str.strip().str.lower(){way_out}."
            )


def in_order(levels: Iterable[Any]) -> list[Any]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
