import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslm.solver.precision import Root, Sparsity


@given(st.integers(0, 2**32), st.integers(0, 3), st.integers(0, 3), st.integers(20, 40))
def test_a_shuffled_band_with_a_border_is_found_and_inverted(seed, bandwidth, border, size):
    rng = np.random.default_rng(seed)
    ties = np.abs(np.subtract.outer(np.arange(size), np.arange(size))) <= bandwidth
    ties[:border] = ties[:, :border] = True
    values, shuffle = rng.normal(size=(2, size, size)), rng.permutation(size)
    matrices = ((values + values.mT) * ties + 2 * size * np.eye(size))[:, shuffle][:, :, shuffle]
    sparsity, order = Sparsity.of(matrices[0] != 0)
    assert sparsity.probes <= border + 2 * bandwidth + 2
    matrices = matrices[:, order][:, :, order]
    root, inverses = Root.of(*sparsity.unpacked(sparsity.directions() @ matrices)), np.linalg.inv(matrices)
    assert root.colour(root.whiten(np.tile(np.eye(size), (2, 1, 1)))) == pytest.approx(inverses, abs=1e-12)
    assert root.variances() == pytest.approx(inverses.diagonal(axis1=1, axis2=2))
    assert 2 * root.log_det == pytest.approx(np.linalg.slogdet(matrices)[1])
