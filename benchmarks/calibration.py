"""Simulation-based calibration of `fit()` for every family."""

import numpy as np

import bayeslm as blm
from bayeslm.families import FAMILIES
from benchmarks import workloads
from benchmarks.measure import duration, header, row, timed


def run(arguments):
    rng = np.random.default_rng(arguments.seed)
    header("Family, 20 x 2", "Refits", "Time", "Smallest corrected p", "Verdict")
    for name, family in FAMILIES.items():
        workload = workloads.simulate(name, family.links[0], 20, 2, rng)
        priors = {"beta": blm.Normal(0, 0.8)} | {
            extra: blm.LogNormal(np.log(workloads.EXTRAS[extra]), 0.5) for extra in family.extras
        }
        model = blm.glm(workload.formula, workload.frame, priors=priors, **workload.options)
        seconds, found = timed(lambda model=model: blm.calibrate(model, seed=rng, progress=False))
        row(name, len(found.ranks), duration(seconds), f"{found.table['p_value'].min():.2f}", found.verdict)
