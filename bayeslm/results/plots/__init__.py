"""The plots that ArviZ does not have. Each returns matplotlib objects."""

from bayeslm.results.plots.diagnostics import learning, prior_posterior, residuals
from bayeslm.results.plots.figures import MOST_PANELS, literal, panels, positions

__all__ = ["MOST_PANELS", "learning", "literal", "panels", "positions", "prior_posterior", "residuals"]
