"""How often the 90% interval under the default priors holds the truth, in designs that strain a prior."""

from typing import NamedTuple

import numpy as np

import bayeslm as blm
from bayeslm.families import FAMILIES
from bayeslm.links import LINKS
from benchmarks.measure import header, hush, row
from tests.helpers import PAIRS, scipy_family

REPEATS = 100  # so a share near 0.9 is good to about 0.03
DRAWS = 1000
TRIALS = 5
EXTRAS = {"sigma": 0.5, "alpha": 3.0, "lam": 100.0, "kappa": 30.0, "nu": 4.0}


class Drawn(NamedTuple):
    formula: str
    columns: dict
    options: dict
    parameter: str
    truth: float


def _drawn(rng, family, link, eta, columns, truth):
    extras = {name: EXTRAS[name] for name in FAMILIES[family].extras}
    y = scipy_family(family, LINKS[link].mean(eta), TRIALS, **extras).rvs(random_state=rng)
    options = {"family": family, "link": link} | ({"trials": TRIALS} if family == "binomial" else {})
    return Drawn("y ~ .", columns | {"y": np.clip(y, 1e-12, 1 - 1e-12) if family == "beta" else y}, options, "x", truth)


def _ends(family, link):
    """The predictor at a low and at a high mean."""
    return LINKS[link].link(np.array([0.1, 0.9] if FAMILIES[family].domain is blm.UNIT else [2.0, 40.0]))


def skewed(rng, family, link):
    """Doses from 0 to 100. Where the link allows, the effect is complete at a small fraction of the largest."""
    x, (low, high) = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 15), _ends(family, link)
    if family in ("bernoulli", "binomial") and link not in ("log", "identity"):
        start, slope = low, (high - low) / 3
    elif FAMILIES[family].discrete and link == "log":
        start, slope = high, (low - high) / 5
    else:
        start, slope = low, (high - low) / 100
    return _drawn(rng, family, link, start + slope * x, {"x": x}, slope)


def wide(rng, family, link):
    """200 rows and 25 columns, of which three matter."""
    X, (low, high) = rng.uniform(-1, 1, (200, 25)), _ends(family, link)
    columns = {"x": X[:, 0]} | {f"z{j}": X[:, j] for j in range(1, 25)}
    slope = (high - low) / 8
    return _drawn(rng, family, link, (low + high) / 2 + slope * X[:, :3].sum(axis=1), columns, slope)


def rare(rng, family, link):
    """A level of 10 rows in 500, with a strong effect."""
    x, (low, high) = 1.0 * (np.arange(500) < 10), _ends(family, link)
    effect = 0.7 * (high - low)
    return _drawn(rng, family, link, low + effect * x, {"x": x, "z": rng.normal(size=500)}, effect)


def extra(family, name, truth, mean, **known):
    def draw(rng):
        x = rng.normal(size=40)
        y = scipy_family(family, mean * np.exp(0.1 * x), **known | {name: truth}).rvs(random_state=rng)
        return Drawn("y ~ x", {"x": x, "y": y}, {"family": family}, name, truth)

    return draw


def censored(family, share, parameter):
    def draw(rng):
        x, known = rng.normal(size=600), {"gaussian": {"sigma": 10.0}, "weibull": {"alpha": 2.0}}.get(family, {})
        slope = 10.0 if family == "gaussian" else 1.0
        y = scipy_family(family, slope * x if family == "gaussian" else np.exp(x), **known).rvs(random_state=rng)
        end = np.quantile(y, 1 - share)
        options = {"family": family, "censored": y > end}
        return Drawn("y ~ x", {"x": x, "y": np.minimum(y, end)}, options, parameter, (known | {"x": slope})[parameter])

    return draw


def outliers(parameter):
    def draw(rng):
        x = rng.normal(size=100)
        y = 3 * x + rng.standard_t(1, 100)
        y[0] = 1e9
        return Drawn("y ~ x", {"x": x, "y": y}, {"family": "student_t"}, parameter, {"x": 3, "sigma": 1}[parameter])

    return draw


def one_level_of_many(rng):
    g = np.arange(40)
    y = rng.binomial(30, np.where(g == 1, 1 / (1 + np.exp(-2)), 1 / (1 + np.exp(1))))
    return Drawn("y ~ C(g)", {"g": g, "y": y}, {"family": "binomial", "trials": 30}, "C(g)[T.1]", 3)


def group_sd(truth, levels, rare_slope=False):
    def draw(rng):
        g = np.repeat(np.arange(levels), 40)
        x = 1.0 * (np.arange(len(g)) % 40 == 0) if rare_slope else np.ones(len(g))
        y = rng.normal(0, truth, levels)[g] * x + rng.normal(size=len(g))
        formula, name = ("y ~ x + (0 + x | g)", "sd(x|g)") if rare_slope else ("y ~ 1 + (1 | g)", "sd(1|g)")
        return Drawn(formula, {"g": g, "x": x, "y": y}, {}, name, truth)

    return draw


def group_sd_on_the_link_scale(family, truth, levels, each):
    def draw(rng):
        g = np.repeat(np.arange(levels), each)
        mean = LINKS[FAMILIES[family].links[0]].mean(rng.normal(0.5, truth, levels)[g])
        y = scipy_family(family, mean).rvs(random_state=rng)
        return Drawn("y ~ 1 + (1 | g)", {"g": g, "y": y}, {"family": family}, "sd(1|g)", truth)

    return draw


OTHERS = {
    "one level of 40 stands out, binomial": one_level_of_many,
    "slope, gaussian, 95% censored": censored("gaussian", 0.95, "x"),
    "`sigma`, gaussian, 95% censored": censored("gaussian", 0.95, "sigma"),
    "slope, exponential, 95% censored": censored("exponential", 0.95, "x"),
    "slope, weibull, 95% censored": censored("weibull", 0.95, "x"),
    "`alpha`, weibull, 95% censored": censored("weibull", 0.95, "alpha"),
    "slope, student_t, Cauchy noise and a value of 1e9": outliers("x"),
    "`sigma`, the same": outliers("sigma"),
    "`nu` = 1.5, student_t": extra("student_t", "nu", 1.5, 1.0, sigma=1.0),
    "`nu` = 30, student_t": extra("student_t", "nu", 30, 1.0, sigma=1.0),
    "`alpha` = 0.05, negative_binomial, mean 100": extra("negative_binomial", "alpha", 0.05, 100),
    "`alpha` = 100,000, negative_binomial, mean 1e6": extra("negative_binomial", "alpha", 1e5, 1e6),
    "`alpha` = 0.1, gamma": extra("gamma", "alpha", 0.1, 5),
    "`alpha` = 1e6, gamma": extra("gamma", "alpha", 1e6, 5),
    "`alpha` = 0.3, weibull": extra("weibull", "alpha", 0.3, 5),
    "`alpha` = 100, weibull": extra("weibull", "alpha", 100, 5),
    "`lam` = 10,000 means, inverse_gaussian": extra("inverse_gaussian", "lam", 5e4, 5),
    "`kappa` = 1e7, beta, mean 1e-6": extra("beta", "kappa", 1e7, 1e-6),
    "`sd(1|g)` = 20 sigmas, 5 groups": group_sd(20, 5),
    "`sd(1|g)` = 0.3 sigmas, 10 groups": group_sd(0.3, 10),
    "`sd(x|g)` = 4 sigmas, x true in 1 row of 40": group_sd(4, 12, rare_slope=True),
} | {
    f"`sd(1|g)` = {truth}, {family}, {levels} groups of {each}": group_sd_on_the_link_scale(family, truth, levels, each)
    for family, large in (("bernoulli", 4), ("poisson", 3))
    for truth, levels, each in ((large, 30, 8), (0.2, 30, 20), (1, 3, 30), (large, 4, 30))
}


def coverage(draw, seed):
    """A fit that no sampler manages counts as a miss."""
    rng, hits, failures = np.random.default_rng(seed), 0, 0
    for _ in range(REPEATS):
        formula, columns, options, parameter, truth = draw(rng)
        try:
            posterior = blm.glm(formula, columns, **options).fit(seed=rng, draws=DRAWS, progress=False)
        except blm.FitError:
            failures += 1
            continue
        low, high = posterior.quantile([0.05, 0.95])[parameter]
        hits += low <= truth <= high
    return f"{hits / REPEATS:.2f}" + (f" ({failures} not fitted)" if failures else "")


def run(arguments):
    hush()
    header("Family, link", "Skewed doses", "25 columns", "Rare level")
    for family, link in PAIRS:
        if family != "bernoulli" and arguments.match in (name := f"{family}, {link}"):  # binomial stands for both
            designs = (lambda rng, d=d, f=family, k=link: d(rng, f, k) for d in (skewed, wide, rare))
            row(name, *(coverage(design, [arguments.seed, *name.encode()]) for design in designs))
    print()
    header("Parameter and design", "Coverage")
    for name, draw in OTHERS.items():
        if arguments.match in name:
            row(name.replace("|", r"\|"), coverage(draw, [arguments.seed, *name.encode()]))
