"""Adaptive quadrature and summation of a density of one or two unknowns, known up to a constant."""

from bayeslm.analytic.integration.axis import Axis
from bayeslm.analytic.integration.nested import Quadrature, QuadratureError
from bayeslm.analytic.integration.panels import Failure
from bayeslm.analytic.integration.search import LogDensity, centred, highest

__all__ = ["Axis", "Failure", "LogDensity", "Quadrature", "QuadratureError", "centred", "highest"]
