"""Deaths by horse kick: a Poisson GLM held against its closed form, exp(Intercept) ~ Gamma(deaths, corps-years).

Data: von Bortkiewicz (1898), for ten Prussian corps over twenty years.
"""

import numpy as np
from scipy import stats

import bayeslm as blm

deaths = np.repeat([0, 1, 2, 3, 4], [109, 65, 22, 3, 1])

model = blm.glm("deaths ~ 1", {"deaths": deaths}, family="poisson", priors={"Intercept": blm.Flat()})
claim = {"Intercept": stats.loggamma(deaths.sum(), loc=-np.log(len(deaths)))}
