"""Priors that are jointly Normal over several coefficients, perhaps given sigma."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeslm import linalg
from bayeslm.distributions.base import Prior, Univariate, show
from bayeslm.distributions.positive import Jeffreys, RootInverseGamma
from bayeslm.errors import ModelError
from bayeslm.numerics import Array


class JointNormal(Prior):
    """root (beta − mean) is standard Normal, or sigma times that if the prior has a `noise` part."""

    noise: ClassVar[Univariate | None] = None

    @abstractmethod
    def whitening(self, size: int) -> tuple[Array, Array]:
        """root (k, size) and mean (size,). A column of zeros is a coefficient with a flat prior."""

    @abstractmethod
    def pymc_logp(self, pm: Any, pt: Any, own: Any, beta: Any, sigma: Any) -> Any:
        """The log density of the coefficients `own`, which are among all the coefficients `beta`."""

    @abstractmethod
    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any: ...


class MvNormal(JointNormal):
    """Multivariate Normal with mean `mu` (k,) and covariance `cov` (k, k). One number as `cov` is that times I."""

    mu: Any
    cov: Any

    def __post_init__(self) -> None:
        if isinstance(self.cov, int | float):
            object.__setattr__(self, "cov", self.cov * np.eye(np.size(self.mu)))
        object.__setattr__(
            self, "cov", linalg.covariance_matrix(self.cov, f"{type(self).__name__}'s cov", definite=True)
        )
        super().__post_init__()
        if np.shape(self.mu) not in ((), (len(self.cov),)):
            raise ModelError(f"mu has shape {np.shape(self.mu)} but cov has shape {self.cov.shape}. Make them match.")

    def sized(self, size: int) -> "MvNormal":
        """With a single mean and variance repeated for `size` coefficients."""
        return replace(self, cov=self.cov * np.eye(size)) if self.cov.size == 1 and not np.ndim(self.mu) else self

    def whitening(self, size: int) -> tuple[Array, Array]:
        if len(self.cov) != size:
            raise ModelError(f"{self} has a cov of shape {self.cov.shape} but covers {size} coefficient(s).")
        return linalg.whitener(self.cov), np.broadcast_to(self.mu, size)

    def _pymc(self, pm: Any, pt: Any, sigma: Any) -> Any:
        return pm.MvNormal.dist(np.broadcast_to(self.mu, len(self.cov)), cov=self.cov * (sigma**2 if self.noise else 1))

    def pymc_logp(self, pm: Any, pt: Any, own: Any, beta: Any, sigma: Any) -> Any:
        return pm.logp(self._pymc(pm, pt, sigma), own)

    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any:
        return self._pymc(pm, pt, sigma)


class NormalInverseGamma(MvNormal):
    """beta | sigma ~ N(mu, sigma² cov) and sigma² ~ InverseGamma(alpha, beta): conjugate for unknown noise."""

    alpha: Any
    beta: Any
    positive = ("alpha", "beta")

    @property
    def noise(self) -> Univariate:  # type: ignore[override]
        return RootInverseGamma(self.alpha, self.beta)


def _pymc_whitened(pm: Any, pt: Any, root: Array, deviation: Any, sigma: Any) -> Any:
    return pm.logp(pm.Normal.dist(0, sigma), pt.dot(root, deviation)).sum()


class GPrior(JointNormal):
    """Zellner's prior: a flat intercept, slopes ~ N(0, g sigma² (XᵀX)⁻¹) on centred X, and `Jeffreys` on sigma.

    A builder fills in `root`, with rootᵀ root = XᵀX, so that `update` keeps the prior of the first rows.
    """

    g: Any
    root: Any = None
    positive, proper, noise = ("g",), False, Jeffreys()

    def whitening(self, size: int) -> tuple[Array, Array]:
        return self.root / np.sqrt(self.g), np.zeros(size)

    def pymc_logp(self, pm: Any, pt: Any, own: Any, beta: Any, sigma: Any) -> Any:
        volume = np.linalg.slogdet(self.root[:, self.root.any(axis=0)])[1]
        return _pymc_whitened(pm, pt, self.root, own, sigma * np.sqrt(self.g)) + volume

    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any:
        return pm.Flat.dist(shape=size)

    def __repr__(self) -> str:
        return f"GPrior(g={show(self.g)})"


class DefaultNormal(JointNormal):
    """The default prior: independent on the centred, orthonormalised columns, held as a triangular factor.

    root (own − mu + constant · (centres · beta)) is standard Normal. `constant` makes a column of ones out of
    the covered columns, and `centres` holds the means of the columns that have priors of their own, so the
    intercept's prior sits at the means of all predictors. `scale` is the sd on each orthonormal column.
    """

    mu: Any
    root: Any
    constant: Any
    centres: Any
    scale: Any

    @cached_property
    def factor(self) -> Array:
        return linalg.invert_upper(self.root)

    @property
    def sd(self) -> Array:
        """Each coefficient's implied sd, given those that have priors of their own."""
        return np.linalg.norm(self.factor, axis=1)

    def whitening(self, size: int) -> tuple[Array, Array]:
        if len(self.mu) != size:
            raise ModelError(f"This default prior was made for {len(self.mu)} coefficient(s), not for {size}.")
        return self.root, self.mu

    def _pymc_mean(self, pt: Any, beta: Any) -> Any:
        return self.mu - self.constant * pt.dot(self.centres, beta) if self.centres.any() else self.mu

    def pymc_logp(self, pm: Any, pt: Any, own: Any, beta: Any, sigma: Any) -> Any:
        return _pymc_whitened(pm, pt, self.root, own - self._pymc_mean(pt, beta), 1) + np.linalg.slogdet(self.root)[1]

    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any:
        return self._pymc_mean(pt, beta) + pt.dot(self.factor, pm.Normal.dist(shape=size))

    def __repr__(self) -> str:
        return f"DefaultNormal(mu={show(self.mu)}, sd={show(self.sd)})"
