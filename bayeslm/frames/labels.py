"""Single labels: their plain Python form, their order, and those that no reader could tell apart."""

import datetime
import decimal
import numbers
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from bayeslm.declaration.names import UNSTORABLE
from bayeslm.errors import DataError
from bayeslm.frames.advice import Dialect

type Label = str | int | float

MOST_REPLACEMENTS = 10  # that a message spells out


def plain(value: object) -> Label:
    """A label as a Python str, int or float, so that 2, 2.0 and Decimal(2) are one level."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        if (number := float(value)).is_integer():
            return int(number)
        single = np.float32(number) if abs(number) < 1e38 else np.nan  # float32's 0.1 is the level 0.1
        return float(str(single)) if float(single) == number else number
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def refuse_unstorable(texts: Sequence[str], subject: str) -> None:
    """Labels and coefficients' names go into saved files and ArviZ's trees as they are."""
    if match := UNSTORABLE.search("".join(texts)):
        text = next(text for text in texts if match[0] in text)
        raise DataError(
            f"{subject} {text!r}, whose character {match[0]!r} (a NUL, or an undecoded byte) cannot be saved. "
            "Remove it, or read the file in its own encoding."
        )


def tidy(label: Label) -> Label:
    """Without stray spaces, and with accents in one encoding: differences that no reader can see."""
    return unicodedata.normalize("NFC", " ".join(label.split())) if isinstance(label, str) else label


def _skeleton(label: Label) -> str:
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", " ".join(str(label).split()))))
    return visible.casefold().rstrip(".,; ") or visible


def refuse_near_twins(
    name: str, levels: Sequence[Label], dialect: Dialect, way_out: str = "", *, fitted: Sequence[Label] = ()
) -> None:
    """Refuse levels that read like each other, or like one that was `fitted`."""
    first = {_skeleton(level): level for level in fitted}
    twins = {level: twin for level in levels if (twin := first.setdefault(_skeleton(level), level)) != level}
    if not twins:
        return
    level, twin = next(iter(twins.items()))
    pair = f"{twin!r} and {level!r}"
    if _normalised(twin) == _normalised(level):
        pair += f" ({twin!a} and {level!a})"
    # Cleaning the whole column would lead away from the fitted spellings, and is no use for numbers.
    cleaning = None if fitted or not all(isinstance(level, str) for level in levels) else _cleaning(twins, dialect)
    if cleaning is None:
        cleaning = f".replace({dict(list(twins.items())[:MOST_REPLACEMENTS])!a})"
    raise DataError(
        f"{name!r} has the levels {pair}, which differ only in case, spaces, spelling marks or Unicode form. "
        f"Make them one, as with {cleaning}{way_out}."
    )


def _normalised(label: Label) -> str:
    return unicodedata.normalize("NFKC", str(label))


def _cleaning(twins: Mapping[Label, Label], dialect: Dialect) -> str | None:
    """The least that makes each pair of twins equal, if a method of the column does."""
    normalise = ".str.normalize('NFKC')"
    cleanings: dict[str, Callable[[Label], str]] = {
        dialect.trim_and_lower: lambda label: str(label).strip().lower(),
        normalise: _normalised,
        normalise + dialect.trim_and_lower: lambda label: _normalised(label).strip().lower(),
    }
    for code, clean in cleanings.items():
        if all(clean(level) == clean(twin) for level, twin in twins.items()):
            return code
    return None


def in_order(levels: Iterable[Label]) -> list[Label]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
