"""Users' names, as far as PyMC and netCDF allow them. The stand-in characters look the same."""


def variable_name(text: str) -> str:
    return text.replace("/", "∕")


def dim_name(text: str) -> str:
    """nutpie splits the names of dims at commas."""
    return variable_name(text).replace(",", "‚")
