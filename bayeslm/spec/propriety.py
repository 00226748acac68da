"""Whether the data pin down the coefficients that have no proper prior."""

from typing import Any

import numpy as np

from bayeslm import linalg
from bayeslm.domains import REAL
from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array
from bayeslm.spec.rows import Rows
from bayeslm.spec.spec import Spec

IMPROPER = "Under flat priors the posterior is improper"


def check_posterior(spec: Spec) -> None:
    if (columns := spec.priors.improper_columns).size:
        require_rank(spec, columns, IMPROPER)
        require_overlap(spec, columns, IMPROPER)


def require_rank(spec: Spec, columns: Array, consequence: str) -> None:
    if (dependent := linalg.dependent_columns(spec.survey.factor(columns))).size:
        count = spec.survey.design.count
        cause = f" (there are {len(columns)} of them and only {count:g} rows)" if count < len(columns) else ""
        raise ModelError(
            f"{consequence}: the columns {listing(spec.coefficients[c] for c in columns[dependent])} are linearly "
            f"dependent{cause}. Drop one of them, or fit() with proper priors such as the defaults."
        )


def require_overlap(spec: Spec, columns: Array, consequence: str, *, signed: bool = True) -> None:
    """Refuse data in which some direction of the coefficients raises the likelihood for ever.

    This is a linear programme. It starts from a few rows and adds those that its solution violates.
    """
    observation = spec.observation
    if not (observation.family.discrete or observation.censored):
        return
    triangle = spec.survey.factor(columns)
    basis = linalg.invert_upper(triangle)

    def constraints(rows: Rows, which: Any) -> Array:
        """Rows c, each of which demands c · direction >= 0."""
        whitened, signs = rows.X[which][:, columns] @ basis, observation.escapes(rows)[which]
        return np.vstack([whitened[signs >= 0], -whitened[signs <= 0]])

    def start(rows: Rows) -> tuple[Array, list[Array]]:
        some = slice(None, None, len(rows) // 200 + 1)
        return (observation.escapes(rows) @ rows.X)[columns] @ basis, [constraints(rows, some)]

    def violated(rows: Rows) -> list[Array]:
        margins, signs = rows.X[:, columns] @ (basis @ direction), observation.escapes(rows)
        shortfall = np.where(signs == 0, np.abs(margins), -signs * margins)
        worst = np.argsort(-shortfall)[:200]
        return [constraints(rows, worst[shortfall[worst] > 1e-6])]

    gain, known = spec.data.total(start)
    if np.linalg.norm(gain) < 1e-9:
        return
    weighted = linalg.column_lengths(triangle)[:, None] * basis
    known.append(weighted[[signed and spec.priors.supports[c] is not REAL for c in columns]])
    for _ in range(100):
        direction = _sparsest(np.vstack(known), gain / np.linalg.norm(gain), weighted)
        if direction is None:
            return
        more = spec.data.total(violated)
        if not sum(map(len, more)):
            sizes = np.abs(weighted @ direction)
            names = listing(spec.coefficients[c] for c in columns[sizes > 1e-6 * sizes.max()])
            raise ModelError(
                f"{consequence}: the data show separation by {names}, so the likelihood keeps rising as these "
                "coefficients run to infinity (as when a level has no events). Use fit() with proper priors such "
                "as the defaults."
            )
        known += more


def _sparsest(constraints: Array, gain: Array, weighted: Array) -> Array | None:
    """The d with constraints d >= 0 and gain · d = 1 that has the smallest sum of |weighted d|."""
    from scipy.optimize import linprog

    size, identity = len(gain), np.eye(len(gain))
    bounds = np.block([[-constraints, np.zeros_like(constraints)], [weighted, -identity], [-weighted, -identity]])
    cost, equality = np.repeat([0.0, 1.0], size), np.append(gain, np.zeros(size))[None]
    result = linprog(cost, bounds, np.zeros(len(bounds)), equality, [1.0], bounds=(None, None))
    return result.x[:size] if result.status == 0 else None
