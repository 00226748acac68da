import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import bayeslm as blm
from tests.helpers import assert_same_posterior, regression


def covariance(size, seed):
    root = np.random.default_rng(seed).normal(size=(size, size + 3))
    return root @ root.T / size


@pytest.mark.parametrize(("n", "p"), [(12, 3), (3, 7)])
def test_full_covariances_against_conditioning_a_joint_normal(n, p):
    (A, y), m, S, V = regression(n, p), np.linspace(-1, 1, p), covariance(p, 1), covariance(n, 2)
    posterior = blm.linear_model(A, y, prior=blm.MvNormal(m, S), noise_cov=V).fit()
    gain = S @ A.T @ np.linalg.inv(A @ S @ A.T + V)
    np.testing.assert_allclose(posterior.mean, m + gain @ (y - A @ m))
    np.testing.assert_allclose(posterior.cov, S - gain @ A @ S)
    assert posterior.log_evidence == pytest.approx(stats.multivariate_normal(A @ m, A @ S @ A.T + V).logpdf(y))


def test_one_row_and_two_columns():
    posterior = blm.linear_model([[1, 1]], [3], prior=blm.Normal(0, 1), sigma=1).fit()
    np.testing.assert_allclose(posterior.mean, [1, 1])
    np.testing.assert_allclose(posterior.cov, np.array([[2, -1], [-1, 2]]) / 3)


def test_normal_inverse_gamma_gives_student_t():
    (A, y), S = regression(), covariance(3, 1)
    posterior = blm.linear_model(A, y, prior=blm.NormalInverseGamma(0.5, S, 3, 2)).fit()
    marginal = stats.multivariate_t(A @ np.full(3, 0.5), 2 / 3 * (np.eye(30) + A @ S @ A.T), df=6)
    assert posterior.log_evidence == pytest.approx(marginal.logpdf(y))
    assert posterior.marginal("x1").args[0] == 36
    for name in ("x1", "sigma"):
        oracle = posterior.marginal(name)
        np.testing.assert_allclose(
            [posterior.mean[name], posterior.sd[name], posterior.quantile(0.1)[name]],
            [oracle.mean(), oracle.std(), oracle.ppf(0.1)],
        )


def test_a_far_origin_does_not_cancel():
    near, far = (
        blm.normal_location(shift + np.array([-1.0, 0, 1]), prior=blm.NormalInverseGamma(shift, 1, 1, 1)).fit()
        for shift in (0, 1e9)
    )
    assert far.mean["sigma"] == pytest.approx(near.mean["sigma"], rel=1e-12)
    assert far.log_evidence == pytest.approx(near.log_evidence, rel=1e-12)


def test_zellner_shrinks_slopes_and_gives_the_known_bayes_factor():
    A, y = regression()
    full, null = (blm.linear_model(X, y, prior=blm.GPrior(30)).fit() for X in (A, A[:, :1]))
    classical = sm.OLS(y, A).fit()
    np.testing.assert_allclose(full.mean.iloc[1:3], classical.params[1:] * 30 / 31)
    table = blm.compare({"full": full, "null": null})["log_bayes_factor"]
    assert table["full"] - table["null"] == pytest.approx(
        27 / 2 * np.log(31) - 29 / 2 * np.log(1 + 30 * (1 - classical.rsquared))
    )
    with pytest.raises(blm.ModelError, match="proper"):
        _ = full.log_evidence


def test_flat_and_jeffreys_give_the_classical_intervals():
    (A, y), w = regression(), np.linspace(0.5, 3, 30)
    posterior = blm.linear_model(A, y, prior=blm.Flat(), sigma=blm.Jeffreys(), var_weights=w).fit()
    classical = sm.WLS(y, A, w).fit()
    np.testing.assert_allclose(posterior.summary()[["lower", "upper"]].iloc[:3], classical.conf_int(0.1))
    forecast = classical.get_prediction(A[:4], weights=w[:4]).summary_frame(0.1)
    ours = posterior.predict(A[:4], var_weights=w[:4])
    np.testing.assert_allclose(
        ours[["mean", "mean_lower", "mean_upper", "lower", "upper"]], forecast.drop(columns="mean_se")
    )


def test_full_conditionals_are_not_marginals_and_their_fixed_point_is_the_map():
    A, y = regression()
    A[:, 2] = A[:, 1] + 0.05 * A[:, 2]
    A[:5, 1] = 0
    model = blm.linear_model(A, y, prior=blm.Normal(0, 3), sigma=0.7)
    posterior, precision = model.fit(), A.T @ A / 0.49 + np.eye(3) / 9
    for j, name in enumerate(model.names):
        conditional = model.full_conditional(name, posterior.mode)
        assert (conditional.mean(), conditional.var()) == pytest.approx((posterior.mode[name], 1 / precision[j, j]))
    assert model.full_conditional("x1", posterior.mode).std() < posterior.sd["x1"] / 2
    without = blm.linear_model(A[5:], y[5:], prior=blm.Normal(0, 3), sigma=0.7)
    assert without.full_conditional("x1", posterior.mode).args == pytest.approx(
        model.full_conditional("x1", posterior.mode).args
    )


def test_the_mode_is_right_where_updating_all_coordinates_at_once_diverges():
    A = 0.95 * np.ones((3, 3)) + 0.05 * np.eye(3)
    precision = A.T @ A + np.eye(3) / 100
    assert np.abs(np.linalg.eigvals(np.eye(3) - precision / precision.diagonal())).max() > 1
    mode = blm.linear_model(A, [1, 2, 3], prior=blm.Normal(0, 10), sigma=1).fit().mode
    np.testing.assert_allclose(precision @ mode, A.T @ [1, 2, 3])


@pytest.mark.parametrize(
    "keywords", [{"sigma": 0.7}, {"sigma": blm.HalfCauchy(1)}, {"prior": blm.NormalInverseGamma(0, np.eye(3), 2, 1)}]
)
def test_gibbs_sampling_reproduces_the_joint_posterior(keywords):
    model = blm.linear_model(*regression(), **keywords)
    blm.testing.assert_agrees(model, samples=model.gibbs(draws=2000, seed=0))


@pytest.mark.parametrize("prior", [blm.Jeffreys(), blm.HalfFlat()])
def test_an_improper_posterior_is_refused(prior):
    with pytest.raises(blm.ModelError, match="improper.*too few"):
        blm.normal_location([1.0], prior=blm.Flat(), sigma=prior).fit()
    with pytest.raises(blm.ModelError, match="improper.*exactly"):
        blm.normal_location([0.1] * 5, prior=blm.Flat(), sigma=prior).fit()


def test_quadrature_equals_the_closed_form_where_both_apply():
    model = blm.linear_model(*regression(8), prior=blm.Flat(), sigma=blm.Jeffreys())
    closed, numeric = model.fit(), model.fit(method="quadrature")
    assert (closed.method, numeric.method) == ("conjugate", "quadrature")
    assert_same_posterior(numeric, closed, 1e-10)
    np.testing.assert_allclose(numeric.quantile([0.001, 0.4, 0.999]), closed.quantile([0.001, 0.4, 0.999]), rtol=1e-8)
    np.testing.assert_allclose(numeric.mode, closed.mode, rtol=1e-6)
    np.testing.assert_allclose(numeric.cov, closed.cov, atol=1e-10)


@pytest.mark.parametrize("n", [8, 60, 3000])
def test_quadrature_predicts_as_the_closed_form_does(n):
    A, y = regression(n)
    model = blm.linear_model(A, y, prior=blm.Flat(), sigma=blm.Jeffreys())
    closed, numeric = model.fit(), model.fit(method="quadrature")
    np.testing.assert_allclose(numeric.predict(A[:5]), closed.predict(A[:5]), rtol=1e-9)
    np.testing.assert_allclose(
        numeric.log_predictive(A[:5], y[:5] + 3), closed.log_predictive(A[:5], y[:5] + 3), rtol=1e-8
    )
