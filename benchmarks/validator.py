"""How often the validator cries wolf, and how often it catches what is wrong."""

from collections import Counter

import numpy as np
from scipy import signal, stats

import bayeslm as blm
from benchmarks.measure import header, hush, row

ALPHA, RUNS = 0.01, 200
COV = 0.5 + 0.5 * np.eye(5)
NORMAL = stats.multivariate_normal(np.zeros(5), COV)


def autoregressive(rng, rho, size=5):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(4, 1200, size)), axis=1)[:, 200:]


def shaped(claim, z):
    return claim.ppf(stats.norm.cdf(z))


def metropolis(rng, claim, size=3):
    """Random-walk chains, which repeat values."""
    x, kept = claim.rvs((4, size), random_state=rng), []
    for step, threshold in zip(
        rng.normal(0, 2.4 * claim.std(), (3000, 4, size)), -rng.exponential(size=(3000, 4, size))
    ):
        proposal = x + step
        gain = 2 * np.log(np.abs(proposal) / x) - step  # of Gamma(3)
        kept.append(x := np.where((proposal > 0) & (threshold < gain), proposal, x))
    return np.stack(kept, axis=1)


def correlated(z, cov=COV):
    return z @ np.linalg.cholesky(cov).T


CORRECT = {
    "independent Normal": (NORMAL, lambda rng: correlated(autoregressive(rng, 0))),
    "autocorrelated Normal (0.6)": (NORMAL, lambda rng: correlated(autoregressive(rng, 0.6))),
    "antithetic Normal (-0.4)": (NORMAL, lambda rng: correlated(autoregressive(rng, -0.4))),
    "autocorrelated Gamma(3)": (stats.gamma(3), lambda rng: shaped(stats.gamma(3), autoregressive(rng, 0.5))),
    "the same, claimed by Moments": (
        blm.Moments(mean=3, sd=3**0.5),
        lambda rng: shaped(stats.gamma(3), autoregressive(rng, 0.5)),
    ),
    "autocorrelated Student t(3)": (stats.t(3), lambda rng: shaped(stats.t(3), autoregressive(rng, 0.4, 3))),
    "Metropolis on Gamma(3)": (stats.gamma(3), lambda rng: metropolis(rng, stats.gamma(3))),
}
ONE_PAIR = COV - 0.15 * (np.eye(5)[[1, 0, 2, 3, 4]] - np.diag([0, 0, 1, 1, 1]))
WRONG = {
    "one mean off by 0.15 sd": lambda z: correlated(z) + 0.15 * np.eye(5)[0],
    "one sd 10% too large": lambda z: correlated(z) * (1 + 0.1 * np.eye(5)[0]),
    "one sd 10% too small": lambda z: correlated(z) * (1 - 0.1 * np.eye(5)[0]),
    "one correlation 0.35 for 0.5": lambda z: correlated(z, ONE_PAIR),
    "right moments, one skewed (Gamma(8))": lambda z: correlated(
        np.dstack([(shaped(stats.gamma(8), z[..., 0]) - 8) / 8**0.5, z[..., 1:]])
    ),
    "right moments, one heavy-tailed (t(5))": lambda z: correlated(
        np.dstack([shaped(stats.t(5), z[..., 0]) * 0.6**0.5, z[..., 1:]])
    ),
}


def nuts_reports(rng):
    import nutpie

    A = np.column_stack([np.ones(15), rng.normal(size=(15, 3))])
    model = blm.linear_model(A, A.sum(axis=1) + rng.normal(size=15))
    compiled, exact = nutpie.compile_pymc_model(model.to_pymc()), model.fit()
    for seed in rng.integers(2**31, size=RUNS).tolist():
        tree = nutpie.sample(compiled, chains=4, draws=1000, seed=seed, progress_bar=False)
        yield blm.validate(claim=exact, samples=tree, alpha=ALPHA, seed=seed, progress=False)


def tally(name, reports):
    found = Counter()
    for report in reports:
        healthy = report.verdict != "inconclusive" or not any(
            word in str(report.reasons) for word in ("R-hat", "ESS", "divergences")
        )
        found.update(
            runs=1, alarms=int(report.verdict == "disagree"), healthy=int(healthy), agree=int(report.verdict == "agree")
        )
    show(name, found)
    return found


def show(name, found):
    row(name, found["runs"], found["alarms"], found["healthy"], f"{found['agree'] / found['healthy']:.1%}")


def run(arguments):
    hush()
    rng, total = np.random.default_rng(arguments.seed), Counter()

    def judge(claim, draws, **keywords):
        return blm.validate(claim={"x": claim}, samples={"x": draws}, seed=rng, progress=False, **keywords)

    header("Correct draws", "Runs", "False alarms", "Healthy runs", '"agree" among them')
    for name, (claim, draw) in CORRECT.items():
        total += tally(name, (judge(claim, draw(rng), alpha=ALPHA) for _ in range(RUNS)))
    total += tally("NUTS, regression with unknown noise", nuts_reports(rng))
    show("All", total)
    print()
    header("Fault in 4 x 1,000 independent draws", "Caught at the default alpha")
    for name, spoil in WRONG.items():
        row(
            name,
            f"{np.mean([judge(NORMAL, spoil(autoregressive(rng, 0))).verdict == 'disagree' for _ in range(RUNS)]):.1%}",
        )
