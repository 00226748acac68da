"""Evaluate a formula's factors on a table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from bayeslm.errors import DataError, ModelError, listing, suggestion
from bayeslm.frames import columns as cleaning
from bayeslm.frames.columns import Column
from bayeslm.frames.expressions import ELEMENTWISE, Call, Literal, Name, Node, first_argument
from bayeslm.frames.levels import Levels, State, bare_levels, compared_levels, explicit_levels
from bayeslm.frames.table import Table
from bayeslm.frames.transforms import SPLINES, Basis, Spline, standardisation
from bayeslm.linalg import Summary
from bayeslm.numerics import Array


class Unlearned(Exception):
    """A factor needs something from all rows first: `evidence` from each partition is added, then `concluded`."""

    def __init__(self, key: str, evidence: Any, conclude: Callable[[Any], State]) -> None:
        self.key, self.evidence, self.conclude = key, evidence, conclude


@dataclass
class Evaluator:
    table: Table
    states: Mapping[str, State]
    functions: Mapping[str, Callable[..., Any]]
    whole: bool = True  # whether the table holds all the rows, not one partition

    def state(self, key: str, evidence: Callable[[], Any], conclude: Callable[[Any], State]) -> State:
        if key not in self.states:
            raise Unlearned(key, evidence(), conclude)
        return self.states[key]

    def factor(self, node: Node) -> Array | Basis:
        """A term's factor: numbers, a basis, or, if its state has levels, the codes of those levels."""
        if isinstance(node, Call) and node.function == "C" and node.kind == "transform":
            column = self.column(first_argument(node))
            state = self.state(node.text, lambda: Levels.of(column), partial(explicit_levels, node))
            return self.codes(column, state["levels"], lambda label: label)
        value = self.value(node)
        if isinstance(value, Basis):
            return value
        column = self.as_column(node, value)
        if isinstance(node, Name) or column.levels is not None:
            state = self.state(node.text, lambda: Levels.of_text(column), partial(bare_levels, node.text))
            if "levels" in state:
                return self.codes(column, state["levels"], cleaning.tidy)
        return column.numbers("this term")

    def codes(self, column: Column, levels: list[Any], normalise: Callable[[Any], Any]) -> Array:
        position = {level: i for i, level in enumerate(levels)}
        found = [position.get(normalise(label), -1) for label in column.seen]
        codes = np.array(found, dtype=int)[column.labelled.values]
        if -1 in found:
            row = codes.argmin()
            label = column.seen[column.labelled.values[row]]
            raise DataError(
                f"{column.name!r} has the level {label!r} in row {self.table.index[row]}, but the model knows only "
                f"{listing(levels)}.{suggestion(label, levels) if isinstance(label, str) else ''} Mend that row, or "
                "declare the model with all levels, as in C(g, levels=[...])."
            )
        return codes

    def column(self, node: Node) -> Column:
        return self.as_column(node, self.value(node))

    def as_column(self, node: Node, value: Any) -> Column:
        if isinstance(value, Column):
            return value
        if isinstance(value, Basis) or np.shape(value) != (len(self.table),):
            raise ModelError(f"{node.text!r} must give one value for each row here. Use a single column.")
        return self.finite(node, cleaning.read_column(value, node.text))

    def finite(self, node: Node, column: Column) -> Column:
        if column.levels is None and not (fine := np.isfinite(column.values)).all():
            raise DataError(
                f"{node.text!r} is not finite in {np.sum(~fine)} row(s): it is {column.values[fine.argmin()]} in row "
                f"{self.table.index[fine.argmin()]}. Drop those rows, or use a transform that is defined there."
            )
        return column

    def numbers(self, node: Node, user: Call) -> Any:
        value = self.value(node)
        if isinstance(value, Column):
            return value.numbers(repr(user.text))
        if isinstance(value, Basis | str | list | None):
            raise ModelError(f"In {user.text!r}, {node.text} must be a number or a column of numbers.")
        try:
            return np.asarray(value, dtype=float)
        except (ValueError, OverflowError):
            raise ModelError(f"In {user.text!r}, {node.text[:80]} is not a usable number.") from None

    def value(self, node: Node) -> Any:
        if isinstance(node, Literal):
            return node.value
        if isinstance(node, Name):
            return self.table.columns[node.text]
        if node.kind == "own":
            return self.own(node)
        if node.function in ("equal", "not_equal") and any(
            isinstance(a, Literal) and isinstance(a.value, str) for a in node.arguments
        ):
            return self.label_test(node)
        if node.kind in ("operator", "elementwise"):
            function = ELEMENTWISE.get(node.function) or getattr(np, node.function)
            needed = getattr(function, "nin", {"round": 1}.get(node.function, 3))
            if len(node.arguments) != needed:
                raise ModelError(f"In {node.text!r}, {node.function} takes {needed} argument(s).")
            with np.errstate(all="ignore"):
                return function(*(self.numbers(argument, node) for argument in node.arguments))
        if node.function in ("I", "offset") and len(node.arguments) == 1 and not node.keywords:
            return self.value(node.arguments[0])
        if node.function in ("center", "scale"):
            return self.standardised(node)
        if node.function in SPLINES:
            return self.spline(node)
        raise ModelError(
            f"{node.text!r} cannot be used in this way. C() stands alone in a term; I() takes one expression."
        )

    def label_test(self, node: Call) -> Array:
        other, literal = sorted(node.arguments, key=lambda argument: isinstance(argument, Literal))
        column, label = self.column(other), getattr(literal, "value", None)
        conclude = partial(compared_levels, node.text, column.name, label)
        levels = self.state(f"among {node.text}", lambda: Levels.of_text(column), conclude)["among"]
        return (self.codes(column, levels, cleaning.tidy) == levels.index(label)) == (node.function == "equal")

    def own(self, node: Call) -> Array:
        def value(child: Node) -> Any:
            return child.value if isinstance(child, Literal) else self.column(child).as_array()

        arguments, keywords = list(map(value, node.arguments)), {name: value(child) for name, child in node.keywords}

        def run(rows: slice) -> Array:
            def some(values: Any) -> Any:
                return values[rows].copy() if isinstance(values, np.ndarray) else values

            function = self.functions[node.function]
            return np.asarray(function(*map(some, arguments), **{name: some(v) for name, v in keywords.items()}))

        values, half = run(slice(None)), len(self.table) // 2
        parts = (slice(half), slice(half, None), slice(1)) if half and values.shape == (len(self.table),) else ()
        if not all(_same(run(rows), values[rows]) for rows in parts):
            raise ModelError(
                f"{node.text!r} depends on the rest of the column, so new rows would be transformed differently. "
                "Use center(x) or scale(x), or compute the column beforehand."
            )
        return values

    def repeats(self) -> Array | None:
        counts = self.table.options.get("freq_weights")
        return None if counts is None else np.broadcast_to(counts, len(self.table))

    def standardised(self, node: Call) -> Array:
        x = self.column(first_argument(node)).numbers(repr(node.text))
        no_columns = np.empty((len(x), 0))
        state = self.state(
            node.text, lambda: Summary.of(no_columns, x, None, self.repeats()), partial(standardisation, node)
        )
        return (x - state["center"]) / state["scale"]

    def spline(self, node: Call) -> Basis:
        x, spline = self.column(first_argument(node)).numbers(repr(node.text)), Spline(node)
        state = self.state(node.text, lambda: [spline.learn(x, self.repeats(), whole=self.whole)], itemgetter(0))
        basis = spline.apply(x, state, self.table.index)
        self.finite(node, Column(node.text, basis.values.sum(axis=1)))
        return basis


def _same(first: Array, second: Array) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
    return np.array_equal(first, second)
