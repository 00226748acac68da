"""Columns of equal length on one index, and the rules for which of their rows count."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from bayeslm.errors import DataError, listing, suggestion
from bayeslm.frames.advice import dialect_of
from bayeslm.frames.columns import Column, Vector, as_series, read_column
from bayeslm.numerics import Array

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame

TITLE_ROWS = 10  # how far down a misplaced header is looked for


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


class Frame:
    """A pandas frame, a frame that narwhals knows, or a dict of columns. Columns are read when first asked for."""

    def __init__(self, data: object) -> None:
        self.dialect = dialect_of(data)
        self.index: pd.Index | None = None
        self._fetch: Callable[[int], object]  # by position
        if isinstance(data, pd.DataFrame):
            labels, self.length, self.index = data.columns, len(data), data.index
            self._fetch = lambda position: data.iloc[:, position]
        elif isinstance(data, Mapping):
            columns = {
                position: as_series(values, repr(name))
                for position, (name, values) in enumerate(data.items())
                if np.iterable(values) and not isinstance(values, str)
            }
            labels, self.index = list(data), first_index(columns.values())
            self.length = len(self.index) if self.index is not None else len(next(iter(columns.values()), [0]))
            self._fetch = lambda at: columns[at] if at in columns else [data[labels[at]]] * self.length
        else:
            import narwhals as nw

            frame = nw.from_native(cast("IntoDataFrame", data), eager_only=True, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise DataError(
                    f"data must be a data frame in memory or a dict of columns; got {type(data).__name__}. "
                    "Read a file with read_csv, and collect() or compute() a lazy frame."
                )
            labels, self.length = frame.columns, len(frame)
            self._fetch = lambda position: frame[labels[position]].to_native()
        self.names = [str(label) for label in labels]

    def column(self, name: str) -> Column:
        if name not in self.names:
            raise DataError(f"There is no column {name!r}.{self._hint(name)} The columns are {listing(self.names)}.")
        if self.names.count(name) > 1:
            raise DataError(f"There are {self.names.count(name)} columns called {name!r}. Rename or drop all but one.")
        return self.beside(self._fetch(self.names.index(name)), name)

    def cells(self, where: Array) -> Iterator[pd.Series]:
        """Some rows of every column, used or not."""
        for position, name in enumerate(self.names):
            if len(values := as_series(self._fetch(position), name)) == self.length:
                yield pd.Series(np.asarray(values.take(where), dtype=object))

    def beside(self, values: object, name: str) -> Column:
        """Values given apart from the frame, as one more column."""
        return read_column(aligned(values, repr(name), self.index, self.length), name, self.dialect)

    def _hint(self, name: str) -> str:
        texts = self.names
        if texts and all(text.startswith("(") for text in texts):
            return " The columns have several levels of labels: flatten them."
        for mark in (";", "\t", "|", ","):
            if any(mark in text and str(name).casefold() in text.casefold() for text in texts):
                return f" The file seems to be separated by {mark!r}: read it with {self.dialect.separator}{mark!r}."
        if self.index is not None and name in self.index.names:
            return " It is in the index: use reset_index()."
        nearest = suggestion(name, self.names)
        unnamed = any(re.match(r"Unnamed: |_duplicated_|$", text) for text in texts[1:])
        if (len(texts) == 1 and not nearest) or unnamed or self._is_in_first_rows(name):
            return f"{nearest} If the file has a title above its header, read it with {self.dialect.skip_title}."
        return nearest

    def _is_in_first_rows(self, name: str) -> bool:
        first_rows = self.cells(np.arange(min(self.length, TITLE_ROWS)))
        return any(isinstance(cell, str) and cell.strip() == name for cells in first_rows for cell in cells)


def _blank(frame: Frame, candidates: Array) -> Array:
    """Which of the candidate rows are empty in every column, as a blank line of the source table is."""
    if len(frame.names) < 2:
        return np.zeros_like(candidates)
    blank, where = candidates.copy(), np.flatnonzero(candidates)
    for cells in frame.cells(where) if where.size else ():
        blank[where] &= (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()
    return blank


def refuse_total_row(frame: Frame, columns: Iterable[Column]) -> None:
    """Spreadsheets end in a line of sums, which would be read as one huge observation.

    A partition holds only some of the rows summed, so a last row that is at least their sum counts.
    """
    if (column := next(filter(_ends_in_a_sum, columns), None)) is None:
        return
    last_row = (str(cells[0]) for cells in frame.cells(np.array([frame.length - 1])))
    if any(re.fullmatch(r"\s*(grand |sub)?(total|sum)s?\W*", cell, re.IGNORECASE) for cell in last_row):
        raise DataError(
            f"The last row is a total: it says so, and its {column.name!r}, {column.values[-1]:g}, is as large as "
            f"all above it together. Drop it, as with {frame.dialect.drop_last_row}."
        )


def _ends_in_a_sum(column: Column) -> bool:
    if column.levels is not None or len(column) < 3:
        return False
    last, above = abs(column.values[-1]), column.values[:-1]
    stands_out = last > np.nanmax(np.abs(above[-8:]), initial=0)  # which spares most columns the whole sum
    return bool(stands_out and last >= abs(np.nansum(above)) * (1 - 1e-6))


@dataclass
class Gaps:
    """Missing and infinite values by column, as count and first row. Adding joins partitions."""

    found: dict[tuple[str, str], tuple[int, Hashable]] = field(default_factory=dict)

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
    options: dict[str, Array | float]
    everything: pd.Index  # the labels of all rows that were given
    kept: Array | None  # positions among them, if some were left out
    skipped: dict[str, int]
    gaps: Gaps

    @property
    def index(self) -> pd.Index:
        return self.everything if self.kept is None else self.everything[self.kept]

    def __len__(self) -> int:
        return len(self.everything if self.kept is None else self.kept)


def _has_gaps(column: Column) -> bool:
    fine = np.isfinite(column.values) if column.levels is None else column.values >= 0
    return not fine.all()


def select(
    index: pd.Index,
    columns: dict[str, Column],
    options: dict[str, Column | float],
    *,
    dropna: bool,
    fitting: bool,
    frame: Frame | None = None,
) -> Table:
    """Leave out blank rows, rows of weight zero and, if asked, rows with missing values, all by position."""
    varying = {name: option for name, option in options.items() if isinstance(option, Column)}
    used = [*columns.values(), *varying.values()]
    damaged = [column for column in used if _has_gaps(column)]
    reasons: dict[str, Array] = {}
    if frame is not None and used and len(damaged) == len(used):
        reasons["blank"] = _blank(frame, np.logical_and.reduce([column.missing for column in used]))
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
    if any(keep[0] and column.missing[0] for column in damaged):
        for column in used:  # a row of units is empty under the columns that have none
            column.refuse_units()
    for column in damaged:
        gaps.note(column.name, "missing", column.missing & keep, index)
        gaps.note(column.name, "infinite", np.isinf(column.values) & keep, index)
    kept = np.flatnonzero(keep) if skipped else None
    if kept is not None:
        columns = {name: column.take(kept) for name, column in columns.items()}
    values = {name: option.values[keep] if isinstance(option, Column) else option for name, option in options.items()}
    return Table(columns, values, index, kept, skipped, gaps)
