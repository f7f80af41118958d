"""`taskspace audit`, `report` and `mantel`, and the errors of all commands."""

import json
import shutil
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from paperaudit.records import Audit, Check
from taskspace.cli.project import SPEC


def parse_verdicts(audit_text):
    return {claim["id"]: claim["verdict"] for claim in json.loads(audit_text)["claims"]}


def test_audit_publishes_and_a_changed_number_breaks_its_claim(taskspace, tmp_path, monkeypatch):
    spec_file = shutil.copytree(SPEC, tmp_path / "mine") / "bounds/chernoff.toml"
    spec_file.write_bytes(spec_file.read_bytes().replace(b'"144"', b'"145"'))
    result = taskspace("audit --spec mine --claim printed-lambda --claim mantel-r --json")
    assert result.exit_code == 1
    verdicts = parse_verdicts(result.stdout)
    assert [verdicts[name] for name in ("printed-lambda", "mantel-r", "sine-pca")] == [
        "broken",
        "refuted",
        "not-run",
    ]
    assert parse_verdicts((tmp_path / "reports/audit.json").read_bytes()) == verdicts
    checks = [check for claim in json.loads(result.stdout)["claims"] for check in claim["checks"]]
    assert checks[0]["nodeid"].startswith("tests/claims/")  # Also from an installed wheel.
    assert b"<math" in (tmp_path / "reports/index.html").read_bytes()

    (run_directory,) = tmp_path.glob("reports/runs/quick*")
    assert taskspace(f"report {run_directory.relative_to(tmp_path)} --out other").exit_code == 1
    assert parse_verdicts((tmp_path / "other/audit.json").read_bytes()) == verdicts

    # The text output is tested on the same audit, with added results of planted faults.
    audit = Audit.model_validate_json(result.stdout)
    next(claim for claim in audit.claims if claim.id == "mantel-r").checks.extend(
        Check(nodeid="fault", tier="faults", outcome=outcome, recorded=is_recorded)
        for outcome in ("passed", "failed", "error", "not-run")
        for is_recorded in (False, True)
    )
    monkeypatch.setattr("taskspace.cli.publishing.run_audit", lambda *_: audit)
    table, _ = taskspace("audit --claim mantel-r").stdout.split("\n\n")
    assert dict(map(str.split, table.splitlines())) == {
        "mantel-r": "refuted",
        "printed-lambda": "broken",
    }
    table, fault_summary, _ = taskspace("audit --tier faults").stdout.split("\n\n")
    assert [row.split()[0] for row in table.splitlines()] == list(verdicts)
    assert fault_summary == "Planted faults caught: 1 of 3 that ran."
    assert parse_verdicts(taskspace("audit --tier faults --json").stdout) == verdicts


def test_an_audit_of_a_partial_spec_runs_only_its_claims(taskspace, tmp_path):
    (tmp_path / "mine").mkdir()
    for name in "documents.toml", "subspace/errata.toml":
        shutil.copy(SPEC / name, tmp_path / "mine")
    pending_claim = (
        'id = "gbml-gradient"\nby = "paper"\nwhere = "§3"\nstatement = "…"\npending = "Later."'
    )
    (tmp_path / "mine/earlier.toml").write_text(f"[[claim]]\n{pending_claim}", "utf-8")
    result = taskspace("audit --spec mine --json")
    assert result.exit_code == 0
    assert parse_verdicts(result.stdout) == {
        "gbml-gradient": "not-run",
        "subspace-paper-slips": "refuted",
    }
    (run_directory,) = tmp_path.glob("reports/runs/quick*")
    output = taskspace(
        f"report {run_directory.relative_to(tmp_path)} --spec mine --out text"
    ).stdout
    assert sorted(output.splitlines()[:2]) == [
        "gbml-gradient         not-run",
        "subspace-paper-slips  refuted",
    ]


def write_csv(path, matrix, order):
    rows = ([f"t{i}", *map(str, matrix[i, order])] for i in order)
    path.write_text("\n".join(map(",".join, [["", *(f"t{i}" for i in order)], *rows])))


@pytest.mark.parametrize(("method", "correlate"), [("pearson", pearsonr), ("spearman", spearmanr)])
def test_mantel_aligns_files_by_name_or_else_by_position(taskspace, tmp_path, method, correlate):
    x, y = np.random.default_rng(0).integers(1, 6, (2, 5, 5))
    write_csv(tmp_path / "x.csv", x, [0, 1, 2, 3, 4])
    write_csv(tmp_path / "y.csv", y, [3, 0, 4, 2, 1])
    np.save("y.npy", y)
    off_diagonal = ~np.eye(5, dtype=bool)
    correlations = [
        correlate(x[off_diagonal], y[np.ix_(order, order)][off_diagonal])[0]
        for order in permutations(range(5))
    ]
    r = correlations[0]
    expected = {"r": r, "p": np.mean(np.array(correlations) > r - 1e-12), "exact": True}
    for name, has_notice in ("y.csv", False), ("y.npy", True):
        result = taskspace(f"mantel x.csv {name} --method {method} --json")
        assert {key: json.loads(result.stdout)[key] for key in expected} == pytest.approx(expected)
        assert ("by position" in result.stderr) == has_notice


def test_mantel_samples_with_its_seed_and_names_an_invalid_file(taskspace):
    for name, matrix in zip("xy", np.random.default_rng(0).random((2, 12, 12)), strict=True):
        np.savetxt(f"{name}.txt", matrix)
    first, repeated, other = (taskspace(f"mantel x.txt y.txt --seed {s}").stdout for s in (1, 1, 2))
    assert "9,999 random permutations" in first
    assert first == repeated
    assert first.split("(upper")[0] != other.split("(upper")[0]
    np.save("flat.npy", np.ones((12, 12)))
    result = taskspace("mantel x.txt flat.npy")
    assert result.exit_code == 2
    assert "y = flat.npy: y is constant" in result.stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("audit --claim nonsense", "no claim is called 'nonsense'"),
        ("audit --spec nowhere", "nowhere"),
        ("report nowhere", "nowhere: No such file"),
        ("mantel x.csv y.csv", "x.csv: No such file"),
        ("run nonsense", "no claim is called 'nonsense'"),
        ("run kl-fisher", "kl-fisher has no experiment"),
        ("run sine-pca --set meta_step=3", "experiment.settings.meta_step"),
        ("run sine-pca --set meta_steps", "KEY=VALUE"),
        ("run sine-pca --set thresholds.hold=1", "no such threshold"),
        ("run sine-pca --set holds_from=1", "write thresholds.holds_from"),
        ("run sine-pca --set seeds=[1,1]", "different integers"),
        ("run sine-pca --seeds 0", "between 1 and"),
        ("run sine-pca --time-limit -1", "0 or more"),
        ("audit --set meta_steps=3", "need --claim"),
        ("audit --claim sine-pca --set meta_steps=0", "meta_steps"),
        ("audit --claim sine-pca --set meta_steps=7", "--scale cpu --set meta_steps=7`"),
        ("run sine-pca --set metasteps=null", "no such setting"),
        ("run sine-pca --set settings.rule=x", "cannot change rule"),
        ("audit --tier gpu", "needs a CUDA device"),
        ("audit --tier slow --claim omniglot-subspace --seeds 9", "taskspace download omniglot"),
        ("audit --tier slow --claim block-size-bias --seeds 9", "taskspace download cifar100"),
        ("results sine-pca --out table.xlsx", ".csv"),
        ("results sine-pca --out t.csv --set meta_steps=7", "taskspace run sine-pca --scale cpu"),
        ("run sine-pca --scale paper", "no scale paper"),
        ("run omniglot-subspace --seeds 9", "taskspace download omniglot"),
        ("run sine-pca --scale gpu --seeds 9", "error: this scale needs a CUDA device"),
        ("dimension rows.npy", "rows.npy: No such file"),
    ],
)
def test_bad_input_gives_a_one_line_error_and_status_2(taskspace, tmp_path, command, cause):
    result = taskspace(command)
    assert result.exit_code == 2
    (message,) = result.stderr.splitlines()
    assert cause in message
    assert not list(tmp_path.iterdir())
