"""Where the chains start: the Laplace approximation, as mixed-model software finds it."""

from typing import NamedTuple

import numpy as np

from bayeslm.errors import FitError
from bayeslm.numerics import Array
from bayeslm.sampling.multilevel.joint import JointDensity
from bayeslm.sampling.multilevel.transport import Transport

MOST_ROUNDS = 40  # five are usual; warm-up makes good what these leave
SETTLED = 0.5  # a gain in log density this small is within the posterior's own spread
STEP_LENGTHS = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2])  # all are tried in one pass
LONGEST_STEP = 1.0  # in the log of a scale; the surrogate is refitted before going further
LEAST_CURVATURE = 1.0  # the log of an sd near zero has an exponential tail, with no curvature and a width of 1
DIFFERENCE = 1e-3  # in a scale, for the curvature

CONFLICT = 9.0  # squared prior sds, beyond the one for each coefficient that is usual
RIVAL_DISTANCE = 3.0  # in the logs of the sds, from which a second mode is approached
NEGLIGIBLE_MODE = 5.0  # in log mass: under 1%
DEEP_VALLEY = 3.0  # in log density below the lower mode; the chains cross a shallower one


class SeparateModes(FitError):
    """No Hamiltonian sampler would weigh them rightly, so there is no use in trying another."""


class Start(NamedTuple):
    transport: Transport
    point: Array  # (d, 1)
    log_density: float
    root: Array  # (k, k), of the scales' covariance

    @property
    def scales(self) -> Array:
        return self.transport.scales(self.point)

    @property
    def unknowns(self) -> Array:
        return self.transport.unknowns(self.point)

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.root)[1])


def laplace_start(joint: JointDensity) -> Start:
    """At the mode with the most mass.

    Where the coefficients' prior conflicts with the data there can be two. In one the prior gives way. In the other
    it holds, and a large sd lets all the levels make up the difference together.
    """
    first = _climb(joint, *joint.start())
    if not _shows_conflict(joint, first.unknowns):
        return first
    away = RIVAL_DISTANCE * np.isin(np.arange(joint.scale_count), joint.sd_rows)[:, None]
    rivals = [_climb(joint, first.scales + sign * away, joint.start()[1]) for sign in (-1, 1)]
    best, *others = sorted([first, *rivals], key=lambda start: -start.log_mass)
    for other in others:
        if other.log_mass > best.log_mass - NEGLIGIBLE_MODE and _has_valley(joint, best, other):
            raise SeparateModes(
                "The coefficients' priors conflict with the data, so the posterior has two separate modes: one that "
                "believes the data, and one in which the group effects make up the difference. Widen those priors."
            )
    return best


def _shows_conflict(joint: JointDensity, unknowns: Array) -> bool:
    if joint.prior_distance(unknowns) > CONFLICT + joint.coefficient_count:
        return True
    effects = (term.of(unknowns) for term in joint.terms)
    return any((np.abs(each.mean(axis=1)) > each.std(axis=1)).any() for each in effects)


def _has_valley(joint: JointDensity, higher: Start, lower: Start) -> bool:
    between = (higher.scales + share * (lower.scales - higher.scales) for share in (0.25, 0.5, 0.75))
    floor = min(_climb(joint, scales, higher.unknowns, hold_scales=True).log_density for scales in between)
    return floor < lower.log_density - DEEP_VALLEY


def _climb(joint: JointDensity, scales: Array, unknowns: Array, *, hold_scales: bool = False) -> Start:
    """Newton steps, in turn for the unknowns and for the scales.

    At z = 0 the transported density is the Laplace approximation of the scales' own (Tierney and Kadane, 1986), so
    it has none of the joint density's spike at an sd of zero.
    """
    root = np.eye(joint.scale_count)
    for _ in range(MOST_ROUNDS):
        transport = Transport.fitted(joint, scales, unknowns)
        point = transport.points(scales, unknowns)
        towards_zero = -point
        towards_zero[: joint.scale_count] = 0
        point, before, value = _line_search(transport, point, towards_zero)
        if not hold_scales:
            step, root = _scale_step(transport, point)
            point, _, value = _line_search(transport, point, step)
        if value - before < SETTLED:
            break
        scales, unknowns = transport.scales(point), transport.unknowns(point)
    return Start(transport, point, value, root)


def _line_search(transport: Transport, point: Array, step: Array) -> tuple[Array, float, float]:
    """The best point along the step, and the log density before and after."""
    candidates = point + step * STEP_LENGTHS
    values = transport.evaluate(candidates).log_density
    if not np.isfinite(values.max()):
        raise FitError("no starting point has a positive density")
    return candidates[:, [values.argmax()]], float(values[0]), float(values.max())


def _scale_step(transport: Transport, point: Array) -> tuple[Array, Array]:
    """Newton's step (d, 1) in the scales, and a root of their inverse curvature."""
    count = transport.joint.scale_count
    gradients = transport.finite_gradient(point + DIFFERENCE * np.eye(len(point), count + 1, 1))[:count]
    curvature = (gradients[:, :1] - gradients[:, 1:]) / DIFFERENCE
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    root = vectors / np.sqrt(np.maximum(np.abs(values), LEAST_CURVATURE))
    step = np.zeros_like(point)
    step[:count] = root @ root.T @ gradients[:, :1]
    return step / max(np.abs(step).max() / LONGEST_STEP, 1), root
