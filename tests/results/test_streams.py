"""One seed gives the same numbers for the same call, and independent ones for anything else."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayeslm as blm
from bayeslm.results import streams
from tests.helpers import grouped, simulated

FRAME = simulated("poisson")[0]
OTHER = FRAME.assign(y=FRAME["y"] + (FRAME.index == 3))
ARMS = {
    "conjugate": lambda rows: blm.gamma_poisson(rows["y"]),
    "quadrature": lambda rows: blm.glm("y ~ x", rows),
    "far from zero": lambda rows: blm.normal_location(rows["y"] + 1e9, sigma=1),
    "no moments": lambda rows: blm.normal_location(rows["y"][2:4] * [1, 9], sigma=blm.Jeffreys(), prior=blm.Flat()),
    "sampled": lambda rows: blm.glm("y ~ x", rows, family="poisson", priors={"beta": blm.Normal(0, 2)}),
    "groups": lambda rows: blm.glm("y ~ x + (1 | n)", rows),
    "partitioned": lambda rows: blm.glm("y ~ x", dd.from_pandas(rows, 2), family="poisson"),
}


def assert_independent(first, second):
    """Mirrored pairs halve the number of independent draws."""
    first, second = np.ravel(first), np.ravel(second)
    assert abs(stats.spearmanr(first, second).statistic) < 4 / np.sqrt(len(first) / 2)


@pytest.mark.parametrize("name", ARMS)
def test_two_arms_with_one_seed_are_independent(name):
    first, again, second = (ARMS[name](rows).fit(seed=1, draws=1000) for rows in (FRAME, FRAME, OTHER))
    for seed in (None, 2):
        pd.testing.assert_frame_equal(first.draws(seed=seed), again.draws(seed=seed), check_exact=True)
        assert_independent(first.draws(seed=seed).iloc[:, 0], second.draws(seed=seed).iloc[:, 0])
        new = {"x": [0.0], "n": [99]} if len(first.mean) > 1 and name != "no moments" else None
        assert_independent(first.predictive_draws(new, seed=seed), second.predictive_draws(new, seed=seed))


def test_the_probability_of_superiority():
    a, b = (blm.beta_bernoulli(k, trials=1000).fit(seed=1).draws()["p"] for k in (127, 101))
    exact = integrate.quad(lambda p: stats.beta(128, 874).pdf(p) * stats.beta(102, 900).cdf(p), 0.05, 0.25)[0]
    assert (a > b).mean() == pytest.approx(exact, abs=4 * np.sqrt(exact * (1 - exact) / 4000))


def test_other_priors_updates_and_gibbs_runs_get_their_own_streams():
    narrow, wide = (
        blm.glm("y ~ x", FRAME, family="poisson", priors={"x": blm.Normal(0, s)}).fit(seed=1) for s in (2, 3)
    )
    assert_independent(narrow.draws()["x"], wide.draws()["x"])
    for posterior in (narrow, blm.glm("y ~ x", FRAME).fit(seed=1)):
        assert_independent(*(posterior.update(FRAME.iloc[[i]]).draws()["x"] for i in (0, 1)))
    assert_independent(*(blm.normal_location([y], sigma=1).gibbs(seed=1, warmup=1)["mu"] for y in (1.0, 2.0)))


@pytest.mark.parametrize("second", [pd.DataFrame({"x": [0.3]}), pd.DataFrame({"x": [0.0]}, [1])])
def test_each_call_for_another_row_has_its_own_noise(second):
    model, first = blm.glm("y ~ x", FRAME), pd.DataFrame({"x": [0.0]})
    posterior = model.fit(seed=1)
    assert_independent(*(posterior.predictive_draws(row) - posterior.mean_draws(row) for row in (first, second)))
    pd.testing.assert_frame_equal(posterior.predictive_draws(first), posterior.predictive_draws(first))


def test_new_levels_have_their_own_noise():
    posterior = blm.glm("y ~ x + (1 | g)", grouped()).fit(seed=1)
    rows = ({"x": [0], "g": [label]} for label in ("p", "q"))
    assert_independent(*(posterior.predictive_draws(row) - posterior.mean_draws(row) for row in rows))


def test_layouts_and_row_orders_share_a_stream():
    cells = simulated("binomial", 12)[0]
    repeats = pd.concat(
        [cells.assign(n=cells["y"], y=1), cells.assign(n=cells["n"] - cells["y"], y=0)], ignore_index=True
    )
    models = [
        blm.glm("y ~ x + g", cells, family="binomial", trials="n"),
        blm.glm("y ~ x + g", repeats, family="bernoulli", freq_weights="n"),
        blm.glm("y ~ x + g", repeats.loc[repeats.index.repeat(repeats["n"])][::-1], family="bernoulli"),
    ]
    assert len({streams.model_seed(1, model._declaration) for model in models}) == 1
    batch, split = blm.beta_bernoulli([1, 0, 1]).fit(seed=1), blm.beta_bernoulli(2, trials=3).fit(seed=1)
    pd.testing.assert_frame_equal(batch.draws(), split.draws())


def test_an_exact_fit_or_update_derives_no_stream(monkeypatch):
    monkeypatch.setattr(streams, "derived", lambda *marks: pytest.fail("a stream was derived"))
    assert np.isfinite(blm.glm("y ~ x", FRAME).fit(seed=1).update(FRAME[:1]).summary()).all(axis=None)


@pytest.mark.parametrize("name", ["quadrature", "groups"])
def test_a_loaded_posterior_has_the_same_streams(name, tmp_path):
    posterior = ARMS[name](FRAME).fit(seed=1, draws=400)
    posterior.save(tmp_path / "fit.nc")
    for seed in (None, 2):
        loaded = blm.load(tmp_path / "fit.nc").predictive_draws(seed=seed)
        pd.testing.assert_frame_equal(loaded, posterior.predictive_draws(seed=seed))
