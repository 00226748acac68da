"""The log likelihood of many chains at once, in time linear in the rows however many levels there are."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from bayeslm.declaration import Declaration, Rows
from bayeslm.declaration.observation import Keywords
from bayeslm.density import responses
from bayeslm.numerics import Array, parallel

BLOCK_CELLS = 2 * parallel.BLOCK_CELLS  # each block here also pays for two sparse products and a scatter
NUDGE = 1e-6  # for forward differences; only forces are found that way, and their errors cannot bias the draws


class _Block(NamedTuple):
    """Few enough rows for the cache, with only the effects that they involve."""

    rows: Rows
    dense: Array
    used: Array  # which unknowns the columns of `sparse` are
    sparse: csr_array
    sparse_transposed: csr_array

    @classmethod
    def of(cls, rows: Rows, dense: Array, sparse: csr_array) -> Self:
        used, columns = np.unique(sparse.indices, return_inverse=True)
        narrow = csr_array((sparse.data, columns, sparse.indptr), shape=(len(rows), len(used)))
        return cls(rows, dense, used + dense.shape[1] - 1, narrow, narrow.T.tocsr())

    def predictor(self, unknowns: Array) -> Array:
        """(m, n) as the families want it, but with the chains adjacent in memory, as the sparse products do."""
        coefficients = np.ones((self.dense.shape[1], unknowns.shape[1]))
        coefficients[:-1] = unknowns[: len(coefficients) - 1]
        eta = self.sparse @ unknowns.take(self.used, axis=0)
        eta += self.dense @ coefficients
        return eta.T


class RowLikelihood:
    """Of eta = dense [coefficients, 1] + sparse effects, where the last column of `dense` is the offset."""

    def __init__(self, declaration: Declaration, rows: Rows, dense: Array, sparse: csr_array, chains: int) -> None:
        self.observation, self.extras = declaration.observation, list(declaration.plain_parameters)
        self.dense, self.sparse, self.sparse_transposed = dense[:, :-1], sparse, sparse.T.tocsr()
        length, distinct = BLOCK_CELLS // chains, rows.responses
        self._blocks = [_Block.of(rows[span], dense[span], sparse[span]) for span in parallel.spans(len(rows), length)]
        self._responses = [distinct[span] for span in parallel.spans(len(distinct), length)]
        self._fixed_constant = None if self.extras else self._constant(self._values(np.zeros((0, 1))))

    def evaluate(self, unknowns: Array, log_extras: Array, *, value: bool) -> tuple[Array, Array, Array]:
        """The value (m,), if wanted, and the gradients by the unknowns (size, m) and by the log extras (e, m)."""
        observation, extras = self.observation, self._values(log_extras)
        variants = list(map(self._values, nudged(log_extras, NUDGE))) if value or self.extras else []

        def of(block: _Block) -> tuple[list[Array], Array, Array]:
            rows, eta = block.rows, block.predictor(unknowns)
            stable = observation.stable(eta)
            sums = [responses.kernel_sum(observation, rows, stable, observation.keywords(rows, x)) for x in variants]
            score = responses.score(observation, rows, eta, stable, observation.keywords(rows, extras))
            if rows.repeats is not None:
                score = score * rows.repeats
            return sums, score @ block.dense, block.sparse_transposed @ score.T

        totals, gradient = np.zeros((1 + len(log_extras), unknowns.shape[1])), np.zeros_like(unknowns)
        for block, (sums, by_dense, by_sparse) in zip(self._blocks, parallel.each(of, self._blocks)):
            for total, part in zip(totals, sums):
                total += part
            gradient[: self.dense.shape[1]] += by_dense.T[:-1]
            gradient[block.used] += by_sparse
        for total, variant in zip(totals, variants):
            total += self._constant(variant) if self._fixed_constant is None else self._fixed_constant
        return totals[0], gradient, (totals[1:] - totals[0]) / NUDGE

    def weights(self, unknowns: Array, log_extras: Array) -> Array:
        """Minus the second derivative by each row's predictor (n,), averaged over the chains."""
        observation, extras = self.observation, self._values(log_extras)

        def of(block: _Block) -> Array:
            rows = block.rows
            each = responses.curvature(observation, rows, block.predictor(unknowns), observation.keywords(rows, extras))
            each[~np.isfinite(each)] = 0
            return each.mean(axis=0) * rows.option("freq_weights")

        return np.concatenate(parallel.each(of, self._blocks))

    def _values(self, log_extras: Array) -> Keywords:
        return {**self.observation.known, **dict(zip(self.extras, np.exp(log_extras)[:, :, None]))}

    def _constant(self, extras: Keywords) -> Array:
        def of(rows: Rows) -> Array:
            return rows.total(responses.constant(self.observation, rows, self.observation.keywords(rows, extras)))

        return np.sum(parallel.each(of, self._responses), axis=0)


def nudged(values: Array, step: float) -> Array:
    """Values (k, m) as they are, and then with each row in turn larger by `step`: (1 + k, k, m)."""
    return values + step * np.eye(len(values) + 1, len(values), -1)[:, :, None]
