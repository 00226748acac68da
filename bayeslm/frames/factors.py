"""Evaluate a formula's factors on a table. What they learn from the first rows is kept as plain JSON values."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from formulaic import transforms

from bayeslm import limits
from bayeslm.errors import DataError, ModelError, listing, suggestion
from bayeslm.frames import columns as cleaning
from bayeslm.frames.columns import Column
from bayeslm.frames.expressions import CONTRASTS, ELEMENTWISE, Call, Literal, Name, Node
from bayeslm.frames.table import Table
from bayeslm.linalg import Summary
from bayeslm.numerics import Array

type State = dict[str, Any]

SPLINES = {
    "poly": transforms.poly,
    "bs": transforms.basis_spline,
    "cr": transforms.natural_cubic_spline,
    "cc": transforms.cyclic_cubic_spline,
}


class Basis(NamedTuple):
    """Several numeric columns from one factor."""

    values: Array  # (n, k)
    fields: list[str]


@dataclass(frozen=True)
class Levels:
    """What one partition shows of a column's levels. Adding joins partitions."""

    seen: list[Any] | None  # None for numbers
    order: list[Any] | None = None  # a declared order
    dated: bool = False

    @classmethod
    def of(cls, column: Column) -> "Levels":
        return cls(column.seen, column.levels if column.declared else None, column.dated)

    def __add__(self, other: "Levels") -> "Levels":
        if self.seen is None or other.seen is None:
            return other if self.seen is None else self
        order = self.order and other.order and cleaning.in_order({*self.order, *other.order})
        order = self.order if self.order == other.order else order  # partitions that each found their own are sorted
        return Levels(list(dict.fromkeys(self.seen + other.seen)), order, self.dated or other.dated)

    def ordered(self) -> list[Any]:
        seen = set(self.seen or [])
        return [level for level in self.order if level in seen] if self.order else cleaning.in_order(seen)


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
            column, declared = self.column(_first(node)), category_arguments(node)[1]
            state = self.state(node.text, lambda: Levels.of(column), lambda found: _categories(node, found, declared))
            return self.codes(column, state["levels"], lambda label: label)
        value = self.value(node)
        if isinstance(value, Basis):
            return value
        column = self.as_column(node, value)
        if isinstance(node, Name) or column.levels is not None:
            evidence = lambda: Levels(None) if column.levels is None else Levels.of(column)  # noqa: E731
            state = self.state(node.text, evidence, lambda found: _bare(node.text, found))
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

        def conclude(found: Levels) -> State:
            cleaning.refuse_near_twins(column.name, found.ordered(), "")
            if column.levels is None:
                raise DataError(f"In {node.text!r}, {column.name!r} holds numbers. Leave out the quotes.")
            if label not in map(cleaning.tidy, found.ordered()):
                raise DataError(
                    f"In {node.text!r}, {label!r} never occurs. {column.name!r} has {listing(found.ordered())}."
                )
            return {"among": [cleaning.tidy(level) for level in found.ordered()]}

        levels = self.state(f"among {node.text}", lambda: Levels.of(column), conclude)["among"]
        return (self.codes(column, levels, cleaning.tidy) == levels.index(label)) == (node.function == "equal")

    def own(self, node: Call) -> Array:
        def run(rows: slice) -> Array:
            def argument(child: Node) -> Any:
                return child.value if isinstance(child, Literal) else self.column(child).as_array()[rows].copy()

            keywords = {name: argument(child) for name, child in node.keywords}
            return np.asarray(self.functions[node.function](*map(argument, node.arguments), **keywords))

        values, half = run(slice(None)), len(self.table) // 2
        if half and values.shape == (len(self.table),):
            for rows in (slice(half), slice(half, None), slice(1)):
                part = run(rows)
                numeric = values.dtype.kind == "f" and part.shape == values[rows].shape
                if not (
                    np.allclose(part, values[rows], 1e-9, 0, True) if numeric else np.array_equal(part, values[rows])
                ):
                    raise ModelError(
                        f"{node.text!r} depends on the rest of the column, so new rows would be transformed "
                        "differently. Use center(x) or scale(x), or compute the column beforehand."
                    )
        return values

    def standardised(self, node: Call) -> Array:
        x = self.column(_first(node)).numbers(repr(node.text))
        names = ("center", "scale", "ddof") if node.function == "scale" else ()
        settings = {"center": True, "scale": node.function == "scale", "ddof": 1} | _settings(node, names)
        if not all(isinstance(value, int | float) for value in settings.values()):
            raise ModelError(f"The settings in {node.text!r} must be True, False or numbers.")

        def conclude(summary: Summary) -> State:
            mean, sd = float(summary.means[0]), float(summary.sds[0])
            centre = mean if settings["center"] is True else float(settings["center"])
            scale = float(settings["scale"] or 1.0)
            if settings["scale"] is True:
                size = np.hypot(sd, mean - centre)
                if not size > 1e-15 * abs(mean) or summary.count <= settings["ddof"]:
                    raise DataError(f"{node.text!r} cannot scale a constant: every row is {mean:g}. Drop the term.")
                scale = size * np.sqrt(summary.count / (summary.count - settings["ddof"]))
            return {"center": centre, "scale": float(scale)}

        state = self.state(node.text, lambda: Summary.of(x[:, None][:, :0], x, None, self.repeats()), conclude)
        return (x - state["center"]) / state["scale"]

    def repeats(self) -> Array | None:
        counts = self.table.options.get("freq_weights")
        return None if counts is None else np.broadcast_to(counts, len(self.table))

    def spline(self, node: Call) -> Basis:
        x = self.column(_first(node)).numbers(repr(node.text))
        names = {"poly": ("degree", "raw"), "bs": ("df", "knots", "degree", "include_intercept")}.get(
            node.function, ("df", "knots")
        )
        more = () if node.function == "poly" else ("lower_bound", "upper_bound", "constraints", "extrapolation")
        settings = _settings(node, (*names, *more))
        if node.function in ("cr", "cc"):
            settings.setdefault("constraints", "center")  # else the basis contains the intercept
        for size in (settings.get("df"), settings.get("degree")):
            if size is not None and not (isinstance(size, int) and 0 <= size <= limits.SPLINE_COLUMNS):
                raise ModelError(
                    f"In {node.text!r}, df and degree must be whole numbers up to the limit of {limits.SPLINE_COLUMNS}."
                )

        def apply(values: Array, state: State) -> Basis:
            try:
                with warnings.catch_warnings(action="ignore"):
                    basis = SPLINES[node.function](values, _state=state, **settings)
                if isinstance(basis, dict):
                    return Basis(np.column_stack(list(basis.values())), [str(key) for key in basis])
                first = 0 if settings.get("raw") else 1
                return Basis(np.asarray(basis), [str(first + i) for i in range(basis.shape[1])])
            except (ValueError, TypeError, IndexError, AttributeError, np.linalg.LinAlgError) as error:
                raise ModelError(f"Cannot build {node.text!r}: {error}") from None

        def evidence() -> State:
            if not self.whole and not settings.get("raw"):
                raise ModelError(
                    f"{node.text!r} needs the whole column in one place, so it cannot be computed over partitions. "
                    "Use powers of scale(x), as in I(scale(x)**2), or add the basis to the frame beforehand."
                )
            repeats, state = self.repeats(), dict[str, Any]()
            if self.whole and len(np.unique(x)) <= max(settings.get("degree", 1) * (node.function == "poly"), 1):
                raise DataError(
                    f"{node.text!r} needs more distinct values than the {len(np.unique(x))} it has. Lower the degree."
                )
            if repeats is not None:
                limits.check_design(int(repeats.sum()), 10)
            apply(x if repeats is None else np.repeat(x, repeats.astype(int)), state)
            return _to_plain(state)

        state = self.state(node.text, lambda: [evidence()], lambda found: found[0])
        if node.function == "bs" and "extrapolation" not in settings:
            low, high = state["lower_bound"], state["upper_bound"]
            if (outside := (x < low) | (x > high)).any():
                raise DataError(
                    f"{node.text!r} is defined from {low:g} to {high:g}, but row "
                    f"{self.table.index[outside.argmax()]} has "
                    f"{x[outside][0]:g}. Widen it with lower_bound= and upper_bound=, or use cr(), which "
                    "extends linearly."
                )
        restored = {
            k: np.array(v) if k == "constraints" and isinstance(v, list) else v for k, v in copy.deepcopy(state).items()
        }
        basis = apply(x if len(x) else np.full(1, state.get("lower_bound", 0.0)), restored)
        basis = basis._replace(values=basis.values[: len(x)])
        self.finite(node, Column(node.text, basis.values.sum(axis=1)))
        return basis


def _to_plain(state: State) -> State:
    def convert(value: Any) -> Any:
        return [float(value[i]) for i in range(len(value))] if isinstance(value, dict) else np.asarray(value).tolist()

    return {key: convert(value) for key, value in state.items()}


def _first(node: Call) -> Node:
    if not node.arguments:
        raise ModelError(f"{node.text!r} needs a column as its first argument.")
    return node.arguments[0]


def _settings(node: Call, names: tuple[str, ...], skip: int = 1) -> dict[str, Any]:
    """The arguments after the column, by name. They must be written out, not computed."""
    given = [*zip(names, node.arguments[skip:]), *node.keywords]
    if len(node.arguments) - skip > len(names) or len(dict(given)) < len(given) or not set(dict(given)) <= set(names):
        raise ModelError(f"Cannot read the arguments of {node.text!r}. Its settings are: {listing(names) or 'none'}.")
    for name, value in given:
        if not isinstance(value, Literal) and getattr(value, "kind", "") != "contrast":
            raise ModelError(f"In {node.text!r}, {name} must be written out as a number, a text or a list of them.")
    return {name: value.value if isinstance(value, Literal) else value for name, value in given}


def category_arguments(node: Call) -> tuple[Any, list[Any] | None]:
    """formulaic's contrasts and any declared levels, from C(column, contrasts, levels=...)."""
    settings = _settings(node, ("contrasts", "levels"))
    contrast, levels = settings.get("contrasts"), settings.get("levels")
    if not isinstance(contrast, Call | None) or not isinstance(levels, list | None):
        raise ModelError(
            f"Cannot read {node.text!r}. Write C(g, contr.treatment('b')), C(g, contr.sum) or C(g, levels=[...])."
        )
    kind = CONTRASTS[contrast.function] if contrast else "treatment"
    names = {
        "treatment": ("base", "reference"),
        "SAS": ("base",),
        "helmert": ("reverse", "scale"),
        "diff": ("backward",),
    }
    keywords = _settings(contrast, names.get(kind, ()), skip=0) if contrast else {}
    if "reference" in keywords:
        keywords["base"] = keywords.pop("reference")
    return getattr(transforms.ContrastsRegistry, kind)(**keywords), levels


def _categories(node: Call, found: Levels, declared: list[Any] | None) -> State:
    levels = found.ordered() if declared is None else list(dict.fromkeys(map(cleaning.plain, declared)))
    base = getattr(category_arguments(node)[0], "base", None)
    if isinstance(base, str | int | float | list) and base not in levels:
        raise DataError(f"The baseline {base!r} in {node.text!r} is not among its levels: {listing(levels)}.")
    return _at_least_two(node.text, levels)


def _bare(name: str, found: Levels) -> State:
    if found.seen is None:
        return {}
    if found.order is None:
        cleaning.refuse_disguised_numbers(name, found.seen, found.dated)
    cleaning.refuse_near_twins(name, found.seen, f", or write C({name}) to take them as they are")
    tidied = replace(found, seen=[cleaning.tidy(level) for level in found.seen])
    if found.order:
        tidied = replace(tidied, order=list(dict.fromkeys(map(cleaning.tidy, found.order))))
    return _at_least_two(name, tidied.ordered())


def _at_least_two(name: str, levels: list[Any]) -> State:
    if len(levels) < 2:
        raise DataError(
            f"The factor {name!r} has only the level {listing(levels)}, so it has no effect to estimate. Drop the term."
        )
    if len(levels) > limits.COLUMNS:
        raise ModelError(
            f"The factor {name!r} has {len(levels):,} levels; the limit is {limits.COLUMNS:,} columns. "
            f"If it identifies rows, drop it; if groups, write (1 | {name})."
        )
    return {"levels": levels}
