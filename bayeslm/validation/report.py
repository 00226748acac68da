"""A verdict with its reasons."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.errors import ModelError
from bayeslm.numerics import Array
from bayeslm.results import text
from bayeslm.validation.claims import Claim
from bayeslm.validation.identity import Identity

MOST_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `validate` returns.

    `verdict` is "agree", "disagree" or "inconclusive", and `reasons` says why it is not "agree". `table` has a row
    for each comparison: the `analytic` and `mcmc` values, their difference in posterior sds (`error_sd`) and in Monte
    Carlo standard errors (`error_mcse`), and whether it `disagrees`. `diagnostics` has ESS and R-hat, `identity` the
    density identity's outcome, and `idata` the draws.
    """

    verdict: str
    reasons: list[str]
    table: pd.DataFrame
    diagnostics: pd.DataFrame | None
    identity: Identity | None
    idata: Any
    alpha: float
    tolerance: float
    _count: int
    _notes: list[str]
    _claims: Sequence[Claim]
    _draws: dict[str, Array]

    @property
    def log_evidence(self) -> float | None:
        """The log evidence that the density identity implies, if it held for a claim with a density."""
        return None if self.identity is None else self.identity.log_evidence

    def plot(self, names: Any = None) -> Any:
        """A Figure with each claimed density over the draws, and their ECDF difference with its band.

        By default it shows the six parameters that differ most.
        """
        from bayeslm.validation import plots

        if not self._draws:
            raise ModelError("There are no usable draws to plot. Validate with mcmc=True or with samples=.")
        worst = self.table.assign(size=self.table["error_mcse"].abs()).groupby("parameter")["size"].max()
        claimed = [name for claim in self._claims for name in claim.names]
        default = sorted(sorted(claimed, key=lambda name: -np.nan_to_num(worst.get(name, 0)))[:6], key=claimed.index)
        return plots.report(self.verdict, self._claims, self._draws, names, default, self.alpha)

    def to_json(self) -> str:
        """Everything but the draws."""

        def records(frame: pd.DataFrame | None) -> Any:
            return None if frame is None else json.loads(frame.to_json(orient="records", double_precision=15))

        identity = None if self.identity is None else records(pd.DataFrame([self.identity]))[0]
        diagnostics = None if self.diagnostics is None else self.diagnostics.reset_index(names="parameter")
        fields = {name: getattr(self, name) for name in ("verdict", "reasons", "alpha", "tolerance")}
        return json.dumps(
            fields
            | {
                "notes": self._notes,
                "identity": identity,
                "table": records(self.table),
                "diagnostics": records(diagnostics),
            }
        )

    def _overview(self) -> pd.DataFrame:
        """One line for each parameter, as text."""
        own = self.table[~self.table["statistic"].isin(["correlation", "concordance"])]
        sizes = own["error_mcse"].abs().groupby(own["parameter"], sort=False).max()
        flagged = set(own["parameter"][own["disagrees"]])
        order = [name for claim in self._claims for name in claim.names if name in sizes.index]
        shown = sorted(order, key=lambda name: name not in flagged)[:MOST_ROWS]
        lines = {}
        for name in (name for name in order if name in shown):
            rows, line = own[own["parameter"] == name].set_index("statistic"), {}
            spread = next((rows["mcmc"][key] for key in ("sd", "interquartile range") if key in rows.index), np.nan)
            for statistic, heading in {
                "mean": "mean (LMS)",
                "sd": "sd",
                "median": "median",
                "interquartile range": "IQR",
                "mode": "mode (MAP)",
            }.items():
                if statistic in rows.index and (statistic != "median" or "mean" not in rows.index):
                    line[heading, "analytic"] = text.number(rows["analytic"][statistic], spread)
                    line[heading, "PyMC" if statistic == "mode" else "MCMC"] = text.number(
                        rows["mcmc"][statistic], spread
                    )
            if np.isfinite(sizes[name]):
                line["worst", "MCSE"] = f"{sizes[name]:.1f}{'*' * (name in flagged)}"
            lines[name] = line
        headings = ["mean (LMS)", "median", "sd", "IQR", "mode (MAP)", "worst"]
        frame = pd.DataFrame.from_dict(lines, orient="index").reindex(list(lines)).fillna("")
        return frame[sorted(frame.columns, key=lambda column: headings.index(column[0]))]

    def __repr__(self) -> str:
        lines = [f"Verdict: {self.verdict}", *(f"  {reason}" for reason in self.reasons)]
        if len(self.table):
            lines.append(self._overview().to_string())
            if (hidden := sum(len(claim.names) for claim in self._claims) - MOST_ROWS) > 0:
                lines.append(f"... and {hidden} more parameters: see .table")
        if self.identity is not None and self.identity.passed is not False:
            outcome = "holds" if self.identity.passed else "not judged"
            evidence = "" if self.log_evidence is None else f"; log evidence {self.log_evidence:.6f}"
            lines.append(f"Density identity {outcome}: {self.identity.message}{evidence}.")
        if self.diagnostics is not None:
            chains, draws = next(iter(self._draws.values())).shape
            ess, r_hat = self.diagnostics[["ess_bulk", "ess_tail"]].min(axis=None), self.diagnostics["r_hat"].max()
            lines.append(
                f"Draws: {chains} x {draws:,}, ESS at least {ess:,.0f}, R-hat at most {r_hat:.3f}; "
                f"{self._count} tests at alpha = {self.alpha:g} together, tolerance {self.tolerance:g} sd."
            )
        return "\n".join([*lines, *self._notes])

    def _repr_html_(self) -> str:
        colour = {"agree": "#1a7f37", "disagree": "#cf222e", "inconclusive": "#9a6700"}[self.verdict]
        return f'<div style="border-left: 4px solid {colour}; padding-left: 1em">{text.preformatted(self)}</div>'


def finding(row: Any) -> str:
    """One disagreeing row of the table, in words."""
    source = "PyMC's density" if row.statistic == "mode" else "the draws"
    values = (
        f"The {row.statistic} of {row.parameter!r} is {row.analytic:.6g} in the claim and {row.mcmc:.6g} in {source}"
    )
    sds = [] if row.statistic in ("correlation", "concordance") else [f"{abs(row.error_sd):.3g} posterior sds"]
    return (
        f"{values}: off by {', '.join(sds + [f'{abs(row.error_mcse):.1f} MCSE'] * bool(np.isfinite(row.error_mcse)))}."
    )
