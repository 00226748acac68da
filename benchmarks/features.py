"""What follows a fit: time and peak allocation on a small and a large logistic model."""

import tempfile
from functools import partial

import arviz as az
import numpy as np
import statsmodels.api as sm

import bayeslm as blm
from benchmarks import peers, workloads
from benchmarks.measure import allocated, duration, header, hush, median_time, real_data, row, times


def bambi_calls(workload):
    import bambi

    model, tree = peers.bambi_fit(workload.formula, workload.frame, family="bernoulli")

    def predict():
        drawn = model.predict(tree, kind="response", data=workload.frame, inplace=False)
        group = drawn["predictions"] if "predictions" in drawn.children else drawn["posterior"]
        return group["p"].mean(["chain", "draw"]), group["p"].quantile([0.05, 0.95], ["chain", "draw"])

    return {
        "predict": ("Bambi", predict),
        "loo": ("Bambi", lambda: az.loo(model.compute_log_likelihood(tree, inplace=False))),
        "effects": ("Bambi", lambda: bambi.interpret.slopes(model, tree, workload.frame.columns[1], average_by="all")),
    }


def measure(workload, folder, small):
    model = blm.glm(workload.formula, workload.frame, **workload.options)
    posterior, others = model.fit(seed=0, progress=False), model.fit(seed=1, progress=False).to_arviz(per_row=False)
    calls = {
        "predict": lambda: posterior.predict(workload.frame),
        "loo": posterior.loo,
        "effects": lambda: posterior.effects(workload.frame.columns[1]),
        "r2": posterior.r2,
        "to_arviz": posterior.to_arviz,
        "save": lambda: posterior.save(f"{folder}/fit.nc"),
        "load": lambda: blm.load(f"{folder}/fit.nc"),
        "mle": lambda: blm.glm(workload.formula, workload.frame, **workload.options).mle().summary(),
        "validate(samples=)": lambda: blm.validate(claim=posterior, samples=others, progress=False),
    } | ({"validate": lambda: blm.validate(model, seed=0, progress=False)} if small else {})
    rivals = bambi_calls(workload) if small else {}
    rivals["mle"] = (
        "statsmodels",
        lambda: sm.GLM.from_formula(workload.formula, workload.frame, family=sm.families.Binomial()).fit().bse,
    )
    for name, call in calls.items():
        memory, seconds = allocated(call), median_time(call, budget=0.5)
        ratio = (
            f"{times(median_time(rivals[name][1], budget=2, most=3) / seconds)} {rivals[name][0]}"
            if name in rivals
            else ""
        )
        row(
            f"{workload.name}, {len(workload.frame):,} rows", f"`{name}`", duration(seconds), f"{memory:,.0f} MB", ratio
        )


def measure_many_levels(rng, levels=300, size=10_000):
    """Effects of a factor, whose cost should not grow as rows x levels."""
    frame = {"f": rng.integers(levels, size=size).astype(str), "x": rng.normal(size=size)}
    frame["y"] = rng.integers(2, size=size)
    for family in ("gaussian", "poisson", "bernoulli"):
        posterior = blm.glm("y ~ C(f) + x", frame, family=family).fit(seed=0, progress=False)
        call = partial(posterior.effects, "f")
        name = f"{family}, {levels} levels, {size:,} rows"
        row(name, "`effects`", duration(median_time(call, 0.5)), f"{allocated(call):,.0f} MB", "")


def run(arguments):
    hush()
    rng, wells = np.random.default_rng(arguments.seed), real_data(arguments, "wells")
    small = workloads.simulate("bernoulli", "logit", 3000, 5, rng) if wells is None else workloads.wells(wells)
    header("Model", "Call", "Time", "Peak allocation", "Speed against")
    with tempfile.TemporaryDirectory() as folder:
        measure(small, folder, small=True)
        measure(workloads.simulate("bernoulli", "logit", 100_000, 5, rng), folder, small=False)
    for family, link in (("gaussian", "identity"), ("poisson", "log")):
        large = workloads.simulate(family, link, 100_000, 5, rng)
        posterior = blm.glm(large.formula, large.frame, **large.options).fit(seed=0, progress=False)
        row(
            f"{large.name}, 100,000 rows",
            "`predict`",
            duration(median_time(posterior.predict, 0.5)),
            f"{allocated(posterior.predict):,.0f} MB",
            "",
        )
    measure_many_levels(rng)
