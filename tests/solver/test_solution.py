"""What a solution offers, and spellings and shapes of model beyond the textbook's."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import bayeslm as blm
from tests.solver.oracles import Counts, Grid, Span, gaussian_oracle
from tests.solver.textbook import COUNTS, DESIGN, EFFECTS, ERRORS, GROUP, X, Y, build, mixed_gaussian, walk_cov

pytestmark = pytest.mark.slow


def assert_matches(model, oracle):
    solution = blm.solve(model)
    assert solution.log_evidence == pytest.approx(oracle.log_evidence, abs=1e-6)
    for name, truth in oracle.marginals.items():
        found = solution.marginal(name)
        assert [found.mean(), found.std()] == pytest.approx([truth.mean(), truth.std()], abs=1e-6 * truth.std(), rel=0)
        cut = found.ppf(0.3)
        assert found.cdf(cut) == pytest.approx(truth.cdf(cut), abs=1e-7)
    return solution


def test_the_printed_result_states_the_derivation():
    with pm.Model() as model:
        v = pm.InverseGamma("v", 3, 2)
        pm.Normal("y", pm.Normal("m", 0, v**0.5), v**0.5, observed=[1, 3])
    solution = blm.solve(model)
    assert solution.formulas == [
        "v | data ~ InverseGamma(alpha=4, beta=4.33333)",
        "m | v, data ~ Normal(mu=1.33333, sigma=0.57735 * sqrt(v))",
    ]
    assert all(line in str(solution) for line in solution.formulas)
    assert solution.marginal("m").dist.name == "t"
    assert solution.mode.to_dict() == pytest.approx({"m": 4 / 3, "v": 13 / 3 / 5.5})


def test_names_stay_text_in_html():
    with pm.Model(coords={"arm": ["<script>", "b"]}) as model:
        pm.Beta("<b>p", 1, 2, dims="arm")
    page = blm.solve(model)._repr_html_()
    assert "&lt;b&gt;p[&lt;script&gt;]" in page
    assert "<script>" not in page


def test_arviz_gets_the_same_draws_with_dims_and_every_deterministic():
    with pm.Model(coords={"arm": ["old", "new"]}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Deterministic("lift", p[1] / p[0])
        pm.Binomial("y", [20, 25], p, observed=[6, 14], dims="arm")
    solution = blm.solve(model, seed=1)
    tree, draws = solution.to_arviz(draws=400), solution.draws(400)
    assert tree["posterior"]["p"].sel(arm="new").to_numpy().ravel() == pytest.approx(draws["p[new]"])
    assert tree["posterior"]["lift"].to_numpy().ravel() == pytest.approx(draws["p[new]"] / draws["p[old]"])
    assert tree["observed_data"]["y"].sel(arm="new") == 14
    assert len(az.summary(tree)) == 3
    assert "Only as draws, in to_arviz(): 'lift'" in str(solution)
    assert solution.probability("p[old] < 0.3") == pytest.approx(stats.beta(7, 15).cdf(0.3))
    with pytest.raises(blm.ModelError, match="'lift' has no exact marginal"):
        solution.marginal("lift")
    with pytest.raises(blm.ModelError, match="Did you mean 'p\\[new\\]'"):
        solution.marginal("p[New]")


def test_new_data_change_the_next_solution_but_not_the_last():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=pm.Data("seen", Y))
        before = blm.solve(model)
        pm.set_data({"seen": -Y[:5]})
        assert blm.solve(model).mean["mu"] < 0
        pm.set_data({"seen": Y})
        expected = blm.solve(model).summary()
        pm.set_data({"seen": -Y[:5]})
    assert before.summary().equals(expected)


def test_the_mode_is_the_joint_maximum_or_nan():
    def depth(x):
        return -stats.norm(DESIGN @ x[:2], x[2]).logpdf(Y).sum() + (x[:2] ** 2).sum() / 18 + x[2] ** 2 / 8

    best = optimize.minimize(depth, [1, 2, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14}).x
    assert blm.solve(build("regression_with_unknown_noise")[0]).mode.to_numpy() == pytest.approx(best, abs=1e-6)
    assert blm.solve(build("eight_schools_centred")[0]).mode.isna().all()  # the funnel has no bottom


def test_moments_that_do_not_exist_are_not_made_up():
    with pm.Model() as model:
        pm.Cauchy("cauchy", 0, 1)
        pm.StudentT("t2", nu=2)
        pm.StudentT("t3", nu=3)
        pm.LogNormal("wide", 0, 4)
        theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=3)
        pm.Normal("y", theta, ERRORS[:3], observed=EFFECTS[:3])  # tau falls off as a Cauchy does
    table = blm.solve(model).summary()
    assert table["mean"][["cauchy", "t2", "tau"]].tolist() == pytest.approx([np.nan, 0, np.inf], nan_ok=True, abs=1e-7)
    assert np.isinf(table["sd"][["cauchy", "t2", "tau", "mu"]]).all()
    assert table["sd"][["t3", "wide"]].tolist() == pytest.approx([3**0.5, stats.lognorm(4).std()], rel=1e-6)
    assert table["upper"]["cauchy"] == pytest.approx(stats.cauchy.ppf(0.95))


def test_data_far_from_zero_keep_their_digits():
    def solved(shift):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", shift, 10), pm.HalfNormal("sigma", 2), observed=shift + np.array([-1, 0, 2]))
        return blm.solve(model)

    near, far = solved(0.0), solved(1e9)
    assert far.sd.to_numpy() == pytest.approx(near.sd.to_numpy(), rel=1e-6)
    assert far.log_evidence == pytest.approx(near.log_evidence, abs=1e-6)


def test_an_ill_conditioned_design_keeps_its_digits():
    design = np.vander(X + 100, 3)
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Flat("b", shape=3), observed=Y)
    solution = blm.solve(model)
    assert solution.mean.to_numpy() == pytest.approx(np.linalg.lstsq(design, Y)[0], rel=1e-6)
    assert solution.sd.to_numpy() == pytest.approx(np.linalg.norm(np.linalg.pinv(design), axis=1), rel=1e-6)


def test_a_walk_by_scan_with_a_missing_reading():
    with pm.Model() as model:
        steps = pm.Normal("steps", shape=6)
        level = pytensor.scan(pt.add, [steps], [np.float64(0)], return_updates=False)
        with pytest.warns(pm.exceptions.ImputationWarning):
            pm.Normal("y", pm.Deterministic("level", level), observed=np.append(Y[:5], np.nan))
    names = [f"level[{t}]" for t in range(6)]
    assert_matches(model, gaussian_oracle(names, np.eye(6)[:5], Y[:5], np.eye(5), np.zeros(6), walk_cov(6, 1, 1)))


def test_a_banded_walk_with_an_unknown_step_and_a_slope():
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, pm.HalfNormal("step"), init_dist=pm.Normal.dist(), steps=11)
        pm.Normal("y", level + pm.Normal("slope") * X, 0.5, observed=Y)

    def parts(step):
        prior = np.pad(walk_cov(12, 1, step), [(0, 0), (0, 1), (0, 1)]) + np.diag(np.arange(13) == 12)
        return np.column_stack([np.eye(12), X]), Y, np.eye(12) / 4, np.zeros(13), prior

    names = [*(f"level[{t}]" for t in range(12)), "slope"]
    assert_matches(model, mixed_gaussian(stats.halfnorm.logpdf, parts, [Span((0, 1, 8))], ["step"], names))


def test_normal_inverse_gamma_given_two_further_unknowns():
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("variance", 3, 2))
        effect = pm.Normal("effect", 0, sd * pm.Uniform("ratio", 0.2, 3), shape=3)
        pm.Normal(
            "y", effect[GROUP] + pm.Normal("b", 0, 2 * sd) * (pm.DiscreteUniform("cut", 0, 2) < X), sd, observed=Y
        )

    @np.vectorize
    def log_density(cut, ratio):
        shape = np.eye(12) + ratio**2 * np.equal.outer(GROUP, GROUP) + 4 * np.outer(cut < X, cut < X)
        return stats.multivariate_t(np.zeros(12), shape * 2 / 3, 6).logpdf(Y) - np.log(3 * 2.8)

    assert_matches(model, Grid(log_density, Counts(0, 2), Span((0.2, 3), 30)).oracle("cut", "ratio"))


def test_mixture_weights_are_two_unknowns():
    each = stats.norm([[0], [3], [6]], 2).pdf(Y)
    with pm.Model() as model:
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(3)), mu=[0, 3, 6], sigma=2, observed=Y)

    def log_density(last, share):  # by stick-breaking
        weights = np.column_stack([(1 - last) * share, (1 - last) * (1 - share), last])
        return np.log(2 * (1 - last)) + np.log(weights @ each).sum(axis=1)

    assert_matches(model, Grid(log_density, Span((0, 1), 20), Span((0, 1), 20)).oracle("w[2]"))


def test_an_ordered_pair_is_a_hard_bound():
    with pm.Model() as model:
        pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    solution = blm.solve(model)
    assert solution.mean.to_numpy() == pytest.approx(np.array([-1, 1]) / np.sqrt(np.pi), abs=1e-7)
    assert solution.quantile(0.25)["x[1]"] == pytest.approx(0, abs=1e-7)
    assert solution.log_evidence == pytest.approx(np.log(0.5), abs=1e-7)


def test_a_change_point_means_the_same_by_slices_or_as_a_continuous_time():
    def solved(declare):
        with pm.Model() as model:
            declare(pm.Gamma("rate", 1, 1, shape=2), pt.as_tensor(COUNTS))
        return blm.solve(model)

    def by_index(rate, y):
        pm.Poisson("y", rate[1 * (np.arange(60) >= pm.DiscreteUniform("k", 1, 59))], observed=COUNTS)

    def by_slices(rate, y):
        k = pm.DiscreteUniform("k", 1, 59)
        pm.Potential(
            "y", pm.logp(pm.Poisson.dist(rate[0]), y[:k]).sum() + pm.logp(pm.Poisson.dist(rate[1]), y[k:]).sum()
        )

    def continuous(rate, y):
        pm.Poisson("y", pt.where(np.arange(60) < pm.Uniform("k", 0, 59), rate[0], rate[1]), observed=COUNTS)

    first, *others = map(solved, [by_index, by_slices, continuous])
    for other, shift in zip(others, [0, 0.5]):
        assert other.log_evidence == pytest.approx(first.log_evidence, abs=1e-6)
        assert (other.mean + np.array([0, 0, shift])).to_numpy() == pytest.approx(first.mean.to_numpy(), rel=1e-6)
    with pytest.raises(blm.ModelError, match="For 'k', use marginal"):
        first.probability("k >= 25")


def test_thousands_of_unknowns():
    """Under a flat start, the smoothed level of a long walk has the variance of a stationary one in its middle."""
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, 0.3, init_dist=pm.Flat.dist(), steps=2999)
        pm.Normal("y", level, 1, observed=np.full(3000, 2.0))
    solution = blm.solve(model)
    assert solution.mean.to_numpy() == pytest.approx(2)
    assert solution.sd["level[1500]"] ** 2 == pytest.approx((1 + 4 / 0.09) ** -0.5)


def test_a_continuous_change_point_with_unknown_noise():
    with pm.Model() as model:
        late = np.arange(12) > pm.Uniform("time", 0, 11)
        pm.Normal("y", pm.Normal("a", 0, 3) + pm.Normal("step", 0, 3) * late, pm.HalfNormal("sigma", 2), observed=Y)

    def parts(sigma, last):
        design = np.concatenate(np.broadcast_arrays(1.0, np.arange(12)[:, None] > last), axis=2)
        return design, Y, sigma**2 * np.eye(12), np.zeros(2), 9 * np.eye(2)

    def log_prior(sigma, last):
        return stats.halfnorm(0, 2).logpdf(sigma) - np.log(11)

    spans = Span((0.2, 20), log=True), Counts(0, 10)
    assert_matches(model, mixed_gaussian(log_prior, parts, spans, ["sigma"], ["a", "step"]))


def test_censored_readings():
    with pm.Model() as model:
        normal = pm.Normal.dist(pm.Normal("mu", 0, 3), pm.HalfNormal("sigma", 3))
        pm.Censored("y", normal, 1, None, observed=Y.clip(1))

    def log_density(mu, sigma):
        normal = stats.norm(mu, sigma)
        likelihood = normal.logpdf(Y[Y > 1, None]).sum(axis=0) + (Y <= 1).sum() * normal.logcdf(1)
        return stats.norm(0, 3).logpdf(mu) + stats.halfnorm(0, 3).logpdf(sigma) + likelihood

    assert_matches(model, Grid(log_density, Span((-15, 0, 5, 15), 60), Span((0.5, 25), log=True)).oracle("mu", "sigma"))


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_variables_with_named_axes():
    import pymc.dims as pmd

    with pm.Model(coords={"arm": ["a", "b"]}) as model:
        pmd.Normal("y", pmd.Normal("mu", dims="arm"), observed=pmd.as_xtensor(Y[:2], dims=("arm",)), dims="arm")
    assert_matches(model, gaussian_oracle(["mu[a]", "mu[b]"], np.eye(2), Y[:2], np.eye(2), np.zeros(2), np.eye(2)))


def test_a_form_that_holds_in_only_one_of_two_states():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate + pm.Bernoulli("background", 0.01), observed=4)

    def log_density(background, rate):
        prior = stats.bernoulli(0.01).logpmf(background) + stats.gamma(2).logpdf(rate)
        return prior + stats.poisson(rate + background).logpmf(4)

    assert_matches(model, Grid(log_density, Counts(0, 1), Span((0, 40))).oracle("background", "rate"))
