"""A posterior computed on a grid: `rv_discrete(values=...)` or `rv_histogram`. It is right only up to its cells."""

from dataclasses import replace

import numpy as np

from bayeslm.declaration import Parameter
from bayeslm.validation.claims import Claim
from bayeslm.validation.distributions import SciPyUnivariate
from bayeslm.validation.matching import Key

FINEST = 1e-3  # sds: even a table of a discrete variable leaves out its far tails
SCAN = 20_000  # points at which a histogram's cells are counted


def is_grid(distribution: SciPyUnivariate) -> bool:
    from scipy import stats

    return hasattr(distribution.family, "xk") or isinstance(distribution.family, stats.rv_histogram)


def claim(key: Key, grid: SciPyUnivariate, slot: Parameter, continuous: bool, rng: np.random.Generator) -> Claim:
    """For a `continuous` variable, the mass of each point of a table is spread over the cell around it."""
    found = grid.claim(key, slot, rng)  # a table's own moments are better than those of its cells
    law = found.law
    if grid.is_discrete and continuous and len(grid.family.xk) > 1:
        grid = _as_histogram(grid)
        law = grid.claim(key, slot, rng).law
    assert law is not None
    half_cell = 0.0 if grid.is_discrete else _cell_width(grid) / 2 / found.sd[0]
    return replace(found, law=replace(law, resolution=max(half_cell, FINEST), support=None))


def _as_histogram(table: SciPyUnivariate) -> SciPyUnivariate:
    from scipy import stats

    points = table.family.xk + (table.frozen.support()[0] - table.family.xk[0])  # moved by any `loc`
    middles = (points[1:] + points[:-1]) / 2
    edges = np.concatenate([[2 * points[0] - middles[0]], middles, [2 * points[-1] - middles[-1]]])
    return SciPyUnivariate(stats.rv_histogram((table.family.pk, edges), density=False), table.shape)


def _cell_width(histogram: SciPyUnivariate) -> float:
    """On average, where the mass is. SciPy keeps the edges to itself, but the density steps at each."""
    low, high = histogram.frozen.ppf([0.05, 0.95])
    steps = np.count_nonzero(np.diff(histogram.frozen.pdf(np.linspace(low, high, SCAN))))
    return float((high - low) / steps) if steps else 0.0
