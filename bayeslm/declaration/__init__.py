"""The inert declaration of a model: rows, observation model, priors and names. Both routes start from it."""

from bayeslm.declaration.data import Data
from bayeslm.declaration.declaration import Declaration, Variable
from bayeslm.declaration.groups import Group
from bayeslm.declaration.observation import Observation
from bayeslm.declaration.priors import Priors
from bayeslm.declaration.rows import Membership, Rows

__all__ = ["Data", "Group", "Membership", "Observation", "Priors", "Rows", "Declaration", "Variable"]
