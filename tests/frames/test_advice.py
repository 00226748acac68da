"""Each test follows a message's advice to the letter, and then gets the result of the clean data."""

import ast
import io
import re

import pandas as pd
import polars as pl
import pytest

import bayeslm as blm
from tests.helpers import assert_same_posterior

HEADER, BODY = "y,x,town\n", "1.5,1,Malmö\n2.25,2,Lund\n3.0,4,Malmö\n4.5,3,Lund\n5.75,6,Malmö\n7.0,5,Lund\n"
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def read(library, text, **keywords):
    return library.read_csv(io.StringIO(text), **keywords)


def complaint(frame, formula="y ~ x + town", **keywords):
    with pytest.raises(blm.DataError) as caught:
        blm.glm(formula, frame, **keywords)
    assert isinstance(frame, pd.DataFrame) or "pandas" not in str(caught.value)
    return str(caught.value)


def assert_clean(frame):
    ours, clean = (blm.glm("y ~ x + town", data).fit() for data in (frame, read(pd, HEADER + BODY)))
    pd.testing.assert_frame_equal(ours.predict(), clean.predict())


def keyword(message, after):
    name, value = re.search(rf"{after} (\w+)=(\[.*?\]|'.*?'|\w*)", message).groups()
    return name, ast.literal_eval(value) if value else None


def with_town(frame, code):
    town = eval(f"town{code}", {"town": frame["town"]})
    return frame.assign(town=town) if isinstance(frame, pd.DataFrame) else frame.with_columns(town=town)


@LIBRARIES
@pytest.mark.parametrize("dropna", [False, True])
@pytest.mark.parametrize("units", ["kg,cm,", "kg,,", ",cm,", "kg,cm,name", "[kg],1/s,-"])
def test_a_row_of_units(units, dropna, library):
    text = f"{HEADER}{units}\n{BODY}"
    message = complaint(read(library, text), dropna=dropna)
    assert "row of units" in message
    assert "missing" not in message
    assert_clean(read(library, text, **dict([keyword(message, "read the file with")])))


@LIBRARIES
def test_a_mark_for_no_value_is_blamed_also_when_its_row_is_dropped(library):
    first = f"{HEADER}?,1,Lund\n{BODY}"
    frame = read(library, first, **dict([keyword(complaint(read(library, first)), "no value, with")]))
    assert_same_posterior(blm.glm("y ~ x", frame, dropna=True).fit(), blm.glm("y ~ x", frame[1:]).fit())
    assert "'y' holds text such as '?'" in complaint(read(library, f"{HEADER}{BODY}?,,Lund\n"), dropna=True)


@LIBRARIES
@pytest.mark.parametrize("title", ["Survey of 2020,,\n", "Survey,of,2020\n", "Survey,,\nLast wave,,\n"])
def test_a_title_row(title, library):
    name, _ = keyword(complaint(read(library, title + HEADER + BODY)), "title above its header, read it with")
    assert_clean(read(library, title + HEADER + BODY, **{name: title.count("\n")}))


@LIBRARIES
@pytest.mark.parametrize("mark", [";", "\t", "|"])
def test_another_separator(mark, library):
    text = (HEADER + BODY).replace(",", mark)
    assert_clean(read(library, text, **dict([keyword(complaint(read(library, text)), "read it with")])))


@LIBRARIES
def test_a_total_row(library):
    frame = read(library, f"{HEADER}{BODY}24.0,21,Total\n")
    assert_clean(eval(re.search(r"as with (.*)\.$", complaint(frame))[1], {"frame": frame}))


def test_numbers_that_polars_reads_as_text():
    frame = read(pl, HEADER + BODY.replace(",1,", ",1 ,"))
    code = re.search(r"Convert them by (\S+),", complaint(frame))[1]
    assert_clean(frame.with_columns(x=eval(f"x{code}", {"x": frame["x"]})))
    text = (HEADER + BODY).replace(",", ";").replace(".", ",")
    assert "decimal_comma=True" in complaint(read(pl, text, separator=";"))
    assert_clean(read(pl, text, separator=";", decimal_comma=True))


@LIBRARIES
@pytest.mark.parametrize("formula", ["y ~ x + town", "y ~ (1 | town)"])
@pytest.mark.parametrize(
    "twin", ["Malmo\u0308", "Ｍａｌｍö", "MALMO\u0308 ", "Malmö.", "Malmö\u200b", "malmö", "Malmö\xa0"]
)
def test_levels_that_read_alike(twin, formula, library):
    frame = read(library, HEADER + BODY.replace("4,Malmö", f"4,{twin}"))
    assert_clean(with_town(frame, re.search(r"as with (.*), or write", complaint(frame, formula))[1]))


@LIBRARIES
def test_a_new_group_that_reads_like_a_fitted_one(library):
    frame = read(library, HEADER + BODY)
    posterior, new = blm.glm("y ~ (1 | town)", frame).fit(seed=0, draws=400), with_town(frame, " + '.'")
    with pytest.raises(blm.DataError, match="'Lund' and 'Lund.'") as caught:
        posterior.predict(new)
    mended = with_town(new, re.search(r"as with (.*)\.$", str(caught.value))[1])
    assert posterior.predict(mended).equals(posterior.predict(frame))
