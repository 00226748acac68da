"""GLMs whose posteriors are known, on both routes."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslm as blm
from tests.helpers import assert_follows

G = ["a"] * 7 + ["b"] * 5
COUNTS, EXPOSURE = np.array([0, 2, 1, 0, 3, 1, 0, 5, 2, 4, 7, 3]), np.linspace(0.5, 2, 12)
HITS = np.array([1, 0, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1])
LEVELS = {"g[a]": slice(0, 7), "g[b]": slice(7, 12)}


def beta(y, extra):
    return stats.beta(y.sum() + extra, len(y) - y.sum() + extra)


# y, keywords, the prior, a monotone map of a coefficient, and that map's posterior within some rows
CASES = {
    "poisson": (
        COUNTS,
        {"family": "poisson", "exposure": EXPOSURE},
        blm.Flat(),
        np.exp,
        lambda r: stats.gamma(COUNTS[r].sum(), scale=1 / EXPOSURE[r].sum()),
    ),
    "exponential": (
        EXPOSURE,
        {"family": "exponential"},
        blm.Flat(),
        lambda b: np.exp(-b),
        lambda r: stats.gamma(len(EXPOSURE[r]), scale=1 / EXPOSURE[r].sum()),
    ),
    "logit": (HITS, {"family": "bernoulli"}, blm.Flat(), special.expit, lambda r: beta(HITS[r], 0)),
    "probit": (
        HITS,
        {"family": "bernoulli", "link": "probit"},
        blm.Normal(0, 1),
        stats.norm.cdf,
        lambda r: beta(HITS[r], 1),
    ),
    "cauchit": (
        HITS,
        {"family": "bernoulli", "link": "cauchit"},
        blm.Cauchy(0, 1),
        stats.cauchy.cdf,
        lambda r: beta(HITS[r], 1),
    ),
}


def declare(case, formula):
    y, keywords, prior, *_ = CASES[case]
    return blm.glm(formula, {"y": y, "g": G}, priors={"beta": prior}, **keywords)


@pytest.mark.parametrize("case", CASES)
def test_fit(case):
    *_, transform, truth = CASES[case]
    assert_follows(transform(declare(case, "y ~ 1").fit(seed=0).draws()["Intercept"]), truth(slice(None)).cdf, 2000)
    draws = declare(case, "y ~ 0 + g").fit(seed=0).draws()
    for name, rows in LEVELS.items():
        assert_follows(transform(draws[name]), truth(rows).cdf, 2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_pymc(case):
    *_, transform, truth = CASES[case]
    drawn = declare(case, "y ~ 0 + g").sample(draws=2000, random_seed=0, progressbar=False, target_accept=0.95)[
        "posterior"
    ]["beta"]
    for name, rows in LEVELS.items():
        assert_follows(transform(drawn.sel(coef=name).to_numpy().ravel()), truth(rows).cdf)


def test_log_evidence_and_its_error():
    posteriors = [declare("probit", "y ~ 1").fit(seed=seed) for seed in range(20)]
    z = [(p.log_evidence - special.betaln(HITS.sum() + 1, 13 - HITS.sum())) / p.log_evidence_se for p in posteriors]
    assert max(p.log_evidence_se for p in posteriors) < 0.02
    assert 0.3 < np.sqrt(np.mean(np.square(z))) < 2
