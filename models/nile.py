"""When the Nile's annual flow at Aswan fell: a hand-written change point, which `solve` answers exactly.

Data: Cobb (1978), public domain, through statsmodels.
"""

import pymc as pm
from statsmodels.datasets import nile

flow = nile.load_pandas().data

with pm.Model() as model:
    last_high_year = pm.DiscreteUniform("last_high_year", 1871, 1969)
    before = pm.Normal("before", 1000, 300)
    after = pm.Normal("after", 1000, 300)
    pm.Deterministic("fall", before - after)
    mean = pm.math.switch(flow["year"].to_numpy() <= last_high_year, before, after)
    pm.Normal("volume", mean, pm.HalfNormal("sigma", 300), observed=flow["volume"])
