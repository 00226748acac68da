"""`to_pymc()` is an ordinary PyMC model."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslm as blm
from bayeslm.ppl.density import Density
from bayeslm.ppl.variables import free_values
from tests.helpers import assert_follows, grouped, regression, simulated
from tests.test_update import BUILDERS

pytestmark = pytest.mark.slow
A, Y = regression(12)
V = 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))
EXACT = {name: build(*data, **options, **priors) for name, (build, data, options, priors) in BUILDERS.items()} | {
    "joint on a term": blm.glm("y ~ h + x", grouped(), priors={"h": blm.MvNormal(1, V[:3, :3])}),
    "default": blm.linear_model(A, Y),
    "partly default": blm.linear_model(A + [0, 3, 0], Y, priors={"x1": blm.Normal(1, 2)}),
    "default beside flat": blm.linear_model(A + [0, 3, 0], Y, priors={"x1": blm.Flat()}),
    "covariances": blm.linear_model(A, Y, noise_cov=V, prior=blm.MvNormal(1, V[:3, :3])),
    "scaled noise_cov": blm.linear_model(A, Y, noise_cov=V, sigma=blm.Exponential(1)),
    "wide": blm.linear_model(*regression(3, 6)),
    "zellner": blm.linear_model(A, Y, prior=blm.GPrior(12)),
    "jeffreys": blm.linear_model(A, Y, prior=blm.Flat(), sigma=blm.Jeffreys(), freq_weights=np.arange(12) % 3),
    "conjugate location": blm.normal_location(Y, prior=blm.NormalInverseGamma(0, 2, 3, 1)),
}


@pytest.mark.parametrize("name", EXACT)
def test_every_exact_posterior_passes_the_density_identity(name):
    report = blm.validate(EXACT[name], mcmc=False, seed=0)
    assert report.verdict == "agree", report
    assert report.identity.spread < 1e-8
    if EXACT[name]._declaration.proper:
        assert report.log_evidence == pytest.approx(EXACT[name].fit().log_evidence, abs=1e-8)


def test_against_a_hand_written_model():
    with pm.Model(coords={"coef": ["x2", "x0", "x1"]}) as by_hand:
        beta, sigma = pm.Normal("beta", 0, 2, dims="coef"), pm.HalfNormal("sigma", 1)
        pm.Normal("y", A[:, [2, 0, 1]] @ beta, sigma, observed=Y)
    blm.testing.assert_agrees(
        by_hand, claim=blm.linear_model(A, Y, prior=blm.Normal(0, 2), sigma=blm.HalfNormal(1)).fit()
    )


def test_predictive_sampling_new_data_and_the_groups_of_sample():
    frame = simulated("poisson", 20)[0]
    model = blm.glm("y ~ x + g", frame, family="poisson", exposure="n", priors={"x": blm.Laplace(0, 0.5)})
    tree, ours = model.sample(draws=500, complete=True, random_seed=0, progressbar=False), model.fit(seed=0).to_arviz()
    for group in ours.children:
        assert {name: values.dims for name, values in tree[group].data_vars.items()} == {
            name: values.dims for name, values in ours[group].data_vars.items()
        }
    with model.to_pymc():
        prior = pm.sample_prior_predictive(2000, random_seed=0)["prior"]["beta"]
        pointwise = pm.compute_log_likelihood(ours.copy().drop_nodes("log_likelihood"), progressbar=False)[
            "log_likelihood"
        ]["y"]
        pm.set_data({"X": np.array([[1.0, 0, 1]]), "exposure": [50.0]}, coords={"row": [0]})
        new = pm.sample_posterior_predictive(tree, predictions=True, random_seed=0, progressbar=False)["predictions"][
            "y"
        ]
    assert_follows(prior.sel(coef="x").to_numpy().ravel(), stats.laplace(0, 0.5).cdf, 2000)
    assert (
        stats.ks_2samp(
            prior.sel(coef="Intercept").to_numpy().ravel(),
            ours["prior"]["beta"].sel(coef="Intercept").to_numpy().ravel(),
        ).pvalue
        > 1e-4
    )
    np.testing.assert_allclose(pointwise, ours["log_likelihood"]["y"])
    assert float(new.mean()) == pytest.approx(
        model.fit(seed=0).predict({"x": [0], "g": ["b"], "n": [50]})["mean"][0], rel=0.03
    )


def test_predictive_sampling_marks_a_mean_outside_its_range():
    model = blm.glm("y ~ x", simulated("poisson", 20)[0], family="poisson", link="identity")
    with model.to_pymc():
        prior = pm.sample_prior_predictive(200, random_seed=0)
    negative = (prior["prior"]["beta"] * prior["constant_data"]["X"]).sum("coef") < 0
    assert negative.any()
    assert ((prior["prior_predictive"]["y"] == -1) == negative).all()


def test_predictive_sampling_with_censoring_and_repeats():
    frame = simulated("weibull", 20)[0]
    model = blm.glm("y ~ x", frame, family="weibull", censored=frame["n"] > 9, freq_weights="n")
    posterior = model.fit(seed=0)
    with model.to_pymc():
        drawn = pm.sample_posterior_predictive(posterior.to_arviz(per_row=False), random_seed=0, progressbar=False)
    np.testing.assert_allclose(
        drawn["posterior_predictive"]["y"].mean(["chain", "draw"]), posterior.predict()["mean"], rtol=0.04
    )


@pytest.mark.parametrize(
    "model",
    [
        blm.glm("y ~ x + (1 + x | g)", grouped()),
        blm.glm("y ~ x", simulated("gamma")[0], family="gamma", freq_weights="n"),
    ],
    ids=["groups", "gamma"],
)
def test_log_prior_plus_log_likelihood_is_pymcs_log_density(model):
    posterior = model.fit(seed=0)
    tree = posterior.to_arviz(draws=8)
    total = sum(tree["log_prior"].data_vars.values()) + tree["log_likelihood"]["y"].sum("row")
    values = free_values(model._declaration, posterior.draws(8).to_numpy())[0]
    np.testing.assert_allclose(total.to_numpy().ravel(), Density(model.to_pymc())(values))
