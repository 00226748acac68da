"""Recognise a fitted level in another spelling: 1 for '01', 0.1 + 0.2 for 0.3, an instant in another time zone."""

import bisect
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property

from bayeslm.errors import DataError, listing
from bayeslm.frames.columns import DATE_LIKE, EXACT_INTEGERS, PLAIN_NUMBER, Origin
from bayeslm.frames.labels import Label, tidy

ROUNDING = 1e-13  # relative; covers the 15 digits that spreadsheets write, and a sum of a few thousand steps

type Time = datetime | timedelta
type Number = int | float

_ISO_DATE = re.compile(r"\d{4}-\d\d|(?P<day>\d{4}([-/])\d\d\2\d\d(?:[T ].+)?)")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? ?\+?)?"
    r"(?:(?P<hours>\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?)?"
)
_NUMBER_MARKS = re.compile(r"[\s,'’%$€£¥]")
_BOOLEANS = {"true": 1, "false": 0}


def time_of(label: Label) -> Time | None:
    """The instant in text that starts with the year, or a duration or time of day. 01/02/2024 is ambiguous."""
    if not isinstance(label, str) or not (text := label.strip()):
        return None
    if date := _ISO_DATE.fullmatch(text):
        try:
            return datetime.fromisoformat(text.replace("/", "-") if date["day"] else f"{text}-01")
        except ValueError:
            return None
    if duration := _DURATION.fullmatch(text):
        return timedelta(**{unit: float(amount) for unit, amount in duration.groupdict("0").items()})
    return None


def time_kind(time: Time) -> str:
    """Times can be compared only within a kind."""
    if isinstance(time, timedelta):
        return "a duration or time of day"
    return "a date or time without a time zone" if time.tzinfo is None else "a time with a time zone"


def _number_of(label: Label) -> Number | None:
    """What a CSV reader makes of the label in a column of its like."""
    if not isinstance(label, str):
        return label
    text = label.strip().lower()
    if not PLAIN_NUMBER.fullmatch(text):
        return _BOOLEANS.get(text)
    if not math.isfinite(number := float(text)):
        return None
    return int(text) if text.lstrip("+-").isdecimal() else number


def _meanings(label: Label) -> set[Time | Number | str]:
    """All that the label may stand for. Labels that share a meaning may be one level."""
    if (time := time_of(label)) is not None:
        return {time}
    if (number := _number_of(label)) is not None:
        return {number}
    text = unicodedata.normalize("NFC", str(label))
    if DATE_LIKE.fullmatch(text):
        return {re.sub(r"\b0+\B", "", text)}  # spreadsheets turn 01/02/2024 into 1/2/2024
    readings = map(_number_of, (text.replace(",", "."), _NUMBER_MARKS.sub("", text)))
    return {text, *(number for number in readings if number is not None)}


def _kind(label: Label) -> str | None:
    """None for ordinary text."""
    if (time := time_of(label)) is not None:
        return time_kind(time)
    if not isinstance(label, str):
        return "a number"
    has_three_fields = len(re.findall(r"\w+", label)) >= 3  # the titre 1:64 and the code 2023-13 are no dates
    return "a date written as text" if has_three_fields and DATE_LIKE.fullmatch(label) else None


def _differ_by_rounding(first: Number, second: Number, scale: Number) -> bool:
    whole = isinstance(first, int) and isinstance(second, int)
    return not whole and abs(first - second) <= ROUNDING * scale


def distinct(labels: Sequence[Label]) -> list[Label]:
    """The labels in their order, keeping the shortest of those that are one instant or differ only by rounding."""
    alike: dict[Time | Number, list[Label]] = {}
    for label in labels:
        if isinstance(label, str) and label[4:5] in ("-", "/") and (time := time_of(label)) is not None:
            alike.setdefault(time, []).append(label)
    if any(isinstance(label, float) for label in labels):
        lowest: Number | None = None
        for number in sorted(label for label in labels if not isinstance(label, str)):
            if lowest is None or not _differ_by_rounding(lowest, number, abs(lowest)):
                lowest = number
            alike.setdefault(lowest, []).append(number)
    longer = {label for same in alike.values() for label in sorted(same, key=lambda label: len(str(label)))[1:]}
    return [label for label in labels if label not in longer]


class FittedLabels:
    """The labels that a model knows for one column. `verbatim` takes text as it is, as C() does."""

    def __init__(self, labels: Sequence[Label], name: str, origin: Origin, *, verbatim: bool = False) -> None:
        self.labels, self.name, self.origin, self.verbatim = labels, name, origin, verbatim
        self.position = {label: i for i, label in enumerate(labels)}
        self.respelled = False  # whether `find` has met a label in another spelling

    def spelled(self, label: Label) -> Label:
        """The label as it was fitted, or, if it is new, as it would be."""
        return self._cleaned(label) if (position := self.find(label)) is None else self.labels[position]

    def _cleaned(self, label: Label) -> Label:
        return label if self.verbatim else tidy(label)

    def find(self, label: Label) -> int | None:
        """The position of the fitted label that this one means, or None if it is new. A doubtful one is refused."""
        label = self._cleaned(label)
        if label in self.position or not self.labels:
            return self.position.get(label)
        alike = self._alike(label)
        if self.verbatim and isinstance(label, str):
            alike = [fitted for fitted in alike if self._is_certain(label, fitted) or not isinstance(fitted, str)]
        if not alike:
            self._refuse_other_kind(label)
            return None
        if len(alike) > 1 or not self._is_certain(label, alike[0]):
            raise DataError(
                f"{self.name!r} has {label!r}, which may be the fitted level {listing(alike)} in another "
                "spelling. Write it as it was fitted, or rename it if it is another level. To keep labels as a file "
                f"has them, read the column as text with {self.origin.dialect.keep_text}."
            )
        self.respelled = True
        return self.position[alike[0]]

    @cached_property
    def _by_meaning(self) -> dict[Time | Number | str, list[Label]]:
        found: dict[Time | Number | str, list[Label]] = {}
        for label in self.labels:
            for meaning in _meanings(label):
                found.setdefault(meaning, []).append(label)
        return found

    @cached_property
    def _numbers(self) -> list[Number]:
        return sorted(meaning for meaning in self._by_meaning if isinstance(meaning, int | float))

    @cached_property
    def _went_through_float(self) -> bool:
        """Whether long identifiers on either side may have lost their last digits."""
        return self.origin.floats or all(number == float(number) for number in self._numbers)

    @cached_property
    def _kinds(self) -> set[str | None]:
        return set(map(_kind, self.labels))

    def _alike(self, label: Label) -> list[Label]:
        alike: list[Label] = []
        for meaning in _meanings(label):
            if meaning not in self._by_meaning and isinstance(meaning, int | float):
                meaning = self._unrounded(meaning)
            alike += self._by_meaning.get(meaning, [])
        return list(dict.fromkeys(alike))

    def _unrounded(self, number: Number) -> Number:
        """The fitted number that this one is but for rounding, or else itself."""
        place = bisect.bisect(self._numbers, number)
        around = self._numbers[max(place - 2, 0) : place + 2]
        if not around:
            return number
        nearest, *others = sorted(around, key=lambda fitted: abs(fitted - number))
        if abs(number) > EXACT_INTEGERS:
            return nearest if float(nearest) == float(number) and self._went_through_float else number
        scale = abs(number)
        if others and 0 in (number, nearest):  # zero has no size of its own, so the next level gives one
            scale = abs(others[0])
        return nearest if _differ_by_rounding(number, nearest, scale) else number

    @staticmethod
    def _is_certain(label: Label, fitted: Label) -> bool:
        """Of two labels that share a meaning. The texts '1.1' and '1.10' do, and may well be two levels."""
        if isinstance(label, str) and isinstance(fitted, str):
            same_text = unicodedata.normalize("NFC", label) == unicodedata.normalize("NFC", fitted)
            return same_text or time_of(label) is not None
        first, second = _number_of(label), _number_of(fitted)
        return first is not None and second is not None and (first == second or abs(first) <= EXACT_INTEGERS)

    def _refuse_other_kind(self, label: Label) -> None:
        """Among fitted dates, a date in another form cannot be told from a new one."""
        kind = _kind(label)
        if kind is None or kind in self._kinds or None in self._kinds:
            return
        dialect, fitted = self.origin.dialect, self.labels[0]
        raise DataError(
            f"{self.name!r} has {label!r}, {kind}, but was fitted with levels such as {fitted!r}, "
            f"{_kind(fitted)}. Give it in the fitted form: {dialect.to_times} reads text, and {dialect.set_zone} "
            "sets a time zone or, given None, drops it."
        )
