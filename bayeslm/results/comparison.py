"""Several models of the same rows, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayeslm.contract import ModelResult
from bayeslm.distributions import GPrior
from bayeslm.errors import FitError, ModelError, listing
from bayeslm.results.captioned import Captioned
from bayeslm.results.loo import Pointwise


def require_same_rows(results: Mapping[str, ModelResult]) -> None:
    (first, reference), *others = ((name, result.declaration) for name, result in results.items())
    rows = reference.data.rows("compare()")
    for name, declaration in others:
        other, problem = declaration.data.rows("compare()"), None
        if len(other) != len(rows):
            problem = f"one has {len(rows)} rows and the other {len(other)}"
        elif (differs := other.y != rows.y).any():
            row = differs.argmax()
            problem = (
                f"in row {rows.index[row]} the response {reference.response!r} is {rows.y[row]:g} and "
                f"{declaration.response!r} is {other.y[row]:g}"
            )
        elif rows.labels is not None and other.labels is not None and not rows.labels.equals(other.labels):
            problem = "their rows have different labels"
        elif unequal := [key for key in ("freq_weights", "censored") if np.any(rows.option(key) != other.option(key))]:
            problem = f"their {unequal[0]} differ"
        elif declaration.observation.family.discrete != reference.observation.family.discrete:
            problem = "one gives probabilities of counts and the other densities"
        if problem:
            raise ModelError(
                f"{first!r} and {name!r} cannot be compared: {problem}. Fit both to the same response and rows."
            )


def table(results: Mapping[str, ModelResult], found: Sequence[Pointwise]) -> Captioned:
    best = max(found, key=lambda each: each.total(each.elpd)[0])
    evidence, notes = _evidences(results)
    records = []
    for name, each in zip(results, found):
        (elpd, se), (difference, difference_se) = each.total(each.elpd), each.total(each.elpd - best.elpd)
        log_evidence, log_evidence_se = evidence.get(name, (np.nan, np.nan))
        records.append(
            {
                "elpd": elpd,
                "se": se,
                "p_loo": each.total(each.fitted)[0] - elpd,
                "elpd_diff": difference,
                "diff_se": difference_se,
                "unreliable_rows": each.unreliable,
                "log_bayes_factor": log_evidence,
                "log_evidence_se": log_evidence_se,
                "dse": difference_se,  # the name under which ArviZ plots it
            }
        )
    frame = pd.DataFrame(records, list(results))
    frame["log_bayes_factor"] -= frame["log_bayes_factor"].max() if len(evidence) > 1 else np.nan
    left_out = "row" if best.groups is None else best.groups.name
    lines = [f"Expected log predictive density, leaving out one {left_out} at a time; the best model first.", *notes]
    return Captioned.of(frame.sort_values("elpd", ascending=False), "\n".join(lines))


def _evidences(results: Mapping[str, ModelResult]) -> tuple[dict[str, tuple[float, float]], list[str]]:
    """The log evidence, with its error, of each model that can have a Bayes factor; and why the others have none."""
    for name, result in results.items():
        if defaults := result.declaration.defaults:
            return {}, [
                "There are no Bayes factors, since they would depend on the arbitrary width of default priors.",
                f"To get them, state every prior in every model: {name!r} lacks {listing(sorted(defaults), 6)}.",
            ]
    zellner = all(isinstance(result.declaration.stated_priors().get("beta"), GPrior) for result in results.values())
    found, notes = {}, []
    for name, result in results.items():
        if not (zellner or result.declaration.proper):
            notes.append(f"{name!r} has no Bayes factor, since it has an improper prior.")
            continue
        try:
            found[name] = result.log_evidence
        except FitError as error:  # which should not hide the ELPDs
            notes.append(f"{name!r} has no Bayes factor. {error}")
    return found, notes
