"""Default priors, and the keys under which priors are given."""

import numpy as np
import pandas as pd
import pytest

import bayeslm as blm
from tests.helpers import assert_same_posterior, simulated

FRAME = simulated("gaussian", 12)[0]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * g", "y ~ x + I(x**2)", "y ~ 0 + g + x"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 2000), (1e-4, 0), (-30, 7)])
def test_units_and_origin_do_not_matter(formula, scale, shift):
    plain = blm.glm(formula, FRAME).fit().predict()
    moved = blm.glm(formula, FRAME.assign(x=FRAME["x"] * scale + shift, y=FRAME["y"] * 1000 + 5e6)).fit().predict()
    np.testing.assert_allclose(moved["sd"] / 1000, plain["sd"], rtol=1e-6)
    np.testing.assert_allclose((moved.drop(columns="sd") - 5e6) / 1000, plain.drop(columns="sd"), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + C(g, contr.treatment('b'))", "y ~ x + C(g, contr.sum)", "y ~ 0 + g + x"])
def test_the_coding_of_factors_does_not_matter(formula):
    plain, recoded = blm.glm("y ~ x + g", FRAME).fit(), blm.glm(formula, FRAME).fit()
    np.testing.assert_allclose(recoded.predict(), plain.predict(), rtol=1e-9)
    assert recoded.log_evidence == pytest.approx(plain.log_evidence)


def test_the_units_of_exposures_and_weights_do_not_matter(monkeypatch):
    monkeypatch.setattr(
        "bayeslm.results.streams.model_seed", lambda seed, declaration: seed
    )  # other exposures get another stream
    frame = simulated("poisson", 10)[0]
    years, days = (
        blm.glm("y ~ x", frame, family="poisson", exposure=frame["n"] * unit).fit(seed=0) for unit in (1, 365)
    )
    np.testing.assert_allclose(days.predict()["mean"], years.predict()["mean"], rtol=1e-4)
    small, large = (blm.glm("y ~ x", FRAME, var_weights=FRAME["n"] * unit).fit() for unit in (1, 1e4))
    np.testing.assert_allclose(large.predict(), small.predict(), rtol=1e-8)


def test_the_default_intercept_sits_at_the_means_of_predictors_with_their_own_priors():
    near, far = (
        blm.glm("y ~ x", FRAME.assign(x=FRAME["x"] + shift), priors={"x": blm.Normal(1, 2)}).fit()
        for shift in (0, 2000)
    )
    np.testing.assert_allclose(far.predict(), near.predict(), rtol=1e-8)


def test_a_stated_prior_applies_to_the_parameter_as_written():
    model = blm.glm("y ~ x", FRAME.assign(x=FRAME["x"] + 100), priors={"Intercept": blm.Normal(3, 1e-6)})
    assert model.fit().mean["Intercept"] == pytest.approx(3, abs=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequency_weights_are_repeated_rows(family):
    folded = blm.glm("y ~ scale(x)", {"y": [0, 10, 3, 99], "x": [1, 2, 4, 9]}, family=family, freq_weights=[9, 1, 2, 0])
    written = blm.glm("y ~ scale(x)", {"y": [0] * 9 + [10, 3, 3], "x": [1] * 9 + [2, 4, 4]}, family=family)
    assert str(folded).split("Priors")[1] == str(written).split("Priors")[1]
    first, second = folded.fit(seed=0), written.fit(seed=0)
    assert_same_posterior(first, second, 1e-4)
    assert first.log_evidence == pytest.approx(second.log_evidence, abs=1e-4)


def test_dependent_columns_get_a_finite_posterior_or_a_named_error():
    frame = FRAME.assign(z=2 * FRAME["x"] + 1)
    np.testing.assert_allclose(
        blm.glm("y ~ x + z", frame).fit().predict(), blm.glm("y ~ x", frame).fit().predict(), rtol=1e-8
    )
    for call in (blm.glm("y ~ x + z + g", frame).mle, blm.glm("y ~ x + z + g", frame, priors={"beta": blm.Flat()}).fit):
        with pytest.raises(blm.ModelError, match="'Intercept', 'x', 'z' are linearly dependent"):
            call()


def test_keys():
    frame = pd.DataFrame({"y": [1.0, 2, 4, 3], "dose": list("abca"), "x": [0, 1, 1, 3]})
    priors = blm.glm("y ~ dose + x", frame, priors={"dose": blm.Normal(0, [1, 2]), "beta": blm.Cauchy(0, 3)}).priors
    assert (priors["dose[T.c]"], priors["x"]) == (blm.Normal(0, 2), blm.Cauchy(0, 3))
    for keywords, words in [
        ({"priors": {"Dose": blm.Flat()}}, "Did you mean 'dose'.*Valid keys"),
        ({"priors": {"dose": blm.Flat(), "dose[T.b]": blm.Flat()}}, "under both"),
        ({"priors": {"sigma": blm.HalfFlat()}, "sigma": 1}, "Keep one"),
        ({"priors": {"beta": blm.GPrior(3)}, "sigma": 1}, "Keep one"),
        ({"priors": {"dose": blm.Normal(0, [1, 2, 3])}}, "covers 2"),
        ({"priors": {"x": 3}}, "must be a bayeslm prior"),
    ]:
        with pytest.raises(blm.ModelError, match=words):
            blm.glm("y ~ dose + x", frame, **keywords)


def test_a_joint_prior_on_one_term_beside_the_default(tmp_path):
    frame = FRAME.assign(h=list("abc") * 4)
    joint, separate = (
        blm.glm("y ~ h + x", frame, priors={"h": prior}) for prior in (blm.MvNormal(1, 4), blm.Normal(1, 2))
    )
    assert_same_posterior(joint.fit(), separate.fit())
    assert joint.fit().log_evidence == pytest.approx(separate.fit().log_evidence)
    joint.fit().save(tmp_path / "fit.nc")
    assert blm.load(tmp_path / "fit.nc").model.priors == joint.priors
    assert "None" not in str(joint)


def test_the_printed_model_shows_every_prior():
    printed = str(blm.glm("y ~ x + g", FRAME, priors={"x": blm.Laplace(0, 2)}))
    for piece in ("y ~ Normal(mean, sigma)", "Laplace(mu=0, b=2)", "g[T.b]", "[default]", "HalfStudentT"):
        assert piece in printed


def test_slopes_are_all_coefficients_but_the_intercept(tmp_path):
    slopes, rest = blm.Normal(0, 2), blm.Cauchy(0, 3)
    priors = blm.glm("y ~ x + g + n", FRAME, priors={"beta": rest, "slopes": slopes, "n": blm.Flat()}).priors
    assert [priors[name] for name in ("Intercept", "x", "g[T.b]", "n")] == [rest, slopes, slopes, blm.Flat()]
    assert blm.glm("y ~ 1", FRAME, priors={"slopes": slopes}).priors == blm.glm("y ~ 1", FRAME).priors
    A = np.column_stack([FRAME["x"], np.ones(12), FRAME["n"]])
    model = blm.linear_model(A, FRAME["y"], priors={"slopes": blm.MvNormal(0, 4), "beta": rest})
    assert model.priors["x1"] == rest
    model.fit(seed=0).update(2 * A, FRAME["y"]).save(tmp_path / "fit.nc")
    assert blm.load(tmp_path / "fit.nc").model.priors == model.priors


def test_a_column_called_slopes_keeps_its_key():
    priors = blm.glm("y ~ slopes + n", FRAME.rename(columns={"x": "slopes"}), priors={"slopes": blm.Flat()}).priors
    assert (priors["slopes"], "n" in priors) == (blm.Flat(), False)


def test_only_defaults_are_tagged():
    model = blm.glm("y ~ x + (1 + x | g)", FRAME, priors={"slopes": blm.Normal(0, 1), "sd(1|g)": blm.HalfNormal(1)})
    tagged = [line.split()[0] for line in str(model).splitlines() if line.endswith("[default]")]
    assert tagged == ["Intercept", "sigma", "sd(x|g)", "corr(1,x|g)"]
    assert str(blm.gamma_poisson([1, 2])).endswith("[default]")
    assert "[default]" not in str(blm.gamma_poisson([1, 2], prior=blm.Gamma(1, 1)))


def test_a_value_too_large_is_reported_by_its_column():
    with pytest.raises(blm.DataError, match="The column 'n' holds values too large"):
        blm.glm("y ~ x + n", FRAME.assign(n=FRAME["n"] * 1e160))
