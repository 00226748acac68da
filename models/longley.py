"""US employment on six nearly collinear series: a badly conditioned design matrix.

Data: Longley (1967), public domain, through statsmodels.
"""

from statsmodels.datasets import longley

import bayeslm as blm

data = longley.load_pandas()

model = blm.linear_model(data.exog.assign(Intercept=1.0), data.endog)
