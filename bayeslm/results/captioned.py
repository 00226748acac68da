"""A table that says what it holds."""

from typing import Self

import pandas as pd

from bayeslm.results import text


class Captioned(pd.DataFrame):
    """A DataFrame that prints `attrs["caption"]` above itself.

    Rounding keeps the caption. Any other operation gives a plain DataFrame, of which it may no longer be true.
    """

    @classmethod
    def of(cls, frame: pd.DataFrame, caption: str) -> Self:
        table = cls(frame)
        table.attrs = {"caption": caption}
        return table

    def round(self, decimals: int | dict[str, int] | pd.Series = 0, *args: object, **keywords: object) -> Self:
        return self.of(super().round(decimals, *args, **keywords), self.attrs.get("caption", ""))

    def __repr__(self) -> str:
        caption = self.attrs.get("caption")
        return f"{caption}\n{super().__repr__()}" if caption else super().__repr__()

    def _repr_html_(self) -> str | None:
        caption, body = self.attrs.get("caption"), super()._repr_html_()
        if body is None:  # the user has turned HTML tables off
            return None
        return f'<div class="tex2jax_ignore mathjax_ignore">{text.preformatted(caption) if caption else ""}{body}</div>'


def percent(prob: float) -> str:
    """An interval's level with all its digits: 99.5% is not 100%."""
    return f"{100 * prob:.10g}%"
