"""A model's priors, resolved: one for every parameter."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslm.distributions import (
    DefaultNormal,
    DefaultStudentT,
    Dirichlet,
    Flat,
    Joint,
    JointNormal,
    Normal,
    Prior,
    Univariate,
)
from bayeslm.errors import ModelError
from bayeslm.numerics import LOG_2PI, Array
from bayeslm.numerics.domains import REAL, Domain


class Block(NamedTuple):
    columns: Array
    prior: Any


class NormalPart(NamedTuple):
    """All Normal coefficient priors at once: root (beta − origin) is standard Normal, times sigma if `scaled`."""

    root: Array  # (k, p)
    origin: Array  # (p,)
    columns: Array  # the k coefficients that it is a density for
    log_det: float
    scaled: bool
    upper: bool  # whether root is zero below its diagonal


@dataclass(frozen=True, eq=False)
class Priors:
    """`own` has each coefficient's prior, or None where a joint one covers it: that of one of the `terms`, or
    `joint` for all the rest. `others` has the other parameters' priors. `defaults` has the keys whose prior
    the user left to us: coefficients, "beta" for the joint prior, and other parameters."""

    own: tuple[Univariate | None, ...]
    joint: Prior | None
    others: dict[str, Any]
    terms: dict[str, Block] = field(default_factory=dict)
    defaults: frozenset[str] = frozenset()

    @cached_property
    def joint_columns(self) -> Array:
        taken = {column for block in self.terms.values() for column in block.columns}
        return np.flatnonzero([prior is None and column not in taken for column, prior in enumerate(self.own)])

    @property
    def joint_blocks(self) -> list[Block]:
        """The default prior comes last, since it may be centred on the others."""
        blocks = list(self.terms.values())
        if isinstance(self.joint, Joint):
            blocks.append(Block(self.joint_columns, self.joint))
        return blocks

    @property
    def student(self) -> DefaultStudentT | None:
        return self.joint if isinstance(self.joint, DefaultStudentT) else None

    @cached_property
    def blocks(self) -> list[Block]:
        """The coefficients' own priors, gathered by kind into priors with vector parameters."""
        kinds: dict[type, list[tuple[int, Univariate]]] = {}
        for column, prior in enumerate(self.own):
            if prior is not None:
                kinds.setdefault(type(prior), []).append((column, prior))
        blocks = []
        for kind, members in kinds.items():
            columns, priors = zip(*members)
            stacked = {name: [getattr(prior, name) for prior in priors] for name in priors[0].parameters}
            blocks.append(Block(np.array(columns), kind(**stacked)))
        return blocks

    @cached_property
    def non_normal(self) -> list[Block]:
        """The blocks that are neither Normal nor flat."""
        return [block for block in self.blocks if type(block.prior) not in (Normal, Flat)]

    @property
    def is_gaussian(self) -> bool:
        return not self.non_normal and isinstance(self.joint, JointNormal | None)

    @cached_property
    def normal(self) -> NormalPart:
        size = len(self.own)
        root, origin, log_det = np.zeros((size, size)), np.zeros(size), 0.0
        for columns, prior in self.blocks:
            if type(prior) is Normal:
                root[columns, columns], origin[columns] = 1 / prior.sigma, prior.mu
                log_det -= np.log(prior.sigma).sum()
        for columns, prior in self.joint_blocks:
            if not isinstance(prior, JointNormal):
                continue
            own_root, mean = prior.whitening(len(columns))
            informed = own_root.any(axis=0)
            root[np.ix_(columns[informed], columns)] = own_root
            log_det += np.log(np.abs(own_root[:, informed].diagonal())).sum()  # every joint root is triangular
            if isinstance(prior, DefaultNormal) and prior.centres.any():
                root[columns] += np.outer(own_root @ prior.constant, prior.centres)
                mean = mean - prior.constant * (prior.centres @ origin)
            origin[columns] = mean
        columns = np.flatnonzero(root.any(axis=1))
        scaled = isinstance(self.joint, JointNormal) and self.joint.noise is not None
        return NormalPart(root[columns], origin, columns, float(log_det), scaled, not np.tril(root, -1).any())

    @cached_property
    def improper_columns(self) -> Array:
        improper = np.array([prior is None or not prior.proper for prior in self.own], dtype=bool)
        improper[self.normal.columns] = False
        if not isinstance(self.joint, JointNormal):
            improper[self.joint_columns] = False
        return np.flatnonzero(improper)

    @property
    def apart_from_flat(self) -> Array:
        """The coefficients whose Normal prior is not centred on any coefficient with a flat prior."""
        if isinstance(self.joint, DefaultNormal) and self.joint.centres[self.improper_columns].any():
            return np.setdiff1d(self.normal.columns, self.joint_columns[self.joint.constant != 0])
        return self.normal.columns

    @property
    def proper(self) -> bool:
        return not self.improper_columns.size and all(prior.proper for prior in self.others.values())

    def require_proper(self, purpose: str) -> None:
        if not self.proper:
            improper = {repr(p) for p in (*self.own, self.joint, *self.others.values()) if p and not p.proper}
            raise ModelError(
                f"{purpose} needs proper priors, but the model has {' and '.join(sorted(improper))}. "
                "Give proper priors, or leave them to the defaults."
            )

    @property
    def supports(self) -> list[Domain]:
        return [REAL if prior is None else prior.support for prior in self.own]

    def rough_root(self, sigma: float) -> Array:
        """Rows (k, p) whose Gram matrix is about the coefficients' precision. `sigma` matters to a scaled prior."""
        widths = np.full(len(self.own), np.inf)
        for columns, prior in self.non_normal:
            widths[columns] = prior.width
        roots = [self.normal.root / (sigma if self.normal.scaled else 1), np.diag(1 / widths)[np.isfinite(widths)]]
        return np.vstack(roots if self.student is None else [*roots, self.student.root])

    def typical(self, otherwise: Array) -> Array:
        """The coefficients (p,) that the priors believe in, with `otherwise` for those that have no proper prior."""
        beta = self.normal.origin.copy()
        for columns, prior in self.non_normal:
            beta[columns] = prior.centre
        beta[self.improper_columns] = otherwise[self.improper_columns]
        return beta if self.student is None else self.student.moved_to(0.0, beta[None])[0]

    def coefficient_log_density(self, beta: Array, sigma: Any, softness: float = 0.0) -> Array:
        """(m, p) -> (m,). `sigma` (m,) matters only to a scaled prior. Improper parts count as density 1."""
        if isinstance(self.joint, Dirichlet):
            return self.joint.log_density(beta)
        part = self.normal
        scale = sigma if part.scaled else 1.0
        whitened = (beta - part.origin) @ part.root.T
        total = -0.5 * np.einsum("ij,ij->i", whitened, whitened) / scale**2
        total += part.log_det - len(part.root) * (np.log(scale) + LOG_2PI / 2)
        for columns, prior in self.non_normal:
            total += (prior.softened(softness) if softness else prior).log_density(beta[:, columns]).sum(axis=1)
        return total if self.student is None else total + self.student.log_density(beta)

    def draw_coefficients(self, rng: np.random.Generator, count: int, sigma: Any) -> Array:
        if isinstance(self.joint, Dirichlet):
            return rng.dirichlet(self.joint.a, count)
        part = self.normal
        beta = np.tile(part.origin, (count, 1))
        for columns, prior in self.non_normal:
            beta[:, columns] = prior.frozen().rvs((count, len(columns)), random_state=rng)
        noise = rng.standard_normal((count, len(part.root))) * (np.reshape(sigma, (-1, 1)) if part.scaled else 1.0)
        noise -= (beta - part.origin) @ part.root.T
        beta[:, part.columns] += np.linalg.solve(part.root[:, part.columns], noise.T).T
        return beta if self.student is None else self.student.draw(rng, beta)
