"""The library's own errors, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class DataError(ValueError):
    """The data cannot be used as given. The message names the column, the value and the way out."""


class ModelError(ValueError):
    """The model or the request makes no sense as declared."""


class FitError(RuntimeError):
    """No method reached an answer that passed its own checks."""


def listing(names: Iterable[object], most: int = 20) -> str:
    """Quote names for a message, cutting a long list short."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:80]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def suggestion(name: object, known: Iterable[object]) -> str:
    """' Did you mean ...?' for the known name nearest to `name`, or nothing."""
    folded = {str(candidate).strip().casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
