"""Near misses: each differs a little from a model that can be solved, and must be refused by name."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeslm as blm
from bayeslm.solver import pairs, precision
from tests.solver.textbook import EFFECTS, ERRORS, GROUP, X, Y, build

pytestmark = pytest.mark.slow
QUADRATIC = np.vander(X, 3)


def regression(bend=lambda mean: mean, prior=pm.Normal, **keywords):
    pm.Normal("y", bend(QUADRATIC @ prior("b", shape=3, **keywords)), 1, observed=Y)


def bound_on_a_sum():
    pm.Potential("bound", pt.switch(pm.Normal("b", shape=3).sum() > 40, -np.inf, 0))


def three_scales():
    a, b = (pm.Normal(name, 0, pm.HalfNormal(f"sd_{name}"), shape=3) for name in "ab")
    pm.Normal("y", a[GROUP] + b[GROUP] * X, pm.HalfNormal("sigma"), observed=Y)


def leaking_rates():
    rate = pm.Gamma("rate", 2, 1, shape=3)
    pm.Poisson("y", rate + 1e-5 * rate.sum(), observed=[1, 2, 3])


def capped_rates():
    rate = pm.Gamma("rate", 2, 1, shape=3)
    pm.Potential("cap", pt.switch(rate.sum() > 30, -np.inf, 0))
    pm.Poisson("y", rate, observed=[1, 2, 3])


def product_of_vectors():
    pm.Normal("y", pm.Normal("u", shape=(3, 1)) * pm.Normal("v", shape=4), observed=Y.reshape(3, 4))


def latent_labels():
    pm.Normal("y", pm.Normal("mu", shape=2)[pm.Bernoulli("label", 0.5, shape=12)], observed=Y)


def unknown_covariance():
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", np.zeros(2), chol=chol, observed=Y.reshape(6, 2))


OUT_OF_RANGE = {
    "a trace of a cube": (lambda: regression(lambda mean: mean + 1e-12 * mean**3), "not quadratic in 'b'"),
    "a distant clip": (lambda: regression(lambda mean: pt.clip(mean, -1e6, 1e6)), "not quadratic in 'b'"),
    "nearly Normal priors": (lambda: regression(prior=pm.StudentT, nu=1e7), "not quadratic in 'b'"),
    "a distant truncation": (lambda: regression(prior=pm.TruncatedNormal, mu=0, sigma=1, lower=-50), "form in 'b'"),
    "logistic": (lambda: pm.Bernoulli("y", logit_p=QUADRATIC @ pm.Normal("b", shape=3), observed=Y > 2), "in 'b'"),
    "a bound on a sum": (bound_on_a_sum, "not quadratic in 'b'"),
    "three scales": (three_scales, "no conjugate form in 'sd_a', 'sd_b', 'sigma'"),
    "leaking rates": (leaking_rates, "'rate'"),
    "capped rates": (capped_rates, "'rate'"),
    "a product": (product_of_vectors, "not quadratic in 'u', 'v'"),
    "latent labels": (latent_labels, "'label'"),
    "a covariance": (unknown_covariance, "'chol'"),
}


@pytest.mark.parametrize(("declare", "message"), OUT_OF_RANGE.values(), ids=OUT_OF_RANGE)
def test_a_near_miss_is_refused(declare, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(blm.ModelError, match=f"no exact answer.*{message}.*pm.sample"):
        blm.solve(model)


def log_uniform_scale():
    """The density of log tau levels off, far below its peak, as tau goes to zero."""
    theta = pm.Normal("theta", pm.Flat("mu"), pt.exp(pm.Flat("log_tau")), shape=8)
    pm.Normal("y", theta, ERRORS / 10, observed=EFFECTS)


def haldane():
    p = pm.Uniform("p")
    pm.Potential("prior", -pt.log(p) - pt.log1p(-p))
    pm.Binomial("y", 5, p, observed=5)


IMPROPER = {
    "no data": (lambda: pm.HalfFlat("s"), "'s'"),
    "dependent columns": (
        lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b", shape=3)[GROUP] + pm.Normal("c") * X, observed=Y),
        "pin down 'a', 'b'\\.",
    ),
    "two readings": (lambda: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("s"), observed=[1, 2]), "along 's'"),
    "separation": (lambda: pm.Bernoulli("y", logit_p=pm.Flat("b") * X, observed=X > 0), "along 'b'"),
    "a log-uniform scale": (log_uniform_scale, "along 'log_tau'"),
    "Haldane's prior": (haldane, "along 'p'"),
}


@pytest.mark.parametrize(("declare", "message"), IMPROPER.values(), ids=IMPROPER)
def test_an_improper_posterior_is_refused(declare, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(blm.ModelError, match=f"improper.*{message}"):
        blm.solve(model)


def long_hierarchy():
    pm.Normal("x", pm.Normal("mu"), shape=6000)


def costly_kernel():
    x = np.linspace(0, 1, 600)[:, None]
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, ls=pm.HalfNormal("length")))
    process.marginal_likelihood("y", x, np.sin(x[:, 0]), sigma=pm.HalfNormal("sigma"))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: pm.Normal("y", observed=1.0), "no unknowns"),
        (lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=-1), "zero at every value of 'rate'"),
        (lambda: pm.CustomDist("x", random=lambda rng, size: rng.normal(size=size)), "no log density"),
        (long_hierarchy, "6,001 Gaussian unknowns"),
        (costly_kernel, "'length', 'sigma' would take about"),
    ],
)
def test_bad_input_gets_a_way_out(declare, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(blm.ModelError, match=message):
        blm.solve(model)


def test_only_a_pymc_model_is_taken():
    with pytest.raises(blm.ModelError, match="got Model.*fit"):
        blm.solve(blm.beta_bernoulli([1, 0]))


def test_a_wrong_rule_is_never_returned(monkeypatch):
    right = pairs.DirichletPair._parameters
    monkeypatch.setattr(pairs.DirichletPair, "_parameters", lambda *line: (right(*line)[0] * 1.0001,))
    with pytest.raises(blm.ModelError, match="no exact answer"):
        blm.solve(build("dirichlet_multinomial")[0])


def test_a_wrong_precision_is_never_returned(monkeypatch):
    right = precision.Root.of
    monkeypatch.setattr(precision.Root, "of", lambda band, border: right(band * 1.00001, border))
    with pytest.raises(blm.ModelError, match="no exact answer.*'level'"):
        blm.solve(build("random_walk")[0])


def test_a_fault_in_the_evaluation_of_the_graph_is_caught_by_pymcs_own(monkeypatch):
    from bayeslm.ppl import kernels

    monkeypatch.setitem(kernels.UFUNCS, "Softplus", lambda x: 1.0001 * np.logaddexp(0, x))
    with pytest.raises(blm.ModelError, match="against PyMC's own log density"):
        blm.solve(build("bioassay")[0])
