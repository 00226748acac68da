"""Response families. A new one is a `Family` subclass in a file of its own and an entry in `FAMILIES`."""

from bayeslm.families.base import Family, Scales
from bayeslm.families.beta import Beta
from bayeslm.families.binomial import Bernoulli, Binomial
from bayeslm.families.categorical import Categorical
from bayeslm.families.gamma import Gamma
from bayeslm.families.gaussian import Gaussian
from bayeslm.families.inverse_gaussian import InverseGaussian
from bayeslm.families.negative_binomial import NegativeBinomial
from bayeslm.families.poisson import Poisson
from bayeslm.families.student_t import StudentT
from bayeslm.families.weibull import Exponential, Weibull

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(Gaussian(), Bernoulli(), Binomial(), Poisson(), NegativeBinomial(), Gamma(), InverseGaussian()),
        *(Exponential(), Weibull(), Beta(), StudentT()),
    )
}
CATEGORICAL = Categorical()

__all__ = ["CATEGORICAL", "FAMILIES", "Family", "Scales"]
