"""The groups of an ArviZ tree that have a value for each row."""

from dataclasses import dataclass

import numpy as np

from bayeslm.declaration import Declaration, Rows
from bayeslm.declaration.names import variable_name
from bayeslm.density.joint import family_keywords, linear_predictor, log_likelihood
from bayeslm.density.simulate import draw_responses
from bayeslm.frames.reader import Reader
from bayeslm.numerics import Array, parallel
from bayeslm.results.effects.columns import Columns

type Variables = dict[str, tuple[tuple[str, ...], Array]]  # by name: the dims and the values

SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Methods take `chains` (chain, draw, size)."""

    declaration: Declaration
    reader: Reader
    rows: Rows  # with their repeats written out
    censor: bool  # whether simulated responses are censored as the observed ones were

    def _response(self, values: Array, shape: tuple[int, ...]) -> Variables:
        if self.declaration.observation.family.discrete and np.all(values < 2**62):
            values = values.astype(np.int64)
        return {self.declaration.response_variable: ((*SAMPLE_DIMS[: len(shape)], "row"), values.reshape(*shape, -1))}

    def observed(self) -> Variables:
        return self._response(self.rows.y.copy(), ())

    def predictive(self, chains: Array, rng: np.random.Generator) -> Variables:
        drawn = draw_responses(self.declaration, self.rows, chains.reshape(-1, chains.shape[2]), rng)
        if self.censor:
            _censor(drawn, self.rows, rng)
        return self._response(drawn, chains.shape[:2])

    def log_likelihood(self, chains: Array) -> Variables:
        declaration, rows, theta, shape = (
            self.declaration,
            self.rows,
            chains.reshape(-1, chains.shape[2]),
            chains.shape[:2],
        )
        if rows.noise_cov is not None:
            return {
                declaration.response_variable: (SAMPLE_DIMS, log_likelihood(declaration, rows, theta).reshape(shape))
            }
        values = np.empty((len(theta), len(rows)))

        def fill(some: slice) -> None:
            values[some] = log_likelihood(declaration, rows, theta[some])

        parallel.each(fill, parallel.spans(len(theta), parallel.BLOCK_CELLS // len(rows)))
        return {declaration.response_variable: ((*SAMPLE_DIMS, "row"), values.reshape(*shape, -1))}

    def expected(self, chains: Array) -> Variables:
        """Each row's expected response, and the root mean variance around it: what ArviZ's R² takes."""
        declaration, rows, theta, shape = (
            self.declaration,
            self.rows,
            chains.reshape(-1, chains.shape[2]),
            chains.shape[:2],
        )
        mu = np.empty((len(theta), len(rows)))

        def mean_variance(some: slice) -> Array:
            mean = declaration.observation.link.mean(linear_predictor(declaration, rows, theta[some]))
            np.multiply(mean, rows.option("trials"), out=mu[some])
            parameters = family_keywords(declaration, rows, theta[some])
            variance = declaration.observation.family.variance(mean, **parameters)
            return (variance if rows.noise_cov is None else variance * rows.noise_variance).mean(axis=1)

        variance = parallel.each(mean_variance, parallel.spans(len(theta), parallel.BLOCK_CELLS // len(rows)))
        return {
            "mu": ((*SAMPLE_DIMS, "row"), mu.reshape(*shape, -1)),
            "residual_sd": (SAMPLE_DIMS, np.sqrt(np.concatenate(variance)).reshape(shape)),
        }

    def constants(self) -> Variables:
        declaration, rows = self.declaration, self.rows
        found: Variables = {
            name: (("row",), np.broadcast_to(values, len(rows)).copy()) for name, values in rows.options.items()
        }
        if "censored" in rows.options:
            # ArviZ's Kaplan-Meier curve looks under the response's name for whether each event was seen.
            seen = np.ones(len(rows)) if self.censor else 1 - found["censored"][1]
            found[declaration.response_variable] = ("row",), seen.astype(np.int64)
        if not declaration.is_regression or not declaration.coefficients:
            return found
        found["X"] = ("row", "coef"), rows.X.copy()
        return self._numeric_predictors({*found}) | found  # ArviZ's plot_lm takes the first by default

    def _numeric_predictors(self, taken: set[str]) -> Variables:
        columns = Columns(self.declaration, self.reader)
        repeats = np.broadcast_to(columns.fitted.option("freq_weights"), len(columns.fitted)).astype(int)
        taken = taken | {"row", "coef", "observed", *SAMPLE_DIMS, self.declaration.response_variable}
        found: Variables = {}
        for name in columns.predictors:
            values, key = columns.values[name], variable_name(name)
            if values.dtype != object and np.ptp(values):
                found[f"{key}_column" if key in taken else key] = ("row",), np.repeat(values, repeats)
        return found


def _censor(drawn: Array, rows: Rows, rng: np.random.Generator) -> None:
    """Cut responses (m, n) off as in the conditional bootstrap (Davison and Hinkley, 1997, section 3.5).

    A censored row keeps its bound. Any other gets one beyond its response, from the Kaplan-Meier estimate of the
    bounds' distribution.
    """
    censored = np.broadcast_to(rows.option("censored"), len(rows)) != 0
    bounds, counts = np.unique(rows.y[censored], return_counts=True)
    at_risk = counts + len(rows) - np.searchsorted(np.sort(rows.y), bounds, "right")
    beyond = np.cumprod(1 - counts / at_risk)  # P(bound > each of bounds)
    reached = np.append(1.0, beyond)[np.searchsorted(bounds, rows.y)]
    for span in parallel.spans(len(drawn), parallel.BLOCK_CELLS // len(rows)):
        levels = reached * rng.random(drawn[span].shape)
        limit = np.append(bounds, np.inf)[np.searchsorted(-beyond, -levels)]
        np.minimum(drawn[span], np.where(censored, rows.y, limit), out=drawn[span])
