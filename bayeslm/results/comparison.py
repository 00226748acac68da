"""Several models of the same rows, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayeslm.answer import Answer
from bayeslm.distributions import GPrior
from bayeslm.errors import FitError, ModelError
from bayeslm.results.loo import Pointwise


def require_same_rows(answers: Mapping[str, Answer]) -> None:
    (first, reference), *others = ((name, answer.spec) for name, answer in answers.items())
    rows = reference.data.rows("compare()")
    for name, spec in others:
        other, problem = spec.data.rows("compare()"), None
        if len(other) != len(rows):
            problem = f"one has {len(rows)} rows and the other {len(other)}"
        elif (differs := other.y != rows.y).any():
            row = differs.argmax()
            problem = (
                f"in row {rows.index[row]} the response {reference.response!r} is {rows.y[row]:g} and "
                f"{spec.response!r} is {other.y[row]:g}"
            )
        elif rows.labels is not None and other.labels is not None and not rows.labels.equals(other.labels):
            problem = "their rows have different labels"
        elif unequal := [key for key in ("freq_weights", "censored") if np.any(rows.option(key) != other.option(key))]:
            problem = f"their {unequal[0]} differ"
        elif spec.observation.family.discrete != reference.observation.family.discrete:
            problem = "one gives probabilities of counts and the other densities"
        if problem:
            raise ModelError(
                f"{first!r} and {name!r} cannot be compared: {problem}. Fit both to the same response and rows."
            )


def table(answers: Mapping[str, Answer], found: Sequence[Pointwise]) -> pd.DataFrame:
    best = max(found, key=lambda each: each.total(each.elpd)[0])
    zellner = all(isinstance(answer.spec.priors.joint, GPrior) for answer in answers.values())
    records = []
    for answer, each in zip(answers.values(), found):
        elpd, se = each.total(each.elpd)
        evidence = _evidence(answer) if zellner or answer.spec.priors.proper else (np.nan, np.nan)
        records.append(
            [
                elpd,
                se,
                each.total(each.fitted)[0] - elpd,
                *each.total(each.elpd - best.elpd),
                each.unreliable,
                *evidence,
            ]
        )
    columns = ["elpd", "se", "p_loo", "elpd_diff", "diff_se", "unreliable_rows", "log_bayes_factor", "log_evidence_se"]
    frame = pd.DataFrame(records, list(answers), columns)
    frame["log_bayes_factor"] -= frame["log_bayes_factor"].max() if frame["log_bayes_factor"].count() > 1 else np.nan
    return frame.sort_values("elpd", ascending=False)


def _evidence(answer: Answer) -> tuple[float, float]:
    try:
        return answer.log_evidence
    except FitError:  # too uncertain to report, which should not hide the ELPDs
        return np.nan, np.nan
