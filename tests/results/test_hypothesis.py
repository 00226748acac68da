"""The probability of a statement."""

import contextlib

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayeslm as blm
from bayeslm.analytic.conjugate import GaussianConjugate
from bayeslm.analytic.quadrature import SigmaQuadrature
from tests.helpers import regression, simulated
from tests.results.support import invented, peak_megabytes

FRAME = simulated("gaussian")[0]
FLAT = {"prior": blm.Flat(), "sigma": blm.Jeffreys()}
ERROR = 4 * 0.5 / np.sqrt(200_000)


def test_one_combination_is_exact():
    posterior, weights = blm.glm("y ~ x + g", FRAME, sigma=1).fit(), np.array([0, 1, -2])
    oracle = stats.norm(weights @ posterior.mean, np.sqrt(weights @ posterior.cov @ weights))
    for statement, expected in {
        "x - 2 * g[T.b] > 0.5": oracle.sf(0.5),
        "x - 2 * g[T.b] > 9": oracle.sf(9),
        "x/2 < g[T.b] + 0.25": oracle.cdf(0.5),
        "-0.1 < x - 2 * g[T.b] <= 0.3": oracle.cdf(0.3) - oracle.cdf(-0.1),
        "2 * g[T.b] + 0.3 > x > 2 * g[T.b] - 0.1": oracle.cdf(0.3) - oracle.cdf(-0.1),
        "0.3 < x - 2 * g[T.b] < -0.1": 0,
        "0 < x - 2 * g[T.b] > 0.5": oracle.sf(0.5),
    }.items():
        assert posterior.probability(statement) == pytest.approx(expected, rel=1e-9, abs=0)


def test_an_interval_of_one_parameter_is_exact():
    posterior = blm.linear_model(*regression(), **FLAT).fit()
    sigma = posterior.marginal("sigma")
    assert posterior.probability("0.6 < sigma < 0.8") == pytest.approx(sigma.cdf(0.8) - sigma.cdf(0.6))
    assert posterior.probability("-2 * sigma > -1.6") == pytest.approx(sigma.cdf(0.8))
    assert posterior.probability("-1 < sigma") == 1
    assert blm.beta_bernoulli([1, 0]).fit().probability("-1 < p < 0.2") == pytest.approx(stats.beta(2, 2).cdf(0.2))


def test_a_coefficient_against_sigma_by_quadrature():
    A, y = regression(8)
    estimate, residual = np.linalg.lstsq(A, y)[:2]
    unit, variance = np.sqrt(np.linalg.inv(A.T @ A)[1, 1]), stats.invgamma(5 / 2, scale=residual[0] / 2)

    def between(v):
        return np.diff(stats.norm(estimate[1], unit * np.sqrt(v)).cdf([-np.sqrt(v), np.sqrt(v)]))[0] * variance.pdf(v)

    expected = integrate.quad(between, 0, np.inf)[0]
    assert 0.05 < expected < 0.95
    for priors in (FLAT, {"prior": blm.Normal(0, 1e4), "sigma": blm.Jeffreys()}):  # conjugate, and by quadrature
        found = blm.linear_model(A, y, **priors).fit(seed=0).probability("-sigma < x1 < sigma")
        assert found == pytest.approx(expected, abs=ERROR)


def test_several_combinations_are_a_share_of_the_draws():
    sampled = invented(blm.glm("y ~ x + g", FRAME))
    draws = sampled.draws()
    assert sampled.probability("0 < x < g[T.b]") == ((draws["x"] > 0) & (draws["x"] < draws["g[T.b]"])).mean()
    assert blm.dirichlet_categorical(list("abc")).fit(seed=0).probability("p[a] < p[b] < p[c]") == pytest.approx(
        1 / 6, abs=ERROR
    )


@pytest.mark.parametrize(("kind", "priors"), [(SigmaQuadrature, {}), (GaussianConjugate, FLAT)])
def test_a_wide_model_draws_only_what_is_asked_about(kind, priors, monkeypatch):
    posterior = blm.linear_model(*regression(400, 300), **priors).fit()
    monkeypatch.setattr(kind, "draw", lambda *arguments: pytest.fail("every parameter was drawn"))
    assert peak_megabytes(lambda: posterior.probability("sigma > x0")) < 30


@pytest.mark.parametrize(
    "statement", ["x * x > 0", "x == 0", "z > 0", "print(x) > 0", "x", "1 < 2 < x", "x > 1e999", "x > 0 # < 1", None]
)
def test_what_is_no_linear_inequality_is_refused(statement):
    with pytest.raises(blm.ModelError):
        blm.glm("y ~ x", FRAME).fit().probability(statement)


VALID = ["-0.1 < x < 0.1", "x - 2 * g[T.b] > 0.5", "`g[T.b]` / 2 <= (sigma + 1e-3)", "Intercept > +x"]
PIECES = [
    *"+-*/()[]<>=`#.,_\\'\" \n\0",
    "**",
    "x",
    "sigma",
    "g[T.b]",
    "_0",
    "0",
    "1e308",
    "1e-320",
    "9" * 400,
    "1j",
    "if",
    "\ud800",
    "ª",
]
POSTERIORS = [blm.glm("y ~ x + g", FRAME).fit(seed=0), invented(blm.glm("y ~ x + g", FRAME))]


@st.composite
def mangled(draw):
    text = draw(st.sampled_from(VALID))
    for _ in range(draw(st.integers(1, 3))):
        at, cut = draw(st.integers(0, len(text))), draw(st.integers(0, 3))
        text = (
            text[:at]
            + draw(st.sampled_from(["", *PIECES])) * draw(st.sampled_from([1, 1, 1, 2, 300]))
            + text[at + cut :]
        )
    return text


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(st.one_of(st.text(), st.lists(st.sampled_from(PIECES)).map("".join), mangled()))
@example("(" * 4000 + "x" + ")" * 4000 + " > 0")
@example("-" * 9000 + "x > 0")
@example("x + " * 2400 + "x > 0")
@example("x < " * 2400 + "1")
@example("1e308 * x + 1e308 * sigma > 1e-320")
@example("1e-320 * x > 1e308")
def test_any_text_gives_a_probability_or_our_error(statement):
    for posterior in POSTERIORS:
        with contextlib.suppress(blm.ModelError):
            assert 0 <= posterior.probability(statement) <= 1
