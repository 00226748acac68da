import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest

from bayeslm.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture
def coin(tmp_path):
    (tmp_path / "coin.py").write_text("import bayeslm as blm\nprint('noise')\nmodel = blm.beta_bernoulli([1, 1, 0])\n")
    return tmp_path / "coin.py"


@pytest.mark.parametrize(
    ("a", "draws", "verdict", "code"), [(3, 1000, "agree", 0), (4, 1000, "disagree", 1), (3, 50, "inconclusive", 3)]
)
def test_each_verdict_has_its_exit_code(coin, capsys, a, draws, verdict, code):
    samples, picture = coin.with_name("draws.nc"), coin.with_name("plot.png")
    az.from_dict({"posterior": {"p": np.random.default_rng(0).beta(a, 2, (4, draws))}}).to_netcdf(samples)
    assert main(["validate", str(coin), "--samples", str(samples), "--json", "--plot", str(picture)]) == code
    assert json.loads(capsys.readouterr().out)[0]["verdict"] == verdict
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_file_may_give_weights_and_an_error_may_be_allowed(coin):
    coin.write_text(
        coin.read_text() + "import numpy as np\n"
        "samples = {'p': np.random.default_rng(0).random(20_000)}\n"
        "weights = samples['p'] ** 2.2 * (1 - samples['p'])\n"
    )
    assert [main(["validate", str(coin), "--allow", allow]) for allow in ("0", "0.1")] == [1, 0]


def test_usage_errors(coin, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["validate", str(coin.with_name("absent.py"))])
    for source, words in (
        ("x = 1", "defines no `model`"),
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(0)", "SystemExit"),
    ):
        coin.write_text(source)
        assert main(["validate", str(coin)]) == 2
        assert words in capsys.readouterr().err


@pytest.mark.slow
def test_the_gallery_agrees():
    done = subprocess.run(
        [sys.executable, "-m", "bayeslm", "validate", "models"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(f"\n{len(list(ROOT.glob('models/*.py')))} agree\n")


@pytest.mark.slow
def test_fitting_and_judging_draws_import_neither_pymc_nor_pytensor():
    script = """
import runpy, sys, pathlib, bayeslm as blm
for file in pathlib.Path("models").glob("*.py"):
    if "import pymc" in file.read_text(encoding="utf-8"):
        continue
    model = runpy.run_path(str(file))["model"]
    str(model), str(model.fit(seed=0))
blm.validate(model, samples=model.fit(seed=1).to_arviz(per_row=False))
assert not {"pymc", "pytensor"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
