import pytest
from typer.testing import CliRunner

from taskspace.cli.main import app


@pytest.fixture
def taskspace(tmp_path, monkeypatch):
    """A function that runs a `taskspace` command line in an empty directory, with no GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TASKSPACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TASKSPACE_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "0")
    monkeypatch.delenv("TOX_ENV_NAME", raising=False)
    return lambda command: CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.fixture
def small_default_preset(monkeypatch):
    """Make the commands `distance` and `matrix` use `SMALL_SETTINGS`, which are much faster."""
    from tests.engine.small_settings import SMALL_SETTINGS  # It imports torch.

    monkeypatch.setattr("taskspace.cli.distance_request.build_settings", lambda *_: SMALL_SETTINGS)
