"""The exact posterior of a hand-written PyMC model. PyMC itself is imported only when one is solved."""

from bayeslm.solver.solution import Marginal, Solution
from bayeslm.solver.solving import solve

__all__ = ["Marginal", "Solution", "solve"]
