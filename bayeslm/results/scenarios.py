"""The fitted rows with some columns set to other values, for effects and plots."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array
from bayeslm.spec import Rows, Spec


class Scenarios:
    def __init__(self, spec: Spec, reader: Any) -> None:
        if spec.variable != "beta":
            raise ModelError(
                f"This needs predictors, and the model has only {spec.variable!r}. Use summary() or predict()."
            )
        self.spec, self.reader = spec, reader
        self.fitted = spec.data.rows("This")
        self.tabular = hasattr(reader, "formula")
        self.columns: dict[str, Array] = (
            reader.frame(self.fitted) if self.tabular else dict(zip(reader.names, self.fitted.X.T))
        )
        self.predictors = reader.formula.columns(groups=False) if self.tabular else list(self.columns)

    def require(self, column: str) -> Array:
        if not isinstance(column, str) or column not in self.columns:
            known = list(self.columns)
            raise ModelError(
                f"The model uses no column {column!r}.{suggestion(column, known)} It uses {listing(known)}."
            )
        return self.columns[column]

    def levels(self, column: str) -> list[Any] | None:
        """The levels of a factor, its baseline first; None for a number."""
        values = self.require(column)
        known = self.reader.categories(column) if self.tabular else None
        if known is None and (
            values.dtype == object or (self.tabular and column in self.reader.formula.grouping_columns)
        ):
            return sorted(pd.unique(values), key=lambda level: (isinstance(level, str), level))
        return known

    def is_binary(self, column: str) -> bool:
        return self.levels(column) is None and set(np.unique(self.columns[column])) == {0, 1}

    def grid(self, column: str, points: int = 50) -> list[Any]:
        values = self.require(column)
        return self.levels(column) or (
            [0, 1] if self.is_binary(column) else list(np.linspace(values.min(), values.max(), points))
        )

    def strata(self, column: str) -> list[Any]:
        """Values at which to show a second column: its levels, or its quartiles."""
        if len(few := self.levels(column) or list(np.unique(self.columns[column]))) <= 6 or self.levels(column):
            return few
        quartiles = np.quantile(self.columns[column], [0.25, 0.5, 0.75], method="nearest")
        return list(np.unique(quartiles))

    def unit(self, given: Mapping[str, float]) -> str:
        """What the expected response is per, unless a size is `given`."""
        units = {"trials": " per trial", "exposure": " per unit exposure"}
        return "".join(words for name, words in units.items() if name in self.fitted.options and name not in given)

    def typical(self, column: str) -> Any:
        """A number's mean, or a factor's most common level."""
        values, repeats = self.columns[column], self.fitted.repeats
        if self.levels(column) is None:
            return np.average(values, weights=repeats)
        codes, found = pd.factorize(values)
        return found[np.bincount(codes, repeats).argmax()]

    def rows(self, changes: Mapping[str, Any], options: Mapping[str, float], *, average: bool) -> Rows:
        """All fitted rows, or typical ones at the population level, with `changes`. Offsets stay as they were."""
        for column in changes:
            self.require(column)
        length = len(self.fitted) if average else max((np.size(value) for value in changes.values()), default=1)
        base = {name: values if average else self.typical(name) for name, values in self.columns.items()}
        frame = {name: value if np.ndim(value) else [value] * length for name, value in (base | dict(changes)).items()}
        options = {"trials": 1.0} | dict(options) if "trials" in self.reader.accepted() else dict(options)
        plain: Reader = replace(self.reader, options={}, dropna=False)
        if (
            self.tabular
            and self.spec.groups
            and not average
            and not set(changes) & set(self.reader.formula.grouping_columns)
        ):
            plain = replace(plain, population_only=True)  # type: ignore[call-arg]
        data = frame if self.tabular else np.column_stack(list(frame.values()))
        rows, _, reader = plain.read((data,), options, "predict")
        if any(len(new.levels) > len(old.levels) for new, old in zip(reader.groups, self.spec.groups)):
            raise ModelError("Effects are for known group levels. For a new level, use predict().")
        if "offset" in self.reader.options and "offset" not in options:
            kept = self.fitted.option("offset") - self._formula_offset()
            rows.options["offset"] = rows.option("offset") + (kept if average else np.mean(kept))
        if average and self.fitted.repeats is not None:
            rows.options["freq_weights"] = self.fitted.repeats
        return rows

    def _formula_offset(self) -> Any:
        if not self.tabular or not self.reader.formula.offsets:
            return 0.0
        options = {"trials": 1.0} if "trials" in self.reader.accepted() else {}
        return replace(self.reader, options={}).read((self.columns,), options, "predict").rows.option("offset")
