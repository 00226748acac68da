"""The caterpillar plot: each level's effect with its interval, sorted."""

from matplotlib.axes import Axes

from bayeslm.contract import ModelResult
from bayeslm.declaration import Parameter
from bayeslm.results import group_effects
from bayeslm.results.captioned import percent
from bayeslm.results.plots.canvas import Canvas, series_of


def plot(result: ModelResult, effect: Parameter, prob: float, ax: Axes | None) -> Axes:
    declaration, estimates = result.declaration, group_effects.table(result, [effect], prob).droplevel("effect")
    (series,) = series_of(estimates.sort_values("mean", kind="stable"), "mean")
    canvas = Canvas.of([series], ax, discrete=True)
    canvas.estimate(series, canvas.styles[0])
    canvas.reference(0.0)
    factor = next(str(term.factor) for term in declaration.groups if effect in term.coefficients)
    scale = "" if declaration.observation.is_identity else f", on the {declaration.observation.link.name} scale"
    caption = f"Posterior means with {percent(prob)} intervals. Zero is a typical group."
    return canvas.finish(factor, effect.name + scale, [caption], None)
