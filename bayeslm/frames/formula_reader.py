"""The reader for `glm`: a formula over a data frame, whole or in partitions."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np
import pandas as pd

from bayeslm.declaration import COLUMNS, Dense, Design, Indexed, Rows, Scaled, Term, group_term
from bayeslm.errors import DataError, ModelError
from bayeslm.frames.columns import Column
from bayeslm.frames.design_matrix import Encoding
from bayeslm.frames.expression_parser import Call, Name, Node, columns_of, without_c
from bayeslm.frames.factor_levels import Levels, category_arguments
from bayeslm.frames.factor_values import Evaluator, Functions
from bayeslm.frames.formula_columns import FormulaColumns
from bayeslm.frames.formula_parser import Formula, FormulaTerm, label
from bayeslm.frames.frame import Frame
from bayeslm.frames.grouping import Grouping
from bayeslm.frames.labels import Label
from bayeslm.frames.learning import Lesson, State, Unlearned
from bayeslm.frames.reader import Arguments, Purpose, Read, Reader, RowOptions, options_of, own_labels
from bayeslm.frames.selection import Gaps, Table, refuse_total_row, select
from bayeslm.frames.transforms import SPLINES, Expansion
from bayeslm.frames.user_columns import UserColumns
from bayeslm.numerics import Array


@dataclass
class Findings:
    """What one pass over the first rows finds in a partition. Adding joins partitions."""

    count: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    gaps: Gaps = field(default_factory=Gaps)
    lessons: dict[str, Lesson] = field(default_factory=dict)
    outcomes: Levels = field(default_factory=lambda: Levels(None))  # of a binary response with `success`
    finished: bool = True  # whether these lessons are the last

    def __add__(self, other: "Findings") -> "Findings":
        lessons = dict(self.lessons)
        for key, lesson in other.lessons.items():
            lessons[key] = lessons[key] + lesson if key in lessons else lesson
        return Findings(
            count=self.count + other.count,
            skipped=self.skipped + other.skipped,
            gaps=self.gaps + other.gaps,
            lessons=lessons,
            outcomes=self.outcomes + other.outcomes,
            finished=self.finished and other.finished,
        )


type Pass = Callable[[Callable[[Table], Findings]], list[Findings]]  # runs a function on each partition's table


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaReader(Reader):
    """`table` picks the rows that count, `learned` fixes the encodings on the first ones, and `rows` applies them."""

    formula: Formula
    functions: Functions = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each grouping factor
    population_only: bool = False  # whether to ignore the group terms, for prediction

    @cached_property
    def design(self) -> Encoding:
        return Encoding.of(self.formula.terms, self.states)

    @cached_property
    def coefficients(self) -> tuple[str, ...]:
        return self.labelled(self.design.names)

    @property
    def terms(self) -> dict[str, list[int]]:
        return self.design.terms

    @cached_property
    def _group_designs(self) -> dict[str, tuple[FormulaTerm, list[tuple[Encoding, bool]]]]:
        by_factor: dict[str, tuple[FormulaTerm, list[tuple[Encoding, bool]]]] = {}
        for term in self.formula.groups:
            designs = by_factor.setdefault(label(term.factor), (term.factor, []))[1]
            designs.append((Encoding.of(term.terms, self.states), term.correlated))
        return by_factor

    @cached_property
    def scaled_terms(self) -> tuple[Term[Scaled], ...]:
        groups = []
        for factor, (_, designs) in self._group_designs.items():
            columns: list[str] = []
            blocks = []
            for design, correlated in designs:
                if correlated and len(design.names) > 1:
                    blocks.append(tuple(range(len(columns), len(columns) + len(design.names))))
                columns += ["1" if name == "Intercept" else name for name in design.names]
            if len(set(columns)) < len(columns):
                twice = next(column for column in columns if columns.count(column) > 1)
                raise ModelError(
                    f"Two group terms give {factor!r} an effect of {twice!r}. Write (1 | g) + (0 + x | g)."
                )
            groups.append(group_term(factor, columns, blocks, self.levels.get(factor, ())))
        return tuple(groups)

    def table(self, data: object, options: RowOptions, purpose: Purpose) -> Table:
        frame = Frame(data)
        names = self.formula.columns(groups=not self.population_only)
        if purpose != "predict":
            names = columns_of(self.formula.response) + names
        columns = {name: frame.column(name) for name in dict.fromkeys(names)}

        def lookup(name: str, value: object) -> Column:
            if isinstance(value, str) and options.get(name) is None and value not in frame.names:
                raise DataError(f"The new rows need their {name}: add the column {value!r}, or pass {name}=.")
            return frame.column(value) if isinstance(value, str) else frame.beside(value, name)

        index = pd.RangeIndex(frame.length) if frame.index is None else frame.index
        chosen = self.row_options(options, purpose, lookup)
        if purpose == "fit":
            refuse_total_row(frame, columns.values())
        return select(index, columns, chosen, dropna=self.dropna, fitting=purpose == "fit", frame=frame)

    def learned(self, over: Pass, options: RowOptions, *, whole: bool) -> Self:
        """The reader with its levels and transforms learned from all rows: one pass, more for nested transforms."""
        reader = replace(self, options=self.remember(options))
        while True:
            found = reduce(operator.add, over(partial(reader._findings, whole=whole)) or [Findings()])
            found.gaps.refuse()
            reader.require_rows(found.count, found.skipped)
            states = reader.states | {key: lesson.state() for key, lesson in found.lessons.items()}
            reader = replace(reader, states=states, skipped=dict(found.skipped))
            if found.outcomes.seen is not None:
                reader = reader.with_outcomes(
                    self.formula.response.text, found.outcomes.ordered(), found.outcomes.origin
                )
            if found.finished:
                return reader

    def _findings(self, table: Table, whole: bool) -> Findings:
        found = Findings(len(table), Counter(table.skipped), table.gaps)
        if table.gaps.found or not len(table):
            return found
        self.check_options(table)
        evaluator = Evaluator(table, self.states, self.functions, whole=whole, learning=True)

        def factor(node: Node) -> None:
            if isinstance(value := evaluator.factor(node), Expansion):
                evaluator.state(f"fields {node.text}", lambda: [value.fields], lambda each: {"fields": each[0]})

        def response(node: Node) -> None:
            column = evaluator.column(node)
            if self.success is not None and self.failure is None:
                found.outcomes = Levels.of(column)

        grouping = [without_c(node) for term in self.formula.groups for node in term.factor]
        steps: list[tuple[Callable[[Node], object], Node]] = [(factor, node) for node in self.formula.factors]
        steps.append((response, self.formula.response))
        steps += [(evaluator.column, node) for node in (*self.formula.offsets, *grouping)]
        for step, node in steps:
            try:
                step(node)
            except Unlearned as need:
                found.lessons[need.key] = need.lesson
                found.finished &= need.key == _last_key(node)
        return found

    def read(self, data: Arguments, options: RowOptions, purpose: Purpose) -> Read[Self]:
        if len(data) != 1:
            raise ModelError("Give the new rows as one data frame, as to glm.")
        return self.rows(self.table(data[0], options, purpose), purpose)

    def rows(self, table: Table, purpose: Purpose) -> Read[Self]:
        table.gaps.refuse()
        self.check_options(table)
        evaluator = Evaluator(table, self.states, self.functions)
        nodes = [node for term in self.formula.terms for node in term] if self.population_only else self.formula.factors
        values = {node.text: evaluator.factor(node) for node in dict.fromkeys(nodes)}
        with np.errstate(over="ignore", invalid="ignore"):
            X = self.design.matrix(values, len(table))
        options = options_of(table)
        for node in self.formula.offsets:
            options["offset"] = options.get("offset", 0.0) + evaluator.column(node).numbers("offset()")
        y = np.full(len(table), np.nan)
        if purpose != "predict":
            y = self.response(evaluator.column(self.formula.response), table)
        grouping = Grouping(evaluator, {name: factor for name, (factor, _) in self._group_designs.items()}, self.levels)
        by_term: dict[str, Design] = {COLUMNS: Dense(X)}
        scaled = () if self.population_only else self.scaled_terms
        for term, (name, (_, designs)) in zip(scaled, self._group_designs.items()):
            multiplied = np.hstack([design.matrix(values, len(table)) for design, _ in designs])
            by_term[term.name] = Indexed(grouping.codes(name), multiplied)
        kept = [name for name in self.formula.columns() if name not in self._in_design] if purpose == "fit" else []
        source = {name: evaluator.respelled.get(name, table.columns[name].as_array()).copy() for name in kept}
        rows = Rows(by_term, y, options, labels=own_labels(table), source=source)
        if grouping.levels == self.levels:
            return Read(rows, table, self)
        return Read(rows, table, replace(self, levels=grouping.levels, states=self.states | grouping.states))

    @cached_property
    def _in_design(self) -> dict[str, int]:
        """The frame's columns that are columns of X too, and need not be kept twice."""
        plain = (term[0].text for term in self.formula.terms if len(term) == 1 and isinstance(term[0], Name))
        return {name: self.terms[name][0] for name in plain if not self.states[name]}

    @property
    def title(self) -> str:
        return self.formula.text

    @property
    def needs_all_rows(self) -> bool:
        return bool(self.formula.groups)

    def mean_in_words(self) -> tuple[list[str], list[str]]:
        terms, offsets = super().mean_in_words()
        return terms, [*(node.text for node in self.formula.offsets), *offsets]

    def without_groups(self) -> Self:
        return replace(self, population_only=True) if self.formula.groups else self

    def saved(self) -> dict[str, object]:
        formula = {"text": self.formula.text, "dot": self.formula.rest, "functions": sorted(self.functions)}
        return {"kind": "formula", "formula": formula, "states": self.states, "levels": self.levels}

    def user_columns(self) -> UserColumns:
        readers: dict[Formula, FormulaReader] = {}  # each works out its encoding once

        def read_at(formula: Formula, frame: dict[str, Array], options: Mapping[str, float]) -> Rows:
            if formula not in readers:
                one_level: dict[str, tuple[str, ...]] = {label(term.factor): ("0",) for term in formula.groups}
                readers[formula] = replace(self, formula=formula, levels=one_level, options={}, dropna=False)
            return readers[formula].rows_at(frame, options)

        return FormulaColumns(
            self.formula,
            [COLUMNS, *(term.name for term in self.scaled_terms)],
            read_at,
            self._in_design,
            self.categories,
        )

    def categories(self, column: str) -> list[Label] | None:
        """The levels of a column that the formula treats as a factor, any chosen baseline first."""
        for node in self.formula.factors:
            if without_c(node) == Name(column) and "levels" in self.states.get(node.text, {}):
                levels = self.states[node.text]["levels"]
                base = getattr(category_arguments(node)[0], "base", None) if isinstance(node, Call) else None
                return sorted(levels, key=lambda level: level != base)
        return next((state["order"] for state in self.states.values() if column in state.get("columns", ())), None)


def _last_key(node: Node) -> str:
    """The last state that a factor learns: its own, after which a spline still has to show its columns."""
    return f"fields {node.text}" if isinstance(node, Call) and node.function in SPLINES else node.text
