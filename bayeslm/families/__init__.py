"""Response families. A new one is a `Family` subclass in a file of its own and an entry in `FAMILIES`."""

from bayeslm.families.base import Family, Scales
from bayeslm.families.beta import BetaResponse
from bayeslm.families.binomial import BernoulliResponse, BinomialResponse
from bayeslm.families.categorical import CategoricalResponse
from bayeslm.families.gamma import GammaResponse
from bayeslm.families.gaussian import GaussianResponse
from bayeslm.families.inverse_gaussian import InverseGaussianResponse
from bayeslm.families.negative_binomial import NegativeBinomialResponse
from bayeslm.families.poisson import PoissonResponse
from bayeslm.families.student_t import StudentTResponse
from bayeslm.families.weibull import ExponentialResponse, WeibullResponse

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(
            GaussianResponse(),
            BernoulliResponse(),
            BinomialResponse(),
            PoissonResponse(),
            NegativeBinomialResponse(),
            GammaResponse(),
            InverseGaussianResponse(),
        ),
        *(ExponentialResponse(), WeibullResponse(), BetaResponse(), StudentTResponse()),
    )
}
CATEGORICAL = CategoricalResponse()

__all__ = ["CATEGORICAL", "FAMILIES", "Family", "Scales"]
