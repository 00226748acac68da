"""Names for the types of libraries that are imported late, since they are slow to load."""

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pymc import Distribution
    from pytensor.tensor import TensorVariable
    from scipy.stats._distn_infrastructure import rv_frozen

type Module = ModuleType  # pymc, pytensor.tensor or scipy.stats, handed to the half of a class that needs it
type Tensor = TensorVariable
type PyMCDistribution = tuple[type[Distribution], dict[str, Tensor]]  # a class, and its keywords
type Frozen = rv_frozen  # a SciPy distribution with its parameters
