"""A model's predictors as the user's columns, and the way from any values of them to rows of its design."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from bayeslm.declaration import Declaration, Rows
from bayeslm.errors import DataError, ModelError, listing, suggestion
from bayeslm.frames.array_readers import MatrixReader, as_matrix
from bayeslm.frames.labels import in_order, plain, tidy
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array
from bayeslm.results.new_rows import NewRows

if TYPE_CHECKING:
    from bayeslm.frames.formula_reader import FormulaReader

type Label = str | int | float  # a level, or a number


class Columns(ABC):
    values: dict[str, Array]  # in the fitted rows
    predictors: list[str]  # the columns that a term or an offset uses
    grouping: list[list[str]]  # for each grouping factor, the columns that make its levels

    def __init__(self, declaration: Declaration, reader: Reader) -> None:
        self.declaration, self.reader, self.fitted = declaration, reader, declaration.data.rows("This")

    @staticmethod
    def of(declaration: Declaration, reader: Reader) -> "Columns":
        if declaration.variable != "beta":
            raise ModelError(
                f"This needs predictors, and the model has only {declaration.variable!r}. Use summary() or predict()."
            )
        if isinstance(reader, MatrixReader):
            return _MatrixColumns(declaration, reader)
        return _FormulaColumns(declaration, cast("FormulaReader", reader))

    @abstractmethod
    def rows(self, values: Mapping[str, Array], length: int, options: Mapping[str, float]) -> Rows:
        """The design at these values of the predictors. Every row has the first level of each grouping factor."""

    @abstractmethod
    def partners(self, moving: Set[str], values: Mapping[str, Array], length: int, groups: Set[int]) -> Array | None:
        """A basis (n, k), the first column ones, of what the `moving` columns are multiplied by in any term.

        The terms of the factors at the positions `groups` count as moving too. It is None if an expression such as
        I(x / z) mixes a moving column with another.
        """

    def read(self, frame: pd.DataFrame, offset: Array | float | None, *, groups: bool) -> NewRows:
        """Other rows as `predict` reads them, with its checks, but per trial and per unit exposure."""
        options = {**self.per_unit({}), "offset": offset}
        return NewRows.read(self.declaration, replace(self.reader, options={}), (frame,), options, groups=groups)

    def as_frame(self, data: object) -> object:
        """Other rows with named columns."""
        return data

    def levels(self, column: str) -> list[Label] | None:
        """The levels of a factor, its baseline first; None for a number."""
        return None

    def vary_by_group(self, columns: Set[str]) -> bool:
        """Whether any of these columns has group effects of its own, such as a random slope."""
        return False

    def require(self, column: str) -> None:
        if not isinstance(column, str) or column not in self.values:
            known = list(self.values)
            raise ModelError(
                f"The model uses no column {column!r}.{suggestion(column, known)} It uses {listing(known)}."
            )

    def only_groups(self, column: str) -> bool:
        return column in self.values and column not in self.predictors

    def is_discrete(self, column: str) -> bool:
        return self.levels(column) is not None or set(np.unique(self.values[column])) == {0, 1}

    def grid(self, column: str, points: int) -> list[Label]:
        """A factor's levels, or evenly spaced values over a number's range."""
        values = self.values[column]
        if self.is_discrete(column):
            return self.levels(column) or [0, 1]
        return list(np.unique(np.linspace(values.min(), values.max(), points)))

    @cached_property
    def given_offset(self) -> Array:
        """Each fitted row's `offset=`, without the offset() terms of a formula."""
        if "offset" not in self.reader.options:
            return np.zeros(len(self.fitted))
        in_formula = self.rows(self.values, len(self.fitted), {}).option("offset")
        return np.broadcast_to(self.fitted.option("offset") - in_formula, len(self.fitted))

    def per_unit(self, options: Mapping[str, float]) -> dict[str, float]:
        """Row options under which the expected response is for one trial, unless they say otherwise."""
        return {"trials": 1.0, **options} if "trials" in self.reader.accepted() else dict(options)


class _MatrixColumns(Columns):
    def __init__(self, declaration: Declaration, reader: MatrixReader) -> None:
        super().__init__(declaration, reader)
        self.values = dict(zip(reader.names, self.fitted.X.T))
        self.predictors, self.grouping = list(reader.names), []

    def rows(self, values: Mapping[str, Array], length: int, options: Mapping[str, float]) -> Rows:
        matrix = np.column_stack([values[name] for name in self.predictors])
        return replace(self.reader, options={}, dropna=False).read((matrix,), self.per_unit(options), "predict").rows

    def as_frame(self, data: object) -> object:
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            return data
        matrix = as_matrix(data, len(self.predictors))
        if matrix.shape[1] != len(self.predictors):
            raise DataError(f"data has {matrix.shape[1]} columns, but the model has {listing(self.predictors)}.")
        return pd.DataFrame(matrix, columns=self.predictors)

    def partners(self, moving: Set[str], values: Mapping[str, Array], length: int, groups: Set[int]) -> Array:
        return np.ones((length, 1))


class _FormulaColumns(Columns):
    """It imports the formula's parts late, since the array builders do without formulaic."""

    # The name of a column of zeros. As a grouping column it lets a predictor that also groups take any value.
    ONE_LEVEL = "(one level)"

    def __init__(self, declaration: Declaration, reader: "FormulaReader") -> None:
        from bayeslm.frames.expression_parser import Name, columns_of
        from bayeslm.frames.formula_parser import label

        super().__init__(declaration, reader)
        formula = reader.formula
        factors = {label(term.factor): term.factor for term in formula.groups}
        self.values = reader.frame(self.fitted)
        self.grouping = [[name for node in factor for name in columns_of(node)] for factor in factors.values()]
        self._uses = {node: set(columns_of(node)) for node in (*formula.factors, *formula.offsets)}
        self.predictors = [name for name in formula.columns() if any(name in used for used in self._uses.values())]
        self._group_terms = [
            [each for term in formula.groups if term.factor == factor for each in term.terms]
            for factor in factors.values()
        ]
        stand_ins = {name: f"{self.ONE_LEVEL} {i}" for i, name in enumerate(factors)}
        groups = tuple(term._replace(factor=(Name(stand_ins[label(term.factor)]),)) for term in formula.groups)
        self._fillers = [self.ONE_LEVEL, *stand_ins.values()]
        self._plain = replace(
            reader,
            options={},
            dropna=False,
            formula=replace(formula, groups=groups),
            levels=dict.fromkeys(stand_ins.values(), ("0",)),
        )
        self._levels: dict[str, list[Label] | None] = {}

    def _frame(self, values: Mapping[str, Array], length: int) -> dict[str, Array]:
        return {name: values[name] for name in self.predictors} | dict.fromkeys(self._fillers, np.zeros(length))

    def rows(self, values: Mapping[str, Array], length: int, options: Mapping[str, float]) -> Rows:
        return self._plain.read((self._frame(values, length),), self.per_unit(options), "predict").rows

    def partners(self, moving: Set[str], values: Mapping[str, Array], length: int, groups: Set[int]) -> Array | None:
        formula = self._plain.formula
        moved = {node for node, used in self._uses.items() if used & moving}
        if any(not self._uses[node] <= moving for node in moved):
            return None
        terms = [term for term in (*formula.terms, *chain(*self._group_terms)) if moved & set(term)]
        terms += [term for position in sorted(groups) for term in self._group_terms[position]]
        rests = {
            frozenset(rest): rest for rest in (tuple(node for node in term if node not in moved) for term in terms)
        }
        partners = sorted(filter(None, rests.values()), key=len)
        if not partners:
            return np.ones((length, 1))
        reader = replace(self._plain, formula=replace(formula, terms=((), *partners), offsets=(), groups=()))
        return reader.read((self._frame(values, length),), self.per_unit({}), "predict").rows.X

    def vary_by_group(self, columns: Set[str]) -> bool:
        return any(self._uses[node] & columns for terms in self._group_terms for term in terms for node in term)

    def levels(self, column: str) -> list[Label] | None:
        if column not in self._levels:
            self._levels[column] = self._plain.categories(column) or self._seen_levels(column)
        return self._levels[column]

    def _seen_levels(self, column: str) -> list[Label] | None:
        values = self.values[column]
        for names, membership in zip(self.grouping, self.fitted.groups):
            if names == [column] and self.only_groups(column):
                return [plain(level) for level in values[np.unique(membership.level, return_index=True)[1]]]
        return in_order(map(plain, pd.unique(values))) if values.dtype == object or self.only_groups(column) else None


def positions(values: Array, levels: list[Label]) -> Array:
    """Each value's place among the levels, or -1. As when rows are read, stray spaces do not count."""
    place = {tidy(level): k for k, level in enumerate(levels)} | {level: k for k, level in enumerate(levels)}
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return np.array([place.get(plain(value), place.get(tidy(value), -1)) for value in found], dtype=int)[codes]


def coded(values: Array, levels: list[Label]) -> tuple[list[Label], Array]:
    """The levels that occur, those not listed last; and each value's place among them."""
    levels = levels + in_order(map(plain, pd.unique(values[positions(values, levels) < 0])))
    present, codes = np.unique(positions(values, levels), return_inverse=True)
    return [levels[k] for k in present], codes
