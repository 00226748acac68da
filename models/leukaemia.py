"""Weeks in remission on 6-MP and on placebo: Weibull regression with right-censoring.

Data: Freireich and others (1963), Blood 21, 699-716.
"""

import bayeslm as blm

relapsed = [6, 6, 6, 7, 10, 13, 16, 22, 23]
still_in_remission = [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
placebo = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
trial = {
    "weeks": relapsed + still_in_remission + placebo,
    "arm": ["treated"] * 21 + ["placebo"] * 21,
    "censored": [False] * 9 + [True] * 12 + [False] * 21,
}

model = blm.glm("weeks ~ arm", trial, family="weibull", censored="censored")
