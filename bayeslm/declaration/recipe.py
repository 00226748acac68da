"""What each column of a design is made of, which its numbers alone do not tell."""

from typing import NamedTuple

from bayeslm.numerics import Array


class Piece(NamedTuple):
    """One numeric column within a product, such as `x`, `I(x**2)` or `poly(x, 2)[1]`."""

    name: str
    variables: frozenset[str]  # the columns of the data that it is computed from


class Recipe(NamedTuple):
    """A column is a product of factors' codes and numeric pieces. The intercept has neither."""

    codes: dict[str, Array]  # for each factor, the value (levels,) that each of its levels gets
    pieces: frozenset[Piece]

    @classmethod
    def plain(cls, name: str) -> "Recipe":
        """A column that is a variable of its own."""
        return cls({}, frozenset([Piece(name, frozenset([name]))]))
