"""What the plots of fits and effects show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection

import bayeslm as blm
from tests.helpers import grouped, simulated
from tests.results.support import invented, split_plot, with_draws


def caption(ax):
    return " ".join(ax.get_title("left").split())


def points(ax):
    return np.vstack([each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)])


def test_the_fit_shows_the_predictions_and_says_what_is_held():
    frame = simulated("gaussian")[0]
    posterior = blm.glm("y ~ x + n", frame).fit()
    ax = posterior.plot_fit(prob=0.8)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, posterior.predict({"x": x, "n": frame["n"].mean()})["mean"])
    np.testing.assert_allclose(points(ax), frame[["x", "y"]])
    assert f"n = {frame['n'].mean():.6g}" in caption(ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["80% for a new observation", "80% for the mean"]


def test_no_block_is_switched_on():
    posterior = invented(blm.glm("y ~ variety + (1 | block/variety)", split_plot()))
    expected = posterior.predict({"variety": list("abc")}, groups=False)["mean"]
    for ax in (posterior.plot_fit("variety"), posterior.plot_effects("variety")):
        np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
        assert "typical group" in caption(ax)


def test_a_binary_fit_shows_proportions_and_the_averaged_curve():
    frame = simulated("bernoulli", 120)[0]
    posterior = invented(blm.glm("y ~ x + g", frame, family="bernoulli"))
    ax = posterior.plot_fit("x")
    np.testing.assert_allclose(points(ax), frame.groupby(pd.qcut(frame["x"], 8))[["x", "y"]].mean())
    assert sum(isinstance(each, PolyCollection) for each in ax.collections) == 1
    x, y = ax.lines[0].get_xydata()[7]
    assert y == pytest.approx(posterior.predict(frame.assign(x=x))["mean"].mean())
    rows = frame.loc[frame.index.repeat(frame["n"])]
    layouts = (
        blm.glm("y ~ x + g", frame, family="bernoulli", freq_weights="n"),
        blm.glm("y ~ x + g", rows, family="bernoulli"),
    )
    np.testing.assert_allclose(*(points(with_draws(model, posterior.draws()).plot_fit("x")) for model in layouts))


def test_a_slope_is_a_curve():
    posterior = blm.glm("y ~ x + I(x**2)", simulated("gaussian")[0]).fit()
    ax = posterior.plot_effects("x", "slope", prob=0.5)
    x, y = ax.lines[0].get_data()
    assert len(x) == 50
    np.testing.assert_allclose(y, posterior.mean.iloc[1] + 2 * posterior.mean.iloc[2] * x, rtol=1e-6)
    assert "50% intervals. Averaged over the 80 fitted rows" in caption(ax)


def test_many_levels_are_sorted_dots_of_one_colour():
    posterior = invented(blm.glm("y ~ x + (1 + x | g)", grouped(15)))
    for ax, table in [
        (posterior.plot_effects("g"), posterior.effects("g", "prediction")),
        (posterior.plot_fit("g"), posterior.effects("g", "prediction")),
        (posterior.plot_effects("x", "slope", by="g"), posterior.effects("x", by="g").droplevel(1)),
    ]:
        ordered, dots = table["mean"].sort_values(), ax.lines[0].get_xydata()
        assert [label.get_text() for label in ax.get_yticklabels()] == list(ordered.index)
        np.testing.assert_allclose(dots[dots[:, 1].argsort(), 0], ordered)
    for ax in (posterior.plot_effects("x", by="g"), posterior.plot_fit("x", by="g")):
        assert (len(ax.lines), len({line.get_color() for line in ax.lines}), ax.get_legend()) == (15, 1, None)
