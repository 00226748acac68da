"""`solve` reads a builder's PyMC model as it would anyone's, and must find what `fit()` derives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslm as blm

pytestmark = pytest.mark.slow


def linear(prior, **keywords):
    def build(rng, n, a, b):
        X = rng.normal(size=(n + 4, 2)) * [1, b]
        return blm.linear_model(X, X @ [a, 1] + rng.normal(size=n + 4), priors=prior(a, b), **keywords)

    return build


def formula(priors):
    def build(rng, n, a, b):
        rows = {"x": rng.normal(a, b, n + 6), "y": rng.normal(b, a, n + 6)}
        return blm.glm("y ~ x", rows, priors=priors(a, b))

    return build


BUILDERS = {
    "beta_bernoulli": lambda rng, n, a, b: blm.beta_bernoulli(rng.integers(2, size=n), prior=blm.Beta(a, b)),
    "beta_binomial": lambda rng, n, a, b: blm.beta_bernoulli(rng.integers(8, size=n), trials=7, prior=blm.Beta(a, b)),
    "gamma_poisson": lambda rng, n, a, b: blm.gamma_poisson(
        rng.poisson(3, n), exposure=rng.uniform(0.5, 2, n), prior=blm.Gamma(a, b)
    ),
    "gamma_exponential": lambda rng, n, a, b: blm.gamma_exponential(rng.exponential(b, n), prior=blm.Gamma(a, b)),
    "dirichlet_categorical": lambda rng, n, a, b: blm.dirichlet_categorical(
        [0, 1, 2, *rng.integers(3, size=n)], prior=blm.Dirichlet([a, b, 1])
    ),
    "normal_location": lambda rng, n, a, b: blm.normal_location(rng.normal(size=n), sigma=a, prior=blm.Normal(1, b)),
    "known noise": linear(lambda a, b: {"beta": blm.Normal(a, b)}, sigma=2.0),
    "Normal-inverse-gamma": linear(lambda a, b: {"beta": blm.NormalInverseGamma([0, 1], a * np.eye(2), 2, b)}),
    "any prior on sigma": linear(lambda a, b: {"beta": blm.Normal(0, a), "sigma": blm.HalfCauchy(b)}),
    "g-prior": formula(lambda a, b: {"beta": blm.GPrior(10 * a)}),
    "default priors": formula(lambda a, b: None),
}


@pytest.mark.parametrize("builder", BUILDERS.values(), ids=BUILDERS)
@settings(max_examples=4)
@given(st.integers(0, 2**32), st.integers(2, 30), st.floats(0.3, 20), st.floats(0.3, 20))
def test_solve_equals_fit(builder, seed, n, a, b):
    model = builder(np.random.default_rng(seed), n, a, b)
    fit, solution = model.fit(), blm.solve(model.to_pymc())
    assert fit.exact
    # PyMC has sigma first, and calls a coefficient beta[x].
    order = sorted(solution.mean.index, key=lambda name: name == "sigma")
    difference = solution.summary().loc[order].to_numpy() - fit.summary().to_numpy()
    assert np.abs(difference / fit.sd.to_numpy()[:, None]).max() < 1e-6
    assert solution.mode[order].to_numpy() == pytest.approx(fit.mode.to_numpy(), abs=1e-5 * fit.sd.max(), nan_ok=True)
    assert solution.log_evidence == pytest.approx(fit._result.log_evidence[0], abs=1e-6)
