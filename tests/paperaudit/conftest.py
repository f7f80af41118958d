"""A small audit in a temporary directory, on which the tests run the plugin in a subprocess."""

import json
from pathlib import Path

import pytest

from paperaudit import store
from paperaudit.publish import publish_audits
from paperaudit.spec import load_spec

FORMAT_1_DIRECTORY = Path(__file__).parent / "format-1"
SPEC_FILE = "spec/sums.toml"
CHECKS_FILE = "tests/claims/test_sums.py"
SQUARES_MARKER = '@pytest.mark.claim("squares")'

SPEC_TEXT = """
[[claim]]
id = "squares"
by = "paper"
where = "Eq. 1"
statement = 'Twelve squared is $12^2 = 144$.'
expect = "holds"
printed = { square = "144" }

[[claim]]
id = "primes"
by = "notes"
where = "§2"
statement = "Every prime is odd."
expect = "refuted"
repair = "Every prime above 2 is."

[[claim]]
id = "trial"
by = "audit"
where = "§3"
statement = "The trial works."
[claim.experiment]
rule = "It holds if it works."
choices = "None."
decided_at = "cpu"
scales = { quick = { seeds = [0] }, cpu = { seeds = [1, 2, 3] }, gpu = { seeds = [4, 5, 6] } }
"""

CHECKS_TEXT = """
import os
import numpy as np
import pytest
from abacus.powers import square
from paperaudit.protocols import flatten_protocol, list_changes

@pytest.mark.claim("squares")
def test_square(evidence):
    "Twelve, squared."
    evidence.printed("square", np.float32(square(12)))

@pytest.mark.claim("squares")
def test_positive(evidence):
    for n in (1, 2, 3):
        evidence.at_most("size", np.int64(square(n)), 10)

@pytest.mark.claim("squares")
@pytest.mark.gpu
def test_square_on_gpu():
    assert not os.environ.get("FAIL_ON_GPU")

@pytest.mark.counterexample
@pytest.mark.claim("primes")
def test_two():
    assert 2 % 2 == 0

@pytest.mark.claim("trial")
@pytest.mark.parametrize("scale, verdict", [
    ("quick", "holds"),
    pytest.param("cpu", "not-reproduced", marks=pytest.mark.slow),
    pytest.param("gpu", "inconclusive", marks=pytest.mark.gpu),
])
def test_trial(evidence, scale, verdict):
    if evidence.overrides:
        registered = flatten_protocol(evidence.experiment, scale)
        evidence.changes = list_changes(registered, evidence.overrides.apply(registered))
        verdict = "refuted"
    evidence.decide(verdict, "The rule was applied.", scale=scale)
"""


def format_claim(claim_id, expect="holds"):
    """Return the TOML of a minimal claim."""
    fields = f'id = "{claim_id}"\nby = "paper"\nwhere = "§4"\nstatement = "S."\nfinding = "F."'
    return f'[[claim]]\n{fields}\nexpect = "{expect}"\n'


class Project:
    """A three-claim audit of a one-function engine, in a temporary directory."""

    def __init__(self, pytester):
        self.pytester, self.root = pytester, pytester.path
        plugins = "-p xdist.plugin -p _hypothesis_pytestplugin -p paperaudit.plugin"
        options = f"addopts = {plugins}\npythonpath = .\naudit_engine = abacus"
        self.write_file("pytest.ini", f"[pytest]\n{options}\n")
        self.write_file(SPEC_FILE, SPEC_TEXT)
        self.write_file(CHECKS_FILE, CHECKS_TEXT)
        self.write_file("abacus/__init__.py", "")
        self.write_file(
            "abacus/powers.py", "from .products import times\nsquare = lambda n: times(n, n)"
        )
        self.write_file("abacus/products.py", "times = lambda a, b: a * b\n")

    def write_file(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text, encoding="utf-8")

    def edit_file(self, path, old, new):
        text = (self.root / path).read_text(encoding="utf-8")
        assert old in text
        self.write_file(path, text.replace(old, new))

    def add_check(self, marker, body, signature="test_extra()"):
        """Write the default checks and one more, which replaces any that was added before."""
        self.write_file(CHECKS_FILE, f"{CHECKS_TEXT}\n{marker}\ndef {signature}:\n    {body}\n")

    def run_pytest(self, *arguments, name="last"):
        """Run pytest with its report in `out/{name}`, and return the exit status."""
        self.result = self.pytester.runpytest_subprocess("-o", f"audit_run=out/{name}", *arguments)
        return self.result.ret

    def read_audit(self, name="last"):
        return json.loads((self.root / "out" / name / "audit.json").read_text(encoding="utf-8"))

    def read_page(self):
        return (self.root / "out/last/index.html").read_text(encoding="utf-8")

    def read_claim(self, claim_id):
        return next(claim for claim in self.read_audit()["claims"] if claim["id"] == claim_id)

    def read_verdicts(self):
        return {claim["id"]: claim["verdict"] for claim in self.read_audit()["claims"]}

    def read_outcomes(self, claim_id):
        checks = self.read_claim(claim_id)["checks"]
        return {check["nodeid"].split("::")[1]: check["outcome"] for check in checks}


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    # Otherwise each run rewrites the asserts of every installed plugin, which takes seconds.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("TOX_ENV_NAME", raising=False)
    return Project(pytester)


@pytest.fixture
def publish_runs(project):
    """A function that publishes the project's named runs, and returns the claims by id."""

    def publish_runs(*run_names, **options):
        runs = [store.read_audit(project.root / "out" / name) for name in run_names]
        spec, directory = load_spec(project.root / "spec"), project.root / "published"
        audit = publish_audits(runs, directory, spec, **options)
        assert store.read_audit(directory) == audit
        return {claim.id: claim for claim in audit.claims}

    return publish_runs
