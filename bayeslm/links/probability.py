"""Links for probabilities, each accurate on the log-odds scale far into both tails."""

import numpy as np
from scipy import special

from bayeslm.links.base import Link
from bayeslm.numerics import LOG_2PI, Array, expit
from bayeslm.numerics.domains import UNIT
from bayeslm.numerics.types import Module, Tensor


class Logit(Link):
    name, domain, canonical = "logit", UNIT, True
    analytic_strip = 3.0

    def link(self, mean: Array) -> Array:
        return special.logit(mean)

    def mean(self, eta: Array) -> Array:
        return expit(eta)

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return pt.sigmoid(eta)

    def pymc_stable(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return eta


class Probit(Link):
    name, domain = "probit", UNIT
    analytic_strip = 2.0

    def link(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def stable(self, eta: Array) -> Array:
        below = -np.abs(eta)
        tail = special.ndtr(below)
        log_odds = np.log(1 / tail - 1)
        if (far := below < -30).any():  # log_ndtr costs twice as much, so it serves only where ndtr underflows
            log_odds = np.where(far, -special.log_ndtr(below), log_odds)
        return np.copysign(log_odds, eta)

    def slope(self, eta: Array, stable: Array) -> Array:
        size = np.abs(stable)
        return np.exp(size - 0.5 * (eta * eta + LOG_2PI)) * (1 + np.exp(-size)) ** 2

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return pm.math.invprobit(eta)

    def pymc_stable(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return pm.logcdf(pm.Normal.dist(), eta) - pm.logcdf(pm.Normal.dist(), -eta)


class CLogLog(Link):
    name, domain = "cloglog", UNIT
    analytic_strip = 1.2

    def link(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def stable(self, eta: Array) -> Array:
        hazard = np.exp(np.clip(eta, -700, 700))
        return hazard + np.log(-np.expm1(-hazard)) + np.minimum(eta + 700, 0)

    def slope(self, eta: Array, stable: Array) -> Array:
        return np.exp(eta) + np.exp(eta - stable)

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return -pt.expm1(-pt.exp(eta))

    def pymc_stable(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return pt.exp(eta) + pt.log1mexp(-pt.exp(eta))


class Cauchit(Link):
    name, domain = "cauchit", UNIT
    analytic_strip = 0.9

    def link(self, mean: Array) -> Array:
        return np.where((mean > 0) & (mean < 1), np.tan(np.pi * (mean - 0.5)), np.inf * (mean - 0.5))

    def mean(self, eta: Array) -> Array:
        return np.arctan2(1, -eta) / np.pi

    def stable(self, eta: Array) -> Array:
        return np.copysign(np.log(np.pi / np.arctan(1 / np.abs(eta)) - 1), eta)

    def slope(self, eta: Array, stable: Array) -> Array:
        odds = np.exp(stable)
        return (2 + odds + 1 / odds) / (np.pi * (1 + eta * eta))

    def pymc_mean(self, pm: Module, pt: Module, eta: Tensor) -> Tensor:
        return 0.5 + pt.arctan(eta) / np.pi
