"""Visits to a doctor by those in poor health, who differ far more than a Poisson allows: negative binomial regression.

Data: the RAND Health Insurance Experiment, public domain, through statsmodels.
"""

from statsmodels.datasets import randhie

import bayeslm as blm

model = blm.glm("mdvis ~ lncoins + disea", randhie.load_pandas().data.query("hlthp == 1"), family="negative_binomial")
