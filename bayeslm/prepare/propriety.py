"""Whether the data pin down the coefficients that have no proper prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse

from bayeslm.declaration import MEAN
from bayeslm.declaration.declaration import Declaration
from bayeslm.declaration.rows import Rows
from bayeslm.density.joint import log_joint
from bayeslm.errors import ModelError, listing
from bayeslm.numerics import Array, linalg
from bayeslm.numerics.domains import REAL
from bayeslm.prepare.basis import Basis, rough_values
from bayeslm.prepare.data_scales import data_scales

IMPROPER = "Under flat priors the posterior is improper"
VANISHED = 1e-11  # a sigma this small, in sds of the response, is rounding
TRIAL_ROWS = 2000  # enough to show at little cost that most large data sets have noise


class Unbounded(ModelError):
    """The likelihood does not fall in some direction of the coefficients `columns`, for the reason `cause`."""

    def __init__(self, message: str, columns: Sequence[int] = (), cause: str = "") -> None:
        super().__init__(message)
        self.columns, self.cause = columns, cause


def check_posterior(declaration: Declaration) -> None:
    if MEAN in declaration.predictors and (columns := declaration.fixed_prior.improper_columns).size:
        require_rank(declaration, columns, IMPROPER)
        require_overlap(declaration, columns, IMPROPER)
        if not declaration.observation.is_linear:
            _require_decay(declaration, columns)
    if declaration.groups:
        _require_noise(declaration)


def without_scaled_terms(declaration: Declaration) -> Declaration:
    bare = {name: replace(predictor, scaled=()) for name, predictor in declaration.predictors.items()}
    return declaration.with_arguments({**declaration.arguments, **bare})


def exact_fit_error(declaration: Declaration) -> ModelError:
    spread = declaration.plain_parameters[declaration.observation.extras[0]]
    name, (limit, prior) = spread.name, ("0", "InverseGamma") if spread is declaration.noise else ("infinity", "Gamma")
    merged = (
        " If the response is constant within groups, keep one row for each, and drop their term."
        if declaration.groups
        else ""
    )
    return ModelError(
        f"The posterior is improper: the model fits {declaration.response!r} exactly, so under {name} ~ "
        f"{spread.prior} all mass runs to {name} = {limit}. Give a known {name}, as in "
        f"priors={{'{name}': 1}}, or a prior that keeps it from there, such as {prior}.{merged}"
    )


def _require_noise(declaration: Declaration) -> None:
    """Refuse a response that coefficients and group effects fit exactly, with rows to spare."""
    observation, family = declaration.observation, declaration.observation.family
    if family.discrete or not family.extras or family.extras[0] not in declaration.plain_parameters:
        return
    rows = declaration.data.rows("A group term")
    rows = rows[np.broadcast_to(rows.option("censored") == 0, len(rows))] if observation.censored else rows
    linked = observation.link.link(rows.y) - rows.offset
    if not len(rows) or not np.isfinite(linked).all():
        return
    if data_scales(declaration).constant(np.arange(rows.X.shape[1])) is not None:
        linked = linked - linked.mean()
    if len(rows) > 2 * TRIAL_ROWS:  # an exact fit to all rows is one to those of a few levels too
        level = rows.groups[0].level
        some = level <= np.partition(level, TRIAL_ROWS)[TRIAL_ROWS]
        if not _spans(_whole_design(declaration, rows[some]), linked[some]):
            return
    design = _whole_design(declaration, rows)
    if not _spans(design, linked):
        return
    spare = rows.total(1.0) - len(rows)
    if not _spans(design, np.random.default_rng(0).standard_normal(len(rows))):
        spare += max(len(rows) - design.shape[1], 1)
    # The likelihood grows by this power of the noise's scale as that falls, and the prior must outweigh it.
    spread = declaration.plain_parameters[family.extras[0]]
    near, far = (
        np.array([VANISHED, VANISHED / 10]) * data_scales(declaration).of_response.sd
        if spread is declaration.noise
        else (1e20, 1e22)
    )
    prior = spread.given_prior
    change = np.diff(prior.log_prior(np.array([[near], [far]])))[0] + np.log(far / near)
    if spare and change + spare * np.log(10) > -1e-6:
        raise exact_fit_error(declaration)


def _whole_design(declaration: Declaration, rows: Rows) -> scipy.sparse.csr_array:
    """The columns of the coefficients and of all group effects, each of length one."""
    blocks = [scipy.sparse.csr_array(np.linalg.qr(rows.X)[0] if rows.X.shape[1] < len(rows) else rows.X)]
    for term, design in zip(declaration.groups, rows.groups):
        level, values = design.level, design.values
        is_intercept = (values == 1).all(axis=0)
        size, counts = len(term.levels), np.maximum(np.bincount(level, minlength=len(term.levels)), 1)
        for intercept, column in zip(is_intercept, values.T):
            if not intercept and is_intercept.any():  # centred within each level, it spans the same
                column = column - (np.bincount(level, column, size) / counts)[level]
            lengths = np.sqrt(np.bincount(level, column**2, size))
            entries = column / np.where(lengths > 0, lengths, 1)[level]
            blocks.append(scipy.sparse.csr_array((entries, level, np.arange(len(rows) + 1)), (len(rows), size)))
    return scipy.sparse.hstack(blocks, format="csr")


def _spans(design: scipy.sparse.csr_array, values: Array) -> bool:
    """Whether least squares leaves only rounding. A rough solution shows at little cost that most data do not."""
    from scipy.sparse.linalg import lsmr

    for tolerance in (1e-4, 1e-14):
        residual = lsmr(design, values, atol=tolerance, btol=tolerance, maxiter=1000)[3]
        if residual > 1e3 * tolerance * np.linalg.norm(values):
            return False
    return True


def _require_decay(declaration: Declaration, columns: Array) -> None:
    """Some likelihoods level off far from the data, such as a Gaussian's as a log link sends its mean to zero."""
    constant, steps = (
        data_scales(declaration).constant(columns),
        1 / linalg.column_lengths(data_scales(declaration).factor(columns)),
    )
    directions = (
        np.vstack([np.diag(steps)[:200], *([] if constant is None else [constant])]) * data_scales(declaration).spread
    )
    plain = without_scaled_terms(declaration)
    starts = {
        each.coefficients.name: Basis.of(declaration, name).start for name, each in declaration.predictors.items()
    }
    start = plain.layout.join(starts | rough_values(declaration))
    theta = np.tile(start, (2, 2, len(directions), 1))
    theta[..., plain.layout.positions(declaration.location)[columns]] += np.multiply.outer(
        [[1e7, -1e7], [1e8, -1e8]], directions
    )
    near, far = log_joint(plain, theta.reshape(-1, len(start))).reshape(2, 2, -1)
    if (level := (np.isfinite(far) & (far > near - 1.02 * np.log(10))).any(axis=0)).any():
        names = listing(declaration.coefficients[column] for column in columns[directions[level.argmax()] != 0])
        raise ModelError(
            f"{IMPROPER}: under the {declaration.observation.link.name} link the likelihood does not fall fast "
            f"enough as {names} runs to infinity. Give proper priors, such as the defaults."
        )


def require_rank(declaration: Declaration, columns: Array, consequence: str) -> None:
    if (dependent := linalg.dependent_columns(data_scales(declaration).factor(columns))).size:
        count = data_scales(declaration).design.count
        cause = f" (there are {len(columns)} of them and only {count:g} rows)" if count < len(columns) else ""
        raise Unbounded(
            f"{consequence}: the columns {listing(declaration.coefficients[c] for c in columns[dependent])} "
            f"are linearly dependent{cause}. Drop one of them, or fit() with proper priors such as the defaults.",
            columns[dependent].tolist(),
            "their columns are linearly dependent",
        )


def require_overlap(declaration: Declaration, columns: Array, consequence: str) -> None:
    """Refuse data in which some direction of the coefficients raises the likelihood for ever.

    This is a linear programme. It starts from a few rows and adds those that its solution violates.
    """
    observation = declaration.observation
    if not (observation.family.discrete or observation.censored):
        return
    triangle = data_scales(declaration).factor(columns)
    basis = linalg.invert_upper(triangle)

    def constraints(rows: Rows, which: slice | Array) -> Array:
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

    gain, known = declaration.data.total(start)
    if np.linalg.norm(gain) < 1e-9:
        return
    weighted = linalg.column_lengths(triangle)[:, None] * basis
    known.append(weighted[[declaration.fixed_prior.supports[c] is not REAL for c in columns]])
    for _ in range(100):
        direction = _sparsest(np.vstack(known), gain / np.linalg.norm(gain), weighted)
        if direction is None:
            return
        more = declaration.data.total(violated)
        if not sum(map(len, more)):
            sizes = np.abs(weighted @ direction)
            separating = columns[sizes > 1e-6 * sizes.max()].tolist()
            names = listing(declaration.coefficients[c] for c in separating)
            raise Unbounded(
                f"{consequence}: the data show separation by {names}, so the likelihood keeps rising as these "
                "coefficients run to infinity (as when a level has no events). Use fit() with proper priors such "
                "as the defaults.",
                separating,
                "separation, as when a level has no events",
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
