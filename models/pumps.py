"""Failures of ten pumps in a nuclear plant: a hand-written Gamma-Poisson hierarchy, which `solve` answers exactly.

Data: Gaver and O'Muircheartaigh (1987).
"""

import numpy as np
import pymc as pm

failures = [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
thousands_of_hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])

with pm.Model(coords={"pump": range(1, 11)}) as model:
    alpha = pm.Exponential("alpha", 1)
    beta = pm.Gamma("beta", 0.1, 1)
    rate = pm.Gamma("rate", alpha, beta, dims="pump")
    pm.Poisson("failures", rate * thousands_of_hours, observed=failures, dims="pump")
