"""`taskspace run`, `results` and `verify`, and the verdicts that follow from their records."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest

import taskspace as package
from paperaudit.records import Check, Decision, Findings
from paperaudit.spec import load_spec
from taskspace.cli import publishing
from taskspace.cli.project import ROOT, SPEC

SHORT_RUN = "sine-pca --scale cpu --set meta_steps=5 --set test_tasks=30 --set sines=[2,3]"


def list_records(directory):
    return sorted((directory / "results").glob("*/v*/*/*.json"))


def get_claim(audit_text, claim_id):
    return next(claim for claim in json.loads(audit_text)["claims"] if claim["id"] == claim_id)


def test_run_lists_its_jobs_stores_their_records_and_resumes(taskspace, tmp_path):
    listing = taskspace(f"run {SHORT_RUN} --seeds 2 --time-limit 0 --json")
    assert "4 of 4 jobs" in listing.stderr
    assert re.search(r"sines 3, seed 102: about \d+ s", listing.stderr)
    assert len(json.loads(listing.stdout)["missing"]) == 4
    assert list_records(tmp_path) == []

    header, *rows = taskspace(f"run {SHORT_RUN} --seeds 1 --workers 1").stdout.splitlines()
    assert header.startswith("sines  seed  ")
    assert [row[:11] for row in rows] == ["    2   101", "    3   101"]
    first_records = {path: path.read_bytes() for path in list_records(tmp_path)}
    resumed = taskspace(f"run {SHORT_RUN} --seeds 2 --workers 1 --json")
    assert "2 of 4 jobs" in resumed.stderr
    assert {path: path.read_bytes() for path in first_records} == first_records
    results = json.loads(resumed.stdout)["results"]
    assert [(r["sines"], r["seed"]) for r in results] == [(2, 101), (2, 102), (3, 101), (3, 102)]
    assert all(sum(result["trained"]["spectrum"]) == pytest.approx(1) for result in results)

    record = json.loads(next(iter(first_records.values())))
    assert (record["settings"]["meta_steps"], record["seed"]) == (5, 101)
    assert {"python", "torch", "numpy"} <= record["library_versions"].keys()
    assert record["hardware"]
    assert record["run_seconds"] > 0


def test_a_time_limit_stops_the_running_job_and_keeps_the_finished_one(taskspace, tmp_path):
    command = f"run {SHORT_RUN} --set sines=2 --seeds 1 --workers 1"
    taskspace(command)
    result = taskspace(f"{command} --set meta_steps=[5,100000000] --time-limit 0.02 --json")
    assert result.exit_code == 0
    assert "Jobs that remain: 1." in result.stderr
    assert [len(json.loads(result.stdout)[key]) for key in ("results", "missing")] == [1, 1]
    assert len(list_records(tmp_path)) == 1


def test_a_diverged_job_has_a_record_and_exit_status_1(taskspace, tmp_path):
    result = taskspace(f"run {SHORT_RUN} --set sines=2 --seeds 1 --set inner_rate=1e30 --workers 1")
    assert result.exit_code == 1
    (path,) = list_records(tmp_path)
    assert json.loads(path.read_bytes())["convergence_error"] in result.stderr


def test_results_exports_a_row_for_each_job_at_full_precision(taskspace, tmp_path):
    assert taskspace("results sine-pca --out table.csv").exit_code == 0
    with (tmp_path / "table.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    expected = json.loads(taskspace("run sine-pca --scale cpu --json").stdout)["results"]
    assert len(rows) == 20
    for row, result in zip(rows, expected, strict=True):
        assert (int(row["sines"]), int(row["seed"])) == (result["sines"], result["seed"])
        assert float(row["trained.relative_error"]) == result["trained"]["relative_error"]
        assert json.loads(row["untrained.spectrum"]) == result["untrained"]["spectrum"]


def test_an_edited_rule_is_labelled_and_its_rerun_command_repeats_the_edit(taskspace, tmp_path):
    spec_file = shutil.copytree(SPEC, tmp_path / "mine") / "subspace/sines.toml"
    text = spec_file.read_text("utf-8").replace(
        "max_relative_error = 0.5", "max_relative_error = 9"
    )
    spec_file.write_text(text, "utf-8")
    edited = get_claim(taskspace("audit --spec mine --claim sine-pca --json").stdout, "sine-pca")
    assert (edited["verdict"], edited["modified"], edited["scale"]) == ("holds", True, "cpu")

    page = unescape((tmp_path / "reports/index.html").read_text("utf-8"))
    (command,) = set(re.findall(r"taskspace (audit --claim sine-pca[^<\n]*)", page))
    assert shlex.split(command)[-2:] == ["--set", "thresholds.max_relative_error=9.0"]
    rerun = get_claim(taskspace(f"{command} --out again --json").stdout, "sine-pca")
    assert (rerun["reason"], rerun["modified"]) == (edited["reason"], True)
    assert not (tmp_path / "results").exists()
    assert not (tmp_path / "cache").exists()


def test_the_slow_tier_computes_the_missing_records_and_decides(taskspace, tmp_path):
    changes = "--set meta_steps=5 --set test_tasks=30 --seeds 3"
    result = taskspace(f"audit --tier slow --claim sine-polar {changes} --json")
    claim = get_claim(result.stdout, "sine-polar")
    # Five steps leave the networks above the rule's error limit.
    assert (claim["verdict"], claim["scale"], claim["modified"]) == ("inconclusive", "cpu", True)
    seeds = [json.loads(path.read_bytes())["seed"] for path in list_records(tmp_path)]
    assert seeds == [131, 132, 133]


def test_a_cpu_record_does_not_count_for_the_gpu_scale(taskspace):
    result = taskspace("run sine-pca --scale gpu --set seeds=[101] --time-limit 0 --json")
    assert json.loads(result.stdout)["results"] == []


def test_jobs_are_listed_without_their_data(taskspace):
    result = taskspace("run omniglot-subspace --set seeds=[7] --time-limit 0 --json")
    assert [job["method"] for job in json.loads(result.stdout)["missing"]] == [
        "maml",
        "meta-curvature",
    ]


def test_evidence_without_records_is_stale_under_an_edited_threshold():
    """Format 1 did not store thresholds, so only the registration can show the edit."""
    spec = load_spec(SPEC)
    entry, check = spec.entries["sine-pca"], Check(nodeid="test_sines.py::test[cpu]", tier="slow")
    decision = Decision(verdict="holds", reason="Yes.", scale="cpu", seeds=[1, 2, 3])
    check = check.model_copy(update={"findings": Findings(decision=decision)})
    assert not publishing._is_outdated(entry, check)
    entry.claim.experiment.thresholds["holds_from"] = 1.1
    assert publishing._is_outdated(entry, check)


def test_a_spec_with_the_first_released_setting_names_finds_the_same_records(taskspace, tmp_path):
    spec_file = shutil.copytree(SPEC, tmp_path / "mine") / "subspace/sines.toml"
    text = spec_file.read_text("utf-8")
    for new, old in [("hidden_sizes", "hidden"), ("support_size", "support")]:
        assert f"\n{new} = " in text
        text = text.replace(f"\n{new} = ", f"\n{old} = ")
    spec_file.write_text(text, "utf-8")
    result = taskspace("run sine-pca --scale cpu --spec mine --time-limit 0 --json")
    assert json.loads(result.stdout)["missing"] == []
    assert "--set" not in result.stderr


class TestVerify:
    """Each test runs the command on a copy of the engine and of the VAE study's records."""

    @pytest.fixture
    def run_verify(self, tmp_path):
        ignore = shutil.ignore_patterns("bundled", "__pycache__")
        shutil.copytree(Path(package.__file__).parent, tmp_path / "impl/taskspace", ignore=ignore)
        shutil.copytree(SPEC, tmp_path / "spec")
        shutil.copytree(ROOT / "results/vae", tmp_path / "results/vae")

        def run_verify(*options):
            script = (
                "from taskspace.studies.registry import STUDIES\n"
                "[STUDIES.pop(name) for name in list(STUDIES) if name != 'vae']\n"
                "from taskspace.cli.main import app; app()"
            )
            search_path = filter(None, [str(tmp_path / "impl"), os.environ.get("PYTHONPATH")])
            variables = {"PYTHONPATH": os.pathsep.join(search_path), "TASKSPACE_RESULTS": ""}
            command = [sys.executable, "-P", "-c", script, "verify", *options]
            environment = os.environ | variables
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        return run_verify

    def test_comments_change_nothing(self, run_verify, tmp_path):
        for file in (tmp_path / "impl").rglob("*.py"):
            file.write_bytes(file.read_bytes() + b"# A comment.\n")
        assert run_verify().stdout == "vae, version 1: 1 of 1 reference jobs match their records\n"

    def test_a_change_of_behaviour_fails_until_the_study_has_a_new_version(
        self, run_verify, tmp_path
    ):
        def replace_text(file, old, new):
            path = tmp_path / "impl/taskspace/studies" / file
            assert old in path.read_text("utf-8")
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")

        replace_text("transfer_distance/vae.py", "3e-3", "3.03e-3")
        changed = run_verify("--record")
        assert (changed.returncode, "differs from its record" in changed.stderr) == (1, True)
        replace_text("versions.py", '"vae": 1', '"vae": 2')
        unrecorded = run_verify()
        assert (unrecorded.returncode, "has no record" in unrecorded.stderr) == (1, True)
        assert run_verify("--record").returncode == 0
