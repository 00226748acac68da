"""The ways out that messages offer, in the words of the library that holds the user's data."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Dialect:
    separator: str  # this and the next three are keywords of read_csv
    skip_title: str
    skip_units: str
    missing_marks: str
    to_numbers: str
    to_times: str
    set_zone: str
    to_ordered: str
    to_categories: str
    trim_and_lower: str
    drop_last_row: str
    keep_text: str


PANDAS = Dialect(
    separator="sep=",
    skip_title="skiprows=",
    skip_units="skiprows=[1]",
    missing_marks="na_values=",
    to_numbers="pandas.to_numeric, after .str.replace() for any marks; or with na_values=, decimal= or thousands= "
    "in pandas.read_csv",
    to_times="pandas.to_datetime(column, format=...)",
    set_zone=".dt.tz_localize(...)",
    to_ordered="pandas.Categorical(column, [...], ordered=True)",
    to_categories="pandas.Categorical(y, categories)",
    trim_and_lower=".str.strip().str.lower()",
    drop_last_row="frame.iloc[:-1]",
    keep_text="dtype=",
)

POLARS = Dialect(
    separator="separator=",
    skip_title="skip_rows=",
    skip_units="skip_rows_after_header=1",
    missing_marks="null_values=",
    to_numbers=".str.strip_chars().cast(float), after .str.replace_all() for any other marks; or with null_values= "
    "or decimal_comma=True in polars.read_csv",
    to_times=".str.to_datetime(format=...)",
    set_zone=".dt.replace_time_zone(...)",
    to_ordered=".cast(polars.Enum([...]))",
    to_categories="y.cast(polars.Enum(categories))",
    trim_and_lower=".str.strip_chars().str.to_lowercase()",
    drop_last_row="frame.head(-1)",
    keep_text="schema_overrides=",
)


def dialect_of(data: object) -> Dialect:
    return POLARS if type(data).__module__.startswith("polars") else PANDAS
