"""The Normal location model: its formulas, and the slips that circulate about them."""

import numpy as np
import pytest
from scipy import stats

import bayeslm as blm

Y, GAIN, SIGMA = np.array([1.0, 4.0, -2.0, 0.5]), np.array([1.0, 2.0, 0.0, -1.0]), np.array([1.0, 2.0, 0.5, 1.5])
MODEL = blm.normal_location(Y, gain=GAIN, sigma=SIGMA, prior=blm.Normal(1, 3))
PRECISION = 1 / 9 + np.sum(GAIN**2 / SIGMA**2)


def test_posterior_and_evidence_with_a_gain_of_zero():
    posterior = MODEL.fit()
    assert (posterior.method, posterior.exact) == ("conjugate", True)
    assert posterior.mean["mu"] == pytest.approx((1 / 9 + np.sum(GAIN * Y / SIGMA**2)) / PRECISION)
    assert posterior.mode["mu"] == posterior.mean["mu"]
    assert posterior.sd["mu"] == pytest.approx(PRECISION**-0.5)
    assert posterior.log_evidence == pytest.approx(
        stats.multivariate_normal(GAIN, 9 * np.outer(GAIN, GAIN) + np.diag(SIGMA**2)).logpdf(Y)
    )


def test_the_variance_is_half_the_harmonic_mean():
    assert blm.normal_location([0.0], sigma=1, prior=blm.Normal(0, 2)).fit().cov.iloc[0, 0] == pytest.approx(0.8)


def test_the_prior_counts_as_one_more_reading():
    weights = MODEL.weights()
    readings = np.divide(Y, GAIN, out=np.zeros(4), where=GAIN != 0)
    assert weights.sum() == pytest.approx(1)
    assert weights @ np.append(1, readings) == pytest.approx(MODEL.fit().mean["mu"])


def test_the_error_is_known_before_the_data_and_is_v_over_n_only_if_flat():
    assert MODEL.expected_error().iloc[0, 0] == pytest.approx(1 / PRECISION)
    assert blm.planned_mse(5, sigma=2, prior=blm.Normal(0, 1)) == pytest.approx(1 / (1 + 5 / 4))
    assert blm.planned_mse(5, sigma=2, prior=blm.Flat()) == pytest.approx(4 / 5)


def test_prior_predictive_moments():
    mean, cov = MODEL.prior_moments()
    np.testing.assert_allclose(mean, GAIN)
    np.testing.assert_allclose(cov, 9 * np.outer(GAIN, GAIN) + np.diag(SIGMA**2))


def test_the_next_reading():
    posterior = MODEL.fit()
    row = posterior.predict(gain=2, sigma=1).iloc[0]
    oracle = stats.norm(2 * posterior.mean["mu"], np.sqrt(4 / PRECISION + 1))
    np.testing.assert_allclose(
        row[["mean", "sd", "lower", "upper"]], [oracle.mean(), oracle.std(), *oracle.interval(0.9)]
    )
    with pytest.raises(blm.DataError, match="gain="):
        posterior.predict(sigma=1)
