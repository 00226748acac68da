"""Data beyond memory on two Dask workers of 1.5 GB, and the memory of a large fit in one process."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import bayeslm as blm
from bayeslm.frames.partitioned import Partitions
from benchmarks import workloads
from benchmarks.measure import allocated, duration, header, process_peak, row, timed

COLUMNS, CHUNK = 20, 250_000
TRUTH = np.linspace(-0.5, 0.5, COLUMNS)


def generated(rows, family, seed):
    """The rows exist only while a task holds them: every pass generates them again."""
    rng = da.random.default_rng(seed)
    A, noise = rng.random((rows, COLUMNS), chunks=(CHUNK, COLUMNS)) - 0.5, rng.logistic(size=rows, chunks=CHUNK)
    latent = A.map_blocks(np.dot, TRUTH, drop_axis=1, dtype=float) + noise
    return A, latent if family == "gaussian" else latent > 0


def run(arguments):
    passes, each = [], Partitions.each
    Partitions.each = lambda self, work: passes.append(1) or each(self, work)
    header("Model", "Rows", "Time", "Passes", "Worker peak", "Worst error from the truth")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit="1.5GB", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        blm.linear_model(*generated(2 * CHUNK, "gaussian", 0)).fit()
        for family, rows in (
            ("gaussian", 12_500_000),
            ("gaussian", 50_000_000),
            ("bernoulli", 2_500_000),
            ("bernoulli", 10_000_000),
        ):
            if arguments.match not in family:
                continue
            passes.clear()
            A, y = generated(rows, family, arguments.seed)
            seconds, posterior = timed(
                lambda A=A, y=y, family=family: blm.linear_model(A, y, family=family).fit(seed=0, progress=False)
            )
            error = np.abs((posterior.mean.iloc[:COLUMNS] - TRUTH) / posterior.sd.iloc[:COLUMNS]).max()
            row(
                family,
                f"{rows:,}",
                duration(seconds),
                len(passes),
                f"{max(client.run(process_peak).values()):,.0f} MB",
                f"{error:.1f} sd",
            )
    Partitions.each = each
    large = workloads.simulate("bernoulli", "logit", 1_000_000, COLUMNS, np.random.default_rng(arguments.seed))
    seconds, peak = timed(
        lambda: allocated(lambda: blm.glm(large.formula, large.frame, **large.options).fit(seed=0, progress=False))
    )
    print(
        f"\nIn memory, logistic 1,000,000 x 20: {duration(seconds)}, allocating at most {peak:.0f} MB, "
        f"{peak / 160:.2f} times its design."
    )
