"""Declare the pytest options and markers, and register the plugins: `-p paperaudit.plugin`."""

import pytest

from paperaudit.errors import AuditError
from paperaudit.interruption import InterruptionHandler
from paperaudit.protocols import Overrides
from paperaudit.reporter import Reporter
from paperaudit.runner import Runner
from paperaudit.spec import Spec, load_spec

SPEC_KEY = pytest.StashKey[Spec]()
"""The key of the loaded spec in `config.stash`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--claim", action="append", default=[], metavar="ID", help="run only this claim's checks"
    )
    parser.addoption(
        "--scale", choices=["paper"], help="with -m gpu, also run the published schedules"
    )
    parser.addoption(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change --claim's experiment",
    )
    parser.addoption("--seeds", type=int, metavar="N", help="give --claim's experiment N seeds")
    # Directories are ini options, because pytest infers its rootdir from a path after a flag.
    parser.addini("audit_spec", "the directory of spec files", default="spec")
    parser.addini("audit_checks", "the directory of claim tests", default="tests/claims")
    parser.addini("audit_run", "this run's output directory; by default in reports/runs")
    parser.addini("audit_engine", "the package in which faults are planted")
    parser.addini("audit_fault_options", "more options for a run on a planted fault", type="args")
    parser.addini("audit_packages", "distributions whose versions are recorded", type="args")
    parser.addini("audit_parent_pid", "the PID of the parent process; pytest exits when it dies")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "claim(id): a check of this claim of the spec")
    config.addinivalue_line("markers", "counterexample: passes on a counterexample to its claim")
    config.addinivalue_line("markers", "auxiliary: neither supports nor refutes its claim")
    config.addinivalue_line("markers", "from_records: reads stored results, so runs in every tier")
    config.addinivalue_line("markers", "slow: runs only under -m slow")
    config.addinivalue_line("markers", "gpu: runs only under -m gpu")
    config.addinivalue_line("markers", "paper: runs only under --scale paper or -m paper")
    config.addinivalue_line("markers", "faults: runs only under -m faults")
    try:
        spec = config.stash[SPEC_KEY] = load_spec(config.rootpath / config.getini("audit_spec"))
        spec.require_claims(config.getoption("claim"))
        overrides = Overrides.parse(config.getoption("set"), config.getoption("seeds"))
        if overrides and not config.getoption("claim"):
            raise AuditError("--set and --seeds need --claim")
    except AuditError as error:
        raise pytest.UsageError(str(error)) from error
    # As under xdist: an import error in one file must not prevent the other claims' verdicts.
    config.option.continue_on_collection_errors = True
    checks_directory = config.rootpath / config.getini("audit_checks")
    config.pluginmanager.register(InterruptionHandler(config))
    config.pluginmanager.register(Runner(config, spec, checks_directory, overrides))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(config, spec, checks_directory))
