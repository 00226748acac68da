"""Smallest effective sample size per second, from declaration to a checked posterior."""

import numpy as np

import bayeslm as blm
from benchmarks import peers, workloads
from benchmarks.measure import apart, duration, header, real_data, row, smallest_ess, timed, times

PEERS = {"bambi": "Bambi", "pymc": "PyMC", "numpyro": "NumPyro"}


def rates(seconds, tree):
    return np.array([smallest_ess(tree), smallest_ess(tree, "tail")]) / seconds


def ours(declare):
    """Medians over three seeds, after one fit that loads the libraries. An exact posterior pays for 4,000 draws."""

    def fit(seed):
        posterior = declare().fit(seed=seed, progress=False)
        return posterior, posterior.exact and posterior.draws()

    runs = [timed(lambda seed=seed: fit(seed)[0]) for seed in range(4)][1:]
    found = [rates(seconds, posterior.to_arviz(per_row=False)) for seconds, posterior in runs]
    return np.median([seconds for seconds, _ in runs]), np.median(found, axis=0), runs[0][1].sampler or "exact"


def _ours(chosen):
    return [ours(lambda each=each: blm.glm(each.formula, each.frame, **each.options)) for each in chosen]


def _peer(name, chosen):
    return [rates(*getattr(peers, name)(each)) for each in chosen]


def run(arguments):
    wells = real_data(arguments, "wells")
    chosen = [*([] if wells is None else [workloads.wells(wells)]), *workloads.drawn(arguments.seed)]
    chosen = [each for each in chosen if arguments.match in each.name]
    own = apart(_ours, chosen)
    ratios = np.array([rate for _, rate, _ in own]) / np.array([apart(_peer, name, chosen) for name in arguments.peers])
    against = [f"{kind} vs {PEERS[name]}" for name in arguments.peers for kind in ("Bulk", "Tail")]
    header("Workload", "Size", "Method", "Time", "Bulk ESS/s", "Tail ESS/s", *against)
    for k, (each, (seconds, rate, sampler)) in enumerate(zip(chosen, own)):
        size, figures = "{:,} x {}".format(*each.frame.shape), (f"{value:,.0f}" for value in rate)
        row(each.name, size, sampler, duration(seconds), *figures, *map(times, ratios[:, k].ravel()))
    row("Geometric mean", *[""] * 5, *map(times, np.exp(np.log(ratios).mean(axis=1)).ravel()))
