"""Textbook models in varied spellings. Each declares itself in the open PyMC model, and returns its oracle, uncalled.

Data that are not credited are simulated or made up.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import betaln, expit, gammaln

from tests.solver.oracles import Counts, Grid, Oracle, Span, entries, gaussian, gaussian_oracle, sds

MODELS = {}

# Rubin (1981)
EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
# Gaver and O'Muircheartaigh (1987)
FAILURES = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
HOURS = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])

_rng = np.random.default_rng(0)
X = np.linspace(-1, 3, 12)
Y = 1 + 2 * X + 0.7 * _rng.standard_normal(12)
DESIGN = np.column_stack([np.ones(12), X])
GROUP = np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 0, 1])
COUNTS = _rng.poisson(np.repeat([3.0, 1.0], [25, 35]))


def textbook(declare):
    MODELS[declare.__name__] = declare
    return declare


def build(name):
    with pm.Model() as model:
        oracle = MODELS[name]()
    return model, oracle


def gamma_ratio(shape, rate, events, time):
    return shape * np.log(rate) - gammaln(shape) + gammaln(shape + events) - (shape + events) * np.log(rate + time)


def poisson_constant(y, exposure=1.0):
    return (y * np.log(exposure) - gammaln(y + 1)).sum()


# Conjugate pairs


@textbook
def beta_bernoulli():
    pm.Bernoulli("y", pm.Beta("p", 2, 3), observed=[1, 0, 1, 1, 1, 0, 1])
    return lambda: Oracle(betaln(7, 5) - betaln(2, 3), {"p": stats.beta(7, 5)})


@textbook
def uniform_binomial_by_index():
    arm, trials, y = np.array([0, 1, 2, 0, 1]), np.array([10, 20, 5, 7, 9]), np.array([3, 11, 0, 2, 6])
    pm.modelcontext(None).add_coord("arm", ["a", "b", "c"])
    pm.Binomial("y", trials, pm.Uniform("p", 0, 1, dims="arm")[pm.Data("index", arm)], observed=y)
    a, b = 1 + np.bincount(arm, y), 1 + np.bincount(arm, trials - y)
    constant = (stats.binom.logpmf(y, trials, 0.5) + trials * np.log(2)).sum()
    return lambda: Oracle(constant + betaln(a, b).sum(), entries("p", stats.beta, a, b, labels="abc"))


@textbook
def beta_geometric_and_negative_binomial():
    p = pm.Beta("p", 0.5, 0.5)
    pm.Geometric("waits", p, observed=[3, 1, 7])
    pm.NegativeBinomial("failures", n=4, p=p, observed=6)
    return lambda: Oracle(np.log(84) + betaln(7.5, 14.5) - betaln(0.5, 0.5), {"p": stats.beta(7.5, 14.5)})


@textbook
def gamma_poisson_with_exposure():
    rate = pm.Gamma("rate", mu=0.5, sigma=0.5, shape=10)
    pm.Poisson("y", pm.Deterministic("expected", rate * HOURS), observed=FAILURES)
    log_evidence = poisson_constant(FAILURES, HOURS) + gamma_ratio(1, 2, FAILURES, HOURS).sum()
    return lambda: Oracle(log_evidence, entries("rate", stats.gamma, 1 + FAILURES, scale=1 / (2 + HOURS)))


@textbook
def exponential_waiting_times():
    rate = pm.Exponential("rate", 2)
    pm.Deterministic("wait", 1 / rate)
    pm.Exponential("y", scale=1 / rate, observed=[0.5, 1.5, 4.0, 2.0])
    return lambda: Oracle(
        gamma_ratio(1, 2, 4, 8), {"rate": stats.gamma(5, scale=0.1), "wait": stats.invgamma(5, scale=10)}
    )


@textbook
def normal_precision():
    pm.Normal("y", 3, tau=pm.Gamma("tau", 0.001, 0.001), observed=Y)
    half = ((Y - 3) ** 2).sum() / 2
    log_evidence = gamma_ratio(0.001, 0.001, 6, half) - 6 * np.log(2 * np.pi)
    return lambda: Oracle(log_evidence, {"tau": stats.gamma(6.001, scale=1 / (half + 0.001))})


@textbook
def dirichlet_multinomial():
    prior, y = np.array([1, 2, 0.5, 1]), np.array([7, 0, 3, 10])
    pm.Multinomial("y", 20, pm.Dirichlet("p", prior), observed=y)
    marginals = entries("p", stats.beta, prior + y, 24.5 - prior - y)
    return lambda: Oracle(stats.dirichlet_multinomial.logpmf(y, prior, 20), marginals)


@textbook
def markov_chain():
    states = np.array([0, 0, 1, 2, 2, 2, 0, 1, 1, 2, 0, 0, 0, 1])
    pm.Categorical("next", pm.Dirichlet("P", np.ones((3, 3)))[states[:-1]], observed=states[1:])
    a = 1 + np.bincount(3 * states[:-1] + states[1:], minlength=9).reshape(3, 3)
    labels = [f"{i}, {j}" for i in range(3) for j in range(3)]
    marginals = entries("P", stats.beta, a.ravel(), (a.sum(axis=1)[:, None] - a).ravel(), labels=labels)
    return lambda: Oracle(gammaln(a).sum() - gammaln(a.sum(axis=1)).sum() + 3 * np.log(2), marginals)


def normal_inverse_gamma(A, y, prior_cov, shape, scale):
    """The log evidence, the coefficients' Student t's, and the variance's shape and scale."""
    marginal = np.eye(len(y)) + A @ prior_cov @ A.T
    _, mean, cov = gaussian(A, y, np.eye(len(y)), np.zeros(len(prior_cov)), prior_cov)
    a, b = shape + len(y) / 2, scale + y @ np.linalg.solve(marginal, y) / 2
    log_evidence = stats.multivariate_t(np.zeros(len(y)), marginal * scale / shape, 2 * shape).logpdf(y)
    return log_evidence, [stats.t(2 * a, m, s * np.sqrt(b / a)) for m, s in zip(mean, sds(cov))], a, b


@textbook
def normal_inverse_gamma_regression():
    variance = pm.InverseGamma("variance", 2, 1)
    beta = pm.MvNormal("beta", np.zeros(2), cov=variance * np.diag([9.0, 4.0]))
    pm.Normal("y", DESIGN @ beta, pt.sqrt(variance), observed=Y)
    log_evidence, beta, a, b = normal_inverse_gamma(DESIGN, Y, np.diag([9.0, 4.0]), 2, 1)
    return lambda: Oracle(
        log_evidence, {"variance": stats.invgamma(a, scale=b), "beta[0]": beta[0], "beta[1]": beta[1]}
    )


@textbook
def normal_gamma_by_group():
    tau = pm.Gamma("tau", 3, 2, shape=3)
    pm.Normal("y", pm.Normal("mu", 0, tau=0.1 * tau)[GROUP], tau=tau[GROUP], observed=Y)
    each = [
        normal_inverse_gamma(np.ones((len(y), 1)), y, 10 * np.eye(1), 3, 2) for y in (Y[g == GROUP] for g in range(3))
    ]
    marginals = {f"mu[{g}]": mu[0] for g, (_, mu, _, _) in enumerate(each)}
    marginals |= {f"tau[{g}]": stats.gamma(a, scale=1 / b) for g, (_, _, a, b) in enumerate(each)}
    return lambda: Oracle(sum(found[0] for found in each), marginals)


# Linear Gaussian models


@textbook
def regression_on_scalars():
    a, b = pm.Normal("a", 1, tau=0.04), pm.Normal("b", 0, 2)
    pm.Normal("y", pm.Deterministic("mean", a + b * pm.Data("x", X)), 0.7, observed=pm.Data("seen", Y))
    return lambda: gaussian_oracle("ab", DESIGN, Y, 0.49 * np.eye(12), np.array([1.0, 0]), np.diag([25.0, 4]))


@textbook
def hierarchy_with_known_scales():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 10), 5, shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    names, prior = ["mu", *(f"theta[{j}]" for j in range(8))], 100 + np.diag([0] + [25.0] * 8)
    return lambda: gaussian_oracle(names, np.eye(9)[1:], EFFECTS, np.diag(ERRORS**2), np.zeros(9), prior)


@textbook
def multivariate_normal_mean():
    noise, prior, y = np.array([[1, 0.6], [0.6, 2]]), np.array([[4.0, -1], [-1, 3]]), Y.reshape(6, 2)
    mu = pm.MvNormal("mu", np.ones(2), tau=np.linalg.inv(prior))
    pm.MvNormal("y", mu, chol=np.linalg.cholesky(noise), observed=y)
    A = np.tile(np.eye(2), (6, 1))
    return lambda: gaussian_oracle(["mu[0]", "mu[1]"], A, Y, np.kron(np.eye(6), noise), np.ones(2), prior)


def walk_cov(length, first, step):
    return first**2 + step**2 * np.minimum.outer(np.arange(length), np.arange(length))


@textbook
def random_walk():
    y = np.sin(np.arange(300) / 20) + 0.3 * np.cos(np.arange(300) * 7.0)
    level = pm.GaussianRandomWalk("level", 0, 0.1, init_dist=pm.Normal.dist(0, 2), steps=299)
    pm.Normal("y", level, 0.3, observed=y)
    names = [f"level[{t}]" for t in range(300)]
    return lambda: gaussian_oracle(names, np.eye(300), y, 0.09 * np.eye(300), np.zeros(300), walk_cov(300, 2, 0.1))


@textbook
def latent_gaussian_process():
    f = pm.gp.Latent(cov_func=4 * pm.gp.cov.ExpQuad(1, ls=0.8)).prior("f", X[:, None], jitter=1e-6)
    pm.Normal("y", f, 0.5, observed=Y)
    kernel = 4 * np.exp(-(np.subtract.outer(X, X) ** 2) / 1.28) + 1e-6 * np.eye(12)
    return lambda: gaussian_oracle([f"f[{i}]" for i in range(12)], np.eye(12), Y, np.eye(12) / 4, np.zeros(12), kernel)


@textbook
def zero_sum_anova():
    effect = pm.ZeroSumNormal("effect", 2, shape=3)
    pm.Normal("y", pm.Normal("mu", 0, 5) + effect[GROUP], 1.5, observed=Y)
    prior, A = np.diag([25.0, 0, 0, 0]), np.column_stack([np.ones(12), np.eye(3)[GROUP]])
    prior[1:, 1:] = 4 * (np.eye(3) - 1 / 3)
    names = ["mu", "effect[0]", "effect[1]", "effect[2]"]
    return lambda: gaussian_oracle(names, A, Y, 2.25 * np.eye(12), np.zeros(4), prior)


# Conjugate given one or two further unknowns


def mixed_gaussian(log_prior, parts, spans, axes, names):
    """`parts` gives the arguments of `gaussian` at the grid's points, which come as (n, 1, 1)."""

    def given(*points):
        return gaussian(*parts(*(each[:, None, None] for each in points)))

    grid = Grid(lambda *points: log_prior(*points) + given(*points)[0], *spans)
    _, mean, cov = given(*grid.points)
    return grid.oracle(*axes, **{n: grid.mixed(stats.norm(m, s)) for n, m, s in zip(names, mean.T, sds(cov).T)})


def schools_oracle():
    return mixed_gaussian(
        stats.halfcauchy(0, 5).logpdf,
        lambda tau: (np.eye(9)[1:], EFFECTS, np.diag(ERRORS**2), np.zeros(9), 25 + np.diag([0] + [1] * 8) * tau**2),
        [Span((1e-12, 0.1, 100, 1e4), log=True)],
        ["tau"],
        ["mu", *(f"theta[{j}]" for j in range(8))],
    )


@textbook
def eight_schools_centred():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return schools_oracle


@textbook
def eight_schools_non_centred():
    mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
    pm.Normal("y", pm.Deterministic("theta", mu + tau * z), ERRORS, observed=EFFECTS)
    return schools_oracle


@textbook
def regression_with_unknown_noise():
    pm.Normal("y", pm.math.dot(DESIGN, pm.Normal("beta", 0, 3, shape=2)), pm.HalfNormal("sigma", 2), observed=Y)
    return lambda: mixed_gaussian(
        stats.halfnorm(0, 2).logpdf,
        lambda sigma: (DESIGN, Y, sigma**2 * np.eye(12), np.zeros(2), 9 * np.eye(2)),
        [Span((0.05, 30), 200, log=True)],
        ["sigma"],
        ["beta[0]", "beta[1]"],
    )


@textbook
def random_intercepts():
    tau, sigma = pm.HalfNormal("tau", 1), pm.Exponential("sigma", 1)
    a = pm.Normal("a", pm.Normal("mu", 0, 3), tau, shape=3)
    pm.Normal("y", a[GROUP] + pm.Normal("b", 0, 3) * X, sigma, observed=Y)
    A, fixed = np.column_stack([np.eye(3)[GROUP], X]), np.pad(np.full((3, 3), 9.0), (0, 1)) + np.diag([0, 0, 0, 9])
    return lambda: mixed_gaussian(
        lambda tau, sigma: stats.halfnorm.logpdf(tau) - sigma,
        lambda tau, sigma: (A, Y, sigma**2 * np.eye(12), np.zeros(4), fixed + tau**2 * np.diag([1, 1, 1, 0])),
        [Span((0, 1, 8), 30), Span((0.08, 15), 60, log=True)],
        ["tau", "sigma"],
        ["a[0]", "a[1]", "a[2]", "b"],
    )


@textbook
def exponential_growth():
    b = pm.Normal("b", 0, 2, shape=3)
    pm.Normal("y", b[0] + b[1] * pt.exp(b[2] / 4 * X), 1, observed=Y)
    return lambda: mixed_gaussian(
        stats.norm(0, 2).logpdf,
        lambda k: (np.exp(k / 4 * np.outer(X, [0, 1])), Y, np.eye(12), np.zeros(2), 4 * np.eye(2)),
        [Span((-12, 0, 4, 14))],
        ["b[2]"],
        ["b[0]", "b[1]"],
    )


@textbook
def change_point():
    switch = pm.DiscreteUniform("switch", 1900, 1959)
    early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
    pm.Poisson("y", pm.math.switch(switch >= np.arange(1900, 1960), early, late), observed=COUNTS)

    def sides(year):
        before = np.cumsum(COUNTS)[year - 1900]
        return (before, year - 1899), (COUNTS.sum() - before, 1959 - year)

    def oracle():
        constant = poisson_constant(COUNTS) - np.log(60)
        grid = Grid(lambda year: constant + sum(gamma_ratio(1, 1, *side) for side in sides(year)), Counts(1900, 1959))
        early, late = (
            grid.mixed(stats.gamma(1 + events, scale=1 / (1 + time))) for events, time in sides(*grid.points)
        )
        return grid.oracle("switch", early=early, late=late)

    return oracle


@textbook
def pumps():
    alpha, beta = pm.Exponential("alpha", 1), pm.Gamma("beta", 0.1, 1)
    pm.Poisson("y", pm.Gamma("rate", alpha, beta, shape=10) * HOURS, observed=FAILURES)

    def log_density(a, b):
        likelihood = stats.nbinom.logpmf(FAILURES[:, None], a, b / (b + HOURS[:, None])).sum(axis=0)
        return stats.gamma(0.1).logpdf(b) - a + likelihood

    def oracle():
        grid = Grid(log_density, Span((0.004, 20), 80, log=True), Span((1e-16, 1e-3, 40), 60, log=True))
        a, b = grid.points
        rates = {f"rate[{j}]": grid.mixed(stats.gamma(a + FAILURES[j], scale=1 / (b + HOURS[j]))) for j in (0, 7, 9)}
        return grid.oracle("alpha", "beta", **rates)

    return oracle


@textbook
def hierarchical_binomial():
    trials, y = np.array([20, 19, 25, 14, 30, 20]), np.array([0, 4, 9, 4, 5, 12])
    phi, kappa = pm.Uniform("phi", 0, 1), pm.Gamma("kappa", 2, 0.2)
    pm.Binomial("y", trials, pm.Beta("theta", phi * kappa, (1 - phi) * kappa, shape=6), observed=y)

    def log_density(phi, kappa):
        likelihood = stats.betabinom.logpmf(y[:, None], trials[:, None], phi * kappa, (1 - phi) * kappa).sum(axis=0)
        return stats.gamma(2, scale=5).logpdf(kappa) + likelihood

    def oracle():
        grid = Grid(log_density, Span((0, 1), 80), Span((0.01, 200), 80, log=True))
        a, b = np.array([grid.points[0], 1 - grid.points[0]]) * grid.points[1]
        thetas = {f"theta[{j}]": grid.mixed(stats.beta(a + y[j], b + trials[j] - y[j])) for j in (0, 5)}
        return grid.oracle("phi", "kappa", **thetas)

    return oracle


@textbook
def unknown_number_of_trials():
    y = np.array([12, 9, 14, 11])
    pm.Binomial("y", pm.Poisson("n", 30), pm.Beta("p", 2, 2), observed=y)

    def log_density(n):
        choices = (stats.binom.logpmf(y[:, None], n, 0.5) + n * np.log(2)).sum(axis=0)
        return stats.poisson(30).logpmf(n) + choices + betaln(48, 4 * n - 44) - betaln(2, 2)

    def oracle():
        grid = Grid(log_density, Counts(14, 150))
        return grid.oracle("n", p=grid.mixed(stats.beta(48, 4 * grid.points[0] - 44)))

    return oracle


# Any model with up to two unknowns


@textbook
def bioassay():
    dose, deaths = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])  # Racine et al. (1986)
    pm.Binomial("y", 5, logit_p=pm.Normal("a", 0, 5) + pm.Normal("b", 0, 10) * dose, observed=deaths)

    def log_density(a, b):
        likelihood = stats.binom.logpmf(deaths[:, None], 5, expit(a + b * dose[:, None])).sum(axis=0)
        return stats.norm(0, 5).logpdf(a) + stats.norm(0, 10).logpdf(b) + likelihood

    return lambda: Grid(log_density, Span((-12, 20), 150), Span((-10, 70), 150)).oracle("a", "b")


@textbook
def cauchy_with_two_modes():
    y = np.array([-6.0, -5.5, 7.0, 7.4])
    pm.Cauchy("y", pm.Normal("mu", 0, 10), 0.3, observed=y)
    return lambda: Grid(
        lambda mu: stats.norm(0, 10).logpdf(mu) + stats.cauchy(y[:, None], 0.3).logpdf(mu).sum(axis=0),
        Span((-80, -8, -4, 5, 9, 80)),
    ).oracle("mu")


@textbook
def mixture_with_switching_labels():
    y = np.array([-2.1, -1.7, -2.6, 1.9, 2.4, 3.0, 2.2])
    pm.NormalMixture("y", w=[0.4, 0.6], mu=pm.Normal("mu", 0, 3, shape=2), sigma=0.8, observed=y)

    def log_density(first, second):
        each = 0.4 * stats.norm.pdf(y[:, None], first, 0.8) + 0.6 * stats.norm.pdf(y[:, None], second, 0.8)
        return stats.norm(0, 3).logpdf([first, second]).sum(axis=0) + np.log(each).sum(axis=0)

    return lambda: Grid(log_density, *[Span((-20, -5, 5, 20), 70)] * 2).oracle("mu[0]", "mu[1]")


@textbook
def uniform_upper_bound():
    pm.Uniform("y", 0, pm.Pareto("theta", 2, 1, initval=20), observed=[2.5, 7.1, 4.0])
    return lambda: Oracle(np.log(2 / 5) - 5 * np.log(7.1), {"theta": stats.pareto(5, scale=7.1)})


@textbook
def weibull_lifetimes():
    y = np.array([1.2, 0.7, 2.9, 1.8, 1.1, 2.2, 0.4, 1.5])
    pm.Weibull("y", pm.Gamma("shape", 2, 1), pm.LogNormal("scale", 0, 1), observed=y)

    def log_density(shape, scale):
        likelihood = stats.weibull_min.logpdf(y[:, None], shape, scale=scale).sum(axis=0)
        return stats.gamma(2).logpdf(shape) + stats.lognorm(1).logpdf(scale) + likelihood

    spans = Span((0.01, 15), 100, log=True), Span((0.003, 0.8, 3, 2000), 60, log=True)
    return lambda: Grid(log_density, *spans).oracle("shape", "scale")


# Independent parts


@textbook
def three_unrelated_experiments():
    pm.Binomial("heads", 10, pm.Beta("p", 1, 1), observed=7)
    y = np.array([[0.3, 2.0, -1.0], [0.9, 2.8, 4.0]])
    pm.Laplace("y", pm.Normal("mu", 0, 2, shape=3), 1, observed=y)

    def grid(y):
        def log_density(mu):
            return stats.norm(0, 2).logpdf(mu) + stats.laplace(y[:, None]).logpdf(mu).sum(axis=0)

        return Grid(log_density, Span((-15, *y, 15), 60))

    def oracle():
        grids = [grid(column) for column in y.T]
        marginals = {f"mu[{k}]": each.axis(0) for k, each in enumerate(grids)} | {"p": stats.beta(8, 4)}
        return Oracle(sum(each.log_evidence for each in grids) - np.log(11), marginals)

    return oracle
