"""Simulation-based calibration of `fit()` for every family, and for multilevel models."""

import numpy as np

import bayeslm as blm
from bayeslm.families import FAMILIES
from benchmarks import workloads
from benchmarks.measure import duration, header, row, timed

MULTILEVEL_REFITS = 500


def _calibrate(name, model, rng, refits):
    seconds, found = timed(lambda: blm.calibrate(model, simulations=refits, seed=rng, progress=False))
    row(name, len(found.ranks), duration(seconds), f"{found.table['p_value'].min():.2f}", found.verdict)


def _multilevel(rng):
    rows = {"x": rng.normal(size=90), "g": rng.integers(15, size=90), "h": rng.integers(4, size=90)}
    rows["y"] = rng.integers(2, size=90)
    for name, family, terms, sds in [
        ("logit, one factor", "bernoulli", "(1 | g)", {"sd(1|g)": 3}),
        ("Poisson, one factor with slopes", "poisson", "(1 + x | g)", {"sd(1|g)": 1.5, "sd(x|g)": 0.5}),
        ("logit, crossed factors", "bernoulli", "(1 | g) + (1 | h)", {"sd(1|g)": 1.5, "sd(1|h)": 1}),
    ]:
        priors = {"beta": blm.Normal(0, 1)} | {sd: blm.HalfNormal(width) for sd, width in sds.items()}
        yield name, blm.glm(f"y ~ x + {terms}", rows, family=family, priors=priors)


def run(arguments):
    rng = np.random.default_rng(arguments.seed)
    header("Family, 20 x 2", "Refits", "Time", "Smallest corrected p", "Verdict")
    for name, family in FAMILIES.items():
        workload = workloads.simulate(name, family.links[0], 20, 2, rng)
        priors = {"beta": blm.Normal(0, 0.8)} | {
            extra: blm.LogNormal(np.log(workloads.EXTRAS[extra]), 0.5) for extra in family.extras
        }
        model = blm.glm(workload.formula, workload.frame, priors=priors, **workload.options)
        if arguments.match in name:
            _calibrate(name, model, rng, 1000)
    print()
    header("Multilevel, 90 rows", "Refits", "Time", "Smallest corrected p", "Verdict")
    for name, model in _multilevel(rng):
        if arguments.match in name:
            _calibrate(name, model, rng, MULTILEVEL_REFITS)
