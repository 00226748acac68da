"""The exact posterior of a hand-written PyMC model. PyMC itself is imported only when one is solved."""

from bayeslm.solver.solution import Marginal, Solution
from bayeslm.solver.solving import is_pymc_model, solve

__all__ = ["Marginal", "Solution", "is_pymc_model", "solve"]
