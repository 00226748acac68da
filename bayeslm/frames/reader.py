"""What reading a frame and reading arrays share: the response, the row options, and their rules."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self, TypeGuard

import numpy as np
import pandas as pd

from bayeslm.declaration import Observation, Parameter, Rows, Scaled, Term
from bayeslm.distributions.base import show
from bayeslm.errors import DataError, ModelError, listing, suggestion
from bayeslm.frames.columns import Column, Origin
from bayeslm.frames.labels import Label, plain, refuse_near_twins, refuse_unstorable, tidy
from bayeslm.frames.selection import Table
from bayeslm.frames.spellings import FittedLabels
from bayeslm.frames.user_columns import UserColumns
from bayeslm.numerics import Array

type Purpose = Literal["fit", "predict", "score"]  # scoring reads the response of rows that were not fitted
type Arguments = tuple[object, ...]  # the data, as a user passes it to a builder, `update` or `predict`
type RowOptions = Mapping[str, object]  # the keywords beside it


class _Rule(NamedTuple):
    holds: Callable[[Array], Array]
    words: str


_RULES = {
    "offset": _Rule(np.isfinite, "finite"),
    "exposure": _Rule(lambda v: v > 0, "positive (drop rows with no exposure)"),
    "trials": _Rule(lambda v: (v >= 1) & (v == np.round(v)), "a whole number of at least 1 (drop rows with no trials)"),
    "sigma": _Rule(lambda v: v > 0, "positive: it is the noise standard deviation"),
    "var_weights": _Rule(lambda v: v > 0, "positive"),
    "freq_weights": _Rule(
        lambda v: (v >= 0) & (v == np.round(v)),
        "a repeat count (0, 1, 2, ...); for precisions use var_weights",
    ),
    "censored": _Rule(lambda v: (v == 0) | (v == 1), "true or false"),
    "event": _Rule(lambda v: (v == 0) | (v == 1), "true or false (1 where the event was seen, 0 where it was not)"),
}
LONGEST_SUM = 70  # characters of terms that fit on a printed line
_CENSORING = {"censored", "event"}  # one option in two forms, each the other's opposite


class Given(NamedTuple):
    """Stands for a row option that was given as values, so that new rows need their own."""


class Read[R](NamedTuple):
    rows: Rows
    table: Table
    reader: R  # with any new group levels


@dataclass(frozen=True, eq=False, kw_only=True)
class Reader(ABC):
    """Turns users' data into `Rows`, the same way at every call. It remembers how the first rows were given."""

    observation: Observation
    options: dict[str, str | float | Given] = field(default_factory=dict)  # text is a column's name
    dropna: bool = False
    success: Label | None = None  # the label that counts as 1
    failure: Label | None = None
    skipped: dict[str, int] = field(default_factory=dict)

    @property
    @abstractmethod
    def coefficients(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, data: Arguments, options: RowOptions, purpose: Purpose) -> Read[Self]:
        """The rows as numbers, encoded as the first rows were."""

    @property
    def terms(self) -> dict[str, list[int]]:
        return {}

    @property
    def scaled_terms(self) -> tuple[Term[Scaled], ...]:
        """Their scales have no priors yet."""
        return ()

    @property
    def location(self) -> Parameter:
        """The coefficients as one parameter."""
        return Parameter.vector("beta", "coef", self.coefficients, self.coefficients)

    @abstractmethod
    def saved(self) -> dict[str, object]:
        """What a file needs to make this reader again, besides the fields that all readers have."""

    @property
    def title(self) -> str:
        return "Model"

    def mean_in_words(self) -> tuple[list[str], list[str]]:
        """The mean's fixed terms, and its offsets, as a printed model shows them."""
        terms = [name if name == "Intercept" else f"b[{name}]·{name}" for name in self.coefficients]
        offsets = [self.option_in_words("offset")] if "offset" in self.options else []
        if "exposure" in self.options:
            offsets.append(f"log({self.option_in_words('exposure')})")
        return terms if sum(map(len, terms)) <= LONGEST_SUM else ["X · beta"], offsets

    def option_in_words(self, name: str) -> str:
        value = self.options[name]
        return name if isinstance(value, Given) else show(value)

    def without_groups(self) -> Self:
        """For rows that need not say which levels they have."""
        return self

    @property
    def needs_all_rows(self) -> bool:
        """Whether it cannot read partitions for a fit."""
        return False

    def user_columns(self) -> UserColumns:
        raise ModelError(
            f"This needs predictors, and the model has only {self.location.name!r}. Use summary() or predict()."
        )

    def rows_at(self, data: object, options: Mapping[str, float]) -> Rows:
        """Rows without the options of the first rows. The expected response is for one trial unless they say so."""
        plain = replace(self, options={}, dropna=False) if self.options or self.dropna else self
        return plain.read((data,), self.per_unit(options), "predict").rows

    @property
    def column_names(self) -> tuple[str, ...]:
        """What the columns of a bare matrix are called."""
        return self.coefficients

    def per_unit(self, options: Mapping[str, float]) -> dict[str, float]:
        return {"trials": 1.0, **options} if "trials" in self.accepted() else dict(options)

    def labelled(self, names: list[str]) -> tuple[str, ...]:
        """Coefficient names that differ from each other and from the other parameters' names."""
        refuse_unstorable(names, "A coefficient would be called")
        taken = {"beta", *self.observation.family.extras}
        labels = tuple(f"beta[{name}]" if name in taken else name for name in names)
        if len(set(labels)) < len(labels):
            twice = next(label for label in labels if labels.count(label) > 1)
            raise DataError(f"Two coefficients would be called {twice!r}. Rename one of the columns.")
        return labels

    def accepted(self) -> set[str]:
        family = self.observation.family
        accepted = {"offset", "freq_weights", *family.options}
        accepted |= _CENSORING if "censored" in family.options else set()
        accepted |= {"var_weights"} if family.weighting else set()
        return accepted | ({"exposure"} if self.observation.is_log else set())

    def may_censor(self, /, **given: object) -> bool:
        """Whether rows that are read with the row options `given` can be censored."""
        return any(name in self.options or given.get(name) is not None for name in _CENSORING)

    def _chosen(self, given: RowOptions, purpose: Purpose) -> dict[str, object]:
        """The options that apply to these rows. What is not given is read as it was for the first rows."""
        chosen = {name: value for name, value in given.items() if value is not None}
        for name in chosen:
            if name not in self.accepted():
                raise self._refusal(name)
        if "sigma" in chosen and "sigma" not in self.observation.known:
            raise ModelError("sigma is unknown in this model, so rows cannot bring their own. Use var_weights=.")
        if chosen.keys() >= _CENSORING:
            raise ModelError("censored= and event= both say which rows are censored, as opposites. Keep one.")
        settled = set(chosen)
        if purpose == "predict" or settled & _CENSORING:
            settled |= _CENSORING
        if purpose != "fit":
            settled.add("freq_weights")
        for name, remembered in self.options.items():
            if name in settled:
                continue
            if not isinstance(remembered, Given):
                chosen[name] = remembered
            elif name != "freq_weights":
                raise DataError(f"The model was declared with {name}= as values, so new rows need {name}= too.")
        if "trials" in self.observation.family.options and "trials" not in chosen:
            raise DataError("The binomial family needs trials=. For outcomes of 0 or 1, use family='bernoulli'.")
        return chosen

    def row_options(
        self, given: RowOptions, purpose: Purpose, lookup: Callable[[str, object], Column]
    ) -> dict[str, Column | float]:
        """Each option as a number or a column."""
        options: dict[str, Column | float] = {}
        for name, value in self._chosen(given, purpose).items():
            if is_number(value):
                if not (np.isfinite(number := float(value)) and _RULES[name].holds(np.array(number))):
                    raise DataError(f"{name} is {number:g}, but must be finite and {_RULES[name].words}.")
                options[name] = number
                continue
            column = lookup(name, value)
            values = _truths(name, column) if name in _CENSORING else column.numbers(f"{name}=")
            options[name] = Column(column.name, values)
        return options

    def _refusal(self, name: str) -> ModelError:
        family, link = self.observation.family.name, self.observation.link.name
        if name not in _RULES:
            return ModelError(
                f"{name}= is not a row option.{suggestion(name, self.accepted())} They are {listing(self.accepted())}."
            )
        way_out = {
            "exposure": "It needs the log link; under another, use offset= on the link's scale.",
            "trials": "Use family='binomial'.",
            "var_weights": "It has no dispersion to weight; use freq_weights= for repeats, trials= or "
            "exposure= for sizes.",
            **dict.fromkeys(_CENSORING, "Censoring is for the exponential, weibull and gaussian families."),
        }.get(name, "Leave it out.")
        return ModelError(f"{name}= makes no sense for this model ({family} family, {link} link). {way_out}")

    def check_options(self, table: Table) -> None:
        for name, values in table.options.items():
            if isinstance(values, np.ndarray) and not (fine := _RULES[name].holds(values)).all():
                row = fine.argmin()
                raise DataError(
                    f"{name} is {values[row]:g} in row {table.index[row]}, but must be {_RULES[name].words}."
                )

    def with_outcomes(self, name: str, levels: list[Label], origin: Origin) -> Self:
        """The reader that knows both labels of a binary response with these levels."""
        if self.success is None:
            return self
        refuse_near_twins(name, levels, origin.dialect)
        success = FittedLabels([tidy(plain(self.success))], name, origin)
        others = [tidy(level) for level in levels if success.find(level) is None]
        if len(others) > 1 or (len(others) == len(levels) and suggestion(self.success, levels)):
            raise DataError(
                f"success={self.success!r} must be one of just two labels of {name!r}, which has {listing(levels)}."
                f"{suggestion(self.success, others)} For one label against the rest, pass a column of true and false."
            )
        return replace(self, success=success.labels[0], failure=others[0] if others else None)

    def response(self, column: Column, table: Table) -> Array:
        family = self.observation.family
        if self.success is not None:
            y = self._outcomes(column, table)
        elif family.binary and column.levels is not None:
            if (truths := column.truths()) is None:
                column.refuse_units()
                raise DataError(
                    f"The response {column.name!r} has the labels {listing(column.seen)}. "
                    "Say which counts as 1 with success=, or give 0 and 1, true and false, or yes and no."
                )
            y = truths
        else:
            y = column.numbers(f"a {family.name} response")
        if not (fine := family.allows(y)).all():
            row = fine.argmin()
            raise DataError(
                f"The response {column.name!r} is {y[row]:.15g} in row {table.index[row]}, but the "
                f"{family.name} family "
                f"takes {family.expects}. Mend that row, or choose another family."
            )
        if "trials" in table.options and (over := y > table.options["trials"]).any():
            row, trials = over.argmax(), np.broadcast_to(table.options["trials"], y.shape)
            raise DataError(
                f"The response {column.name!r} is {y[row]:g} in row {table.index[row]}, above its {trials[row]:g} "
                "trials. trials= counts successes and failures together."
            )
        return y.copy()

    def _outcomes(self, column: Column, table: Table) -> Array:
        known = FittedLabels([x for x in (self.success, self.failure) if x is not None], column.name, column.origin)
        labels = [known.spelled(level) for level in column.seen]
        failure = self.failure if self.failure is not None else next((x for x in labels if x != self.success), None)
        for code, label in enumerate(labels):
            if label not in (self.success, failure):
                raise DataError(
                    f"The response {column.name!r} is {label!r} in row "
                    f"{table.index[(column.labelled.values == code).argmax()]}, "
                    f"but its labels are {self.success!r} and {failure!r}. Mend that row."
                )
        return np.array([label == self.success for label in labels], dtype=float)[column.labelled.values]

    @staticmethod
    def remember(given: RowOptions) -> dict[str, str | float | Given]:
        """The row options in the form in which they apply to later rows."""
        remembered: dict[str, str | float | Given] = {}
        for name, value in given.items():
            if isinstance(value, str):
                remembered[name] = value
            elif value is not None:
                remembered[name] = float(value) if is_number(value) else Given()
        return remembered

    def require_rows(self, count: int, skipped: Mapping[str, int]) -> Self:
        if not count:
            left_out = "".join(f" {number} {reason} were left out." for reason, number in skipped.items())
            raise DataError(f"The data have no rows.{left_out} Give at least one.")
        return self


def _truths(name: str, column: Column) -> Array:
    if (truths := column.truths()) is None:
        column.refuse_units()
        raise DataError(
            f"{name}= must be true or false, but {column.name!r} has the labels {listing(column.seen)}. Pass a "
            f"comparison with the label that means {name}, as in {name}=frame[{column.name!r}] == label."
        )
    return truths


def options_of(table: Table) -> dict[str, Array | float]:
    """The row options as `Rows` holds them, where `event` has become `censored`."""
    options = dict(table.options)
    if "event" in options:
        options["censored"] = 1 - options.pop("event")
    return options


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real | np.bool_) or (isinstance(value, np.ndarray) and value.ndim == 0)


def own_labels(table: Table) -> pd.Index | None:
    """The rows' labels, unless they are just their positions."""
    index = table.index
    return None if isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1 else index
