"""Spending on food against income: gamma regression.

Data: Engel's Belgian households of 1857, public domain, through statsmodels.
"""

from statsmodels.datasets import engel

import bayeslm as blm

model = blm.glm("foodexp ~ log(income)", engel.load_pandas().data, family="gamma")
