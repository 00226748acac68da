"""The validator's own runs of PyMC, and the reasons to doubt one that looks healthy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslm.errors import DataError, FitError, listing, suggestion
from bayeslm.numerics import Array
from bayeslm.numerics import progress as bars
from bayeslm.validation import claims as claiming
from bayeslm.validation import health, runs, search
from bayeslm.validation.claims import Claim
from bayeslm.validation.draws import Draws
from bayeslm.validation.runs import Run
from bayeslm.validation.standard import Standard

if TYPE_CHECKING:
    from bayeslm.validation.routes import PyMCRoute

PRECISION_SHARE = 0.55  # of the tolerance that a run's margin may take up; the rest is for its chance differences
EARLIER_SHARE = 0.02  # of an earlier run; less may be one excursion into a heavy tail
EARLIER_DEPTH = 45.0  # nats; a sampler's long stay counts unless the density there is negligible


class OwnRun(NamedTuple):
    run: Run  # the last
    points: Array  # (m, free): some of its draws
    visited: Array  # (m, free): some draws of every run


@dataclass(frozen=True)
class Runner:
    route: "PyMCRoute"
    standard: Standard
    seed: int
    sample_kwargs: Mapping[str, object]

    def against(self, claims: Sequence[Claim], *, once: bool) -> OwnRun:
        """A run compared with the claims."""

        def judge(draws: Draws) -> Run:
            run = runs.examined(draws, self.route.layout, claims, self.route.free, health.PYMC_RUN)
            return runs.compared(run, claims, self.standard.allow)

        return self._best(judge, once)

    def as_reference(self, given: Draws) -> tuple[OwnRun, list[Claim]]:
        """A run, and what it claims about the scalars that the given draws hold; no claim if it is unusable."""
        names = shared_scalars(self.route, given)

        def claims_of(run: Run) -> list[Claim]:
            if run.sample is None:
                return []
            law = claiming.sampled_law(run.sample.columns(slice(len(names))))
            return [replace(claiming.from_sampled_law(names, law), author="pymc")]

        def judge(draws: Draws) -> Run:
            run = runs.examined(draws, self.route.layout, [], self.route.free, health.PYMC_RUN, required=names)
            # Held against itself, it shows the precision that it and a run like it would reach together.
            return runs.compared(run, claims_of(run), 0.0)

        own = self._best(judge, once=False)
        return own, claims_of(own.run)

    def _best(self, judge: Callable[[Draws], Run], once: bool) -> OwnRun:
        """Run again while the run is unhealthy or imprecise. Its differences play no part, so they are tested once."""
        route, run = self.route, Run()
        visits = [np.empty((0, len(route.free)))]
        bars.rename("sampling with PyMC")
        try:
            for draws in route.runs(self.seed, self.sample_kwargs):
                run = judge(draws)
                visits.append(draws.points(route.layout, route.free, search.SCANNED_DRAWS))
                if once or (not run.problems and self._is_precise(run)):
                    break
        except FitError as error:
            run = run.doubted(f"{error} Check the model with model.debug().")
        if run.sample is not None and not once:
            run = self._with_other_evidence(run, visits[-1], visits[1:-1])
        return OwnRun(run, visits[-1], np.vstack(visits))

    def _is_precise(self, run: Run) -> bool:
        worst = np.nanmax([0.0, *(each.mcse_sd for each in run.comparisons)])
        return bool(worst * self.standard.margin < PRECISION_SHARE * self.standard.tolerance)

    def _with_other_evidence(self, run: Run, points: Array, earlier: Sequence[Array]) -> Run:
        """Chains that all sit in one mode look healthy. An earlier run or a search may know of another."""
        density = self.route.joint(self.route.free)
        for visit in earlier:
            if (point := search.unvisited(density, visit, points, EARLIER_SHARE, EARLIER_DEPTH)) is not None:
                return run.doubted(missed(f"an earlier run stayed near {density.describe(point)}"))
        if density.handwritten and not run.problems and len(modes := search.far_modes(density, points)):
            return run.doubted(missed(f"the model has another mode at {density.describe(modes[0])}"))
        return run


def missed(evidence: str) -> str:
    return (
        f"PyMC's run missed part of the posterior: {evidence}, where it never went. Its chains cannot weigh separate "
        "modes, so claim a density with mcmc=False, or confine the model to one mode."
    )


def shared_scalars(route: "PyMCRoute", given: Draws) -> list[str]:
    """The model's scalars that the draws hold. A free variable may be left out, as one that was integrated out is."""
    layout = route.layout
    strangers = [name for name in given.given_names if name not in given.columns]
    names = [name for name in layout.owner if given.has(layout, name)]
    for variable in route.density.free:
        misspelt = suggestion(variable, [name for name in strangers if not name.endswith("__")])
        if not set(layout.parameters[variable].entries) & set(names) and (misspelt or not names):
            raise DataError(
                f"The draws have no {variable!r}.{misspelt} They hold {listing(given.given_names)}, and the model's "
                f"free variables are {listing(route.density.free)}."
            )
    return names
