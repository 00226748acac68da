"""A posterior held as draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslm.contract import ModelResult
from bayeslm.declaration import Declaration
from bayeslm.errors import FitError, ModelError
from bayeslm.numerics import LOG_2PI, Array, diagnostics, parallel, sorted_quantiles
from bayeslm.prepare.basis import Basis
from bayeslm.sampling.evidence import bridge
from bayeslm.sampling.hierarchy import Collapsed, NonCentred
from bayeslm.sampling.newton import find_modes, log_mass
from bayeslm.sampling.regression import Regression
from bayeslm.sampling.target import Target


def target_of(declaration: Declaration) -> Target:
    kind = Regression if not declaration.groups else Collapsed if Collapsed.applies(declaration) else NonCentred
    return kind(declaration, Basis.of(declaration))


@dataclass(eq=False)
class Sampled(ModelResult):
    declaration: Declaration
    chains: Array  # (chain, draw, size)
    sampler: str
    seed: int  # for whatever is computed from the draws later
    known_health: diagnostics.Health | None = None
    method = "mcmc"

    @cached_property
    def draws(self) -> Array:
        return self.chains.reshape(-1, self.chains.shape[2])

    @cached_property
    def mean(self) -> Array:
        return self.draws.mean(axis=0)

    @cached_property
    def sd(self) -> Array:
        return np.concatenate([self.draws[:, span].std(axis=0, ddof=1) for span in self._columns()])

    def _columns(self) -> list[slice]:
        return parallel.spans(self.draws.shape[1], 4 * parallel.BLOCK_CELLS // len(self.draws))

    @cached_property
    def cov(self) -> Array:
        return np.atleast_2d(np.cov(self.draws[:, : len(self.declaration.population)].T))

    def quantile(self, levels: Array) -> Array:
        return np.hstack(
            parallel.each(lambda span: sorted_quantiles(np.sort(self.draws[:, span].T), levels), self._columns())
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """All the draws in order if that many are asked for; else a random choice of them."""
        return (
            self.draws
            if count == len(self.draws)
            else self.draws[rng.choice(len(self.draws), count, count > len(self.draws))]
        )

    def health(self, count: int) -> diagnostics.Health:
        """Of the first `count` parameters."""
        if self.known_health is None or len(self.known_health.r_hat) != count:
            return diagnostics.health(self.chains[:, :, :count])
        return self.known_health

    @cached_property
    def tails(self) -> Array:
        return diagnostics.tail_orders(self.draws)

    @cached_property
    def mode(self) -> Array:
        target = replace(target_of(self.declaration), jacobian=False)
        with np.errstate(all="ignore"), parallel.serial_blas():
            if len(target.starts()):
                hints = target.unbounded(self.draws[:: len(self.draws) // 64 + 1])
                if (peak := find_modes(target, np.random.default_rng(0), precise=True, hints=hints)[0]).converged:
                    return target.at_mode(peak.point)
        return np.full(len(self.declaration.names), np.nan)

    @cached_property
    def log_evidence(self) -> tuple[float, float]:
        target = target_of(self.declaration)
        with np.errstate(all="ignore"), parallel.serial_blas():
            chains = target.unbounded(self.draws).reshape(*self.chains.shape[:2], -1)
            if chains.shape[1] < 100:
                raise ModelError(f"log_evidence needs at least 400 draws, not {len(self.draws)}. Fit again with more.")
            estimate, error = bridge(target, chains, np.random.default_rng(self.seed))
        if not error < 0.5:
            raise FitError(
                f"Bridge sampling could not pin the evidence down (standard error {error:.2g}). Use more draws."
            )
        return estimate, error


class LaplaceApproximation(Sampled):
    """The Normal approximation at the mode of the unbounded coordinates, held as draws with exactly its moments."""

    method = "laplace"

    @staticmethod
    def approximate(declaration: Declaration) -> tuple[Target, Array, Array, float]:
        target = target_of(declaration)
        if not len(target.starts()):
            raise ModelError("method='laplace' is not offered for this model's group terms. Use fit().")
        peak = find_modes(target, np.random.default_rng(0), precise=target.smooth)[0]
        if not peak.converged:
            raise FitError("There is no mode to expand around. Use fit(), which samples.")
        return target, peak.point, peak.factor, log_mass(peak) + len(peak.point) * LOG_2PI / 2

    @classmethod
    def of(cls, declaration: Declaration, length: int, seed: int) -> "LaplaceApproximation":
        target, centre, factor, _ = cls.approximate(declaration)
        rng = np.random.default_rng(seed)
        standard = rng.standard_normal((2 * length, len(centre)))
        if len(standard) > len(centre):
            standard = np.linalg.qr(standard)[0] * np.sqrt(2 * length - 0.5)
        points = centre + rng.permutation(np.vstack([standard, -standard])) @ factor.T
        return cls(declaration, target.named(points, rng).reshape(4, length, -1), "laplace", seed)

    @cached_property
    def log_evidence(self) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            return self.approximate(self.declaration)[3], np.nan

    def log_error(self, theta: Array) -> Array:
        """log approximation − log posterior, up to a constant."""
        with np.errstate(all="ignore"):
            target, centre, factor, _ = self.approximate(self.declaration)
            points = target.unbounded(theta)
            return -0.5 * (np.linalg.solve(factor, (points - centre).T) ** 2).sum(axis=0) - target.log_density(points)
