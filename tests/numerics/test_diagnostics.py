import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayeslm.numerics import diagnostics


@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.6, 0.97])
def test_health_equals_arviz(rho):
    rng = np.random.default_rng(0)
    chains = np.round(lfilter([1], [1, -rho], rng.normal(size=(3, 4, 1000))), 2)  # rounding makes ties
    ours = diagnostics.health(np.moveaxis(chains, 0, 2))
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(chains), rtol=1e-8)
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(chains, method="tail", prob=(0.05, 0.95)), rtol=1e-8)
    np.testing.assert_allclose(ours.r_hat, array_stats.rhat(chains), rtol=1e-10)


def test_tail_orders_tell_cauchy_from_normal():
    rng = np.random.default_rng(0)
    cauchy, normal = diagnostics.tail_orders(np.column_stack([rng.standard_cauchy(4000), rng.normal(size=4000)]))
    assert cauchy < 1.5
    assert normal > 6
