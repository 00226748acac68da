"""The deterministics whose marginals are exact too. All others are only computed for draws."""

import numpy as np

from bayeslm.analytic.integration import Quadrature, QuadratureError, centred
from bayeslm.numerics import Array
from bayeslm.solver.conditional import AtPoints
from bayeslm.solver.mixtures import Distributions, Monotone
from bayeslm.solver.part import Part
from bayeslm.solver.standard import StandardArray

MOST_SLOPES = 3e8  # nodes x Gaussian unknowns x entries: a few seconds
MOST_COMPONENTS = 5e6  # nodes x entries
SLOPE_STEP = 1e-6  # relative, for the slope in a density
SCAN_STEP = 0.4  # a standard distribution has one mode


def marginals(part: Part, name: str, size: int) -> Distributions | None:
    """Of a linear function of the Gaussian unknowns, or a monotone one of any other single unknown."""
    graph, conditional = part.scope.graph, part.conditional
    used = np.array(list(graph.degree(np.arange(len(conditional.base)), name).entries), dtype=int)
    if not used.size or not np.isin(used, part.scope.entries).all():
        return None
    if conditional.gaussian is not None and np.isin(used, conditional.gaussian.entries).any():
        allowed = np.append(conditional.gaussian.entries, part.numerical.entries)
        linear = np.isin(used, allowed).all() and graph.degree(conditional.gaussian.entries, name).order == 1
        return _linear(part, name, size) if linear else None
    return _monotone(part, name, int(used[0])) if size == len(used) == 1 else None


def _linear(part: Part, name: str, size: int) -> Distributions | None:
    gaussian, function = part.conditional.gaussian, part.scope.graph.deterministic(name)
    assert gaussian is not None
    nodes = 1 if part.quadrature is None else len(part.quadrature.weights)
    if nodes * size > MOST_COMPONENTS or nodes * size * gaussian.size > MOST_SLOPES:
        return None
    directions, scales = np.eye(gaussian.size), np.array([-1])
    if (scaled_by := part.conditional.scaled_by) is not None:
        scales = np.unique(scaled_by[gaussian.linear(function, part.central.points, directions)[1].any(axis=(0, 2))])

    def given(state: AtPoints) -> list[StandardArray]:
        assert state.normals is not None
        mean, slopes = gaussian.linear(function, state.points, directions)
        return [state.of_combinations(mean, (state.normals.root.whiten(slopes) ** 2).sum(axis=1), scales[0])]

    return part.averaged(given, rows=max(size, gaussian.size))[0] if len(scales) == 1 else None


def _monotone(part: Part, name: str, entry: int) -> Distributions | None:
    if part.scope.unknown(entry).discrete or (quadrature := _quadrature_along(part, entry)) is None:
        return None
    deterministic = part.scope.graph.deterministic(name)

    def function(x: Array) -> Array:
        points = np.tile(part.conditional.base, (len(x), 1))
        points[:, entry] = x
        return deterministic(points, np.zeros((1, points.shape[1])))[:, 0, 0].astype(float)

    def slope(x: Array) -> Array:
        step = SLOPE_STEP * np.ptp(quadrature.ppf(np.array([0.25, 0.75])))
        return (function(x + step) - function(x - step)) / (2 * step)

    changes = np.diff(function(np.unique(quadrature.points[:, 0])))
    central = np.diff(function(quadrature.ppf(np.linspace(0.001, 0.999, 200))))  # in the tails it may round to level
    if np.all(changes >= 0) and np.all(central > 0):
        return Monotone(quadrature, function, slope, rises=True)
    return Monotone(quadrature, function, slope, rises=False) if np.all(changes <= 0) and np.all(central < 0) else None


def _quadrature_along(part: Part, entry: int) -> Quadrature | None:
    if entry in part.numerical.entries:
        return part.along(entry)
    if part.quadrature is not None:
        return None
    entries, columns = next(each for each in part.central.marginals() if entry in each[0])
    family, parameters = columns.take((0, int(np.flatnonzero(entries == entry)[0])))

    def log_density(x: Array) -> Array:
        return family.logpdf(x[:, 0], *parameters)

    try:
        return Quadrature.of(log_density, centred(log_density, [part.scope.axis(entry)], SCAN_STEP), SCAN_STEP)
    except QuadratureError:
        return None
