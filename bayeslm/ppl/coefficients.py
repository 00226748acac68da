"""The coefficients as one PyMC variable with its stated prior, sampled in an orthogonal basis."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayeslm.declaration import Declaration
from bayeslm.distributions import Dirichlet, MvNormal, Univariate
from bayeslm.numerics.domains import POSITIVE, UNIT
from bayeslm.prepare.basis import Basis

TRANSFORMS = {POSITIVE: transforms.log, UNIT: transforms.logodds}


class Orthogonal(transforms.Transform):
    """Only the sampler's coordinates change: the prior stays on `beta` as stated, however the design is scaled."""

    name = "orthogonal"

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    def backward(self, value: Any, *inputs: Any) -> Any:
        for domain, columns in self.basis.bounded:
            value = value[..., columns].set(TRANSFORMS[domain].backward(value[..., columns]))
        return self.basis.shift + pt.dot(value, self.basis.matrix.T)

    def forward(self, value: Any, *inputs: Any) -> Any:
        coordinates = pt.dot(value - self.basis.shift, self.basis.inverse.T)
        for domain, columns in self.basis.bounded:
            coordinates = coordinates[..., columns].set(TRANSFORMS[domain].forward(value[..., columns]))
        return coordinates

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        terms = (TRANSFORMS[domain].log_jac_det(value[..., columns]).sum(-1) for domain, columns in self.basis.bounded)
        return sum(terms, pt.full(value.shape[:-1], self.basis.log_det))


def scalar(name: str, prior: Univariate) -> Any:
    kind, keywords = prior.pymc(pm, pt)
    if kind is pm.CustomDist:
        typical = lambda rv, size: pt.full_like(rv, prior.centre)  # noqa: E731
        keywords |= {"default_transform": TRANSFORMS[prior.support], "support_point": typical}
    return kind(name, **keywords)


def coefficients(declaration: Declaration, sigma: Any) -> Any:
    priors, joint, size = declaration.priors, declaration.priors.joint, len(declaration.coefficients)
    if isinstance(joint, Dirichlet):
        return pm.Dirichlet(declaration.variable, joint.a, dims="outcome")
    if declaration.variable != "beta" and priors.own[0] is not None:
        return scalar(declaration.variable, priors.own[0])[None]
    if not size:
        return pt.zeros(0)

    def distribution(prior: Univariate, columns: Any) -> Any:
        kind, keywords = prior.pymc(pm, pt)
        return kind.dist(**keywords, shape=len(columns))

    def logp(beta: Any, start: Any, sigma: Any) -> Any:
        terms = [pm.logp(distribution(prior, columns), beta[columns]).sum() for columns, prior in priors.blocks]
        for columns, prior in priors.joint_blocks:
            terms.append(prior.pymc_logp(pm, pt, beta[columns] if len(columns) < size else beta, beta, sigma))
        return sum(terms[1:], terms[0])

    def draw(start: Any, sigma: Any, shape: Any) -> Any:
        beta = pt.zeros(size)
        for columns, prior in priors.blocks:
            beta = beta[columns].set(distribution(prior, columns))
        for columns, prior in priors.joint_blocks:
            beta = beta[columns].set(prior.pymc_draw(pm, pt, len(columns), beta, sigma))
        return beta

    basis, scale = Basis.of(declaration), sigma if priors.normal.scaled else np.float64(1)
    if declaration.variable != "beta":  # a joint prior on the one unknown
        if isinstance(joint, MvNormal):
            return pm.Normal(declaration.variable, np.ravel(joint.mu)[0], scale * np.sqrt(joint.cov[0, 0]))[None]
        return pm.Flat(declaration.variable)[None]
    return pm.CustomDist(
        "beta",
        basis.start,
        scale,
        logp=logp,
        dist=draw,
        support_point=lambda rv, shape, start, sigma: start,
        signature="(p),()->(p)",
        default_transform=Orthogonal(basis),
        dims="coef",
    )
