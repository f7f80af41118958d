"""The manual's commands and scripts run as they are printed, but for the changes named here."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from taskspace.data.matrices import read_matrix

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="runs shell commands")

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def reduce_workload(script):
    """Use few samples, a small model and, unless a matrix names its method, one path a pair."""
    script = script.replace("taskspace matrix", "taskspace matrix --method uncoupled")
    return re.sub(r"taskspace (distance|matrix)", r"\g<0> --samples 20 --model logistic", script)


@pytest.fixture
def shell(tmp_path):
    def run_script(script, **variables):
        path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
        environment = {"PATH": path, "TASKSPACE_CACHE": str(tmp_path / "cache"), **variables}
        environment["TASKSPACE_RESULTS"] = str(tmp_path / "results")
        # Whatever the script leaves running ends with it.
        command = ["bash", "-ec", f"trap 'trap \"\" TERM; kill 0' EXIT\n{script}"]
        options = {"capture_output": True, "text": True, "start_new_session": True, "timeout": 600}
        process = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, **options)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_script


def test_readme_commands_run(shell, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "adapted.npy", rng.normal(size=(60, 3)) @ rng.normal(size=(3, 80)))
    script = read_code_blocks("README.md", "sh")[1].removeprefix("source .venv/bin/activate\n")
    script += read_code_blocks("docs/distances.md", "sh")[0]
    assert read_code_blocks("docs/dimension.md", "sh")[0].strip() in script
    printed = shell(reduce_workload(script))
    assert re.search(r"(?s)^coupled: .*\nr = .*\ndimension: 3\n", printed)
    assert read_matrix(tmp_path / "coupled.spread.csv").values.shape == (3, 3)


@pytest.mark.parametrize(("page", "tolerance"), [("mantel", 0), ("distances", 0.05)])
def test_command_prints_the_documented_output(shell, tmp_path, page, tolerance):
    """A distance's last digits, and so its count of rounds, depend on the processor."""
    (tmp_path / "spec").symlink_to(ROOT / "spec")
    command, _, expected_output = (
        read_code_blocks(f"docs/{page}.md", "console")[0].removeprefix("$ ").partition("\n")
    )
    printed = shell(command)
    expected, observed = (
        float(re.search(r"[\d.]+", text)[0]) for text in (expected_output, printed)
    )
    assert observed == pytest.approx(expected, rel=tolerance)
    assert re.findall("[A-Za-z]+", printed) == re.findall("[A-Za-z]+", expected_output)
    assert tolerance or printed == expected_output


def test_example_claim_holds_and_catches_its_fault(shell, tmp_path):
    for directory in "impl", "results", "spec", "tests":
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "pytest.ini", tmp_path)
    page = "docs/claims.md"
    names = "spec/coins/cost.toml", "tests/claims/coins/test_cost.py"
    for name, text in zip(
        names, read_code_blocks(page, "toml") + read_code_blocks(page, "python"), strict=True
    ):
        assert f"`{name}`" in (ROOT / page).read_text("utf-8")
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "tests/claims/coins/__init__.py").touch()
    shell(
        *read_code_blocks(page, "sh"),
        PYTHONPATH=str(tmp_path / "impl"),
        PYTEST_XDIST_AUTO_NUM_WORKERS="0",
    )
    claims = json.loads((tmp_path / "reports/audit.json").read_bytes())["claims"]
    (coin,) = (claim for claim in claims if claim["id"] == "fair-coin")
    assert (coin["verdict"], [c["outcome"] for c in coin["checks"]]) == ("holds", ["passed"] * 2)


def test_dask_example_runs(shell, tmp_path):
    """The scheduler listens on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = read_code_blocks("docs/gpu.md", "sh")[1].replace("8786", str(port))
    script = script.replace("dask scheduler", f"dask scheduler --port {port}")
    shell(reduce_workload(script))
    assert np.isfinite(read_matrix(tmp_path / "cluster.csv").values).all()


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_slurm_example_runs(shell, tmp_path):
    """A fake `sbatch` starts one worker on loopback, which runs the smoke scale."""
    (script,) = read_code_blocks("docs/gpu.md", "python")
    changes = {'"ib0"': '"lo"', "jobs=4": "jobs=1", "--scale gpu": "--scale smoke"}
    for old, new in changes.items():
        script = script.replace(old, new)
    (tmp_path / "slurm.py").write_text(script)
    tools = {"sbatch": "cp $1 job; bash job >log 2>&1 & echo Submitted batch job $!", "scancel": ""}
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    assert len(shell("python slurm.py").splitlines()) == 5
    assert re.search(r"(?s)#SBATCH --gres=gpu:1.*--resources GPU=1", (tmp_path / "job").read_text())
