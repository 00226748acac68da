"""Columns of equal length on one index, and the rules for which of their rows count."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.errors import DataError, listing, suggestion
from bayeslm.frames.columns import Column, as_series, read_column
from bayeslm.numerics import Array


def aligned(values: Any, name: str, index: pd.Index | None, length: int) -> Any:
    """One value for each row. A Series is matched by label if the rows have labels, never by position."""
    values = as_series(values, name)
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


def first_index(values: Iterable[Any]) -> pd.Index | None:
    return next((value.index for value in values if isinstance(value, pd.Series | pd.DataFrame)), None)


class Frame:
    """A pandas frame, a frame that narwhals knows, or a dict of columns. Columns are read when first asked for."""

    def __init__(self, data: Any) -> None:
        self.index: pd.Index | None = None
        self._fetch: Callable[[Any], Any]
        if isinstance(data, pd.DataFrame):
            self.names, self.length, self.index, self._fetch = list(data.columns), len(data), data.index, data.get
        elif isinstance(data, Mapping):
            columns = {
                name: as_series(values, repr(name))
                for name, values in data.items()
                if np.iterable(values) and not isinstance(values, str)
            }
            self.names, self.index = list(data), first_index(columns.values())
            self.length = len(self.index) if self.index is not None else len(next(iter(columns.values()), [0]))
            self._fetch = lambda name: columns[name] if name in columns else [data[name]] * self.length
        else:
            import narwhals as nw

            frame = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise DataError(
                    f"data must be a data frame or a dict of columns; got {type(data).__name__}. "
                    "Read a file with pandas.read_csv, and collect() a lazy frame."
                )
            self.names, self.length, self._fetch = frame.columns, len(frame), lambda name: frame[name].to_native()

    def column(self, name: Any) -> Column:
        if name not in self.names:
            raise DataError(f"There is no column {name!r}.{self._hint(name)} The columns are {listing(self.names)}.")
        if self.names.count(name) > 1:
            raise DataError(f"There are {self.names.count(name)} columns called {name!r}. Rename or drop all but one.")
        return self.beside(self._fetch(name), str(name))

    def beside(self, values: Any, name: str) -> Column:
        """Values given apart from the frame, as one more column."""
        return read_column(aligned(values, repr(name), self.index, self.length), name)

    def _hint(self, name: Any) -> str:
        texts = [str(column) for column in self.names]
        for mark in (";", "\t", "|", ","):
            if any(mark in text and str(name).casefold() in text.casefold() for text in texts):
                return f" The file seems to be separated by {mark!r}: read it with sep={mark!r}."
        if self.index is not None and name in self.index.names:
            return " It is in the index: use reset_index()."
        nearest = suggestion(name, self.names)
        if (len(texts) == 1 and not nearest) or any(text.startswith("Unnamed: ") for text in texts[1:]):
            return f"{nearest} If the file has a title above its header, read it with skiprows=."
        return nearest

    def blank(self, candidates: Array) -> Array:
        """Which of the candidate rows are empty in every column, as a blank line of the source table is."""
        if len(self.names) < 2:
            return np.zeros_like(candidates)
        candidates = candidates.copy()
        for name in dict.fromkeys(self.names):
            if not candidates.any():
                break
            cells = pd.DataFrame(
                as_series(self._fetch(name), name) if self.names.count(name) == 1 else self._fetch(name)
            )
            if len(cells) == len(candidates):
                empty = cells[candidates].map(lambda cell: isinstance(cell, str) and not cell.strip())
                candidates[candidates] = (cells[candidates].isna() | empty.astype(bool)).all(axis=1).to_numpy()
        return candidates

    def refuse_total_row(self, columns: Iterable[Column]) -> None:
        """Spreadsheets end in a line of sums, which would be read as one huge observation."""
        for column in columns:
            values = column.values
            if column.levels is not None or len(values) < 4 or not abs(values[-1]) > np.abs(values[-9:-1]).max():
                continue
            if np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-6, atol=0):
                cells = (as_series(self._fetch(name), name) for name in self.names if self.names.count(name) == 1)
                if any(
                    str(np.asarray(cell[-1:])[0]).strip().lower().startswith(("total", "sum", "grand total"))
                    for cell in cells
                ):
                    raise DataError(
                        f"The last row is a total: its {column.name!r}, {values[-1]:g}, is the sum of the rows above. "
                        "Drop it, as with frame.iloc[:-1]."
                    )


@dataclass
class Gaps:
    """Missing and infinite values by column, as count and first row. Adding joins partitions."""

    found: dict[tuple[str, str], tuple[int, Any]] = field(default_factory=dict)

    def note(self, name: str, kind: str, where: Array, labels: pd.Index) -> None:
        if where.any():
            self.found[name, kind] = int(where.sum()), labels[where.argmax()]

    def __add__(self, other: "Gaps") -> "Gaps":
        joined = dict(self.found)
        for key, (number, first) in other.found.items():
            before, first = joined.get(key, (0, first))
            joined[key] = before + number, first
        return Gaps(joined)

    def refuse(self) -> None:
        for (name, kind), (number, first) in self.found.items():
            way_out = (
                "Fill them in, or pass dropna=True to leave those rows out"
                if kind == "missing"
                else "Mend or drop those rows"
            )
            raise DataError(f"{name!r} has {number} {kind} value(s), the first in row {first}. {way_out}.")


@dataclass
class Table:
    """The rows that count, with their used columns and row options."""

    columns: dict[str, Column]
    options: dict[str, Any]  # numbers, or arrays with one value a row
    everything: pd.Index  # the labels of all rows that were given
    kept: Array | None  # positions among them, if some were left out
    skipped: dict[str, int]
    gaps: Gaps

    @property
    def index(self) -> pd.Index:
        return self.everything if self.kept is None else self.everything[self.kept]

    def __len__(self) -> int:
        return len(self.everything if self.kept is None else self.kept)


def select(
    index: pd.Index,
    columns: dict[str, Column],
    options: dict[str, Column | float],
    *,
    dropna: bool,
    fitting: bool,
    blank: Callable[[Array], Array] | None = None,
) -> Table:
    """Leave out blank rows, rows of weight zero and, if asked, rows with missing values, all by position."""
    varying = {name: option for name, option in options.items() if isinstance(option, Column)}
    used = [*columns.values(), *varying.values()]
    damaged = [c for c in used if not (np.isfinite(c.values).all() if c.levels is None else (c.values >= 0).all())]
    reasons: dict[str, Array] = {}
    if blank is not None and used and len(damaged) == len(used):
        reasons["blank"] = blank(np.logical_and.reduce([column.missing for column in used]))
    weights = [varying[name].values == 0 for name in ("freq_weights", "var_weights") if name in varying]
    if fitting and weights:
        reasons["of weight zero"] = np.logical_or.reduce(weights)
    if dropna and damaged:
        reasons["with missing values"] = np.logical_or.reduce([column.missing for column in damaged])
    keep, skipped, gaps = np.ones(len(index), dtype=bool), {}, Gaps()
    for reason, where in reasons.items():
        if number := int((where & keep).sum()):
            skipped[reason] = number
            keep &= ~where
    for column in damaged:
        gaps.note(column.name, "missing", column.missing & keep, index)
        gaps.note(column.name, "infinite", np.isinf(column.values) & keep, index)
    kept = np.flatnonzero(keep) if skipped else None
    if kept is not None:
        columns = {name: column.take(kept) for name, column in columns.items()}
    values = {name: option.values[keep] for name, option in varying.items()}
    return Table(columns, options | values, index, kept, skipped, gaps)
