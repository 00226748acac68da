import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster

import bayeslm as blm
from tests.helpers import assert_same_posterior, regression, simulated

FORMULA = "y ~ scale(x) * g + I(center(x)**2)"


def frames(family):
    """In memory and in partitions, with an empty one and with a level that only the last one holds."""
    frame = simulated(family, 600)[0]
    frame.loc[560:, "g"] = "late"
    parts = [frame[:200], frame[:0], frame[200:450], frame[450:]]
    return frame, dd.from_map(lambda part: part, parts, meta=frame[:0])


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture(params=["threads", pytest.param("cluster", marks=pytest.mark.slow)])
def scheduler(request):
    if request.param == "threads":
        yield
    else:
        with Client(request.getfixturevalue("cluster")):
            yield


@pytest.mark.usefixtures("scheduler")
def test_gaussian_fits_equal_those_in_memory():
    frame, partitioned = frames("gaussian")
    ours, theirs = (blm.glm(FORMULA, data, var_weights="n").fit() for data in (partitioned, frame))
    assert_same_posterior(ours, theirs, 1e-9)
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-9)
    lazy = ours.predict(partitioned)
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), theirs.predict(frame), rtol=1e-9)
    A, y = regression(500)
    ours = blm.linear_model(da.from_array(A, (120, 2)), y, sigma=da.ones(500, chunks=77)).fit()
    assert_same_posterior(ours, blm.linear_model(A, y, sigma=1).fit(), 1e-9)
    np.testing.assert_allclose(ours.predict(da.from_array(A, 120), sigma=1).compute(), ours.predict(A, sigma=1))


@pytest.mark.usefixtures("scheduler")
def test_glms_agree_within_monte_carlo_error():
    frame, partitioned = frames("negative_binomial")
    ours, theirs = (blm.glm(FORMULA, data, family="negative_binomial") for data in (partitioned, frame))
    assert_same_posterior(ours.fit(seed=0), theirs.fit(seed=1), 0.12)
    np.testing.assert_allclose(ours.mle().se, theirs.mle().se, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "sds"), [("gaussian", 1e-9), ("bernoulli", 0.12)])
def test_a_worker_is_lost_during_the_fit(cluster, tmp_path, family, sds):
    frame, partitioned = frames(family)
    armed, fired = tmp_path / "armed", tmp_path / "fired"

    def fragile(part):
        try:
            armed.rename(fired)
        except FileNotFoundError:
            return part
        os._exit(1)

    with Client(cluster):
        if family == "gaussian":  # its passes are all in the declaration
            armed.touch()
        model = blm.glm(FORMULA, partitioned.map_partitions(fragile, meta=frame[:0]), family=family)
        if family != "gaussian":
            armed.touch()
        posterior = model.fit(seed=0)
    assert fired.exists()
    assert_same_posterior(posterior, blm.glm(FORMULA, frame, family=family).fit(seed=1), sds)


def test_a_glm_takes_few_passes():
    passes = []
    with Callback(start=passes.append):
        blm.glm("y ~ x + g", dd.from_pandas(simulated("bernoulli", 5000)[0], 2), family="bernoulli").fit(seed=0)
    assert 0 < len(passes) <= 12


@pytest.mark.parametrize("changes", [{"x": np.nan}, {"y": -1}, {"g": "A"}, {"n": 0.5}])
def test_bad_rows_give_the_errors_that_they_give_in_memory(changes):
    frame, messages = simulated("poisson", 90)[0].astype({"n": float}), []
    for name, value in changes.items():
        frame.loc[[40, 80], name] = value
    for data in (frame, dd.from_pandas(frame, 3)):
        with pytest.raises(blm.DataError) as caught:
            blm.glm("y ~ x + g", data, family="poisson", freq_weights="n")
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_total_row_and_the_baseline_do_not_depend_on_the_partitions():
    frame = pd.DataFrame(
        {"g": [*"eeddccb", "Total"], "x": [1, 2, 3, 4, 5, 6, 7, 28.0], "y": [2, 1, 4, 3, 7, 5, 8, 30.0]}
    )
    with pytest.raises(blm.DataError, match="is a total"):
        blm.glm("y ~ x", dd.from_pandas(frame, 2))
    assert blm.glm("y ~ g", dd.from_pandas(frame[:-1], 3).astype({"g": "category"})).names[1] == "g[T.c]"


def test_what_needs_all_rows_says_so(tmp_path):
    frame, partitioned = frames("gaussian")
    for formula, words in (
        ("y ~ bs(x, df=4)", r"bs\(x, df=4\)"),
        ("y ~ poly(x, 2)", "poly"),
        ("y ~ (1 | g)", "Group terms"),
    ):
        with pytest.raises(blm.ModelError, match=words):
            blm.glm(formula, partitioned)
    model = blm.glm("y ~ x", partitioned)
    posterior = model.fit()
    for call in (model.to_pymc, posterior.loo, lambda: blm.validate(model), lambda: posterior.to_arviz(per_row=True)):
        with pytest.raises(blm.ModelError, match="never gathered.*sample"):
            call()
    posterior.save(tmp_path / "fit.nc")
    assert_same_posterior(blm.load(tmp_path / "fit.nc").update(frame), posterior.update(partitioned), 1e-9)
