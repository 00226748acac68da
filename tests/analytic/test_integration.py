import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayeslm.analytic.integration import Axis, Failure, Quadrature, QuadratureError, centred

REAL, POSITIVE = Axis(-np.inf, np.inf, 0.0), Axis(0.0, np.inf, 1.0)
LEVELS = np.array([0.001, 0.3, 0.9])


def integrated(log_density, *axes, step=0.2):
    return Quadrature.of(log_density, centred(log_density, axes, step), step)


@given(st.floats(-1e4, 1e4), st.floats(-3, 6), st.floats(0.5, 50))
def test_a_student_t_anywhere_and_of_any_width(centre, log_scale, df):
    truth = stats.t(df, centre, 10**log_scale)
    found = integrated(lambda x: truth.logpdf(x[:, 0]) + 3, REAL)
    assert found.log_total == pytest.approx(3, abs=1e-7)
    assert truth.cdf(found.ppf(LEVELS)) == pytest.approx(LEVELS, abs=1e-7)


@given(st.floats(-2, 4), st.floats(-12, 12))
def test_a_gamma_with_mass_below_the_smallest_number(log_shape, log_scale):
    truth = stats.gamma(10**log_shape, scale=10**log_scale)
    found = integrated(lambda x: truth.logpdf(x[:, 0]), POSITIVE)
    assert found.log_total == pytest.approx(0, abs=1e-7)
    assert found.mean(found.points / truth.mean()) == pytest.approx(1, abs=1e-7)
    assert truth.cdf(found.ppf(LEVELS[1:])) == pytest.approx(LEVELS[1:], abs=1e-7)


@settings(max_examples=10)
@given(st.floats(-0.99999, 0.99999), st.floats(-50, 50))
def test_a_ridge(correlation, centre):
    cov = np.array([[1, 3 * correlation], [3 * correlation, 9]])
    found = integrated(lambda x: np.atleast_1d(stats.multivariate_normal([centre, 1], cov).logpdf(x)), REAL, REAL)
    assert found.log_total == pytest.approx(0, abs=1e-7)
    assert found.mean((found.points - [centre, 1]).prod(axis=1, keepdims=True)) == pytest.approx(cov[0, 1], abs=1e-6)


@pytest.mark.parametrize("sd", [1, 0.002])
def test_the_second_unknown_is_drawn_given_the_first_however_narrow_the_ridge(sd):
    found = integrated(lambda x: -(x[:, 0] ** 2 + ((x[:, 1] - x[:, 0] ** 2) / sd) ** 2) / 2, REAL, REAL)
    first, second = found.draw(2000, np.random.default_rng(0)).T
    assert stats.kstest(first, "norm").pvalue > 1e-4
    assert stats.kstest((second - first**2) / sd, "norm").pvalue > 1e-4


def test_narrow_modes_far_apart():
    modes = stats.norm([[-300], [2], [40]], 0.01)
    found = integrated(lambda x: np.logaddexp.reduce(modes.logpdf(x[:, 0])), REAL)
    assert found.cdf_and_pdf(np.array([-100.0, 10.0]))[0] == pytest.approx([1 / 3, 2 / 3], abs=1e-7)


def test_a_triangle_is_found_from_outside():
    found = integrated(lambda x: np.where((x[:, 0] > 3) & (x[:, 1] > x[:, 0]) & (x[:, 1] < 5), 0, -np.inf), REAL, REAL)
    assert found.log_total == pytest.approx(np.log(2), abs=1e-7)
    assert found.mean(found.points) == pytest.approx([11 / 3, 13 / 3], abs=1e-6)


def test_counts_without_a_bound():
    truth = stats.nbinom(3, 0.002)
    found = integrated(lambda x: truth.logpmf(x[:, 0]), Axis(-np.inf, np.inf, 5.0, discrete=True))
    assert found.log_total == pytest.approx(0, abs=1e-10)
    assert found.ppf(LEVELS).tolist() == truth.ppf(LEVELS).tolist()


def test_refining_resolves_a_sharp_function():
    found = integrated(lambda x: stats.norm.logpdf(x[:, 0]), REAL)
    step = stats.norm(0.37, 0.004).cdf
    while (finer := found.refined(step(found.points))) is not found:
        found = finer
    assert found.mean(step(found.points)) == pytest.approx(stats.norm.sf(0.37 / np.hypot(1, 0.004)), abs=1e-7)


@pytest.mark.parametrize(
    ("log_density", "failure"),
    [
        (lambda x: -np.log1p(x), Failure.ENDLESS),
        (lambda x: np.logaddexp(-(x**2), -500 - np.log1p(x)), Failure.ENDLESS),
        (lambda x: np.where(x < 3, -(x**2) / 2, np.nan), Failure.ROUGH),
        (lambda x: np.full(len(x), -np.inf), Failure.EMPTY),
    ],
)
def test_what_cannot_be_integrated_is_an_error(log_density, failure):
    with pytest.raises(QuadratureError) as caught:
        integrated(lambda x: log_density(x[:, 0]), POSITIVE)
    assert caught.value.failure == failure
