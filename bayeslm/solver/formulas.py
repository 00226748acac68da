"""What was recognised in a part, as one would write it at the end of a derivation. Names are those of PyMC."""

from collections.abc import Iterator

import numpy as np

from bayeslm.numerics import Array
from bayeslm.solver import pairs
from bayeslm.solver.conditional import AtPoints
from bayeslm.solver.part import Part

MOST_NUMBERS = 8  # of a vector
MOST_ROWS = 4  # of a covariance; a larger one is shown by its sds
MOST_NAMES = 8


def formulas(part: Part) -> Iterator[str]:
    scope, state, numerical = part.scope, part.central, part.numerical.entries
    given = scope.labels(numerical)
    if part.quadrature is not None:
        counted = [axis.discrete for axis in part.quadrature.axes]
        how = "summation" if all(counted) else "summation and quadrature" if any(counted) else "quadrature"
        integrand = f"p(data, {_names(given)})"
        if part.conditional.entries.size:
            inner = _names(scope.labels(part.conditional.entries))
            integrand = f"∫ p(data, {_names(given)}, {inner}) d({inner})"
        yield f"p({_names(given)} | data) ∝ {integrand}, by {how} over {len(part.quadrature.weights):,} nodes"
    at = ", ".join(f"{scope.names[entry]} = {state.points[0, entry]:.6g}" for entry in numerical)
    for left, scales, right in (*_pairs(state), *_gaussian(state)):
        line = f"{left} | {_names([*scales, *given, 'data'])} ~ {right}"
        yield f"{line}, for example at {at}" if at else line


def _names(labels: list[str]) -> str:
    return ", ".join(labels if len(labels) <= MOST_NAMES else [*labels[: MOST_NAMES - 2], "...", labels[-1]])


def _numbers(values: Array) -> str:
    if values.size == 1:
        return f"{values.item():.6g}"
    shown = [_numbers(each) for each in values[:MOST_NUMBERS]]
    return f"[{', '.join(shown + ['...'] * (len(values) > MOST_NUMBERS))}]"


def _pairs(state: AtPoints) -> Iterator[tuple[str, list[str], str]]:
    for pair, parameters in zip(state.conditional.pairs, state.parameters):
        left = _names(state.conditional.scope.labels(pair.entries))
        if isinstance(pair, pairs.DirichletPair):
            yield left, [], f"Dirichlet(a={_numbers(parameters[0].reshape(-1, pair.length).squeeze())})"
            continue
        family = "Beta"
        if isinstance(pair, pairs.GammaPair):
            family, left = "Gamma" if pair.power == 1 else "InverseGamma", f"{left}²" if pair.power == -2 else left
        yield left, [], f"{family}(alpha={_numbers(parameters[0][0])}, beta={_numbers(parameters[1][0])})"


def _gaussian(state: AtPoints) -> Iterator[tuple[str, list[str], str]]:
    conditional, gaussian = state.conditional, state.conditional.gaussian
    if gaussian is None or state.normals is None:
        return
    scope, root = conditional.scope, state.normals.root
    variances = gaussian.variances(root)[0]
    for scale in np.unique(conditional.scale_of_entries):
        own = np.flatnonzero(conditional.scale_of_entries == scale)
        own = own[np.argsort(gaussian.entries[own])]
        unit, scales, on_variance, on_sd = 1.0, [], "", ""
        if scale >= 0:
            name, power = scope.names[scale], int(conditional.powers[scale])
            unit, scales = float(conditional.base[scale]) ** power, [name]
            on_variance = {1: f" / {name}", -1: f" * {name}", -2: f" * {name}²"}[power]
            on_sd = {1: f" / sqrt({name})", -1: f" * sqrt({name})", -2: f" * {name}"}[power]
        mean, sds = _numbers(state.normals.mean[0, own]), _numbers(np.sqrt(unit * variances[own])) + on_sd
        if len(own) == 1:
            right = f"Normal(mu={mean}, sigma={sds})"
        elif len(own) <= MOST_ROWS:
            whitened = root.whiten(gaussian.in_entries(np.eye(gaussian.size))[None][..., own])[0]
            right = f"MvNormal(mu={mean}, cov={_numbers(unit * whitened.T @ whitened + 0.0)}{on_variance})"
        else:
            right = f"MvNormal(mu={mean}, cov with the sds {sds})"
        yield _names(scope.labels(gaussian.entries[own])), scales, right
