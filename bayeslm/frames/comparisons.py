"""Comparisons in a formula that are not between numbers: by a column's declared order, or in time."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from bayeslm.errors import DataError, listing, suggestion
from bayeslm.frames.columns import Column
from bayeslm.frames.expression_parser import Call
from bayeslm.frames.factor_levels import Levels
from bayeslm.frames.labels import Label, tidy
from bayeslm.frames.learning import State
from bayeslm.frames.spellings import FittedLabels, time_kind, time_of
from bayeslm.numerics import Array

type Operand = Column | Label

EQUALITIES = ("equal", "not_equal")
INEQUALITIES = ("less", "less_equal", "greater", "greater_equal")


def shared_order(node: Call, ordered: Sequence[Column]) -> Levels:
    first, last = ordered[0], ordered[-1]
    if first.levels != last.levels:
        raise DataError(
            f"In {node.text!r}, {first.name!r} has the order {listing(first.levels or ())}, but {last.name!r} has "
            f"{listing(last.levels or ())}. Give both the same categories."
        )
    return Levels.of(first)


def declared_order(columns: list[str], found: Levels) -> State:
    """Nothing for numbers or times that are declared in rising order, so that any value can be compared with them."""
    order = list(dict.fromkeys(map(tidy, found.order or ())))
    numbers = [level for level in order if not isinstance(level, str)]
    times = [time for level in order if (time := time_of(level)) is not None]
    if len(numbers) == len(order) and numbers == sorted(numbers):
        return {}
    if len(times) == len(order) and len(set(map(time_kind, times))) == 1 and times == sorted(times):
        return {}
    return {"order": order, "columns": columns}


def rank(node: Call, label: Label, order: Sequence[Label], column: Column) -> int:
    """The place of a written value in the order of the column that it is compared with."""
    if (place := FittedLabels(order, column.name, column.origin).find(label)) is None:
        raise DataError(
            f"In {node.text!r}, {label!r} has no place in the order of {column.name!r}, which is {listing(order)}."
            f"{suggestion(label, order)} Compare with one of those."
        )
    return place


def labels_of(operand: Operand) -> list[Label]:
    return operand.seen if isinstance(operand, Column) else [operand]


def tidy_labels(column: Column) -> Array:
    return np.array([tidy(label) for label in column.seen], dtype=object)[column.labelled.values]


def is_text(value: object) -> bool:
    if isinstance(value, Column):
        return value.levels is not None and any(isinstance(label, str) for label in value.seen)
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind in "OUM")


def is_time(operand: Operand) -> bool:
    return all(time_of(label) is not None for label in labels_of(operand))


def local_readings(written: Label, column: Column) -> list[tuple[float, str]]:
    """A time that is written without a zone, on the clock of a column that has one. Empty in any other case.

    Text has only offsets, which change in summer, so the nearest row's is taken. Each reading comes with its
    distance from that row, by which partitions are compared.
    """
    clock = time_of(written)
    if not isinstance(clock, datetime) or clock.tzinfo is not None:
        return []
    zoned = (time for time in map(time_of, column.seen) if isinstance(time, datetime) and time.tzinfo is not None)
    gaps = {abs(time.replace(tzinfo=None) - clock).total_seconds(): time.tzinfo for time in zoned}
    if not gaps:
        return []
    return [(min(gaps), clock.replace(tzinfo=column.origin.zone or gaps[min(gaps)]).isoformat())]


def nearest_reading(readings: list[tuple[float, str]]) -> State:
    return {"instant": min(readings)[1]}


def in_time(node: Call, operands: Sequence[Operand], column: Column) -> list[Array]:
    """Both sides as arrays of times of one kind."""
    examples: dict[str, Label] = {}
    sides = []
    for operand in operands:
        times = {label: time for label in labels_of(operand) if (time := time_of(label)) is not None}
        examples |= {time_kind(time): label for label, time in times.items()}
        values = np.array(list(times.values()), dtype=object)
        sides.append(values[operand.labelled.values] if isinstance(operand, Column) else values)
    if len(examples) > 1:
        first, second, *_ = (f"{label!r}, {kind}" for kind, label in examples.items())
        raise DataError(
            f"{node.text!r} compares {first}, with {second}. Give both in one form: "
            f"{column.origin.dialect.set_zone} sets a time zone or, given None, drops it."
        )
    return sides


def incomparable(node: Call, column: Column, other: Operand) -> DataError:
    """Why a comparison that involves text has no order to follow."""
    dialect, example = column.origin.dialect, next(iter(column.seen), "")
    if not is_text(column):
        way_out = "Make it dates or times, or compare it with a number" if is_time(other) else "Leave out the quotes"
        return DataError(f"In {node.text!r}, {column.name!r} holds numbers. {way_out}.")
    if is_time(column):
        return DataError(
            f"In {node.text!r}, {column.name!r} holds dates or times. Compare it with one that is written in the "
            f"same way, in quotes, such as {example!r}."
        )
    if not isinstance(other, Column) and time_of(other) is not None:
        example = next(label for label in column.seen if time_of(label) is None)
        return DataError(
            f"In {node.text!r}, {column.name!r} holds text such as {example!r}, which is no date of the form "
            f"2024-01-31. Read it with {dialect.to_times}."
        )
    ordering = f"If its levels have an order, declare it with {dialect.to_ordered}."
    if not is_text(other):
        return DataError(f"{column.not_numbers(f'{node.text!r} needs numbers')} {ordering}")
    return DataError(f"In {node.text!r}, {column.name!r} holds text such as {example!r}, in no order. {ordering}")
