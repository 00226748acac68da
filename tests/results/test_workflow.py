"""From a frame to a finished analysis."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayeslm as blm
from bayeslm.numerics import limits
from tests.helpers import simulated

ANALYSES = {"bernoulli": {}, "poisson": {"exposure": "n"}, "gaussian": {"var_weights": "n"}}


@pytest.mark.slow
@pytest.mark.parametrize("family", ANALYSES)
def test_an_analysis(family, tmp_path):
    frame = simulated(family)[0]
    posterior, smaller = (
        blm.glm(f, frame, family=family, **ANALYSES[family]).fit(seed=0, draws=1000) for f in ("y ~ x * g", "y ~ x")
    )
    before, tree = posterior.summary(), posterior.to_arviz()
    assert set(tree.children) >= {
        "posterior",
        "prior",
        "prior_predictive",
        "posterior_predictive",
        "log_likelihood",
        "log_prior",
        "observed_data",
    }
    assert az.summary(tree, round_to="none")["mean"]["beta[x]"] == pytest.approx(
        before["mean"]["x"], abs=0.15 * before["sd"]["x"]
    )
    assert np.isfinite(az.psense_summary(tree)[["prior", "likelihood"]]).all(axis=None)
    predictive_check = {"bernoulli": az.plot_ppc_pava, "poisson": az.plot_ppc_rootogram, "gaussian": az.plot_ppc_dist}[
        family
    ]
    for plot in (az.plot_trace_dist, az.plot_forest, predictive_check, az.plot_loo_pit):
        assert plot(tree).viz["figure"].item().axes
    assert (
        az.compare({"full": tree, "smaller": smaller.to_arviz()}).index[0]
        == blm.compare({"full": posterior, "smaller": smaller}).index[0]
    )
    assert len(posterior.plot_effects("x", by="g").lines) == 2
    tree.to_netcdf(tmp_path / "tree.nc")
    posterior.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        blm.load(tmp_path / "fit.nc").predict(frame[:5]), posterior.predict(frame[:5]), check_exact=True
    )
    assert posterior.to_arviz().equals(tree)
    pd.testing.assert_frame_equal(posterior.summary(), before)


def test_results_cannot_change_the_posterior():
    posterior = blm.glm("y ~ x", simulated("poisson")[0], family="poisson").fit(seed=0)
    before, mean, tree = posterior.draws(), posterior.mean, posterior.to_arviz()
    mean[:] = 0
    tree["posterior"]["beta"].values[:] = 0
    tree["observed_data"]["y"].values[:] = 0
    pd.testing.assert_frame_equal(posterior.draws(), before)
    assert posterior.mean.all()
    assert posterior.to_arviz()["observed_data"]["y"].any()


def test_a_large_tree_leaves_out_the_rows_and_says_how_to_get_them(monkeypatch):
    monkeypatch.setattr(limits, "ARVIZ_CELLS", 1000)
    posterior = blm.glm("y ~ x", simulated("gaussian")[0], priors={"beta": blm.Flat()}).fit()
    with pytest.warns(UserWarning, match="per_row=True"):
        assert set(posterior.to_arviz().children) == {"posterior", "log_prior"}
    assert "log_likelihood" in posterior.to_arviz(per_row=True).children
    with pytest.raises(blm.ModelError, match="limit"):
        posterior.predictive_draws({"x": np.zeros(10**6)})


def test_users_text_stays_text():
    name = "<b>$\\frac$</b>"
    frame = simulated("gaussian")[0].replace({"g": {"b": "z" + name}}).rename(columns={"x": "_<i>$x_$"})
    model = blm.glm("y ~ `_<i>$x_$` + g", frame)
    posterior = model.fit()
    report = blm.validate(model, samples=posterior.to_arviz(per_row=False), seed=0)
    tables = posterior.effects("g"), posterior.effects("_<i>$x_$", at={"g": "z" + name}), blm.compare({name: posterior})
    for shown in (model, posterior, model.mle(), report, *tables):
        assert "&lt;b&gt;" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
    pictures = [
        posterior.plot_prior_posterior(),
        posterior.plot_fit(by="g"),
        posterior.plot_fit("g"),
        posterior.plot_effects("g", "difference"),
        posterior.plot_effects("_<i>$x_$", "slope", at={"g": "z" + name}),
    ]
    for picture in [*pictures, posterior.plot_residuals(), posterior.plot_learning(), report.plot()]:
        picture.figure.canvas.draw()  # mathtext would raise on these names
