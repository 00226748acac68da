"""Investment by eleven firms from 1946 to 1954: an intercept and a trend for each firm.

Data: Grunfeld (1958), public domain, through statsmodels.
"""

from statsmodels.datasets import grunfeld

import bayeslm as blm

firms = grunfeld.load_pandas().data.query("year >= 1946")

model = blm.glm("log(invest) ~ center(year) + (1 + center(year) || firm)", firms)
