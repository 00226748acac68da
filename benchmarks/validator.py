"""How often the validator cries wolf, and how often it catches what is wrong.

A case takes a Generator, and returns the keywords of one call of `validate`.
"""

from collections import Counter

import numpy as np
from scipy import signal, stats

import bayeslm as blm
from benchmarks.measure import header, hush, row

ALPHA, RUNS = 0.01, 200
SHAPE = (4, 1000)
COV = 0.5 + 0.5 * np.eye(5)
NORMAL = stats.multivariate_normal(np.zeros(5), COV)
ONE_PAIR = COV - 0.15 * (np.eye(5)[[1, 0, 2, 3, 4]] - np.diag([0, 0, 1, 1, 1]))
FIRST = np.eye(5)[0]
READINGS = np.array([4.1, 5.3, 6.2, 4.8, 5.9, 3.7, 5.0, 6.6, 5.4, 4.4])
LOCATION = blm.normal_location(READINGS, prior=blm.Flat(), sigma=blm.Jeffreys())
SQUARES = len(READINGS) * READINGS.var()
CONDITIONALS = {
    "v": stats.invgamma((len(READINGS) - 1) / 2, scale=SQUARES / 2),
    "mu": lambda v: stats.norm(READINGS.mean(), np.sqrt(v / len(READINGS))),
}
TWO_MODES = stats.Mixture([stats.Normal(mu=-5, sigma=0.1), stats.Normal(mu=5, sigma=0.1)], weights=[0.3, 0.7])
UNHEALTHY = ("R-hat", "ESS", "divergences", "Pareto shape", "missed part")


def about(claim, draws, **others):
    return {"claim": {"x": claim}, "samples": {"x": draws, **others}}


def autoregressive(rng, rho, size=5, shape=SHAPE):
    noise = rng.normal(size=(shape[0], shape[1] + 200, size))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:]


def shaped(claim, z):
    return claim.ppf(stats.norm.cdf(z))


def correlated(z, cov=COV):
    return z @ np.linalg.cholesky(cov).T


def metropolis(rng, size=3):
    """Random-walk chains on Gamma(3), which repeat values."""
    x, kept = rng.gamma(3, size=(4, size)), []
    steps, thresholds = rng.normal(0, 2.4 * 3**0.5, (3000, 4, size)), -rng.exponential(size=(3000, 4, size))
    for step, threshold in zip(steps, thresholds):
        proposal = x + step
        gain = 2 * np.log(np.abs(proposal) / x) - step
        kept.append(x := np.where((proposal > 0) & (threshold < gain), proposal, x))
    return about(stats.gamma(3), np.stack(kept, axis=1))


def gibbs(rng, stale=False):
    """The mean and the sd of the readings. The stale sampler draws the sd given the previous mean."""
    n, mu, sigma, kept = len(READINGS), np.zeros(4), np.ones(4), []
    for noise, chi_square in zip(rng.normal(size=(1100, 4)), rng.chisquare(n, (1100, 4))):
        previous, mu = mu, READINGS.mean() + noise * sigma / np.sqrt(n)
        sigma = np.sqrt((SQUARES + n * ((previous if stale else mu) - READINGS.mean()) ** 2) / chi_square)
        kept.append((mu, sigma))
    return dict(zip(("mu", "sigma"), np.transpose(kept[100:], (1, 2, 0))))


def against_conditionals(draws):
    return {"claim": CONDITIONALS, "samples": {"mu": draws["mu"], "v": draws["sigma"] ** 2}}


def importance(rng, shift=0.0):
    """8,000 draws from a wide Student t, with their log weights for the Normal."""
    proposal = stats.multivariate_t(0.3 * FIRST, 1.3 * COV, df=5)
    x = proposal.rvs(8000, random_state=rng)
    return x, NORMAL.logpdf(x - shift * FIRST) - proposal.logpdf(x)


def weighted(rng, shift=0.0):
    x, log_weights = importance(rng, shift)
    return about(NORMAL, x, log_weights=log_weights)


def narrow_proposal(rng):
    x = rng.normal(0, 0.8, 8000)
    return about(stats.norm(), x, log_weights=stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, 0.8))


def resampled(rng, shift=0.0):
    x, log_weights = importance(rng, shift)
    return about(NORMAL, rng.choice(x, (4, 2500), p=np.exp(log_weights) / np.exp(log_weights).sum()))


def two_modes(rng, upper=0.7):
    """Chains that draw their mode afresh at every other step, on average."""
    fresh = np.where(rng.random((4, 2000)) < 0.5, np.arange(2000), 0)
    modes = np.take_along_axis(rng.random((4, 2000)) < upper, np.maximum.accumulate(fresh, axis=1), axis=1)
    return about(TWO_MODES, rng.normal(np.where(modes, 5, -5), 0.1))


def reshaped(rng, change):
    """Independent Normal draws, the first of which is changed before they are correlated."""
    z = autoregressive(rng, 0)
    z[..., 0] = change(z[..., 0])
    return about(NORMAL, correlated(z))


def equal_sizes(rng):
    z = rng.normal(size=SHAPE)
    return about(stats.multivariate_normal([0, 0]), np.dstack([z, z * rng.choice([-1, 1], SHAPE)]))


def shuffled_apart(rng):
    draws = gibbs(rng)
    return {"model": LOCATION, "samples": draws | {"mu": rng.permuted(draws["mu"], axis=1)}}


CORRECT = {
    "independent Normal": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0))),
    "autocorrelated Normal (0.6)": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0.6))),
    "antithetic Normal (-0.4)": lambda rng: about(NORMAL, correlated(autoregressive(rng, -0.4))),
    "autocorrelated Gamma(3)": lambda rng: about(stats.gamma(3), shaped(stats.gamma(3), autoregressive(rng, 0.5))),
    "the same, claimed by Moments": lambda rng: about(
        blm.Moments(mean=3, sd=3**0.5), shaped(stats.gamma(3), autoregressive(rng, 0.5))
    ),
    "autocorrelated Student t(3)": lambda rng: about(stats.t(3), shaped(stats.t(3), autoregressive(rng, 0.4, 3))),
    "Metropolis on Gamma(3)": metropolis,
    "Gibbs on a mean and an sd": lambda rng: {"model": LOCATION, "samples": gibbs(rng)},
    "the same, claimed by conditionals": lambda rng: against_conditionals(gibbs(rng)),
    "one chain of 6,000 (0.5)": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0.5, shape=(1, 6000))[0])),
    "weighted, from a wide proposal": weighted,
    "weighted, from a narrow proposal": narrow_proposal,
    "resampled and shuffled": resampled,
    "two modes": two_modes,
}
WRONG = {
    "one mean off by 0.15 sd": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0)) + 0.15 * FIRST),
    "one sd 10% too large": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0)) * (1 + 0.1 * FIRST)),
    "one sd 10% too small": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0)) * (1 - 0.1 * FIRST)),
    "one correlation 0.35 for 0.5": lambda rng: about(NORMAL, correlated(autoregressive(rng, 0), ONE_PAIR)),
    "right moments, one skewed (Gamma(8))": lambda rng: reshaped(
        rng, lambda z: (shaped(stats.gamma(8), z) - 8) / 8**0.5
    ),
    "right moments, one heavy-tailed (t(5))": lambda rng: reshaped(rng, lambda z: shaped(stats.t(5), z) * 0.6**0.5),
    "(z, ±z) for two independent Normals": equal_sizes,
    "a mean and an sd shuffled apart": shuffled_apart,
    "Gibbs with a stale value": lambda rng: {"model": LOCATION, "samples": gibbs(rng, stale=True)},
    "the same, claimed by conditionals": lambda rng: against_conditionals(gibbs(rng, stale=True)),
    "one chain of 4,000, one mean off by 0.15 sd": lambda rng: about(
        NORMAL, correlated(rng.normal(size=(4000, 5))) + 0.15 * FIRST
    ),
    "8,000 weighted draws, one mean off by 0.15 sd": lambda rng: weighted(rng, 0.15),
    "the same, resampled and shuffled": lambda rng: resampled(rng, 0.15),
    "two modes in 4 x 2,000 draws, weighted 0.62 for 0.7": lambda rng: two_modes(rng, 0.62),
    "one of two modes missing": lambda rng: two_modes(rng, 1.0),
}


def nuts_cases(rng):
    """Compiled once, and then judged against the exact posterior."""
    import nutpie

    A = np.column_stack([np.ones(15), rng.normal(size=(15, 3))])
    model = blm.linear_model(A, A.sum(axis=1) + rng.normal(size=15))
    compiled, exact = nutpie.compile_pymc_model(model.to_pymc()), model.fit()

    def case(rng):
        tree = nutpie.sample(compiled, chains=4, draws=1000, seed=int(rng.integers(2**31)), progress_bar=False)
        return {"claim": exact, "samples": tree}

    return {"NUTS, regression with unknown noise": case}


def reports(case, rng, runs=RUNS, **keywords):
    return (blm.validate(**case(rng), seed=rng, progress=False, **keywords) for _ in range(runs))


def tally(name, found_reports):
    found = Counter()
    for report in found_reports:
        unhealthy = report.verdict == "inconclusive" and any(word in str(report.reasons) for word in UNHEALTHY)
        found.update(["runs", report.verdict, "unhealthy" if unhealthy else "healthy"])
    show(name, found)
    return found


def show(name, found):
    row(name, found["runs"], found["disagree"], found["healthy"], f"{found['agree'] / max(found['healthy'], 1):.1%}")


def run(arguments):
    hush()
    rng, total = np.random.default_rng(arguments.seed), Counter()
    header("Correct draws", "Runs", "False alarms", "Healthy runs", '"agree" among them')
    for name, case in (CORRECT | nuts_cases(rng)).items():
        if arguments.match in name:
            total += tally(name, reports(case, rng, alpha=ALPHA))
    show("All", total)
    print()
    header("Fault, in 4 x 1,000 draws unless stated", "Caught at the default alpha")
    for name, case in WRONG.items():
        if arguments.match in name:
            row(name, f"{np.mean([report.verdict == 'disagree' for report in reports(case, rng)]):.1%}")
