"""Beetles killed by carbon disulphide: binomial regression with the complementary log-log link.

Data: Bliss (1935). The dose is the log10 of mg/l.
"""

import bayeslm as blm

beetles = {
    "dose": [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
    "exposed": [59, 60, 62, 56, 63, 59, 62, 60],
    "killed": [6, 13, 18, 28, 52, 53, 61, 60],
}

model = blm.glm("killed ~ dose", beetles, family="binomial", link="cloglog", trials="exposed")
