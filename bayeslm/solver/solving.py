"""`solve`: from a PyMC model to its parts, and to their confirmation by PyMC's own log density."""

import sys
from typing import TYPE_CHECKING

from bayeslm.contract import USUAL_DRAWS
from bayeslm.errors import ModelError
from bayeslm.numerics import Seed, integer_seed
from bayeslm.solver.solution import Solution

if TYPE_CHECKING:
    import pymc as pm


def is_pymc_model(model: object) -> bool:
    """Without importing PyMC, which whoever made one has done."""
    return "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)


def solve(model: "pm.Model", *, seed: Seed = None) -> Solution:
    """The exact posterior of a PyMC model, with no sampling and nothing to compile.

    Each independent part of the model may have up to two unknowns of any kind, which are integrated or summed. Given
    those, the others must be linear and Gaussian, or conjugate: Beta, Gamma, inverse gamma, Dirichlet or
    Normal-inverse-gamma. Every answer q is confirmed by the density identity, that log p(theta, data) − log q(theta) is
    the log evidence at every theta, out to 30 sds. Any other model gets a `ModelError` that names the variables in the
    way, and so does an improper posterior. `seed` is the default for the solution's draws, and affects nothing else.

    >>> import pymc as pm, bayeslm as blm
    >>> with pm.Model() as model:
    ...     _ = pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=7)
    >>> blm.solve(model).formulas
    ['p | data ~ Beta(alpha=9, beta=5)']
    """
    if not is_pymc_model(model):
        raise ModelError(
            f"solve takes a pm.Model; got {type(model).__name__}. A bayeslm model has its own fit(), and to_pymc()."
        )
    if not model.free_RVs:
        raise ModelError("The model has no unknowns. Leave observed= off the variables whose posterior you want.")

    from bayeslm.solver.result import Solved

    own_seed = integer_seed(seed)
    return Solution(Solved(model), own_seed, USUAL_DRAWS)
