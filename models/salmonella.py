"""Revertant colonies of Salmonella under six doses of quinoline: Poisson regression with an intercept for each plate.

Data: Margolin, Kaplan and Zeiger (1981). The dose is in micrograms a plate, and the model is from Breslow (1984).
"""

import numpy as np

import bayeslm as blm

plates = {
    "plate": range(1, 19),
    "dose": np.repeat([0, 10, 33, 100, 333, 1000], 3),
    "colonies": [15, 21, 29, 16, 18, 21, 16, 26, 33, 27, 41, 60, 33, 38, 41, 20, 27, 42],
}

model = blm.glm("colonies ~ log(dose + 10) + dose + (1 | plate)", plates, family="poisson")
