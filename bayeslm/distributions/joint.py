"""Priors on several coefficients jointly, perhaps given sigma."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayeslm.distributions.base import Prior, Univariate, show
from bayeslm.distributions.positive import Jeffreys, RootInverseGamma
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, linalg


class Joint(Prior):
    """A prior on several coefficients, which may be given the other coefficients or sigma."""

    @abstractmethod
    def pymc_logp(self, pm: Any, pt: Any, own: Any, beta: Any, sigma: Any) -> Any:
        """The log density of the coefficients `own`, which are among all the coefficients `beta`."""

    @abstractmethod
    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any: ...


class JointNormal(Joint):
    """root (beta − mean) is standard Normal, or sigma times that if the prior has a `noise` part."""

    noise: ClassVar[Univariate | None] = None

    @abstractmethod
    def whitening(self, size: int) -> tuple[Array, Array]:
        """root (k, size) and mean (size,). A column of zeros is a coefficient with a flat prior."""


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


def pymc_whitened(pm: Any, pt: Any, root: Array, deviation: Any, sigma: Any) -> Any:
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
        return pymc_whitened(pm, pt, self.root, own, sigma * np.sqrt(self.g)) + volume

    def pymc_draw(self, pm: Any, pt: Any, size: int, beta: Any, sigma: Any) -> Any:
        return pm.Flat.dist(shape=size)

    def __repr__(self) -> str:
        return f"GPrior(g={show(self.g)})"
