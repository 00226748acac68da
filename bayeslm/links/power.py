"""Links for real and positive means."""

import numpy as np

from bayeslm.links.base import Link
from bayeslm.numerics import Array
from bayeslm.numerics.domains import POSITIVE
from bayeslm.numerics.types import Module, Tensor


class Identity(Link):
    name, canonical = "identity", True

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return eta


class Log(Link):
    name, domain, canonical = "log", POSITIVE, True

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return pt.exp(eta)

    def pymc_stable(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return eta


class Inverse(Link):
    name, has_pole = "inverse", True

    def link(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / eta

    def slope(self, eta: Array, stable: Array) -> Array:
        return -stable * stable

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return 1 / eta


class _PositivePower(Link):
    """eta = mean ** power, for positive eta only."""

    domain = POSITIVE
    power: float

    def link(self, mean: Array) -> Array:
        return mean**self.power

    def mean(self, eta: Array) -> Array:
        return np.exp(self.stable(eta))

    def stable(self, eta: Array) -> Array:
        return np.log(eta) / self.power

    def slope(self, eta: Array, stable: Array) -> Array:
        return 1 / (self.power * eta)


class InverseSquared(_PositivePower):
    name, power = "inverse_squared", -2.0

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return 1 / pt.sqrt(eta)


class Sqrt(_PositivePower):
    name, power = "sqrt", 0.5

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return eta * pt.abs(eta)  # negative, and so outside every family's range, where eta is
