"""The plots that ArviZ does not have. Each returns matplotlib objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import ndimage, special

from bayeslm import progress
from bayeslm.answer import Answer, Exact
from bayeslm.domains import REAL, UNIT
from bayeslm.errors import FitError, ModelError, listing, suggestion
from bayeslm.frames.columns import tidy
from bayeslm.numerics import Array, interval_levels
from bayeslm.results.prediction import Predictor
from bayeslm.results.scenarios import Scenarios
from bayeslm.spec import Data, Spec
from bayeslm.spec.simulate import stated_prior_draws

MOST_PANELS = 12
MOST_POINTS = 5000


def literal(name: Any) -> str:
    """Text that matplotlib will not read as mathematics, or hide from a legend."""
    shown = f"{name:.6g}" if isinstance(name, float) else str(name)
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def panels(count: int, columns: int = 3, size: tuple[float, float] = (3.4, 2.4)) -> tuple[Any, list[Any]]:
    columns = min(columns, count) if count != 4 else 2
    rows = -(-count // columns)
    figure, axes = plt.subplots(
        rows, columns, figsize=(size[0] * columns, size[1] * rows + 0.3), squeeze=False, layout="constrained"
    )
    for ax in axes.flat[count:]:
        ax.remove()
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(axis="x", nbins=5)
    return figure, list(axes.flat[:count])


def _axes(ax: Any) -> Any:
    return panels(1, size=(6.4, 3.9))[1][0] if ax is None else ax


def positions(names: Any, known: Sequence[str], default: Sequence[str]) -> list[int]:
    chosen = list(default) if names is None else [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in known:
            raise ModelError(f"There is no parameter {name!r}.{suggestion(name, known)} There are {listing(known)}.")
    return [known.index(name) for name in chosen]


def _smooth_density(draws: Array, grid: Array) -> Array:
    counts = np.histogram(draws, len(grid), (grid[0], grid[-1]))[0]
    width = np.subtract(*np.quantile(draws, [0.75, 0.25])) * len(draws) ** -0.2 * 0.8 / (grid[1] - grid[0])
    return ndimage.gaussian_filter1d(counts / len(draws) / (grid[1] - grid[0]), np.clip(width, 1, len(grid) / 2))


def prior_posterior(answer: Answer, names: Any, rng: np.random.Generator) -> Any:
    spec = answer.spec
    chosen = positions(names, spec.names, spec.population[:MOST_PANELS])
    low, high = answer.quantile(np.array([0.002, 0.998]))
    own = dict(zip(spec.coefficients, spec.priors.own)) | spec.priors.others
    supports = [getattr(own.get(name), "support", UNIT if spec.variable == "p" else REAL) for name in spec.names]
    first = np.maximum(low - (high - low) * 0.6, [support.low for support in supports])
    last = np.minimum(high + (high - low) * 0.6, [support.high for support in supports])
    correlations = np.char.startswith(spec.names, "corr(")
    first = np.where(correlations, np.maximum(first, -1), first)
    last = np.where(correlations, np.minimum(last, 1), last)
    grids = np.linspace(first, last, 302)[1:-1]
    curves = np.exp(answer.marginals.logpdf(grids)) if isinstance(answer, Exact) else None
    drawn = stated_prior_draws(spec, max(2_000_000 // len(spec.names), 2000), rng) if spec.priors.proper else None
    figure, axes = panels(len(chosen))
    for ax, i in zip(axes, chosen):
        grid, prior = grids[:, i], own.get(spec.names[i])
        curve = _smooth_density(answer.draws[:, i], grid) if curves is None else curves[:, i]  # type: ignore[attr-defined]
        ax.fill_between(grid, curve, alpha=0.35, color="C0", linewidth=0, label="posterior")
        ax.plot(grid, curve, color="C0")
        if hasattr(prior, "support") and prior.proper:  # type: ignore[union-attr]
            ax.plot(grid, np.exp(prior.log_density(grid)), "C1--", label="prior")  # type: ignore[union-attr]
        elif drawn is not None:
            ax.plot(grid, _smooth_density(drawn[:, i], grid), "C1--", label="prior")
        ax.set(title=literal(spec.names[i]), yticks=[], ylim=(0, 1.15 * np.nanmax(curve[np.isfinite(curve)])))
        ax.spines["left"].set_visible(False)
    figure.legend(
        *max((ax.get_legend_handles_labels() for ax in axes), key=lambda pair: len(pair[0])),
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    return figure


def _band(
    ax: Any,
    x: Sequence[Any],
    lower: Array,
    upper: Array,
    discrete: bool,
    strong: bool,
    color: str,
    shift: float,
    label: str | None = None,
) -> None:
    if discrete:
        ax.vlines(
            np.arange(len(x)) + shift,
            lower,
            upper,
            color=color,
            linewidth=3 if strong else 9,
            alpha=1 if strong else 0.2,
            label=label,
        )
        ax.set_xticks(range(len(x)), [literal(value) for value in x], rotation=45 * (sum(len(str(v)) for v in x) > 60))
        ax.set_xlim(-0.6, len(x) - 0.4)
    else:
        ax.fill_between(x, lower, upper, color=color, alpha=0.35 if strong else 0.13, linewidth=0, label=label)


def _shifts(count: int) -> Array:
    return (np.arange(count) - (count - 1) / 2) * 0.5 / count


def _colours(count: int) -> list[Any]:
    return (
        [f"C{k}" for k in range(count)] if count <= 10 else list(plt.get_cmap("turbo")(np.linspace(0.05, 0.95, count)))
    )


def _legend(ax: Any, title: str | None, beside: bool) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    ax.legend(title=title and literal(title), frameon=False, **place)


def fit(predictor: Predictor, x: str | None, by: str | None, prob: float, ax: Any) -> Any:
    spec = predictor.answer.spec
    scenarios = Scenarios(spec, predictor.reader)
    varying = [name for name in scenarios.predictors if len(pd.unique(scenarios.columns[name])) > 1]
    if x is None and not varying:
        raise ModelError("plot_fit needs a predictor that varies. Use plot_prior_posterior().")
    x, fitted = x or varying[0], scenarios.fitted
    grid, discrete = scenarios.grid(x, 100), scenarios.levels(x) is not None or scenarios.is_binary(x)
    strata = [None] if by is None else scenarios.strata(by)
    stratum = np.zeros(len(fitted), dtype=int) if by is None else _nearest(scenarios.columns[by], strata)
    jitter = np.random.default_rng(0).uniform(-0.05, 0.05, len(fitted))
    place = _nearest(scenarios.columns[x], grid) + jitter if discrete else scenarios.columns[x]
    # Bands are for a row of typical size, and are shown with the data per trial or per unit exposure.
    sizes: list[str] = [name for name in ("trials", "exposure", "sigma", "var_weights") if name in fitted.options]
    options = {name: float(np.quantile(fitted.options[name], 0.5, method="lower")) for name in sizes}
    size = options.get("trials", 1) * options.get("exposure", 1)
    y = fitted.y / (fitted.option("trials") * fitted.option("exposure"))
    shown, censored = np.arange(len(y)) % (len(y) // MOST_POINTS + 1) == 0, fitted.option("censored") != 0
    ax = _axes(ax)
    names = [f"{prob:.0%} for a new observation", f"{prob:.0%} for the mean"] if by is None else [None] * 2
    for k, (level, colour, shift) in enumerate(zip(strata, _colours(len(strata)), _shifts(len(strata)) * discrete)):
        rows = scenarios.rows({x: grid} | ({} if by is None else {by: level}), options, average=False)
        mean, mean_lower, mean_upper, _, lower, upper = predictor.values(rows, spec, interval_levels(prob))[:6] / size
        style = {"color": "0.25" if by is None else colour, "alpha": 0.7 if len(y) < 500 else 0.2, "zorder": 3}
        events, bounds = (shown & (stratum == k) & (censored == flag) for flag in (False, True))
        ax.scatter(place[events] + shift, y[events], s=12, linewidths=0, **style)
        if bounds.any():
            ax.scatter(place[bounds] + shift, y[bounds], s=30, marker="2", label=None if k else "censored", **style)
        _band(ax, grid, lower, upper, discrete, False, colour, shift, names[0])
        _band(ax, grid, mean_lower, mean_upper, discrete, True, colour, shift, names[1])
        _line(ax, grid, mean, discrete, colour, shift, None if by is None else literal(level))
    bottom, top = ax.get_ylim()
    if reach := 2 * np.ptp(y):  # a band that dwarfs the data is cut off
        ax.set_ylim(
            max(bottom, y.min() - reach * (0.05 if lower.min() >= 0 <= y.min() and bottom < 0 else 1)),
            min(top, y.max() + reach),
        )
    ax.set(xlabel=literal(x), ylabel=literal(spec.response) + scenarios.unit({}))
    notes = ["Other predictors at typical values."] * bool(set(varying) - {x, by})
    notes += ["For a typical group: no group effects."] * bool(spec.groups and not rows.groups)
    ax.set_title(" ".join(notes), fontsize="small", loc="right", color="0.4")
    _legend(ax, by, beside=by is not None or discrete)
    return ax


def _line(ax: Any, x: Sequence[Any], y: Array, discrete: bool, colour: Any, shift: float, label: str | None) -> None:
    ax.plot(np.arange(len(x)) + shift if discrete else x, y, "o" if discrete else "-", color=colour, ms=7, label=label)


def _nearest(values: Array, levels: list[Any]) -> Array:
    if values.dtype == object:
        position = {tidy(level): k for k, level in enumerate(levels)} | {level: k for k, level in enumerate(levels)}
        return np.array([position.get(value, position.get(tidy(value), -1)) for value in values])
    return np.abs(values[:, None] - np.array(levels)).argmin(axis=1)


def effects(table: pd.DataFrame, response: str, ax: Any) -> Any:
    ax, kind, discrete = _axes(ax), table.attrs["kind"], table.attrs["discrete"]
    parts = [(None, table)]
    if table.index.nlevels > 1:
        parts = [(level, part.droplevel(0)) for level, part in table.groupby(level=0, sort=False)]
    for (level, part), colour, shift in zip(parts, _colours(len(parts)), _shifts(len(parts))):
        _band(ax, list(part.index), part["lower"], part["upper"], discrete, True, colour, shift)
        _line(ax, list(part.index), part["mean"], discrete, colour, shift, literal(level))
    label = f"expected {literal(response)}{table.attrs['unit']}"
    if kind != "prediction":
        ax.axhline(float(kind == "ratio"), color="0.6", linewidth=1)
    ax.set(xlabel=literal(table.index.names[-1]), ylabel=label if kind == "prediction" else f"{kind} of {label}")
    if table.index.nlevels > 1:
        _legend(ax, table.index.names[0], beside=True)
    return ax


def residuals(fitted: pd.Series, standardised: pd.Series) -> Any:
    figure, (against, normal) = panels(2, size=(4.2, 3.2))
    step = len(fitted) // MOST_POINTS + 1
    against.scatter(fitted.iloc[::step], standardised.iloc[::step], s=12, alpha=0.6, linewidths=0)
    against.axhline(0, color="0.5", linewidth=1)
    against.set(xlabel="fitted value", ylabel="standardised residual")
    ordered = np.sort(standardised.dropna())
    ranks = np.unique(
        np.r_[np.arange(len(ordered))[::step], np.arange(len(ordered))[:50], np.arange(len(ordered))[-50:]]
    )
    normal.scatter(special.ndtri((ranks + 0.5) / len(ordered)), ordered[ranks], s=12, alpha=0.6, linewidths=0)
    normal.axline((0, 0), slope=1, color="0.5", linewidth=1)
    normal.set(xlabel="Normal quantile", ylabel="ordered residual")
    return figure


def learning(spec: Spec, refit: Callable[[Spec], Answer], name: str | None, prob: float, ax: Any) -> Any:
    (position,) = positions(name, spec.names, spec.coefficients[-1:] or spec.names[:1])
    rows, levels = spec.data.rows("plot_learning()"), np.append(interval_levels(prob), 0.5)
    counts, found = np.unique(np.geomspace(1, len(rows), 20).round().astype(int)), {}
    for step, count in enumerate(counts):
        try:
            found[count] = refit(replace(spec, data=Data([rows[:count]]))).quantile(levels)[:, position]
        except (ModelError, FitError):  # too few rows as yet for a proper posterior
            continue
        progress.report(step + 1, len(counts))
    ax, (lower, upper, median) = _axes(ax), np.transpose(list(found.values()))
    _band(ax, list(found), lower, upper, False, True, "C0", 0, f"{prob:.0%} interval")
    ax.vlines(list(found), lower, upper, color="C0", linewidth=0.8)
    ax.plot(list(found), median, "C0.-", label="median")
    ax.set(xscale="log", xlabel="rows seen", ylabel=literal(spec.names[position]))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(frameon=False)
    return ax
