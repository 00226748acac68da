"""GLMs to time. A seed draws the sizes within their bands, and the data."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslm.families import FAMILIES
from bayeslm.links import LINKS

EXTRAS = {"sigma": 0.5, "alpha": 2.0, "lam": 6.0, "kappa": 10.0, "nu": 4.0}
TRIALS = 12
BANDS = [
    ("bernoulli", "logit", (600, 600), (70, 70)),
    ("bernoulli", "logit", (100_000, 100_000), (3, 4)),
    ("bernoulli", "probit", (1000, 3000), (5, 15)),
    ("binomial", "logit", (50, 50), (3, 3)),
    ("poisson", "log", (1500, 3000), (100, 100)),
    ("negative_binomial", "log", (500, 2000), (5, 12)),
    ("gamma", "log", (300, 1000), (15, 30)),
    ("inverse_gaussian", "log", (100, 400), (3, 8)),
    ("exponential", "log", (3000, 6000), (4, 10)),
    ("weibull", "log", (200, 1000), (4, 10)),
    ("beta", "logit", (200, 1000), (4, 10)),
    ("student_t", "identity", (200, 1000), (4, 10)),
    ("gaussian", "log", (200, 1000), (4, 10)),
    ("gaussian", "identity", (1000, 5000), (10, 30)),
]


class Workload(NamedTuple):
    name: str
    family: str
    link: str
    frame: pd.DataFrame  # y, then the predictors

    @property
    def formula(self):
        return f"y ~ {' + '.join(self.frame.columns[1:])}"

    @property
    def options(self):
        return {"family": self.family, "link": self.link} | ({"trials": TRIALS} if self.family == "binomial" else {})


def simulate(family, link, rows, columns, rng):
    """Predictors correlate at 0.3. `columns` counts the intercept."""
    X = np.sqrt(0.7) * rng.normal(size=(rows, columns - 1)) + np.sqrt(0.3) * rng.normal(size=(rows, 1))
    mean = LINKS[link].mean(0.4 + X @ rng.normal(size=columns - 1) * (0.5 if link == "log" else 0.9) / np.sqrt(columns))
    extras = {name: EXTRAS[name] for name in FAMILIES[family].extras} | (
        {"trials": TRIALS} if family == "binomial" else {}
    )
    y = FAMILIES[family].random(rng, mean, **extras).astype(int if FAMILIES[family].discrete else float)
    y = np.clip(y, 1e-12, 1 - 1e-12) if family == "beta" else y  # a draw can round to 0 or 1
    frame = pd.DataFrame({"y": y} | {f"x{j}": X[:, j] for j in range(columns - 1)})
    return Workload(f"{family}, {link}", family, link, frame)


def real(name, family, link, frame, response, predictors):
    return Workload(f"{name} ({family})", family, link, frame[[response, *predictors]].rename(columns={response: "y"}))


def wells(frame):
    return real("wells", "bernoulli", "logit", frame, "switched", ["dist100", "arsenic", "educ4", "assoc"])


def drawn(seed):
    from statsmodels.datasets import anes96, randhie

    rng, visits = np.random.default_rng(seed), randhie.load_pandas().data
    found = [
        real(
            "election",
            "bernoulli",
            "logit",
            anes96.load_pandas().data.astype({"vote": int}),
            "vote",
            ["selfLR", "PID", "age", "educ", "income"],
        )
    ]
    found.append(real("RAND visits", "poisson", "log", visits, "mdvis", list(visits.columns[1:])))
    for family, link, rows, columns in BANDS:
        found.append(
            simulate(family, link, rng.integers(*rows, endpoint=True), rng.integers(*columns, endpoint=True), rng)
        )
    return found
