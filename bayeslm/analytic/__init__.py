"""Route 1, without sampling. A new conjugate rule is an `Exact` subclass and an entry in `RULES`."""

from bayeslm.analytic.conjugate import GaussianConjugate
from bayeslm.analytic.pairs import BetaBinomial, DirichletCategorical, GammaExponential, GammaPoisson
from bayeslm.analytic.quadrature import SigmaQuadrature
from bayeslm.contract import Exact

RULES: tuple[type[Exact], ...] = (
    GaussianConjugate,
    SigmaQuadrature,
    BetaBinomial,
    GammaPoisson,
    GammaExponential,
    DirichletCategorical,
)
