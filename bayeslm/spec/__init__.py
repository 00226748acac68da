"""The inert declaration of a model: rows, observation model, priors and names. Both routes start from it."""

from bayeslm.spec.data import Data
from bayeslm.spec.groups import Group
from bayeslm.spec.observation import Observation
from bayeslm.spec.priors import Priors
from bayeslm.spec.rows import Membership, Rows
from bayeslm.spec.spec import Spec, Variable

__all__ = ["Data", "Group", "Membership", "Observation", "Priors", "Rows", "Spec", "Variable"]
