"""A density of one positive variable, known up to a constant, integrated to near machine precision."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayeslm.analytic.marginals import invert
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE, Interval

NODES, WEIGHTS = legendre.leggauss(12)
NEGLIGIBLE = 40.0  # nats below the highest point
JITTER = 1e-13  # relative rounding of a log density; far from the modes it makes bumps of many nats that are no modes
STEEPEST = 4.0  # nats across a panel, over which twelve nodes are still exact to rounding
WIDEST, NOTICEABLE = 0.6, 20.0  # in u: the width of any panel that is within so many nats of the highest point
NARROWEST = 1e-13  # in u, where its rounding takes over
REFINEMENTS = 60  # each quarters the rough panels; far more than NARROWEST ever needs
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, len(NODES) - 1))
_FAR = np.arange(24.0, 281.0, 4.0)
_SCAN = np.concatenate([-_FAR[::-1], np.arange(-20, 20.1, 0.5), _FAR])


class QuadratureDensity:
    """Gauss-Legendre panels over u, the log (or log-odds) of x. They cover every mode, and the tails of the moments.

    A scan over 240 orders of magnitude brackets the modes, since even a narrow mode is a local maximum of the log
    density there. Panels are then split until the log density changes by at most 4 across each.
    """

    def __init__(self, log_density: Callable[[Array], Array], domain: Interval, near: float, tail: float) -> None:
        self.unnormalised, self.domain, self.tail = log_density, domain, tail
        edges = _SCAN + (np.log(near) if domain is POSITIVE else 0.0)
        values = self._log_integrand(edges)
        power = max(k for k in (0, 1, 2) if k < tail) if domain is POSITIVE else 0
        for _ in range(REFINEMENTS):
            live, rough = _live_and_rough(edges, values, power)
            if not rough.any():
                break
            added = (edges[:-1][rough, None] + np.diff(edges)[rough, None] * [0.25, 0.5, 0.75]).ravel()
            order = np.argsort(edges := np.append(edges, added))
            edges, values = edges[order], np.append(values, self._log_integrand(added))[order]
        self.edges = edges
        with np.errstate(invalid="ignore"):
            slope = (values[1] - values[0]) / (edges[1] - edges[0])
        self.runs_to_zero = bool(live[0] and not slope > 1e-9)
        self.left, self.half = edges[:-1][live], np.diff(edges)[live] / 2
        self.u = (self.left[:, None] + self.half[:, None] * (1 + NODES)).ravel()
        self.x = domain.constrain(self.u)
        logs = self._log_integrand(self.u) + np.log(self.half[:, None] * WEIGHTS).ravel()
        if live[0] and not self.runs_to_zero:  # a prior like Gamma(0.01, 0.01) leaves mass below the scan, as a power
            logs[: len(NODES)] += np.log1p(
                np.exp(values[0] - logs[0]) / slope / np.exp(logs[: len(NODES)] - logs[0]).sum()
            )
        self.log_total = float(logs.max() + np.log(np.exp(logs - logs.max()).sum()))
        self.log_weights = logs - self.log_total

    def _log_integrand(self, u: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.unnormalised(self.domain.constrain(u)) + self.domain.log_slope(u)
        return np.where(np.isfinite(values), values, -np.inf)

    def mean(self) -> Array:
        return np.array([np.exp(self.log_weights + np.log(self.x)).sum() if self.tail > 1 else np.inf])

    def std(self) -> Array:
        if self.tail <= 2:
            return np.array([np.inf])
        return np.array([np.linalg.norm(np.exp(self.log_weights / 2) * (self.x - self.mean()))])

    def logpdf(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.unnormalised(x.ravel()).reshape(x.shape) - self.log_total
        return np.where(self.domain.contains(x), values, -np.inf)

    @cached_property
    def _polynomials(self) -> tuple[Array, Array, Array]:
        """Each panel's density and its integral as Legendre series on (−1, 1), and the mass before each panel."""
        masses = np.exp(self.log_weights).reshape(-1, len(NODES))
        density = _TO_LEGENDRE @ (masses / WEIGHTS).T
        return density, legendre.legint(density, lbnd=-1), np.append(0, np.cumsum(masses.sum(axis=1)))

    def _within(self, panel: Array, position: Array) -> tuple[Array, Array]:
        density, integral, before = self._polynomials
        cdf = before[panel] + legendre.legval(position, integral[:, panel], tensor=False)
        return cdf, legendre.legval(position, density[:, panel], tensor=False)

    def cdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            u = self.domain.free(np.clip(x, self.domain.low, self.domain.high))
        panel = np.maximum(np.searchsorted(self.left, u) - 1, 0)
        return self._within(panel, np.clip((u - self.left[panel]) / self.half[panel] - 1, -1, 1))[0]

    def ppf(self, levels: Array) -> Array:
        before = self._polynomials[2]
        panel = np.clip(np.searchsorted(before, levels) - 1, 0, len(self.left) - 1)
        ends = np.ones(levels.shape)
        start = np.clip(2 * (levels - before[panel]) / (before[panel + 1] - before[panel]) - 1, -1, 1)
        position = invert(lambda position: self._within(panel, position), levels, -ends, ends, start)
        return self.domain.constrain(self.left[panel] + self.half[panel] * (1 + position))

    def gauss_rule(self, size: int) -> tuple[Array, Array]:
        """The `size` nodes x and log weights that integrate polynomials in u as this density does.

        They come from the Lanczos process, as in Golub and Welsch (1969).
        """
        vectors = [np.exp(self.log_weights / 2)]
        centre = vectors[0] ** 2 @ self.u
        for _ in range(size - 1):
            vector, known = (self.u - centre) * vectors[-1], np.array(vectors)
            for _ in range(2):
                vector -= known.T @ (known @ vector)
            vectors.append(vector / np.linalg.norm(vector))
        known = np.array(vectors)
        nodes, rotation = np.linalg.eigh(known * (self.u - centre) @ known.T)
        return self.domain.constrain(centre + nodes), np.log(np.maximum(rotation[0] ** 2, 1e-300))


def _live_and_rough(edges: Array, values: Array, power: int) -> tuple[Array, Array]:
    """Which panels matter to the mass or to the moment of this `power`, and which must be split."""
    tilted = values + power * edges
    at_edges = np.maximum(values - values.max(), tilted - tilted.max())
    height, width = np.maximum(at_edges[:-1], at_edges[1:]), np.diff(edges)
    live = height > -NEGLIGIBLE
    with np.errstate(invalid="ignore"):
        change = np.diff(values)
    is_mode = np.concatenate([[False], (change[:-1] > 0) & (change[1:] <= 0), [False]])
    is_mode[1:-1] &= np.maximum(change[:-1], -change[1:]) > 1 + JITTER * np.abs(values[1:-1].clip(-1e300))
    steep = live & (np.abs(change) > STEEPEST)
    beside_a_mode = is_mode[:-1] | is_mode[1:]
    wide = (width > WIDEST) & (height > -NOTICEABLE)
    return live, (steep | beside_a_mode) & (width > NARROWEST) | wide
