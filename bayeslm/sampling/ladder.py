"""From the cheapest sampler to the sturdiest, until a run passes its checks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslm import diagnostics, progress
from bayeslm.domains import POSITIVE
from bayeslm.errors import FitError, ModelError
from bayeslm.numerics import Array
from bayeslm.sampling import independence
from bayeslm.sampling.hamiltonian import WALKERS, Ensemble
from bayeslm.sampling.independence import Trial
from bayeslm.sampling.newton import Peak, inverse_root, log_mass, peaks
from bayeslm.sampling.proposal import Component, Mixture
from bayeslm.sampling.target import Target

EVEN = 0.2  # the variance that a step's mean weight may have, for an acceptance near 0.75
BUDGET = 3e8  # row densities that are cheaper to spend on more proposals than on gradients
ADAPTABLE = 12  # dimensions up to which fitting a mixture pays


class Run(NamedTuple):
    draws: Array  # (chain, draw, size), in the named parameters
    health: diagnostics.Health  # of the population parameters
    sampler: str


def complaint(health: diagnostics.Health, names: list[str], total: int) -> str | None:
    """What is wrong with a run of `total` draws. At 4,000 it needs an ESS of 1,000 and an R-hat of 1.01."""
    ess = np.nan_to_num(np.minimum(health.ess_bulk, health.ess_tail))
    if ess.min() < 0.275 * min(total, 4000) + 0.1 * max(total - 4000, 0):  # a tenth to spare
        return f"{names[ess.argmin()]!r} reached only {ess.min():.0f} effective draws of {total}"
    r_hat = np.nan_to_num(health.r_hat, nan=np.inf)
    if r_hat.max() > 1 + 0.009 * max(4000 / total, 1):
        return f"{names[r_hat.argmax()]!r} has an R-hat of {r_hat.max():.3f}"
    return None


def sample(target: Target, length: int, rng: np.random.Generator) -> Run:
    """Four chains of `length` draws that passed their checks."""
    names, problem = target.spec.population, "no proposal came near the posterior"
    for sampler, points in _attempts(target, length, rng):
        draws = target.named(points.reshape(-1, points.shape[2]), rng).reshape(*points.shape[:2], -1)
        health = diagnostics.health(draws[:, :, : len(names)])
        if (found := complaint(health, names, 4 * length)) is None:
            return Run(draws, health, sampler)
        problem = found
    raise FitError(problem)


def _find_peaks(target: Target, rng: np.random.Generator) -> list[Peak]:
    progress.rename("finding the mode")
    found = peaks(target, rng)
    if not np.isfinite(found[0].value):
        raise FitError("the density is zero or not finite at every starting point")
    _refuse_endless_tails(target, found[0])
    return found


def _refuse_endless_tails(target: Target, peak: Peak) -> None:
    """A positive parameter with an improper prior needs a density that falls at both ends."""
    spec, start = target.spec, target.starts()[0]
    priors = dict(zip(spec.coefficients, spec.priors.own)) | spec.priors.others
    for at, name in enumerate(spec.population[-len(start) :]):
        if name == "sigma" and peak.point[at] < np.log(1e-11 * spec.survey.scales.sd):
            raise spec.exact_fit_error()
        if (prior := priors.get(name)) and not prior.proper and prior.support is POSITIVE:
            points, reached = np.tile(start, (4, 1)), np.clip(peak.point[at] - start[at], -30, 30)
            points[:, at] += np.append(min(reached, 0) - np.array([14, 16]), max(reached, 0) + np.array([14, 16]))
            near, far = target.log_density(points).reshape(2, 2).T
            if np.any(np.isfinite(far) & (far > near - 0.05)):
                raise ModelError(
                    f"The posterior is improper: under {prior} the data do not bound {name!r}. "
                    "Give it a proper prior, such as the default."
                )


def _attempts(target: Target, length: int, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    found = _find_peaks(target, rng)
    size, centre, factor = len(found[0].point), found[0].point, found[0].factor
    masses = np.array([log_mass(peak) for peak in found])
    weights = np.exp(masses - masses.max()) + 0.05
    proposal = Mixture.around(list(weights), [peak.point for peak in found], [peak.factor for peak in found])
    progress.rename("shaping the proposal")
    pilot = Trial.of(target, proposal, 128, rng)
    if pilot.unevenness > EVEN / 5 and len(found) == 1:
        moved = _towards_the_mean(target, centre, factor, rng)
        candidate = Mixture.around([1.0], [moved[0]], [moved[1]])
        if (trial := Trial.of(target, candidate, 128, rng)).unevenness < pilot.unevenness or size > ADAPTABLE:
            proposal, pilot, (centre, factor) = candidate, trial, moved
    probes = _Probes.of(target, found[0])
    most = int(np.clip(BUDGET / (4 * length * (target.cost + 30 * size)), 4, 128))
    trial = pilot
    patience = 2 if target.cost < 200 else 4  # where rows are many, more proposals cost less than adapting
    for attempt in range(4):
        missed = probes.missed(proposal, trial)
        if size <= ADAPTABLE and (
            attempt > 1 or missed.any() or trial.unevenness > (1 if attempt else patience) * EVEN
        ):
            proposal, trial = _adapt(target, proposal, probes, trial, 500 * min(most, 2 + 2 * attempt), rng)
            missed = probes.missed(proposal, trial)
        group = int(np.ceil(min(max(trial.unevenness / EVEN, 1), 1e6))) * 2**attempt
        if missed.any() or group > (2 * most if size <= ADAPTABLE else 4):
            if size <= ADAPTABLE:
                continue
            break
        progress.rename("sampling")
        points, trial = independence.run(target, proposal, length, min(group, most), rng)
        if trial.weights.max() < 0.01 * trial.weights.size * max(1000 / length, 1):  # else one proposal held a chain
            yield "independence", points

    progress.rename("sampling with gradients")
    jumps = (
        np.vstack([probes.points[probes.missed(proposal, trial)], *(peak.point for peak in found[1:])]) - found[0].point
    )
    ensemble = Ensemble(target, _walkers(trial, found[0].point, rng), centre, factor, jumps, rng)
    ensemble.warm_up(3, 4)
    for thin in (1, 3, 9) if target.cost > 3000 else (1, 3, 9, 27):
        if thin > 1:
            ensemble.warm_up(3, 5 * thin)
        yield "hamiltonian", ensemble.run(length, thin)


def _towards_the_mean(target: Target, centre: Array, factor: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """One Newton step on the average gradient, which is zero for the best Normal. It takes out the skew."""
    deviations = rng.standard_normal((48, len(centre))) @ factor.T
    gradients = target.gradient(centre + np.vstack([deviations, -deviations]), value=False)[1]
    shift = gradients.mean(axis=0) @ factor
    if not np.isfinite(shift).all():
        return centre, factor
    moved = centre + factor @ shift * min(1, 2 * np.sqrt(len(centre)) / (np.linalg.norm(shift) + 1e-300))
    value, _, hessian = target.expand(moved)
    return (moved, inverse_root(hessian)) if np.isfinite(value) and np.isfinite(hessian).all() else (centre, factor)


class _Probes(NamedTuple):
    """Points far out along each parameter. A chain can look healthy while its proposal never goes there."""

    points: Array
    values: Array
    peak: Peak

    @classmethod
    def of(cls, target: Target, peak: Peak) -> "_Probes":
        factor = peak.factor
        axes = target.axes(len(factor))
        along = axes @ factor  # each parameter with the others following it
        alone = np.linalg.solve(factor, np.linalg.inv(axes)).T
        widest = np.linalg.eigh(factor.T @ factor)[1].T[-3:]
        directions = np.vstack([along, alone, widest])
        directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ factor.T
        directions = np.vstack([directions, -directions])
        points, values = [], []
        for radius in 4.0 * 2.0 ** np.arange(9):  # only directions in which there is still mass go on
            found = target.log_density(peak.point + radius * directions)
            directions = directions[matters := found + np.log(radius) > peak.value - 6]
            points.append(peak.point + radius * directions)
            values.append(found[matters])
            if not matters.any():
                break
        return cls(np.vstack(points), np.concatenate(values), peak)

    def missed(self, proposal: Mixture, trial: Trial) -> Array:
        if not len(self.points):
            return np.zeros(0, dtype=bool)
        return ~(
            self.values - proposal.log_density(self.points) < trial.log_evidence + np.log(10 + 10 * trial.unevenness)
        )

    def covering(self, missed: Array) -> list[Component]:
        """Components at some of the missed points, stretched along their directions."""
        factor, components = self.peak.factor, []
        for point in self.points[missed][:: missed.sum() // 6 + 1]:
            whitened = np.linalg.solve(factor, point - self.peak.point)
            stretch = np.outer(point - self.peak.point, whitened / np.linalg.norm(whitened)) / 2
            components.append(Component(0.05, point, factor + stretch, 4))
        return components


def _adapt(
    target: Target, proposal: Mixture, probes: _Probes, trial: Trial, pairs: int, rng: np.random.Generator
) -> tuple[Mixture, Trial]:
    """Population Monte Carlo: refit the mixture to its own weighted draws until the weights are even."""
    for step in range(8):
        if (missed := probes.missed(proposal, trial)).any():
            proposal = Mixture.normalised([*proposal.components, *probes.covering(missed)])
        if missed.any() or len(trial.points) < pairs:
            trial = Trial.of(target, proposal, pairs, rng)
        before = trial.unevenness
        proposal = proposal.refitted(
            trial.points[:4000].reshape(-1, trial.points.shape[2]), trial.log_weights[:4000].ravel()
        )
        trial = Trial.of(target, proposal, pairs, rng)
        settled = trial.unevenness < EVEN * (1 + step) or (step > 1 and 0.8 * before < trial.unevenness < 3)
        if settled and not probes.missed(proposal, trial).any():
            break
    return proposal, trial


def _walkers(trial: Trial, mode: Array, rng: np.random.Generator) -> Array:
    """Starting points: proposals of the better half by weight, or the mode if none was feasible."""
    points, log_weights = trial.points.reshape(-1, len(mode)), trial.log_weights.ravel()
    feasible = np.isfinite(log_weights)
    if not feasible.any():
        return np.tile(mode, (WALKERS, 1))
    good = np.flatnonzero(log_weights >= np.median(log_weights[feasible]))
    return points[rng.choice(good, WALKERS, replace=len(good) < WALKERS)]
