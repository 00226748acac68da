"""The share of girls among births: Laplace's Beta-Bernoulli problem.

Data: 241,945 girls and 251,527 boys born in Paris from 1745 to 1770 (Laplace, 1781).
"""

import bayeslm as blm

model = blm.beta_bernoulli(241_945, trials=241_945 + 251_527)
