"""Verdicts with a PyMC model at hand."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslm as blm
from bayeslm.declaration import Fixed
from bayeslm.families.gaussian import GaussianResponse
from bayeslm.links.probability import Logit, Probit
from bayeslm.sampling.regression import Regression
from tests.helpers import regression, simulated

pytestmark = pytest.mark.slow
SD = 3**-0.5


@pytest.fixture(scope="module")
def location():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[1.0, 3.0])
    return model


def alone(model, **claim):
    return blm.validate(model, claim=claim, mcmc=False, seed=0)


def test_the_identity_gives_the_evidence_and_catches_small_slips(location):
    report = alone(location, mu=stats.norm(4 / 3, SD))
    assert (report.verdict, report.idata) == ("agree", None)
    assert report.log_evidence == pytest.approx(-4.720517)
    assert alone(location, mu=stats.norm(4 / 3, SD * 1.001**0.5)).verdict == "disagree"
    assert alone(location, mu=stats.norm(4 / 3 + 1e-4 * SD, SD)).verdict == "disagree"


@pytest.mark.parametrize("claim", [stats.halfnorm(4 / 3, SD), stats.truncnorm(-6, np.inf, 4 / 3, SD)])
def test_too_small_a_support_is_caught(location, claim):
    assert "support is too small" in alone(location, mu=claim).reasons[0]


def test_transformed_variables():
    with pm.Model() as rate:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[500, 498])
    with pm.Model() as coin:
        pm.Binomial("y", 10, pm.Beta("p", 0.5, 0.5), observed=0)
    with pm.Model() as die:
        pm.Multinomial("y", 6, pm.Dirichlet("p", np.ones(3)), observed=[1, 2, 3])
    with pm.Model() as count:
        pm.Binomial("y", pm.Poisson("n", 6), 0.5, observed=2)
    for model, name, right, wrong in [
        (rate, "rate", stats.gamma(1000, scale=1 / 3), stats.gamma(1001, scale=1 / 3)),
        (coin, "p", stats.beta(0.5, 10.5), stats.norm(0.05, 0.06)),
        (die, "p", stats.dirichlet([2, 3, 4]), stats.dirichlet([2, 3, 4.01])),
        (count, "n", stats.poisson(3, loc=2), stats.poisson(5)),
    ]:
        assert (alone(model, **{name: right}).verdict, alone(model, **{name: wrong}).verdict) == ("agree", "disagree")
    assert alone(die, p=stats.beta([2, 3, 4], [7, 6, 5])).verdict == "inconclusive"  # right, but only marginals
    assert alone(rate, rate=blm.Moments(mode=999 / 3)).verdict == "agree"
    assert alone(rate, rate=blm.Moments(mode=1000 / 3)).verdict == "disagree"  # the mode with the log's Jacobian
    assert alone(die, p=blm.Moments(mode=np.array([1, 2, 3]) / 6)).verdict == "agree"
    assert alone(die, p=blm.Moments(mode=np.array([2, 3, 4]) / 9)).verdict == "disagree"


def test_a_vector_of_marginals_claims_no_independence():
    with pm.Model() as dependent:
        pm.Normal("y", pm.Normal("b", shape=2).sum(), observed=3)
    with pm.Model() as independent:
        pm.Normal("y", pm.Normal("b", shape=2), observed=[2, 4])
    assert alone(dependent, b=stats.norm([1, 1], np.sqrt(2 / 3))).verdict == "inconclusive"
    assert alone(dependent, b=stats.multivariate_normal([1, 1], np.array([[2, -1], [-1, 2]]) / 3)).verdict == "agree"
    assert alone(independent, b=stats.norm([1, 2], np.sqrt(0.5))).verdict == "agree"
    assert alone(independent, b=stats.norm([1, 2], 0.7)).verdict == "disagree"
    with pytest.raises(blm.ModelError, match="covers all free variables"):
        alone(independent, **{"b[0]": stats.norm()})


def test_sampling_and_a_failed_identity_whatever_the_run(location):
    report = blm.validate(location, claim={"mu": blm.Moments(mean=4 / 3, sd=SD, mode=4 / 3)}, seed=0)
    assert (report.verdict, set(report.table["statistic"])) == ("agree", {"mean", "sd", "mode"})
    assert (
        blm.validate(location, claim={"mu": stats.norm(4 / 3, SD * 1.001)}, samples={"mu": np.zeros((4, 100))}).verdict
        == "disagree"
    )


def test_laplace_is_shown_to_be_off():
    model = blm.glm("y ~ x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, family="bernoulli")
    report = blm.validate(model, claim=model.fit(method="laplace", seed=0), seed=0)
    assert report.verdict == "disagree"
    assert report.table.set_index(["parameter", "statistic"])["error_sd"]["x", "mean"] > 0.3
    close = logistic().fit(method="laplace", seed=0)
    assert [blm.validate(close, allow=allow, seed=0).verdict for allow in (0, 0.1)] == ["disagree", "agree"]


def drop_the_prior(monkeypatch):
    whole = Fixed.normal.func
    monkeypatch.setattr(
        Fixed, "normal", property(lambda self: whole(replace(self, own=(blm.Normal(0, 1e3),) * len(self.own))))
    )


def linear():
    return blm.linear_model(*regression(), sigma=2.0, prior=blm.Normal(0, 1))


def logistic():
    return blm.glm("y ~ x", simulated("bernoulli")[0], family="bernoulli", priors={"beta": blm.Normal(0, 1)})


BUGS = {
    "numpy: variance for sd": (
        linear,
        lambda m: m.setattr("bayeslm.declaration.Rows.precision", property(lambda self: self.option("sigma") ** -4)),
    ),
    "pymc: variance for sd": (
        linear,
        lambda m: m.setattr(
            GaussianResponse, "pymc", lambda self, pm, pt, s, sigma: (pm.Normal, {"mu": s, "sigma": sigma**2})
        ),
    ),
    "numpy: dropped prior": (linear, drop_the_prior),
    "numpy: dropped prior, sampled": (logistic, drop_the_prior),
    "pymc: dropped prior": (logistic, lambda m: m.setattr(blm.Normal, "pymc", lambda self, pm, pt: (pm.Flat, {}))),
    "numpy: wrong link": (logistic, lambda m: m.setattr(Logit, "stable", Probit.stable)),
    "pymc: wrong link": (logistic, lambda m: m.setattr(Logit, "pymc_stable", Probit.pymc_stable)),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_planted_in_either_route_is_caught(bug, monkeypatch):
    declare, plant = BUGS[bug]
    assert blm.validate(declare(), mcmc=False, seed=0).verdict == "agree"
    plant(monkeypatch)
    assert blm.validate(declare(), mcmc=False, seed=0).verdict == "disagree"


def test_a_bug_in_the_sampler_alone_is_caught_by_the_draws(monkeypatch):
    right = Regression.log_density
    with monkeypatch.context() as patched:  # as if the sampler had misused a right density
        patched.setattr(Regression, "log_density", lambda self, u: 0.7 * right(self, u))
        posterior = logistic().fit(seed=0)
    report = blm.validate(posterior, seed=0)
    assert (report.identity.passed, report.verdict) == (True, "disagree")


def test_a_posterior_against_a_wall_gets_a_healthy_run():
    rows = {"x": range(5), "y": [0, 0, 3, 2, 7]}
    blm.testing.assert_agrees(
        blm.glm("y ~ x", rows, family="poisson", link="identity", priors={"beta": blm.Normal(0, 5)})
    )
