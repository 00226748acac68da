"""Parameters as PyMC variables with their stated priors. Coefficients are sampled in an orthogonal basis."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayeslm.declaration import Declaration, Parameter
from bayeslm.declaration.names import variable_name
from bayeslm.distributions import MvNormal, Univariate
from bayeslm.numerics.domains import POSITIVE, UNIT, Interval
from bayeslm.numerics.types import Tensor
from bayeslm.prepare.basis import Basis

TRANSFORMS = {POSITIVE: transforms.log, UNIT: transforms.logodds}


class Orthogonal(transforms.Transform):
    """Only the sampler's coordinates change: the prior stays on `beta` as stated, however the design is scaled."""

    name = "orthogonal"

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        for domain, columns in self.basis.box.bounded:
            value = value[..., columns].set(TRANSFORMS[domain].backward(value[..., columns]))
        return self.basis.shift + pt.dot(value, self.basis.matrix.T)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        coordinates = pt.dot(value - self.basis.shift, self.basis.inverse.T)
        for domain, columns in self.basis.box.bounded:
            coordinates = coordinates[..., columns].set(TRANSFORMS[domain].forward(value[..., columns]))
        return coordinates

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        terms = (
            TRANSFORMS[domain].log_jac_det(value[..., columns]).sum(-1) for domain, columns in self.basis.box.bounded
        )
        return sum(terms, pt.full(value.shape[:-1], self.basis.log_det))


def random_variable(parameter: Parameter, name: str | None = None) -> Tensor:
    prior = parameter.given_prior
    kind, keywords = prior.pymc(pm, pt)
    if kind is pm.CustomDist and isinstance(parameter.domain, Interval):
        keywords["default_transform"] = TRANSFORMS[parameter.domain]
        keywords["support_point"] = lambda rv, size: pt.full_like(rv, prior.centre)
    return kind(name or variable_name(parameter.name), **keywords, dims=parameter.dims or None)


def fixed_coefficients(declaration: Declaration, argument: str, sigma: Tensor) -> Tensor:
    """Those of this argument's predictor, as one vector."""
    predictor = declaration.predictors[argument]
    parameter, priors = predictor.coefficients, predictor.fixed.prior
    joint, size = priors.joint, parameter.size
    if not parameter.shape and priors.own[0] is not None:
        return random_variable(parameter.with_prior(priors.own[0]))[None]
    if not size:
        return pt.zeros(0)

    def distribution(prior: Univariate, columns: Tensor) -> Tensor:
        kind, keywords = prior.pymc(pm, pt)
        return kind.dist(**keywords, shape=len(columns))

    def logp(beta: Tensor, start: Tensor, sigma: Tensor) -> Tensor:
        terms = [pm.logp(distribution(prior, columns), beta[columns]).sum() for columns, prior in priors.blocks]
        for columns, shared in priors.joint_blocks:
            terms.append(shared.pymc_logp(pm, pt, beta[columns] if len(columns) < size else beta, beta, sigma))
        return sum(terms[1:], terms[0])

    def draw(start: Tensor, sigma: Tensor, shape: Tensor) -> Tensor:
        beta = pt.zeros(size)
        for columns, prior in priors.blocks:
            beta = beta[columns].set(distribution(prior, columns))
        for columns, shared in priors.joint_blocks:
            beta = beta[columns].set(shared.pymc_draw(pm, pt, len(columns), beta, sigma))
        return beta

    basis, scale = Basis.of(declaration, argument), sigma if priors.normal.scaled else np.float64(1)
    if not parameter.shape:  # a joint prior on the one unknown
        if isinstance(joint, MvNormal):
            return pm.Normal(parameter.name, np.ravel(joint.mu)[0], scale * np.sqrt(joint.cov[0, 0]))[None]
        return pm.Flat(parameter.name)[None]
    return pm.CustomDist(
        parameter.name,
        basis.start,
        scale,
        logp=logp,
        dist=draw,
        support_point=lambda rv, shape, start, sigma: start,
        signature="(p),()->(p)",
        default_transform=Orthogonal(basis),
        dims=parameter.dims,
    )
