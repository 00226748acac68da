"""Hours between failures of an aircraft's air conditioning: the Gamma-exponential pair.

Data: Proschan (1963), for one Boeing 720.
"""

import bayeslm as blm

model = blm.gamma_exponential([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487])
