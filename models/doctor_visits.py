"""Visits to a doctor: Poisson regression, with 20,190 records folded into repeat counts.

Data: the RAND Health Insurance Experiment, public domain, through statsmodels.
"""

from statsmodels.datasets import randhie

import bayeslm as blm

records = randhie.load_pandas().data[["mdvis", "lncoins", "idp", "hlthp"]].value_counts().reset_index()

model = blm.glm("mdvis ~ lncoins + idp + hlthp", records, family="poisson", freq_weights="count")
