"""The plot of a fit over its data."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from bayeslm.errors import ModelError
from bayeslm.frames.labels import Label
from bayeslm.numerics import Array, interval_levels, weighted_quantiles
from bayeslm.numerics.domains import UNIT
from bayeslm.results.captioned import percent
from bayeslm.results.effects import captions
from bayeslm.results.effects.columns import Columns, positions
from bayeslm.results.effects.comparisons import Effects
from bayeslm.results.effects.question import Question
from bayeslm.results.effects.scenarios import Scenarios
from bayeslm.results.new_rows import NewRows
from bayeslm.results.plots.canvas import Canvas, Series, Style, series_of
from bayeslm.results.plots.figures import MOST_POINTS
from bayeslm.results.prediction import Forecaster

CURVE_POINTS = 100
AVERAGED_CELLS = 2_000_000  # rows x draws for each point of an averaged curve; more would not show
FEWEST_DRAWS = 400  # however many rows there are
MOST_CURVE_POINTS = 2000  # over all the curves; each of very many gets fewer
MOST_BINS = 12
ROWS_IN_A_BIN = 15  # at least, where the data allow; a proportion of fewer is mostly noise


def plot(
    predictor: Forecaster, draws: Callable[[], Array], x: str | None, by: str | None, prob: float, ax: Axes | None
) -> Axes:
    columns = Columns(predictor.result.declaration, predictor.reader)
    x = _first_varying(columns, by) if x is None else x
    fitted, family = columns.fitted, columns.declaration.observation.family
    binary = bool(family.discrete and family.domain is UNIT and np.all(fitted.option("trials") == 1))
    observations: list[Series] = []
    if binary:
        # A typical row's curve can lie far from every observed proportion, so this one is averaged over the rows.
        question = _on_grid(columns, Question(x, "prediction", by=by, average=True, groups=True))
        effects = Effects(predictor.result, columns, question, lambda: _thinned(draws(), len(fitted)), predictor.seed)
        scenarios, means = effects.scenarios, series_of(effects.estimates(prob), "mean")
    else:
        scenarios = Scenarios(columns, _on_grid(columns, Question(x, "prediction", by=by, options=_sizes(columns))))
        means, observations = _predictions(predictor, scenarios, prob)
    canvas = Canvas.of(means, ax, discrete=columns.is_discrete(x))
    stratum = np.zeros(len(fitted), dtype=int)
    if by is not None:
        stratum = _nearest(columns.values[by], [each.label for each in means if each.label is not None])
    for k, (mean, style) in enumerate(zip(means, canvas.styles)):
        _data(canvas, columns, x, np.flatnonzero(stratum == k), style, binary=binary, first=k == 0)
        if observations:
            canvas.outer_interval(observations[k], style, None if by else f"{percent(prob)} for a new observation")
        canvas.estimate(mean, style, None if by else f"{percent(prob)} for the mean")
    if observations:
        _cut_off_bands(canvas, _response(columns), family.domain.low)
    quantity = (
        f"proportion of {columns.declaration.response}"
        if binary
        else columns.declaration.response + captions.unit(fitted, {})
    )
    return canvas.finish(x, quantity, _caption(canvas, scenarios, prob, binary=binary), by)


def _caption(canvas: Canvas, scenarios: Scenarios, prob: float, *, binary: bool) -> list[str]:
    question, fitted, sentences = scenarios.question, scenarios.columns.fitted, []
    if canvas.crowded and canvas.places is None:
        sentences.append(f"One line for each of the {len(canvas.styles):,} levels of {question.by}.")
    elif question.by is not None:  # the legend names the levels, not the bands
        bands = "the mean" if binary else "the mean and, paler, for a new observation"
        sentences.append(f"{percent(prob)} intervals for {bands}.")
    if binary:
        sentences.append("Circles are observed proportions" + (", in bins." if canvas.places is None else "."))
    if sizes := [f"{name} = {size:g}" for name, size in question.options.items() if np.ptp(fitted.options[name])]:
        sentences.append(f"A new observation has {', '.join(sizes)}.")
    return sentences + captions.conditions(scenarios)


def _thinned(theta: Array, rows: int) -> Array:
    return theta[:: max(len(theta) // max(AVERAGED_CELLS // rows, FEWEST_DRAWS), 1)]


def _first_varying(columns: Columns, by: str | None) -> str:
    for name in (*columns.predictors, *columns.values):
        if name != by and (columns.values[name] != columns.values[name][0]).any():
            return name
    raise ModelError("plot_fit needs a predictor that varies. Use plot_prior_posterior().")


def _sizes(columns: Columns) -> dict[str, float]:
    """The bands are for a row of median size, and are shown with the data per trial or per unit exposure."""
    fitted, sizes = columns.fitted, dict[str, float]()
    repeats = np.broadcast_to(fitted.option("freq_weights"), len(fitted))
    for name in ("trials", "exposure", "sigma", "var_weights"):
        if name in fitted.options:
            values = np.broadcast_to(fitted.options[name], len(fitted))
            sizes[name] = float(weighted_quantiles(values, repeats, np.array([0.5]), counts=True, nearest=True)[0])
    return sizes


def _on_grid(columns: Columns, question: Question) -> Question:
    question = question.completed(columns)
    if columns.is_discrete(question.of):
        return question
    curves = max(len(Scenarios(columns, question).by_values), 1)
    points = min(CURVE_POINTS, max(MOST_CURVE_POINTS // curves, 10))
    return replace(question, values=columns.grid(question.of, points))


def _predictions(predictor: Forecaster, scenarios: Scenarios, prob: float) -> tuple[list[Series], list[Series]]:
    """For each stratum: the mean with its interval, and with that of a new observation."""
    declaration, options = predictor.result.declaration, scenarios.question.options
    cells = [cell for stratum in scenarios.strata for cell in stratum.cells]
    rows = scenarios.without_unused_groups(scenarios.rows(scenarios.stack(cells)))
    values = predictor.values(NewRows(rows, None, declaration, declaration), interval_levels(prob))
    values = values[:6] / (options.get("trials", 1) * options.get("exposure", 1))
    means, observations = [], []
    ends = np.cumsum([len(stratum.cells) for stratum in scenarios.strata])
    for stratum, part in zip(scenarios.strata, np.split(values, ends[:-1], axis=1)):
        mean, mean_lower, mean_upper, _, lower, upper = part
        means.append(Series(stratum.label, stratum.values, mean, mean_lower, mean_upper))
        observations.append(Series(stratum.label, stratum.values, mean, lower, upper))
    return means, observations


def _response(columns: Columns) -> Array:
    return columns.fitted.y / (columns.fitted.option("trials") * columns.fitted.option("exposure"))


def _nearest(values: Array, levels: list[Label]) -> Array:
    found = positions(values, levels)
    if values.dtype == object or (found >= 0).all():
        return found
    return np.abs(values[:, None] - np.array(levels)).argmin(axis=1)


def _data(canvas: Canvas, columns: Columns, x: str, members: Array, style: Style, *, binary: bool, first: bool) -> None:
    fitted, along, y = columns.fitted, columns.values[x][members], _response(columns)[members]
    if not members.size:
        return
    if canvas.places is not None:
        along = positions(along, list(canvas.places)) + style.shift
    colour = "0.25" if len(canvas.styles) == 1 or canvas.crowded else style.colour
    if binary:
        repeats = np.broadcast_to(fitted.option("freq_weights"), len(fitted))[members]
        along, y, counts = _proportions(along, y, repeats, exact=canvas.places is not None)
        area = 12 + 40 * counts / counts.max()
        canvas.ax.scatter(*canvas.oriented(along, y), s=area, facecolors="none", edgecolors=colour, zorder=5)
        return
    if canvas.places is not None:
        along = along + np.random.default_rng(0).uniform(-0.05, 0.05, len(along))
    shown = members % (len(fitted) // MOST_POINTS + 1) == 0
    censored = np.broadcast_to(fitted.option("censored"), len(fitted)) != 0
    events, bounds = shown & ~censored[members], shown & censored[members]
    alpha = 0.7 if len(fitted) < 500 else 0.2
    canvas.ax.scatter(*canvas.oriented(along[events], y[events]), s=12, lw=0, color=colour, alpha=alpha, zorder=3)
    if censored.any():
        points, marker = canvas.oriented(along[bounds], y[bounds]), "4" if canvas.sideways else "2"
        label = "censored" if first else None
        canvas.ax.scatter(*points, s=30, marker=marker, color=colour, alpha=alpha, zorder=3, label=label)


def _proportions(x: Array, y: Array, repeats: Array, *, exact: bool) -> tuple[Array, Array, Array]:
    """The mean x, the mean y and the count in each bin. Bins hold about equally many rows, and never split a value."""
    distinct, bins = np.unique(x, return_inverse=True)
    if not exact and len(distinct) > MOST_BINS:
        count = int(np.clip(repeats.sum() // ROWS_IN_A_BIN, 2, MOST_BINS))
        edges = weighted_quantiles(x, repeats, np.arange(1, count) / count, counts=True)
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    counts = np.bincount(bins, repeats)
    return np.bincount(bins, repeats * x) / counts, np.bincount(bins, repeats * y) / counts, counts


def _cut_off_bands(canvas: Canvas, y: Array, lowest: float) -> None:
    """A band that dwarfs the data is not shown whole."""
    ax = canvas.ax
    get_limits, set_limits = (ax.get_xlim, ax.set_xlim) if canvas.sideways else (ax.get_ylim, ax.set_ylim)
    (bottom, top), reach = get_limits(), 2 * np.ptp(y)
    if reach:
        set_limits(max(bottom, y.min() - reach, lowest - 0.05 * reach), min(top, y.max() + reach))
