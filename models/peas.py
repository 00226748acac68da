"""The four kinds of pea in a two-trait cross: the Dirichlet-categorical pair.

Data: Mendel (1866).
"""

import numpy as np

import bayeslm as blm

kinds = {"round yellow": 315, "round green": 108, "wrinkled yellow": 101, "wrinkled green": 32}

model = blm.dirichlet_categorical(np.repeat(list(kinds), list(kinds.values())))
