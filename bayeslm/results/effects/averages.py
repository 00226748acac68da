"""The weighted mean of the expected response, or of its slope, over the rows of each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from scipy import linalg, sparse

from bayeslm.declaration import COLUMNS, Declaration, Dense, Rows
from bayeslm.density.joint import linear_predictor
from bayeslm.errors import DataError, ModelError
from bayeslm.numerics import Array, limits, parallel
from bayeslm.results import marginal
from bayeslm.results.effects.condensing import condensed
from bayeslm.results.effects.scenarios import Cell, Scenarios
from bayeslm.results.effects.slopes import derivative, no_slope

BATCH_CELLS = 2**21  # of a design that is built at once: 16 MB
TILE_ROWS = 1024  # rows that are evaluated at once, which leaves room for 64 draws in the cache
# Below either of these, evaluating every row at every value costs less than looking for a shortcut.
SHORTCUT_VALUES = 4
SHORTCUT_ROWS = 1000


@dataclass(frozen=True, eq=False)
class ReducedRows:
    """Rows without the columns and groups that play no part, ready for many draws."""

    rows: Rows
    used: Array  # positions among the mean's coefficients
    integrated: Array | None  # `marginal.products` of the terms whose effects are integrated out

    def __getitem__(self, span: slice) -> "ReducedRows":
        return ReducedRows(self.rows[span], self.used, None if self.integrated is None else self.integrated[:, span])


@dataclass(eq=False)
class Averages:
    """Each result is (cells, draws). Without `theta` it is weights on the parameters, then a constant.

    With the identity link an average of rows is itself a row, so an exact posterior answers it exactly.
    """

    scenarios: Scenarios
    declaration: Declaration  # with any levels that are new in the rows
    theta: Array | None
    _any_slope: bool = field(default=False, init=False)

    def compute(self) -> Array:
        strata = [stratum.cells for stratum in self.scenarios.strata]
        width = self.declaration.layout.size + 1 if self.theta is None else len(self.theta)
        limits.check_draws(width, sum(map(len, strata)), "results")
        found, waiting = [], list[Cell]()
        for cells in strata:
            if (quick := self._by_shortcut(cells)) is None:
                waiting += cells
            else:
                found += [*map(self._directly, self._batches(waiting)), quick]
                waiting = []
        found += map(self._directly, self._batches(waiting))
        if self._is_slope and not self._any_slope:
            raise no_slope(self.scenarios.question.of)
        averages = np.vstack(found)
        if np.isnan(averages).any():
            raise self._undefined()
        averages *= self.scenarios.question.options.get("trials", 1.0)
        return averages

    def _undefined(self) -> DataError | ModelError:
        observation, of = self.declaration.observation, self.scenarios.question.of
        if observation.bounded:
            return DataError(
                f"At some values of {of!r}, some draws put the mean outside the range of the "
                f"{observation.family.name} family. Stay nearer the fitted rows, or use the default link."
            )
        return ModelError(f"At some values of {of!r} the mean overflows. Stay nearer the fitted rows or groups.")

    @property
    def _is_slope(self) -> bool:
        return self.scenarios.question.kind == "slope"

    @property
    def _is_linear(self) -> bool:
        return self.declaration.observation.is_identity and not self.declaration.observation.bounded

    @cached_property
    def _integrated(self) -> list[int]:
        """The grouping factors whose effects are integrated out. Under the identity link that leaves nothing."""
        if self.scenarios.question.groups != "population" or self.declaration.observation.is_identity:
            return []
        return [position for position in range(len(self.declaration.groups)) if not self.scenarios.applies(position)]

    @property
    def _batch_rows(self) -> int:
        return BATCH_CELLS // (
            len(self.declaration.coefficients) + 8
        )  # a row costs about eight numbers besides its design

    def _batches(self, cells: Sequence[Cell]) -> Iterator[Sequence[Cell]]:
        start, rows = 0, 0
        for position, cell in enumerate(cells):
            if rows and rows + len(cell.members) > self._batch_rows:
                yield cells[start:position]
                start, rows = position, 0
            rows += len(cell.members)
        if rows:
            yield cells[start:]

    def _read(self, cells: Sequence[Cell]) -> tuple[Rows, Rows | None, Array]:
        """The cells' rows, their derivative if a slope is asked for, and their shares."""
        stacked = self.scenarios.stack(cells)
        rows = self.scenarios.rows(stacked)
        if not self._is_slope:
            return rows, None, stacked.weights
        change = derivative(self.scenarios, stacked)
        self._any_slope |= bool(change.offset.any() or any(design.values.any() for design in change.designs.values()))
        return rows, change, stacked.weights

    def _directly(self, cells: Sequence[Cell]) -> Array:
        if len(cells) == 1 and len(spans := parallel.spans(len(cells[0].members), self._batch_rows)) > 1:
            whole = cells[0]
            parts = (replace(whole, members=whole.members[span], shares=whole.shares[span]) for span in spans)
            return reduce(np.add, (self._directly([part]) for part in parts))
        rows, change, shares = self._read(cells)
        owner = np.repeat(np.arange(len(cells)), [len(cell.members) for cell in cells])
        if self._is_linear:
            averaging = sparse.csr_array((shares, (owner, np.arange(len(rows)))))
            return self._mean_predictor(rows if change is None else change, averaging)
        here, slope = self._predictors(rows, rows), None if change is None else self._predictors(change, rows)
        tiles = [
            (
                here[span],
                None if slope is None else slope[span],
                shares[span],
                *np.unique(owner[span], return_index=True),
            )
            for span in parallel.spans(len(rows), TILE_ROWS)
        ]

        def for_draws(draws: slice) -> Array:
            sums = np.zeros((len(cells), draws.stop - draws.start))
            for tile, tile_slope, weights, owners, starts in tiles:
                change = None if tile_slope is None else self._at(tile_slope, draws)
                values = self._response(*self._at(tile, draws), change)
                sums[owners] += np.add.reduceat(values * weights, starts, axis=1).T
            return sums

        return np.hstack(parallel.each(for_draws, self._draw_spans(min(len(rows), TILE_ROWS))))

    def _mean_predictor(self, rows: Rows, averaging: sparse.csr_array) -> Array:
        layout, constant = self.declaration.layout, (averaging @ rows.offset)[:, None]
        if self.theta is None:
            weights = np.zeros((len(constant), layout.size))
            layout.put(weights, averaging @ rows.X, self.declaration.location)
            return np.hstack([weights, constant])
        unused = [term for position, term in enumerate(self.declaration.groups) if not self.scenarios.applies(position)]
        return constant + sum(
            averaging @ rows.designs[term.name].matrix(term.size) @ layout.take(self.theta, *term.coefficients).T
            for term in self.declaration.predictor.terms
            if term not in unused
        )

    def _predictors(self, rows: Rows, others: Rows) -> ReducedRows:
        """`others` gives the second factor of the integrated terms' products: `rows` again, for their variance."""
        used, integrated = np.flatnonzero(rows.X.any(axis=0)), None
        if self._integrated:
            kept = [g.values if k in self._integrated else np.zeros_like(g.values) for k, g in enumerate(rows.groups)]
            integrated = marginal.products(kept, [group.values for group in others.groups])
        applied = self.scenarios.without_unused_groups(rows).designs
        designs = {name: design for name, design in applied.items() if design.values.any()}
        return ReducedRows(replace(rows, designs=designs | {COLUMNS: Dense(rows.X[:, used])}), used, integrated)

    @cached_property
    def _covariances(self) -> Array:
        return marginal.covariances(self.declaration, self._draws)

    @property
    def _draws(self) -> Array:
        assert self.theta is not None, "only a linear model is answered without draws"
        return self.theta

    def _draw_spans(self, width: int) -> list[slice]:
        return parallel.spans(len(self._draws), max(parallel.BLOCK_CELLS // width, 4))

    def _at(self, predictors: ReducedRows, draws: slice) -> tuple[Array, Array | None]:
        """The linear predictor (m, n), and the variance of the effects that are integrated out."""
        theta = self._draws[draws]
        eta = linear_predictor(self.declaration, predictors.rows, theta, columns=predictors.used)
        return eta, None if predictors.integrated is None else self._covariances[draws] @ predictors.integrated

    def _response(self, eta: Array, variance: Array | None, change: tuple[Array, Array | None] | None) -> Array:
        if change is None:
            return marginal.mean(self.declaration.observation, eta, variance)
        d_eta, half = change
        return marginal.slope(
            self.declaration.observation, eta, variance, d_eta, np.zeros(1) if half is None else 2 * half
        )

    def _by_shortcut(self, cells: Sequence[Cell]) -> Array | None:
        """One pass over the rows for all the values of `of`, where the formula and the link allow it."""
        scenarios, observation, first = self.scenarios, self.declaration.observation, cells[0]
        if len(cells) < SHORTCUT_VALUES or len(first.members) * len(cells) < SHORTCUT_ROWS or len(first.members) < 2:
            return None
        moving = {scenarios.question.of, *scenarios.nesting.factors}
        if (scenarios.question.groups is True or self._integrated) and scenarios.columns.used.vary_by_group(moving):
            return None
        groups = {k for k in first.levels if any(cell.levels[k] != first.levels[k] for cell in cells)}
        partners = scenarios.columns.used.partners(moving, scenarios.stack([first]).values, len(first.members), groups)
        if partners is None:
            return None
        anchors, shares = _anchors(partners, first.shares)
        stand_ins = [replace(cell, members=first.members[anchors], shares=shares) for cell in cells]
        if self._is_linear:
            moved = np.vstack([self._directly(batch) for batch in self._batches(stand_ins)])
            return self._directly([first]) + (moved - moved[0])
        if len(anchors) > 1 or observation.bounded or not (observation.is_log or observation.link.analytic_strip):
            return None
        return self._by_shifts(first, stand_ins)

    def _by_shifts(self, first: Cell, stand_ins: Sequence[Cell]) -> Array | None:
        """Where `of` moves every row's predictor by the same amount, a few nodes can stand for all the rows."""
        observation, rows = self.declaration.observation, self.scenarios.rows(self.scenarios.stack([first]))
        base = self._predictors(rows, rows)
        if not observation.is_log and base.integrated is not None and np.ptp(base.integrated, axis=1).any():
            return None
        single, change, _ = self._read(stand_ins)
        moved, slope = self._predictors(single, single), None if change is None else self._predictors(change, single)

        def for_draws(draws: slice) -> Array:
            eta, variance = self._at(base, draws)
            nodes, weights, variance = condensed(observation, eta, variance, first.shares, len(stand_ins))
            shifts = self._at(moved, draws)[0]
            shifts, found = shifts - shifts[:, :1], np.empty(shifts.shape)
            for span in parallel.spans(len(stand_ins), parallel.BLOCK_CELLS // nodes.size):
                points = (shifts[:, span, None] + nodes[:, None]).reshape(len(nodes), -1)
                values = self._response(points, variance, None if slope is None else (np.ones(1), None))
                found[:, span] = np.vecdot(values.reshape(len(nodes), -1, nodes.shape[1]), weights[:, None])
            return (found if slope is None else found * self._at(slope, draws)[0]).T

        return np.hstack(parallel.each(for_draws, self._draw_spans(max(len(rows), len(stand_ins)))))


def _anchors(partners: Array, shares: Array) -> tuple[Array, Array]:
    """The fewest rows, with weights of either sign, that have the same weighted mean of `partners` (n, k)."""
    centred = partners[:, 1:] - partners[0, 1:]
    reach = np.abs(centred).max(axis=0)
    basis = np.column_stack([partners[:, 0], centred[:, reach > 0] / reach[reach > 0]])
    if basis.shape[1] == 1:
        return np.zeros(1, dtype=int), np.ones(1)
    triangle, order = linalg.qr(basis.T, mode="r", pivoting=True)
    anchors = order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-13 * abs(triangle[0, 0]))]
    return anchors, np.linalg.lstsq(basis[anchors].T, shares @ basis)[0]
