"""The table and the plot of the levels' own effects, and group terms that are not identified."""

import numpy as np
import pandas as pd
import pytest

import bayeslm as blm
from tests.helpers import grouped

FRAME = grouped(levels=12)


@pytest.fixture(scope="module")
def posterior():
    rows = FRAME.assign(h=FRAME["h"].replace("h0", "$a_$"), yes=FRAME["y"] > 1)
    return blm.glm("yes ~ x + (1 + x | g) + (1 | h)", rows, family="bernoulli").fit(seed=0, draws=1000)


def test_the_table_summarises_the_draws(posterior):
    table, draws = posterior.group_effects(prob=0.8), posterior.draws()["x|g[g3]"]
    assert table.groupby("effect", sort=False).size().to_dict() == {"1|g": 12, "x|g": 12, "1|h": 4}
    np.testing.assert_allclose(table.loc[("x|g", "g3")], [draws.mean(), draws.std(), *draws.quantile([0.1, 0.9])])
    pd.testing.assert_frame_equal(posterior.group_effects("g", prob=0.8), table[:24])
    pd.testing.assert_frame_equal(posterior.group_effects("x|g", prob=0.8), table[12:24])


@pytest.mark.parametrize(("of", "effect"), [(None, "1|g"), ("x|g", "x|g"), ("h", "1|h")])
def test_the_plot_is_sorted(posterior, of, effect):
    ax, means = posterior.plot_group_effects(of), posterior.group_effects().loc[effect, "mean"].sort_values()
    ax.figure.canvas.draw()  # a label read as mathematics would fail here
    sideways = len(means) > 8
    labels = [text.get_text() for text in (ax.get_yticklabels() if sideways else ax.get_xticklabels())]
    assert labels == [level.replace("$", r"\$") for level in means.index]
    np.testing.assert_allclose(ax.lines[0].get_xdata() if sideways else ax.lines[0].get_ydata(), means)


def test_asking_for_effects_that_are_not_there(posterior):
    with pytest.raises(blm.ModelError, match="'G'.*Did you mean 'g'"):
        posterior.group_effects("G")
    with pytest.raises(blm.ModelError, match="no group effects"):
        blm.glm("y ~ x", FRAME).fit().plot_group_effects()


TWINS = FRAME.assign(twin="t" + FRAME["g"].str[::-1], row=range(len(FRAME)))


@pytest.mark.parametrize(
    ("terms", "options", "words"),
    [
        ("(1 | g) + (1 | twin)", {"family": "student_t"}, r"sd\(1\|g\) and sd\(1\|twin\) are not identified.*'t0g'"),
        ("(1 | g/twin)", {}, "not identified: 'g' and 'g:twin' split the rows into the same 12 groups"),
        ("(1 + x | g) + (0 + x | twin)", {}, r"sd\(x\|g\) and sd\(x\|twin\) are not identified"),
        ("(1 | row)", {}, r"sd\(1\|row\) and sigma are not identified: 'row'.*72 rows.*sigma="),
        ("(1 | g) + (1 + x | row)", {"sigma": blm.HalfNormal(1)}, "sigma are not identified"),
    ],
)
def test_sds_that_are_not_identified_are_named(terms, options, words):
    with pytest.raises(blm.ModelError, match=words):
        blm.glm(f"y ~ x + {terms}", TWINS, **options)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("(1 | g) + (0 + x | twin)", {}),
        ("(0 + x | row)", {}),
        ("(1 | row)", {"sigma": 0.5}),
        ("(1 | row)", {"freq_weights": 2}),
        ("(1 | row)", {"var_weights": np.linspace(1, 9, len(TWINS))}),
    ],
)
def test_their_identified_neighbours_are_declared(terms, options):
    assert any(name.startswith("sd(") for name in blm.glm(f"y ~ x + {terms}", TWINS, **options).names)
