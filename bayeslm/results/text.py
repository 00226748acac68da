"""Models and results as text and as HTML. Users' names are always escaped."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.contract import Exact, ModelResult
from bayeslm.declaration import Declaration
from bayeslm.distributions.base import show
from bayeslm.frames.reader import Reader
from bayeslm.results.influence import remarks
from bayeslm.results.prior_text import prior_lines

MOST_LINES = 40


def describe(declaration: Declaration, reader: Reader) -> str:
    """The model as mathematics, with every prior."""
    observation = declaration.observation
    formula = getattr(reader, "formula", None)
    left_out = "".join(f", {number:,} {reason} skipped" for reason, number in reader.skipped.items())
    lines = [
        f"{formula.text if formula else 'Model'}  ({_rows(declaration)}{_censored(declaration, reader)}{left_out})",
        *_likelihood(declaration, reader),
    ]
    if observation.family.name == "bernoulli":
        one = "1, true or yes" if reader.success is None else repr(reader.success)
        lines.insert(2, f"  where {one} counts as 1")
    return "\n".join([*lines, "Priors", *(f"  {line}" for line in prior_lines(declaration))])


def _rows(declaration: Declaration) -> str:
    if not declaration.data.in_memory:
        return "partitioned rows"
    rows = declaration.data.rows("")
    repeats = "" if rows.repeats is None else f" standing for {rows.repeats.sum():,.0f}"
    return f"{len(rows):,} row{'s' * (len(rows) != 1)}{repeats}"


def _censored(declaration: Declaration, reader: Reader) -> str:
    if (declaration.observation.censored or reader.may_censor()) and declaration.data.is_complete:
        return f", {declaration.data.censored_count:,.0f} censored"
    return ""


def _likelihood(declaration: Declaration, reader: Reader) -> list[str]:
    observation, options = declaration.observation, reader.options

    def option(name: str) -> str:
        value = options[name]
        return value if isinstance(value, str) else show(value) if isinstance(value, float) else name

    if observation.is_categorical:
        return ["  y ~ Categorical(p)"]
    arguments = {
        name: name if name in observation.extras else f"{name}={observation.fixed[name]:g}"
        for name in observation.family.extras
    }
    if "sigma" in options:
        arguments["sigma"] = f"sigma={option('sigma') if option('sigma') != 'sigma' else 'known per row'}"
    if "noise_cov" in options:
        arguments["sigma"] = "cov=" + "sigma² · " * bool(observation.extras) + "noise_cov"
    listed = [
        *arguments.values(),
        *(
            f"{name}={option(name)}"
            for name in ("trials", "var_weights", "freq_weights", "censored", "event")
            if name in options
        ),
    ]
    terms = [name if name == "Intercept" else f"b[{name}]·{name}" for name in declaration.coefficients]
    if declaration.variable != "beta":
        column = getattr(reader, "column", None)
        terms = [f"{option(column)} · {declaration.variable}" if column in options else declaration.variable]
    elif sum(map(len, terms)) > 70:
        terms = ["X · beta"]
    terms += [f"({' + '.join(group.columns)} | {group.factor})" for group in declaration.groups]
    terms += [node.text for node in getattr(getattr(reader, "formula", None), "offsets", ())]
    terms += [option("offset")] if "offset" in options else []
    terms += [f"log({option('exposure')})"] if "exposure" in options and declaration.variable == "beta" else []
    mean = "p" if observation.family.name in ("bernoulli", "binomial") and declaration.variable == "beta" else "mean"
    family = {"gaussian": "Normal"}.get(observation.family.name, observation.family.name.title().replace("_", ""))
    lines = [f"  {declaration.response} ~ {family}({', '.join([mean, *listed])})"]
    lines.append(f"  {mean if observation.is_identity else f'{observation.link.name}({mean})'} = {' + '.join(terms)}")
    for group in declaration.groups:
        scales = ", ".join(group.scale_names)
        lines.append(
            f"  {', '.join(group.effect_names)} ~ Normal(0, {scales}) for each of {len(group.levels):,} levels"
        )
    return lines


def method(result: ModelResult) -> str:
    if isinstance(result, Exact):
        return f"exact ({result.method})"
    if result.method == "laplace":
        return "APPROXIMATE (laplace)"
    sampler = getattr(result, "sampler", "")
    return (
        f"mcmc ({len(getattr(result, 'draws', ())):,} draws, "
        f"{"PyMC's NUTS" if sampler == 'nuts' else f'{sampler} sampler'})"
    )


def headline(result: ModelResult) -> str:
    return f"Posterior, {method(result)}, with 90% intervals"


def posterior(result: ModelResult, summary: pd.DataFrame) -> str:
    return "\n".join([headline(result), table(summary), *remarks(result)])


def posterior_html(result: ModelResult, summary: pd.DataFrame) -> str:
    return html_table(headline(result), summary, remarks(result))


def rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """As text, with the digits that each row's `sd` or `se` makes meaningful."""
    spread = frame["sd" if "sd" in frame else "se"].to_numpy()
    shown = pd.DataFrame(index=frame.index)
    for name, values in frame.items():
        if name == "heavy_tails":
            if values.any():
                shown["note"] = np.where(values, "heavy tails: use quantiles", "")
        elif name in ("ess_bulk", "ess_tail", "r_hat", "p_value"):
            shown[name] = [format(value, {"r_hat": ".3f", "p_value": ".2g"}.get(str(name), ".0f")) for value in values]
        else:
            shown[name] = [
                number(value, value if name == "mcse" else scale, 2 if name == "mcse" else 3)
                for value, scale in zip(values, spread)
            ]
    return shown


def number(value: float, scale: float, digits: int = 3) -> str:
    """The value to the decimal place of the `digits`-th significant digit of `scale`."""
    if not (np.isfinite(scale) and scale > 0 and np.isfinite(value)):
        return f"{value:.4g}"
    decimals = digits - 1 - int(np.floor(np.log10(scale)))
    if decimals > 7 or abs(value) >= 1e12:
        return f"{value:.{int(np.clip(decimals + np.floor(np.log10(abs(value) or scale)), 1, 15))}e}"
    return f"{value:.{max(decimals, 0)}f}"


def table(frame: pd.DataFrame) -> str:
    return rounded(frame).to_string(max_rows=2 * MOST_LINES)


def preformatted(text: Any) -> str:
    # The classes stop a notebook from reading dollar signs in names as mathematics.
    return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(text))}</pre>'


def html_table(caption: str, frame: pd.DataFrame, footnotes: Sequence[str] = ()) -> str:
    body = rounded(frame).to_html(max_rows=2 * MOST_LINES, border=0)
    body += "".join(f"<p>{html.escape(line)}</p>" for line in footnotes)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{body}</div>'
