import numpy as np
import pytest

import bayeslm as blm
from tests.solver.textbook import MODELS, build

pytestmark = pytest.mark.slow
LEVELS = [0.01, 0.5, 0.95]
CLOSED_FORMS = 16  # the first so many models need no quadrature


@pytest.mark.parametrize("name", MODELS)
def test_a_textbook_model_matches_its_oracle(name):
    model, oracle = build(name)
    solution, oracle = blm.solve(model), oracle()
    assert solution.exact
    assert solution.method == ("conjugate" if list(MODELS).index(name) < CLOSED_FORMS else "quadrature")
    assert solution.log_evidence == pytest.approx(oracle.log_evidence, abs=1e-6)
    mean, sd, quantiles = solution.mean, solution.sd, solution.quantile(LEVELS)
    for entry, truth in list(oracle.marginals.items())[:: 1 + len(oracle.marginals) // 20]:
        error = 1e-6 * truth.std()
        assert mean[entry] == pytest.approx(truth.mean(), abs=error, rel=0)
        assert sd[entry] == pytest.approx(truth.std(), abs=error, rel=0)
        for level, quantile in quantiles[entry].items():
            assert truth.cdf(quantile - error) < level <= truth.cdf(quantile + error)


@pytest.mark.parametrize(
    "name",
    [
        "markov_chain",
        "normal_gamma_by_group",
        "zero_sum_anova",
        "eight_schools_non_centred",
        "change_point",
        "pumps",
        "mixture_with_switching_labels",
    ],
)
def test_draws_follow_the_oracle(name):
    model, oracle = build(name)
    draws = blm.solve(model).draws(20_000, seed=0)
    for entry, truth in oracle().marginals.items():
        cuts = draws[entry].quantile([0.1, 0.5, 0.9], interpolation="lower")
        shares = np.array([(draws[entry] <= cut).mean() for cut in cuts])
        # By the Dvoretzky-Kiefer-Wolfowitz inequality, right draws are this far off once in 100,000 times.
        assert shares == pytest.approx([truth.cdf(cut) for cut in cuts], abs=np.sqrt(np.log(2e5) / 40_000))
