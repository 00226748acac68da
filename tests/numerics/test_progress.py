import subprocess
import sys
import threading
import time

import pytest

import bayeslm as blm
from bayeslm.numerics import parallel, progress
from tests.helpers import simulated


@pytest.mark.parametrize(("patience", "wanted", "shown"), [(0, True, True), (0, False, False), (1e9, True, False)])
def test_a_long_fit_shows_progress_unless_told_not_to(monkeypatch, capsys, patience, wanted, shown):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    blm.glm("y ~ x", simulated("poisson")[0], family="poisson").fit(seed=0, progress=wanted)
    captured = capsys.readouterr()
    assert (captured.out, "bayeslm: " in captured.err) == ("", shown)


@pytest.mark.slow
def test_ctrl_c_is_not_swallowed_by_pymcs_sampler():
    script = """
import contextlib, signal, pymc, bayeslm as blm
def swallow(**keywords):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
pymc.sample = swallow
signal.signal(signal.SIGINT, signal.default_int_handler)
blm.beta_bernoulli([1, 0]).fit(method="nuts")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.endswith(b"KeyboardInterrupt\n")


def test_ctrl_c_stops_all_threads(monkeypatch):
    monkeypatch.setenv("BAYESLM_THREADS", "2")
    done = []

    def work(item):
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        time.sleep(0.01)
        done.append(item)

    caller = threading.current_thread()
    with pytest.raises(KeyboardInterrupt):
        parallel.each(work, range(1000))
    finished = len(done)
    assert parallel.each(abs, [-1, -2]) == [1, 2]
    assert len(done) == finished < 1000
