"""The plot of an effect."""

from dataclasses import replace

from matplotlib.axes import Axes

from bayeslm.results.captioned import percent
from bayeslm.results.effects import captions
from bayeslm.results.effects.columns import Columns
from bayeslm.results.effects.comparisons import Effects
from bayeslm.results.effects.question import COMPARISONS, Question
from bayeslm.results.effects.scenarios import GRID_POINTS, Scenarios
from bayeslm.results.plots.canvas import MOST_COLOURS, Canvas, series_of


def for_plotting(question: Question, columns: Columns) -> Question:
    """A slope is drawn over the column's range, unless there is one for each of many levels."""
    question = question.completed(columns)
    if question.kind != "slope" or question.values is not None or columns.is_discrete(question.of):
        return question
    if len(Scenarios(columns, question).by_values) > MOST_COLOURS:
        return question
    # The ends are left out, since a root or a spline may have no slope there.
    return replace(question, values=columns.grid(question.of, GRID_POINTS + 2)[1:-1] or None)


def plot(effects: Effects, prob: float, ax: Axes | None) -> Axes:
    question, scenarios = effects.question, effects.scenarios
    estimates = effects.estimates(prob)
    centre = "median" if estimates["heavy"].any() or estimates["mean"].isna().any() else "mean"
    column, legend = question.of, question.by
    one_slope = question.kind == "slope" and question.values is None
    is_curve = not (question.kind in COMPARISONS or one_slope or scenarios.columns.is_discrete(column))
    is_curve = is_curve and len(scenarios.values) > 1
    if legend is not None and not is_curve:
        counts = [estimates.index.get_level_values(level).nunique() for level in (0, 1)]
        if counts[1] == 1 or counts[1] <= MOST_COLOURS < counts[0]:  # the levels of `by` go on the axis
            estimates, column, legend = estimates.swaplevel(), legend, column
        elif counts[0] > MOST_COLOURS:
            labels = [", ".join(map(captions.shown, pair)) for pair in estimates.index]
            estimates, column, legend = estimates.set_axis(labels), f"{legend}, {column}", None
    series = series_of(estimates, centre)
    quantity = captions.quantity(scenarios)
    if len(series) == 1 and legend == question.of:
        label, series, legend = series[0].label, [series[0]._replace(label=None)], None
        quantity += "" if one_slope else f", {question.of}: {captions.shown(label)}"
    canvas = Canvas.of(series, ax, discrete=not is_curve)
    for each, style in zip(series, canvas.styles):
        canvas.estimate(each, style)
    if question.kind != "prediction":
        canvas.reference(1.0 if question.kind == "ratio" else 0.0)
    heading = f"Posterior {centre}s with {percent(prob)} intervals."
    if canvas.crowded:
        heading = f"Posterior {centre}s, one line for each of the {len(series):,} levels of {legend}."
    return canvas.finish(column, quantity, [heading, *captions.conditions(scenarios)], legend)
