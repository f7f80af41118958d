"""Read and write a report directory: `audit.json`, and the files that are rendered from it."""

from pathlib import Path

from pydantic import ValidationError

from paperaudit.errors import AuditError
from paperaudit.records import Audit
from paperaudit.report.junit import render_junit
from paperaudit.report.page import SUMMARY_HEADER, render_page, render_summary
from taskspace.atomic_write import write_atomically

AUDIT_FILE_NAME = "audit.json"
PAGE_FILE_NAME = "index.html"
JUNIT_FILE_NAME = "junit.xml"
SUMMARY_FILE_NAME = "README.md"
MAX_AUDIT_FILE_BYTES = 256 * 2**20

# Every generated page contains this part of its Content-Security-Policy.
_PAGE_SIGNATURE = (
    b"""Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'"""
)


def read_audit(path: Path) -> Audit:
    """Read a stored audit.

    Args:
        path: A report directory, or its `audit.json`.

    Returns:
        The audit in the current format.

    Raises:
        AuditError: If the file is unreadable, too large, invalid or in a newer format.
    """
    file = path / AUDIT_FILE_NAME if path.is_dir() else path
    try:
        if file.stat().st_size > MAX_AUDIT_FILE_BYTES:
            raise AuditError(f"{file}: larger than {MAX_AUDIT_FILE_BYTES // 2**20} MiB")
        audit = Audit.model_validate_json(file.read_text(encoding="utf-8-sig"))
        return audit.model_copy(update={"format": 2})
    except OSError as error:
        raise AuditError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise AuditError(f"{file}: not UTF-8 text") from error
    except ValidationError as error:
        details = error.errors()
        if any(item["loc"] == ("format",) and isinstance(item["input"], int) for item in details):
            raise AuditError(f"{file}: written in a newer format; upgrade to open it") from error
        location = ".".join(map(str, details[0]["loc"])) or "file"
        raise AuditError(f"{file}: not an audit ({location}: {details[0]['msg']})") from error


def check_page_is_generated(directory: Path) -> None:
    """Raise `AuditError` if `directory` has an `index.html` that the harness did not write."""
    page = directory / PAGE_FILE_NAME
    if page.is_file() and _PAGE_SIGNATURE not in page.read_bytes():
        raise AuditError(f"{page} is not an audit's page; move it, or give another --out")


def write_run(audit: Audit, directory: Path) -> None:
    """Write the report of one run as `audit.json`, `index.html` and `junit.xml`.

    Args:
        audit: The results of the run.
        directory: The output directory. It is created if necessary.

    Raises:
        InputError: If a file cannot be written.
    """
    _write_json_and_page(audit, directory)
    _write_text(directory / JUNIT_FILE_NAME, render_junit(audit))


def write_published_audit(audit: Audit, directory: Path) -> None:
    """Write `audit.json`, `index.html` and `README.md`. A hand-written README is not replaced."""
    _write_json_and_page(audit, directory)
    summary = directory / SUMMARY_FILE_NAME
    if not summary.exists() or summary.read_bytes().startswith(SUMMARY_HEADER.encode()):
        _write_text(summary, render_summary(audit))


def delete_run(directory: Path) -> None:
    """Delete the files that `write_run` writes to `directory`, if they exist."""
    for name in AUDIT_FILE_NAME, PAGE_FILE_NAME, JUNIT_FILE_NAME:
        (directory / name).unlink(missing_ok=True)


def _write_json_and_page(audit: Audit, directory: Path) -> None:
    """Write the JSON first, so that a rendering error cannot lose the results of a long run."""
    directory.mkdir(parents=True, exist_ok=True)
    json_text = audit.model_dump_json(indent=1, exclude_none=True) + "\n"
    _write_text(directory / AUDIT_FILE_NAME, json_text)
    _write_text(directory / PAGE_FILE_NAME, render_page(audit))


def _write_text(file: Path, text: str) -> None:
    with write_atomically(file) as temporary_file:
        temporary_file.write_text(text, encoding="utf-8", newline="\n")
