"""The effect of coaching in eight schools: a random-effects meta-analysis with known noise.

Data: Rubin (1981).
"""

import bayeslm as blm

schools = {
    "school": list("ABCDEFGH"),
    "effect": [28, 8, -3, 7, -1, 1, 18, 12],
    "se": [15, 10, 16, 11, 9, 11, 10, 18],
}
priors = {"Intercept": blm.Normal(0, 10), "sd(1|school)": blm.HalfNormal(5)}

model = blm.glm("effect ~ 1 + (1 | school)", schools, sigma="se", priors=priors)
