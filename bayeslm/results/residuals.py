"""Quantile residuals (Dunn and Smyth, 1996): standard Normal under a correct model, whatever its family."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslm.contract import ModelResult
from bayeslm.declaration import Rows
from bayeslm.density.joint import linear_predictor
from bayeslm.density.simulate import draw_responses
from bayeslm.errors import ModelError
from bayeslm.numerics import Array, parallel
from bayeslm.results.prediction import exact_width, in_blocks


def quantile_residuals(result: ModelResult, rng: np.random.Generator) -> tuple[pd.Series, pd.Series]:
    """The fitted means, and the Normal score of each response's place in its predictive distribution.

    A count, or a censored response, has a range of places, from which one is drawn.
    """
    declaration = result.declaration
    if declaration.categories:
        raise ModelError("Labels have no residuals. Compare predict() with the observed shares.")
    rows, discrete = declaration.data.rows("A residual check"), declaration.observation.family.discrete
    if (exact := result.exact) is not None:

        def exactly(block: Rows) -> Array:
            expected, new = exact.predictive(block)
            return np.array([expected.mean(), new.cdf(block.y - discrete), new.cdf(block.y)])

        mean, below, through = in_blocks(exactly, rows, exact_width(exact))
    else:
        theta = result.all_draws(rng)

        def simulated(job: tuple[slice, np.random.Generator]) -> Array:
            block = rows[job[0]]
            drawn = draw_responses(declaration, block, theta, job[1])
            mean = declaration.observation.mean(linear_predictor(declaration, block, theta)).mean(
                axis=0
            ) * block.option("trials")
            ranks = np.array([(drawn < block.y).sum(axis=0), (drawn <= block.y).sum(axis=0) + 1])
            return np.vstack([mean, ranks / (len(theta) + 1)])

        spans = parallel.spans(len(rows), parallel.BLOCK_CELLS // len(theta))
        mean, below, through = np.hstack(parallel.each(simulated, list(zip(spans, rng.spawn(len(spans))))))
    place = below + rng.random(len(rows)) * (np.where(rows.option("censored"), 1, through) - below)
    return pd.Series(mean, rows.index), pd.Series(ndtri(np.clip(place, 1e-16, 1 - 1e-16)), rows.index, name="residual")
