"""Record the date, commit, hardware and package versions of a run."""

import importlib.metadata
import os
import platform
import subprocess
import uuid
from datetime import UTC, datetime
from pathlib import Path

from paperaudit.records import Run

DIRTY_COMMIT_SUFFIX = " with changes"


def describe_run(root: Path, selection: str, packages: list[str]) -> Run:
    """Return a new `Run` named `selection`, with the commit at `root` and `packages`' versions."""
    versions = {name: importlib.metadata.version(name) for name in packages}
    return Run(
        id=uuid.uuid4().hex[:8],
        date=datetime.now(UTC),
        selection=selection,
        commit=get_commit(root),
        hardware=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        versions={"python": platform.python_version(), **versions},
    )


def get_commit(root: Path) -> str | None:
    """Return the variable `PAPERAUDIT_COMMIT`, or else the commit of the checkout at `root`.

    Args:
        root: The project's root directory. It must contain `.git` itself, because an installed
            copy may be inside an unrelated repository.

    Returns:
        The abbreviated hash, followed by `DIRTY_COMMIT_SUFFIX` if a file outside `reports/` and
        `results/` has uncommitted changes. None if `root` is not a checkout or git fails.
    """
    if commit := os.environ.get("PAPERAUDIT_COMMIT"):
        return commit
    if not (root / ".git").exists():
        return None

    def run_git(*arguments: str) -> str:
        command = ["git", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        is_dirty = bool(run_git("status", "--porcelain", "--", ".", ":!reports", ":!results"))
        commit = run_git("rev-parse", "--short=10", "HEAD")
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit + DIRTY_COMMIT_SUFFIX if is_dirty else commit
