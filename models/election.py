"""A vote for Dole rather than Clinton: logistic regression.

Data: the American National Election Study of 1996, public domain, through statsmodels.
"""

from statsmodels.datasets import anes96

import bayeslm as blm

model = blm.glm("vote ~ selfLR + PID + age + educ", anes96.load_pandas().data, family="bernoulli")
