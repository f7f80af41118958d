"""The spec, the planted faults and the tiers are consistent. No check is run here."""

import importlib
import pkgutil
import subprocess
import sys
from dataclasses import replace

import pytest

import tests.claims
from paperaudit.spec import load_spec
from taskspace.cli.project import SPEC, get_record_store
from taskspace.cli.protocols import resolve_experiment
from taskspace.experiments.records import compute_record_key, read_record
from taskspace.studies.registry import STUDIES

CLAIMS = [entry.claim for entry in load_spec(SPEC).entries.values()]
FAULTS = [
    fault
    for module in pkgutil.walk_packages(tests.claims.__path__, "tests.claims.")
    if ".test_" in module.name
    for fault in importlib.import_module(module.name).FAULTS
]


def test_every_claim_with_checks_has_a_fault():
    planted = {claim for fault in FAULTS for claim in fault.claims}
    assert planted == {claim.id for claim in CLAIMS if claim.has_checks}


def test_every_fault_applies_to_its_file(pytestconfig):
    for fault in FAULTS:
        assert fault.wrong in fault.build_mutated_text(pytestconfig)


@pytest.mark.parametrize("verdict", ["refuted", "conditional"])
def test_a_claim_that_fails_shows_a_counterexample_and_a_repair(verdict):
    failing = [claim for claim in CLAIMS if claim.expect == verdict]
    assert failing
    assert [claim.id for claim in failing if not (claim.counterexample and claim.repair)] == []


def test_every_scale_of_every_experiment_follows_its_registered_protocol():
    changed = [
        (claim.id, scale)
        for claim in CLAIMS
        for scale in (claim.experiment.scales if claim.experiment else [])
        if resolve_experiment(claim, scale).list_changes(get_record_store()) and scale != "smoke"
    ]
    assert changed == []


def test_every_record_of_a_current_study_is_stored_under_its_key():
    directory = SPEC.parent / "results"
    paths = [p for s in STUDIES.values() for p in directory.glob(f"{s.name}/v{s.version}/*/*.json")]
    assert paths
    for path in paths:
        record = read_record(path)
        (job,) = STUDIES[record.study].expand_jobs(record.settings, [record.seed])
        key = compute_record_key(
            replace(job, on_gpu=record.device == "cuda").id, record.data_hashes
        )
        assert path == directory / f"{key}.json"


def test_claims_on_one_matrix_share_its_jobs():
    def list_job_ids(name):
        (claim,) = (claim for claim in CLAIMS if claim.id == name)
        return {job.id for job in resolve_experiment(claim, "cpu").jobs}

    for name in "uncoupled-longer", "subset-asymmetry", "loop-converges":
        assert list_job_ids(name) < list_job_ids("coupled-tracks-finetuning")


def test_the_body_of_every_gpu_check_also_runs_in_the_quick_tier(pytestconfig, tmp_path):
    (tmp_path / "listing.py").write_text(
        "def pytest_collection_finish(session):\n"
        "    for item in session.items:\n"
        "        tiers = {mark.name for mark in item.iter_markers()} & {'gpu', 'slow', 'paper'}\n"
        "        print('body', item.nodeid.partition('[')[0], 'gpu' in tiers, not tiers)\n"
    )
    command = [sys.executable, "-m", "pytest", "--collect-only", "-qq", "-p", "listing"]
    command += ["-o", f"pythonpath={tmp_path}", "-o", f"audit_run={tmp_path}"]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    rows = [line.split()[1:] for line in process.stdout.splitlines() if line.startswith("body ")]
    on_gpu, quick = ({row[0] for row in rows if row[k] == "True"} for k in (1, 2))
    assert on_gpu
    assert on_gpu - quick == set()


def test_every_claim_occurs_once_in_the_documents_outlines():
    outlines = (document.outline for document in load_spec(SPEC).documents)
    outlined_ids = [name for outline in outlines for names in outline.values() for name in names]
    assert sorted(outlined_ids) == sorted(claim.id for claim in CLAIMS)


def test_every_spec_file_with_checks_has_a_test_file_of_the_same_name():
    entries = load_spec(SPEC).entries.values()
    paths = {entry.path.relative_to(SPEC) for entry in entries if entry.claim.has_checks}
    directory = SPEC.parent / "tests/claims"
    expected = {directory / path.parent / f"test_{path.stem}.py" for path in paths}
    assert set(directory.rglob("test_*.py")) == expected
