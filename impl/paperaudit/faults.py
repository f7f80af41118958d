"""Mutation testing: run a claim's checks on a copy of the project that contains one fault."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from paperaudit import store
from paperaudit.evidence import Evidence
from paperaudit.records import Check, PlantedFault

# The arguments are the directory of the copy, the engine's name, and pytest's arguments. The copy
# is imported first, so that no directory that pytest adds to `sys.path` can shadow it.
_PYTEST_LAUNCHER = (
    "import sys; sys.path.insert(0, sys.argv[1]); __import__(sys.argv[2]); "
    "import pytest; sys.exit(pytest.main(sys.argv[3:]))"
)


@dataclass(frozen=True)
class Fault:
    """A deliberate text replacement in the engine or the spec, which checks must detect.

    The claim's quick checks run on the changed copy, except those that read job records. A fault
    that fails no assertion breaks the claim.

    Args:
        mistake: A short description for the report and for the test's id.
        claims: The ids of the claims that must each have a check whose assertion fails.
        file: The file to change. It starts with the engine's package name, or with `spec/`.
        right: The original text, which must occur exactly once in `file`.
        wrong: Its replacement.
        only: A pytest `-k` expression that selects the checks to run, to omit slow ones.

    Example:
        >>> fault = Fault(
        ...     "the product is a sum",
        ...     claims=["squares"],
        ...     file="abacus/products.py",
        ...     right="a * b",
        ...     wrong="a + b",
        ... )
    """

    mistake: str
    _: KW_ONLY
    claims: list[str]
    file: str
    right: str
    wrong: str
    only: str = ""

    def build_mutated_text(self, config: pytest.Config) -> str:
        """Return the text of `file` with the fault applied. The file itself is not changed.

        Args:
            config: Its options `audit_engine` and `audit_spec` locate `file`.

        Returns:
            The whole text, with `right` replaced by `wrong`.

        Raises:
            LookupError: If `right` does not occur exactly once in `file`, or equals `wrong`.
        """
        root_name, _, relative_path = self.file.partition("/")
        path = _find_source_directories(config)[root_name] / relative_path
        text = path.read_text(encoding="utf-8")
        if (count := text.count(self.right)) != 1 or self.right == self.wrong:
            raise LookupError(f"{self.file} must contain {self.right!r} once, not {count} times")
        return text.replace(self.right, self.wrong)


def planting(faults: Iterable[Fault]) -> Callable[..., None]:
    """Build the test that plants each of `faults` and fails if a claim's checks do not detect it.

    Args:
        faults: The faults of the claims whose checks are in the calling file.

    Returns:
        A test function of the `faults` tier, with a case for each fault and claim. Assign it to a
        name that pytest collects, in the file of those claims' checks.

    Example:
        A file of checks ends with::

            FAULTS = [Fault("the product is a sum", claims=["squares"], ...)]
            test_fault = planting(FAULTS)
    """
    cases = [
        pytest.param(
            fault,
            id=f"{claim_id}: {fault.mistake}",
            marks=[pytest.mark.claim(claim_id), pytest.mark.faults],
        )
        for fault in faults
        for claim_id in fault.claims
    ]

    @pytest.mark.parametrize("fault", cases)
    def test(
        request: pytest.FixtureRequest, tmp_path: Path, evidence: Evidence, fault: Fault
    ) -> None:
        _copy_project_with_fault(fault, request.config, tmp_path)
        checks = _run_checks_on_copy(evidence.claim.id, fault.only, request, tmp_path)
        caught_by = [check.nodeid for check in checks if check.outcome == "failed"]
        evidence.planted_fault = PlantedFault(
            mistake=fault.mistake,
            file=fault.file,
            right=fault.right,
            wrong=fault.wrong,
            caught_by=caught_by,
        )
        # A crash does not count: it may come from a typo in the fault, and tests no assertion.
        crash = next((check.detail for check in checks if check.outcome == "error"), None)
        if not caught_by:
            cause = f"It only made a check crash:\n{crash}" if crash else "Every check passed."
            pytest.fail(f"The fault survived: {fault.mistake}. {cause}", pytrace=False)

    return test


def _find_source_directories(config: pytest.Config) -> dict[str, Path]:
    """Return the engine's and the spec's directory, by the first component of `Fault.file`."""
    engine_name = config.getini("audit_engine")
    module_spec = find_spec(engine_name) if engine_name else None
    if module_spec is None or module_spec.origin is None:
        raise LookupError("planted faults need `audit_engine` to name a package")
    return {
        engine_name: Path(module_spec.origin).parent,
        "spec": config.rootpath / config.getini("audit_spec"),
    }


def _copy_project_with_fault(fault: Fault, config: pytest.Config, copy_directory: Path) -> None:
    """Copy the engine and the spec into `copy_directory`, and apply `fault` there."""
    for name, directory in _find_source_directories(config).items():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(directory, copy_directory / name, ignore=ignore)
    (copy_directory / fault.file).write_text(fault.build_mutated_text(config), encoding="utf-8")


def _run_checks_on_copy(
    claim_id: str, keyword_expression: str, request: pytest.FixtureRequest, copy_directory: Path
) -> list[Check]:
    """Run the checks of `claim_id` in a subprocess that imports the engine in `copy_directory`."""
    config, run_directory = request.config, copy_directory / "run"
    command = [sys.executable, "-P", "-c", _PYTEST_LAUNCHER]
    command += [str(copy_directory), config.getini("audit_engine")]
    command += [str(request.path), "--claim", claim_id, "-k", keyword_expression]
    command += ["-o", f"audit_spec={copy_directory / 'spec'}", "-o", f"audit_run={run_directory}"]
    command += ["-p", "no:cacheprovider", "--tb=line", *config.getini("audit_fault_options")]
    command += ["-m", "not from_records"]  # Stored results do not depend on the planted code.
    command += ["-o", f"audit_parent_pid={os.getpid()}"]
    process = subprocess.run(command, cwd=config.rootpath, capture_output=True, text=True)
    if process.returncode == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt  # Its partial report would count the fault as a survivor.
    if not (run_directory / store.AUDIT_FILE_NAME).exists():
        raise ChildProcessError(f"pytest wrote no report:\n{process.stdout}{process.stderr}")
    claims = store.read_audit(run_directory).claims
    return next(claim.checks for claim in claims if claim.id == claim_id)
