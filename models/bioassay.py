"""A bioassay whose doses span three orders of magnitude: logistic regression under the default priors.

The figures are made up. All animals die at the three highest doses, so the slope rests on the five lowest.
"""

import bayeslm as blm

assay = {"dose": [0, 0.1, 0.3, 1, 3, 10, 30, 100], "dead": [2, 3, 3, 8, 18, 20, 20, 20]}

model = blm.glm("dead ~ dose", assay, family="binomial", trials=20)
