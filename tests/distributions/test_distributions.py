import pickle

import numpy as np
import pytest
from scipy import integrate

import bayeslm as blm
from bayeslm.distributions import PRIORS, RootInverseGamma, Truncated, Univariate
from tests.helpers import regression

VALUES = {"mu": 0.3, "sigma": 1.7, "nu": 4.5, "alpha": 2.5, "beta": 1.4, "b": 0.8, "lam": 0.6}
UNIVARIATE = [
    kind(**{name: VALUES[name] for name in kind.__dataclass_fields__ if name in kind.__match_args__})
    for kind in PRIORS.values()
    if issubclass(kind, Univariate)
]
X = np.array([0.05, 0.4, 0.9])


@pytest.mark.parametrize("prior", [*UNIVARIATE, RootInverseGamma(2, 3), Truncated(blm.Normal(0.5, 1))], ids=repr)
def test_density_and_score(prior):
    np.testing.assert_allclose(
        prior.score(X), (prior.logpdf(X + 1e-7) - prior.logpdf(X - 1e-7)) / 2e-7, rtol=1e-6, atol=1e-7
    )
    assert pickle.loads(pickle.dumps(prior)) == prior
    if prior.proper:
        np.testing.assert_allclose(prior.logpdf(X), prior.frozen().logpdf(X), rtol=1e-12)
        mass = integrate.quad(lambda x: np.exp(prior.logpdf(np.float64(x))), prior.support.low, prior.support.high)[0]
        assert mass == pytest.approx(1, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("prior", UNIVARIATE, ids=repr)
def test_every_prior_works_on_a_coefficient_and_on_sigma_on_both_routes(prior):
    A, y = regression()
    y = y - A[:, 1] * (np.linalg.lstsq(A, y)[0][1] - 0.5)
    for keywords in ({"priors": {"x1": prior}}, {"sigma": prior}):
        if keywords == {"priors": {"x1": blm.Jeffreys()}}:  # the likelihood does not vanish at zero
            with pytest.raises(blm.ModelError, match="improper"):
                blm.linear_model(A, y, **keywords).fit()
            continue
        assert blm.validate(blm.linear_model(A, y, **keywords), mcmc=False, seed=0).verdict == "agree"


@pytest.mark.parametrize(
    "make", [lambda: blm.Normal(0, 0), lambda: blm.Gamma(-1, 1), lambda: blm.Normal("a"), lambda: blm.Normal(np.nan)]
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(blm.ModelError, match="must be"):
        make()


def test_priors_are_frozen_and_keep_their_own_copy():
    sds = np.array([1.0, 2.0])
    prior = blm.Normal(0, sds)
    sds[0] = 9
    assert prior == blm.Normal(0, [1, 2])
    with pytest.raises(AttributeError):
        prior.mu = 1


@pytest.mark.parametrize("size", [2, 4])
def test_lkj_draws_have_the_known_variance(size):
    draws = blm.LKJ(1.5).sample(np.random.default_rng(0), 40_000, size * (size - 1) // 2)
    np.testing.assert_allclose(draws.var(axis=0), 1 / (2 * 1.5 + size - 1), rtol=0.03)
