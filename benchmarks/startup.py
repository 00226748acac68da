"""A new process that imports, fits and prints a summary."""

import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import workloads
from benchmarks.measure import duration, header, median_time, row, times

OURS = "import pandas, bayeslm; print(bayeslm.glm({!r}, pandas.read_csv({!r}), family='bernoulli').fit().summary())"
BAMBI = (
    "import pandas, bambi, arviz; model = bambi.Model({!r}, pandas.read_csv({!r}), family='bernoulli');"
    "print(arviz.summary(model.fit(inference_method='nutpie', chains=4, cores=2, progressbar=False)))"
)


def run(arguments):
    workload = workloads.simulate("bernoulli", "logit", 3000, 5, np.random.default_rng(arguments.seed))
    with tempfile.TemporaryDirectory() as folder:
        workload.frame.to_csv(path := f"{folder}/rows.csv")
        commands = ([sys.executable, "-c", script.format(workload.formula, path)] for script in (OURS, BAMBI))
        ours, theirs = (
            median_time(lambda c=c: subprocess.run(c, check=True, capture_output=True), budget=20, most=3)
            for c in commands
        )
    header("Script", "bayeslm", "Bambi", "Ratio")
    row("logistic, 3,000 x 5", duration(ours), duration(theirs), times(theirs / ours))
