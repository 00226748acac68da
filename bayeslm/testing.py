"""For your own test suite."""

from typing import Any

from bayeslm.validation import Report, validate


def assert_agrees(model: Any = None, *, seed: Any = 0, **keywords: Any) -> Report:
    """Run `validate`, and fail with its report unless the verdict is "agree". The seed is fixed by default.

    >>> import numpy as np, bayeslm as blm
    >>> model = blm.beta_bernoulli([1, 1, 0])
    >>> blm.testing.assert_agrees(model, samples={"p": np.random.default_rng(0).beta(3, 2, (4, 1000))}).verdict
    'agree'
    """
    __tracebackhide__ = True
    report = validate(model, seed=seed, **{"progress": False} | keywords)
    if report.verdict != "agree":
        raise AssertionError(f"\n{report}")
    return report
