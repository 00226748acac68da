"""Models and results as text and as HTML. Users' names are always escaped."""

import html
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslm.contract import ModelResult
from bayeslm.declaration import MEAN, Declaration
from bayeslm.frames.reader import Reader
from bayeslm.numerics.domains import UNIT
from bayeslm.results.influence import remarks
from bayeslm.results.prior_text import prior_lines

MOST_LINES = 40


def describe(declaration: Declaration, reader: Reader) -> str:
    """The model as mathematics, with every prior."""
    observation = declaration.observation

    left_out = "".join(f", {number:,} {reason} skipped" for reason, number in reader.skipped.items())
    lines = [
        f"{reader.title}  ({_rows(declaration)}{_censored(declaration, reader)}{left_out})",
        *_likelihood(declaration, reader),
    ]
    if observation.family.binary:
        one = "1, true or yes" if reader.success is None else repr(reader.success)
        lines.insert(2, f"  where {one} counts as 1")
    return "\n".join([*lines, "Priors", *(f"  {line}" for line in prior_lines(declaration))])


def _rows(declaration: Declaration) -> str:
    if not declaration.data.in_memory:
        return "partitioned rows"
    rows = declaration.data.rows("")
    repeats = "" if rows.repeats is None else f" standing for {rows.repeats.sum():,.0f}"
    return f"{len(rows):,} {'row' if len(rows) == 1 else 'rows'}{repeats}"


def _censored(declaration: Declaration, reader: Reader) -> str:
    if (declaration.observation.censored or reader.may_censor()) and declaration.data.is_complete:
        return f", {declaration.data.censored_count:,.0f} censored"
    return ""


def _likelihood(declaration: Declaration, reader: Reader) -> list[str]:
    observation, options = declaration.observation, reader.options

    option = reader.option_in_words

    if MEAN in declaration.plain_parameters:
        return [f"  {declaration.response} ~ {observation.family.notation}({declaration.location.name})"]
    arguments = {
        name: name if name in observation.extras else f"{name}={observation.known[name]:g}"
        for name in observation.family.extras
    }
    if "sigma" in options:
        arguments["sigma"] = f"sigma={option('sigma') if option('sigma') != 'sigma' else 'known per row'}"
    if "noise_cov" in options:
        arguments["sigma"] = "cov=sigma² · noise_cov" if observation.extras else "cov=noise_cov"
    listed = [
        *arguments.values(),
        *(
            f"{name}={option(name)}"
            for name in ("trials", "var_weights", "freq_weights", "censored", "event")
            if name in options
        ),
    ]
    fixed, offsets = reader.mean_in_words()
    terms = [*fixed, *(term.name for term in declaration.predictor.scaled), *offsets]
    is_probability = observation.family.discrete and observation.family.domain is UNIT
    mean, family = "p" if is_probability and declaration.is_regression else "mean", observation.family.notation
    lines = [f"  {declaration.response} ~ {family}({', '.join([mean, *listed])})"]
    lines.append(f"  {mean if observation.is_identity else f'{observation.link.name}({mean})'} = {' + '.join(terms)}")
    for group in declaration.scaled_terms:
        effects = ", ".join(each.name for each in group.coefficients)
        scales = ", ".join(group.prior.scales.names)
        lines.append(f"  {effects} ~ Normal(0, {scales}) for each of {len(group.levels):,} levels")
    return lines


def headline(result: ModelResult) -> str:
    return f"Posterior, {result.description}, with 90% intervals"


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


def preformatted(text: object) -> str:
    # The classes stop a notebook from reading dollar signs in names as mathematics.
    return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(text))}</pre>'


def html_table(caption: str, frame: pd.DataFrame, footnotes: Sequence[str] = ()) -> str:
    body = rounded(frame).to_html(max_rows=2 * MOST_LINES, border=0)
    body += "".join(f"<p>{html.escape(line)}</p>" for line in footnotes)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{body}</div>'
