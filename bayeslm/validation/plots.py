"""Pictures of a validation and of a calibration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayeslm import diagnostics
from bayeslm.numerics import Array
from bayeslm.results.plots import MOST_PANELS, literal, panels, positions
from bayeslm.validation.claims import Claim


def _effective(chains: Array) -> float:
    ranks = stats.rankdata(chains).reshape(1, *chains.shape)
    return float(min(diagnostics.ess(diagnostics.split(ranks))[0], chains.size))


def _ecdf_difference(ax: Any, levels: Array, shares: Array, effective: float, alpha: float) -> None:
    """The band holds a correct ECDF everywhere with probability about 1 − alpha: some 30 levels are free to differ."""
    band = -special.ndtri(alpha / 60) * np.sqrt(levels * (1 - levels) / effective)
    ax.fill_between(levels, -band, band, color="0.88", linewidth=0)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(levels, shares - levels, color="C3" if np.any(np.abs(shares - levels) > band) else "C0")
    ax.set(xlim=(0, 1), ylabel="ECDF difference")


def report(
    verdict: str, claims: Sequence[Claim], draws: Mapping[str, Array], names: Any, default: Sequence[str], alpha: float
) -> Any:
    owners = [(claim, k) for claim in claims for k in range(len(claim.names))]
    chosen = positions(names, [claim.names[k] for claim, k in owners], default)
    figure, axes = panels(2 * len(chosen), columns=2, size=(4.2, 1.9))
    for position, left, right in zip(chosen, axes[::2], axes[1::2]):
        claim, k = owners[position]
        chains, levels = draws[claim.names[k]], np.linspace(0.005, 0.995, 199)
        low, high = np.quantile(chains, [0.003, 0.997])
        bins = np.arange(low - 0.5, high + 1) if claim.discrete and high - low < 200 else np.linspace(low, high, 50)
        weights = np.full(chains.size, 1 / chains.size / (bins[1] - bins[0]))
        left.hist(chains.ravel(), bins, weights=weights, color="C0", alpha=0.4, label="draws")
        left.set(ylabel=literal(claim.names[k]), yticks=[])
        if claim.quantile is None:
            for offset, style in ((0, "-"), (-1, ":"), (1, ":")):
                left.axvline(
                    claim.mean[k] + offset * (claim.sd[k] if offset else 0),
                    color="C1",
                    linestyle=style,
                    label=None if offset else "claim",
                )
            right.set_axis_off()
            continue
        cuts, effective = claim.quantile(levels), _effective(chains)
        if claim.discrete and claim.cdf is not None:
            levels = claim.cdf(cuts)[:, k]
            left.plot(cuts[:, k], levels - claim.cdf(cuts - 1)[:, k], "C1o", label="claim")
        else:
            step = 9 if claim.noisy else 1
            edges = cuts[::step, k]
            left.plot((edges[1:] + edges[:-1]) / 2, np.diff(levels[::step]) / np.diff(edges), "C1", label="claim")
        if claim.noisy and claim.reference is not None:
            effective = 1 / (1 / effective + 1 / _effective(claim.reference[:, :, k]))
        shares = np.searchsorted(np.sort(chains, axis=None), cuts[:, k], side="right") / chains.size
        _ecdf_difference(right, levels, shares, effective, alpha / len(owners))
    axes[0].legend(frameon=False, fontsize="small")
    axes[-1].set_xlabel("probability under the claim")
    figure.suptitle(f"Verdict: {verdict}")
    return figure


def calibration(verdict: str, ranks: pd.DataFrame, alpha: float) -> Any:
    shown = list(dict.fromkeys([*ranks.columns[: MOST_PANELS - 1], ranks.columns[-1]]))
    figure, axes = panels(len(shown))
    levels = np.linspace(0.005, 0.995, 199)
    for ax, name in zip(axes, shown):
        shares = np.searchsorted(np.sort(ranks[name]), levels, side="right") / len(ranks)
        _ecdf_difference(ax, levels, shares, len(ranks), alpha / ranks.shape[1])
        ax.set(title=literal(name), xlabel="rank of the true value")
    figure.suptitle(f"Calibration over {len(ranks):,} refits: {verdict}")
    return figure
