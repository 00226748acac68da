"""`validate` on a hand-written PyMC model with no claim."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslm as blm
from bayeslm.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def arms():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)
        pm.Deterministic("lift", p[1] / p[0])
        pm.Binomial("y", [20, 25], p, observed=[6, 14])
    return model


def test_a_file_needs_only_a_pymc_model(tmp_path, capsys):
    file = tmp_path / "coin.py"
    file.write_text(
        "import pymc as pm\nwith pm.Model() as model:\n    pm.Binomial('y', 9, pm.Beta('p', 1, 1), observed=6)"
    )
    assert main(["validate", str(file)]) == 0
    printed = capsys.readouterr().out
    assert "checks the sampler and not the model" in printed
    assert "log evidence -2.302585" in printed


def test_your_draws_are_held_against_the_exact_posterior_without_sampling(arms, monkeypatch):
    monkeypatch.delattr(pm, "sample")
    p = stats.beta([7, 15], [15, 12]).rvs((4, 1000, 2), random_state=0)
    report = blm.validate(arms, samples={"p": p, "lift": p[..., 1] / p[..., 0]}, seed=0)
    assert report.verdict == "agree"
    assert report.table.query("parameter == 'p[0]' and statistic == 'mean'")["analytic"].item() == pytest.approx(7 / 22)
    assert blm.validate(arms, samples={"p": p + 0.02}, seed=0).verdict == "disagree"
    assert blm.validate(arms, samples={"p": p, "lift": p[..., 0] / p[..., 1]}, seed=0).verdict == "disagree"


def test_draws_of_a_count():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("n", 10), 0.4, observed=3)
    rng = np.random.default_rng(0)
    assert blm.validate(model, samples={"n": 3 + rng.poisson(6, (4, 1000))}, seed=0).verdict == "agree"
    assert blm.validate(model, samples={"n": 3 + rng.poisson(6.5, (4, 1000))}, seed=0).verdict == "disagree"


def test_without_an_exact_answer_only_your_draws_can_be_judged():
    with pm.Model() as model:
        pm.MvStudentT("x", nu=30, mu=np.zeros(3), scale=np.eye(3))
    with pytest.raises(blm.ModelError, match="not quadratic in 'x'.*samples="):
        blm.validate(model)
    draws = stats.multivariate_t(np.zeros(3), df=30).rvs((4, 1000), random_state=0)
    report = blm.validate(model, samples={"x": draws}, seed=0)
    assert report.verdict == "agree"
    assert "The reference is PyMC's run" in str(report)


def test_the_density_alone_checks_no_sampler(arms):
    with pytest.raises(blm.ModelError, match="nothing to check"):
        blm.validate(arms, mcmc=False)
