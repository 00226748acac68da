"""Textbook models, written in PyMC by hand."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayeslm as blm
from bayeslm.ppl import sample

pytestmark = pytest.mark.slow
SD = 3**-0.5
MODE, WIDTH = 500 / 100.01, 100.01**-0.5
BOTH_MODES = stats.Mixture([stats.Normal(mu=sign * MODE, sigma=WIDTH) for sign in (-1, 1)])
Y = np.array([1.2, 0.4, 2.9, 1.7])


def alone(model, claim, **keywords):
    return blm.validate(model, claim=claim, mcmc=False, seed=0, **keywords)


@pytest.fixture(scope="module")
def location():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu, 1, observed=[1.0, 3.0])
    return model


@pytest.fixture(scope="module")
def folded():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 0, 10)), 1, observed=np.full(100, 5.0))
    return model


@pytest.fixture(scope="module")
def unknown_noise():
    with pm.Model() as model:
        v = pm.InverseGamma("v", 3, 2)
        pm.Normal("y", pm.Normal("m", 0, pt.sqrt(v)), pt.sqrt(v), observed=Y)
    return model


MEAN, SCALE = Y.sum() / 5, 2 + (Y @ Y - Y.sum() ** 2 / 5) / 2


def script_runs(monkeypatch, *runs, centre=0.0, distance=MODE):
    """PyMC's runs of a model with two modes, with the mode of each chain set."""
    signs, rng = itertools.cycle(runs), np.random.default_rng(0)

    def scripted(model, draws, **keywords):
        modes = centre + distance * np.array(next(signs))[:, None]
        return az.from_dict({"posterior": {"mu": rng.normal(modes, WIDTH, (4, draws))}})

    monkeypatch.setattr(sample, "quietly", scripted)


def test_a_claim_with_one_of_two_modes(folded):
    one = {"mu": stats.norm(MODE, WIDTH)}
    report = alone(folded, one)
    assert "misses a mode that the model has at mu = -4.99" in report.reasons[0]
    assert report.plot().axes[0].get_xlim()[0] < -MODE
    assert blm.validate(folded, claim=one, seed=0).verdict == "disagree"
    assert alone(folded, {"mu": BOTH_MODES}).verdict == "agree"


def test_a_claimed_mode_must_be_the_highest():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 1, 1)), 1, observed=np.full(99, 5.0))
    assert [alone(model, {"mu": blm.Moments(mode=mode)}).verdict for mode in (4.96, -4.94)] == ["agree", "disagree"]


@pytest.fixture(scope="module")
def hidden_mode():
    with pm.Model() as model:  # between the modes nothing rises, so that no search finds the second
        mu = pm.Flat("mu")
        distance = abs(abs(mu - 20) - 6.25) / WIDTH
        pm.Potential("modes", pt.switch(distance < 12, -0.5 * distance**2, -np.inf))
    return model


def test_evidence_from_every_run_counts(hidden_mode, monkeypatch):
    runs = [1, -1, 1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]
    assert alone(hidden_mode, {"mu": stats.norm(26.25, WIDTH)}).verdict == "agree"
    script_runs(monkeypatch, *runs, centre=20, distance=6.25)
    assert blm.validate(hidden_mode, claim={"mu": stats.norm(26.25, WIDTH)}, seed=0).verdict == "disagree"
    script_runs(monkeypatch, *runs, centre=20, distance=6.25)
    report = blm.validate(hidden_mode, claim={"mu": blm.Moments(mean=26.25, sd=WIDTH)}, seed=0)
    assert (report.verdict, "an earlier run" in report.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize(
    "keywords",
    [
        {"claim": {"mu": BOTH_MODES}},
        {"claim": {"mu": blm.Moments(mean=0, sd=MODE)}},
        {"claim": {"mu": blm.Moments(mean=MODE, sd=WIDTH)}},
        {"samples": {"mu": BOTH_MODES.sample((4, 1000), rng=0)}},
    ],
)
def test_a_run_that_sits_in_one_mode_decides_nothing(folded, keywords, against_nuts, monkeypatch):
    script_runs(monkeypatch, [1, 1, 1, 1])
    report = blm.validate(folded, seed=0, **keywords)
    assert (report.verdict, "missed part of the posterior" in report.reasons[0]) == ("inconclusive", True)


@pytest.fixture
def against_nuts(monkeypatch):
    """Small models stand in for those that `solve` cannot answer."""

    def refuse(model, seed):
        raise blm.ModelError

    monkeypatch.setattr("bayeslm.validation.verdict.solve", refuse)


@pytest.mark.usefixtures("against_nuts")
def test_draws_that_reach_too_far_into_a_tail_cast_no_doubt_on_the_run(monkeypatch):
    with pm.Model() as model:
        pm.Exponential("x", 1)
    right, wide = np.random.default_rng(0).exponential([[[1]], [[2]]], (2, 4, 1500))
    monkeypatch.setattr(sample, "quietly", lambda *_, **__: az.from_dict({"posterior": {"x": right}}))
    assert blm.validate(model, samples={"x": wide}, seed=0).verdict == "disagree"


@pytest.mark.usefixtures("against_nuts")
def test_a_mode_that_only_your_draws_found_casts_doubt_on_the_run(hidden_mode, monkeypatch):
    script_runs(monkeypatch, [1, 1, 1, 1], centre=20, distance=6.25)
    rng = np.random.default_rng(0)
    report = blm.validate(hidden_mode, samples={"mu": rng.normal(rng.choice([13.75, 26.25], 4000), WIDTH)}, seed=0)
    assert (report.verdict, "your draws stay near mu = 13" in report.reasons[0]) == ("inconclusive", True)


def test_where_the_identity_holds_the_run_is_in_doubt(location, monkeypatch):
    off = np.random.default_rng(0).normal(1.5, SD, (4, 1500))
    monkeypatch.setattr(sample, "quietly", lambda *_, **__: az.from_dict({"posterior": {"mu": off}}))
    report = blm.validate(location, claim={"mu": stats.norm(4 / 3, SD)}, seed=0)
    assert (report.verdict, "the run that is in doubt" in report.reasons[0]) == ("inconclusive", True)
    assert blm.validate(location, claim={"mu": stats.norm(4 / 3, SD)}, samples={"mu": off}).verdict == "disagree"


def test_what_the_density_alone_cannot_check_is_named(location, unknown_noise):
    report = alone(location, {"mu": stats.norm(4 / 3, SD), "twice": stats.norm(99, 1)})
    assert (report.verdict, "'twice' is unchecked" in report.reasons[0]) == ("inconclusive", True)
    report = alone(unknown_noise, {"m": blm.Moments(mode=MEAN), "v": stats.gamma(99)})
    assert (report.verdict, "'v' is unchecked" in report.reasons[0]) == ("inconclusive", True)


def test_a_claim_typed_to_six_digits(location):
    assert alone(location, {"mu": stats.norm(1.333333, 0.577350)}).log_evidence == pytest.approx(-4.720517, abs=1e-5)
    assert alone(location, {"mu": stats.norm(1.333333, 0.577350 * 1.001**0.5)}).verdict == "disagree"
    report = alone(location, {"mu": stats.norm(4 / 3 + 0.2 * SD, SD)})
    assert report.identity.error_sd == pytest.approx(0.2, rel=0.03)
    assert "an error of 0.2 posterior sds" in report.reasons[0]
    with pm.Model() as far:  # the sixth digit is a thousandth of an sd
        pm.Normal("y", pm.Flat("mu"), 1, observed=[851.0, 852.0, 854.0])
    assert alone(far, {"mu": stats.norm(852.333, 0.577350)}).verdict == "agree"
    assert alone(far, {"mu": stats.norm(852.333, 0.577350 * 1.001**0.5)}).verdict == "disagree"
    assert alone(far, {"mu": stats.norm(852.353, 0.577350)}).verdict == "disagree"


@pytest.mark.parametrize(
    "claim",
    [
        lambda scale: {"v": stats.invgamma(5, scale=scale), "m": lambda v: stats.norm(MEAN, np.sqrt(v / 5))},
        lambda scale: {("m", "v"): stats.normal_inverse_gamma(MEAN, 5, 5, scale)},
        lambda scale: lambda m, v: -6.5 * np.log(v) - (scale + 2.5 * (m - MEAN) ** 2) / v,
    ],
    ids=["conditionals", "scipy", "log density"],
)
def test_joint_claims_meet_the_identity(unknown_noise, claim):
    report = alone(unknown_noise, claim(SCALE))
    assert report.verdict == "agree"
    evidence = stats.multivariate_t(np.zeros(4), 2 / 3 * (np.eye(4) + 1), df=6).logpdf(Y)
    assert report.log_evidence == (None if callable(claim(SCALE)) else pytest.approx(evidence))
    assert alone(unknown_noise, claim(1.01 * SCALE)).verdict == "disagree"


def test_separate_marginals_meet_the_identity_only_if_the_model_factorises(unknown_noise):
    marginals = {"v": stats.invgamma(5, scale=SCALE), "m": stats.t(10, MEAN, np.sqrt(SCALE / 25))}
    assert alone(unknown_noise, marginals).verdict == "inconclusive"
    with pm.Model() as apart:
        pm.Binomial("k", 5, pm.Beta("p", 1, 1), observed=2)
        pm.Poisson("n", pm.Gamma("rate", 2, 1), observed=3)
    for shape, verdict in ((5, "agree"), (6, "disagree")):
        assert alone(apart, {"rate": stats.gamma(shape, scale=0.5), "p": stats.beta(3, 4)}).verdict == verdict


def test_grids_and_approximations_by_the_density_alone(location):
    grid = np.linspace(-2, 5, 200)
    for mean, verdict in ((4 / 3, "agree"), (1.4, "disagree")):
        mass = stats.norm(mean, SD).pdf(grid)
        assert alone(location, {"mu": stats.rv_discrete(values=(grid, mass / mass.sum()))}).verdict == verdict
    for off, verdict in ((0.05, "agree"), (0.15, "inconclusive"), (0.3, "disagree")):
        assert alone(location, {"mu": stats.norm(4 / 3 + off * SD, SD)}, allow=0.1).verdict == verdict
    assert alone(location, {"mu": stats.halfnorm(4 / 3, SD)}, allow=0.1).verdict == "disagree"


def test_a_wishart_mode():
    y = np.random.default_rng(0).normal(size=(10, 2))
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("W", nu=4, V=np.eye(2)), observed=y)
    scale = np.linalg.inv(np.eye(2) + y.T @ y)
    draws = {"W": stats.wishart(14, scale).rvs((4, 1000), random_state=0)}
    for factor, verdict in ((11, "agree"), (12, "disagree")):
        claim = {"W": blm.Moments(mode=factor * scale)}
        assert alone(model, claim).verdict == verdict
        assert blm.validate(model, claim=claim, samples=draws, seed=0).verdict == verdict
    assert blm.validate(model, claim={"W": stats.wishart(14, scale)}, samples=draws, seed=0).verdict == "agree"


def test_an_angle():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", 3, 1), 2, observed=[3.0, 3.0])
    assert alone(model, {"angle": stats.vonmises(5, loc=3)}).verdict == "agree"
    assert alone(model, {"angle": stats.vonmises(5, loc=2.99)}).verdict == "disagree"


def test_a_sampler_with_no_closed_form(monkeypatch):
    with pm.Model(coords={"g": [2, 0, 1]}) as model:
        scale = pm.HalfNormal("scale")
        pm.Laplace("y", pm.Normal("b", dims="g"), 1 + scale, observed=[[-2.0, 0.0, 2.0]] * 2)
    rng = np.random.default_rng(0)
    b, scale = rng.normal(size=(60_000, 3)), np.abs(rng.normal(size=60_000))
    weights = stats.laplace.pdf([-2, 0, 2], b, 1 + scale[:, None]).prod(axis=1) ** 2
    tree = sample.quietly(model, draws=4000, seed=0, target_accept=0.9)
    monkeypatch.setattr(sample, "quietly", lambda *_, **__: tree)
    report = blm.validate(model, samples={"b": b, "scale": scale}, weights=weights, seed=0)
    assert (report.verdict, "NUTS" in str(report), "analytic" in str(report)) == ("agree", True, False)
    assert blm.validate(model, samples={"b": b, "scale": scale}, weights=weights**0.5, seed=0).verdict == "disagree"
    assert "lack them: 'scale'" in str(blm.validate(model, samples={"b": b}, weights=weights, seed=0))
    assert blm.validate(model, samples=tree["posterior"].to_dataset().sortby("g"), seed=0).verdict == "agree"
    with pytest.raises(blm.DataError, match="no 'scale'. Did you mean 'Scale'"):
        blm.validate(model, samples={"b": b, "Scale": scale})


def test_a_model_without_gradients():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(mu):
        return np.asarray(-0.5 * ((np.array([1.0, 3.0]) - mu) ** 2).sum())

    with pm.Model() as model:
        pm.Potential("likelihood", black_box(pm.Normal("mu")))
    keywords = {"claim": {"mu": stats.norm(4 / 3, SD)}, "sample_kwargs": {"draws": 700, "tune": 100}}
    assert "Draws: 4 x 700" in str(blm.testing.assert_agrees(model, **keywords))
    with pytest.raises(blm.ModelError, match="sample_kwargs"):
        blm.validate(model, claim=keywords["claim"], sample_kwargs={"drows": 700})


@pytest.mark.parametrize("largest", [1.05, 37.0], ids=["diverges", "cannot start"])
def test_a_bound_set_by_the_data(largest):
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("theta", 3, 1), observed=largest * np.array([0.2, 0.5, 0.7, 1]))
    blm.testing.assert_agrees(model, claim={"theta": stats.pareto(7, scale=largest)})


def test_a_narrow_gap_between_two_bounds():
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 5)
        pm.Uniform("y", centre - 1, centre + 1, observed=[2.2, 3.0, 4.1])
    blm.testing.assert_agrees(model, claim={"centre": stats.truncnorm(3.1 / 5, 3.2 / 5, scale=5)})


def test_the_binomials_number_of_trials():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("N", 10), 0.5, observed=25)
    blm.testing.assert_agrees(model, claim={"N": stats.poisson(5, loc=25)})
    table = stats.rv_discrete(values=(25 + np.arange(30), np.diff(stats.poisson(5).cdf(np.arange(-1, 30)))))
    assert alone(model, {"N": table}).verdict == "agree"
