"""Users' names, as far as PyMC and netCDF allow them. The stand-in characters look the same."""

import re

UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # netCDF's text ends at a NUL, and UTF-8 has no lone surrogates


def variable_name(text: str) -> str:
    return UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text.replace("/", "∕"))


def dim_name(text: str) -> str:
    """nutpie splits the names of dims at commas."""
    return variable_name(text).replace(",", "‚")
