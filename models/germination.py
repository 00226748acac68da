"""Germination of two kinds of seed on two root extracts: logistic regression with an intercept for each plate.

Data: Crowder (1978), for Orobanche aegyptiaca 75 and 73. The model is from Breslow and Clayton (1993).
"""

import bayeslm as blm

plates = {
    "plate": range(1, 22),
    "seed": ["O75"] * 11 + ["O73"] * 10,
    "extract": ["bean"] * 5 + ["cucumber"] * 6 + ["bean"] * 5 + ["cucumber"] * 5,
    "sown": [39, 62, 81, 51, 39, 6, 74, 72, 51, 79, 13, 16, 30, 28, 45, 4, 12, 41, 30, 51, 7],
    "germinated": [10, 23, 23, 26, 17, 5, 53, 55, 32, 46, 10, 8, 10, 8, 23, 0, 3, 22, 15, 32, 3],
}

model = blm.glm("germinated ~ seed * extract + (1 | plate)", plates, family="binomial", trials="sown")
