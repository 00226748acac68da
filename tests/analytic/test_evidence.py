"""The evidence keeps its digits under priors of any strength. mpmath has enough to take the plain ratio."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import bayeslm as blm

pytestmark = pytest.mark.parametrize("strength", [1e-8, 0.7, 14.9, 40.0, 1e4, 1e9, 1e13, 1e18, 1e100])


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(150):
        yield


def log_beta(*parameters):
    return sum(map(mpmath.loggamma, parameters)) - mpmath.loggamma(sum(parameters))


def log_gamma_ratio(shape, rate, events, time):
    shape, rate = mpmath.mpf(shape), mpmath.mpf(rate)
    after = mpmath.loggamma(shape + events) - (shape + events) * mpmath.log(rate + time)
    return after - mpmath.loggamma(shape) + shape * mpmath.log(rate)


def assert_evidence(declare, y, truth):
    """Of all rows, and of the last given the others, which is also its leave-one-out density."""
    whole, last = declare(y).fit(), float(truth(y) - truth(y[:-1]))
    assert whole.log_evidence == pytest.approx(float(truth(y)), rel=1e-12)
    assert declare(y[:-1]).fit().log_predictive(y[-1:]).iloc[0] == pytest.approx(last, rel=1e-11)
    assert whole.loo().elpd_i.values[-1] == pytest.approx(last, rel=1e-11)


def test_beta_binomial(strength):
    a, b = mpmath.mpf(2 * strength), mpmath.mpf(3 * strength)

    def truth(y):
        ways = sum(mpmath.log(mpmath.binomial(9, k)) for k in y)
        return ways + log_beta(a + sum(y), b + 9 * len(y) - sum(y)) - log_beta(a, b)

    assert_evidence(lambda y: blm.beta_bernoulli(y, trials=9, prior=blm.Beta(float(a), float(b))), [3, 0, 7], truth)


def test_gamma_poisson(strength):
    def truth(y):
        constant = sum(k * mpmath.log(1.5) - mpmath.loggamma(k + 1) for k in y)
        return constant + log_gamma_ratio(2 * strength, strength, sum(y), 1.5 * len(y))

    prior = blm.Gamma(2 * strength, strength)
    assert_evidence(lambda y: blm.gamma_poisson(y, exposure=1.5, prior=prior), [1, 0, 6], truth)


def test_gamma_exponential(strength):
    assert_evidence(
        lambda y: blm.gamma_exponential(y, prior=blm.Gamma(2 * strength, strength)),
        [0.5, 2.25, 1.0],
        lambda y: log_gamma_ratio(2 * strength, strength, len(y), sum(y)),
    )


def test_dirichlet(strength):
    a = [mpmath.mpf(k * strength) for k in (1, 2, 4)]
    assert_evidence(
        lambda y: blm.dirichlet_categorical(y, prior=blm.Dirichlet(np.array(a, dtype=float))),
        [0, 1, 2, 2, 1],
        lambda y: log_beta(*(a[k] + y.count(k) for k in range(3))) - log_beta(*a),
    )


@pytest.mark.parametrize("tight", [False, True])
def test_normal_inverse_gamma(strength, tight):
    A, y, mean = np.array([[1, 0.5], [1, 2], [1, -1]]), np.array([1.0, 3.5, -0.25]), np.array([0.5, 1.0])
    cov = np.array([[2, 0.5], [0.5, 1]]) / (strength if tight else 1)
    design, residual = mpmath.matrix(A), mpmath.matrix(y - A @ mean)
    marginal = design * mpmath.matrix(cov) * design.T + mpmath.eye(3)
    squares = (residual.T * mpmath.lu_solve(marginal, residual))[0]
    truth = (
        log_gamma_ratio(strength, 2 * strength, 1.5, squares / 2) - mpmath.log(mpmath.det(2 * mpmath.pi * marginal)) / 2
    )
    posterior = blm.linear_model(A, y, prior=blm.NormalInverseGamma(mean, cov, strength, 2 * strength)).fit()
    assert posterior.log_evidence == pytest.approx(float(truth), rel=1e-12)


def test_counts_are_predicted_as_under_the_value_that_a_strong_prior_fixes(strength):
    strength *= 1e17
    for posterior, limit in (
        (blm.gamma_poisson([3], prior=blm.Gamma(4 * strength, strength)).fit(), stats.poisson(4)),
        (blm.beta_bernoulli([3], trials=30, prior=blm.Beta(strength, 3 * strength)).fit(), stats.binom(30, 0.25)),
    ):
        expected = [limit.std(), *limit.interval(0.9)]
        np.testing.assert_allclose(posterior.predict()[["sd", "lower", "upper"]].iloc[0], expected, rtol=1e-7)
