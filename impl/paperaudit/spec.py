"""Load a spec directory. An error names the file's path within it, the claim and the field."""

import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from paperaudit.claims import Claim, SpecFile
from paperaudit.errors import AuditError
from paperaudit.records import AUDIT_SOURCE_NAME, Audit, Document, Headline

MAX_SPEC_FILE_BYTES = 2**20

_DEFAULT_SOURCE_NAMES = {
    "paper": "the paper",
    "notes": "the notes",
    "code": "our reading of the released code",
    "audit": AUDIT_SOURCE_NAME,
}

type _FilesByName = dict[str, SpecFile]
"""The parsed files, by their POSIX path within the spec directory."""


@dataclass(frozen=True)
class SpecEntry:
    """A claim, with the context that its spec file gives it.

    Attributes:
        claim: The claim.
        path: The spec file, which is under `spec_directory`.
        topic: The file's `topic`, or else its stem.
        source: The name of the document that makes the claim.
        spec_directory: The root directory of the spec.
    """

    claim: Claim
    path: Path
    topic: str
    source: str
    spec_directory: Path

    @property
    def relative_path(self) -> Path:
        """The spec file's path within the spec directory, such as `toy/flow.toml`."""
        return self.path.relative_to(self.spec_directory)

    def get_table_path(self, name: str) -> Path:
        """Return the path of the table `name`, which the claim gives relative to the spec root."""
        return self.spec_directory / self.claim.tables[name]


@dataclass(frozen=True)
class Spec:
    """The validated contents of a spec directory. `entries` is keyed by claim id."""

    documents: list[Document]
    entries: dict[str, SpecEntry]
    headlines: list[Headline]
    title: str | None
    introduction: str | None

    def build_audit(self, **result_fields: Any) -> Audit:
        """Return an `Audit` with `result_fields`, and with its other fields from this spec."""
        spec_fields = {name: value for name, value in vars(self).items() if name != "entries"}
        return Audit(**spec_fields, **result_fields)

    def require_claims(self, claim_ids: list[str]) -> None:
        """Check that each of `claim_ids` is the id of a claim.

        Raises:
            AuditError: For the first unknown id. The message suggests the most similar ones.
        """
        for claim_id in claim_ids:
            if claim_id not in self.entries:
                nearest = ", ".join(get_close_matches(claim_id, self.entries, cutoff=0))
                raise AuditError(f"no claim is called {claim_id!r}; the nearest are {nearest}")


def load_spec(directory: Path) -> Spec:
    """Read and validate every TOML file in `directory` and in its topic directories.

    Topic directories are one level down. Hidden files, hidden directories and directories named
    `*.toml` are skipped.

    Args:
        directory: The root of the spec. The paths in a claim's `tables` are relative to it.

    Returns:
        The spec, with its claims sorted by their file's `order` and then by its path.

    Raises:
        AuditError: If a file is unreadable or invalid, an id is duplicated, a reference is
            undefined or circular, or there is no claim.

    Example:
        >>> import tempfile
        >>> text = '''
        ... [[claim]]
        ... id = "squares"
        ... by = "paper"
        ... where = "Eq. 1"
        ... statement = "No square is negative."
        ... expect = "holds"
        ... '''
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = Path(directory, "algebra.toml").write_text(text)
        ...     spec = load_spec(Path(directory))
        >>> spec.entries["squares"].topic
        'algebra'
    """
    file_names = [path.relative_to(directory).as_posix() for path in _list_spec_files(directory)]
    files = {file_name: _read_spec_file(directory, file_name) for file_name in file_names}
    documents = _collect_documents(files)
    entries = _collect_entries(files, documents, directory)
    if not entries:
        raise AuditError(f"{directory}: no .toml file there contains a [[claim]]")
    _check_dependencies(entries)
    _check_headline_claims(files, entries)
    return Spec(
        documents=list(documents.values()),
        entries=entries,
        headlines=[headline for file in files.values() for headline in file.headline],
        title=next((file.title for file in files.values() if file.title), None),
        introduction=next(
            (file.introduction for file in files.values() if file.introduction), None
        ),
    )


def _list_spec_files(directory: Path) -> list[Path]:
    paths = list(directory.glob("[!.]*"))
    topic_directories = [path for path in paths if path.is_dir() and not _has_toml_suffix(path)]
    paths += [path for topic in topic_directories for path in topic.glob("[!.]*")]
    return sorted(path for path in paths if _has_toml_suffix(path) and not path.is_dir())


def _has_toml_suffix(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _read_spec_file(directory: Path, file_name: str) -> SpecFile:
    path = directory / file_name
    try:
        if path.stat().st_size > MAX_SPEC_FILE_BYTES:
            limit = f"{MAX_SPEC_FILE_BYTES // 2**20} MiB"
            raise AuditError(f"{file_name}: larger than {limit}; split it by topic")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise AuditError(f"{file_name}: not UTF-8 text; save it as UTF-8") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise AuditError(f"{file_name}: {error}") from error
    try:
        return SpecFile.model_validate(data)
    except ValidationError as error:
        messages = (
            _format_validation_error(data, details["loc"], details["msg"])
            for details in error.errors()[:3]
        )
        raise AuditError(f"{file_name}: {'; '.join(messages)}") from error


def _format_validation_error(
    data: dict[str, Any], location: tuple[int | str, ...], message: str
) -> str:
    """Return pydantic's `message` on one line, after the claim and the field at `location`."""
    parts = []
    if len(location) > 1 and location[0] == "claim" and isinstance(location[1], int):
        raw_claim = data["claim"][location[1]]
        has_id = isinstance(raw_claim, dict) and "id" in raw_claim
        parts.append(f"claim {raw_claim['id']!r}" if has_id else f"claim number {location[1] + 1}")
        location = location[2:]
    if location:
        parts.append(f"field {'.'.join(map(str, location))!r}")
    return ": ".join([*parts, " ".join(message.removeprefix("Value error, ").split())])


def _build_field_error(entry: SpecEntry, field: str, message: str) -> AuditError:
    file_name = entry.relative_path.as_posix()
    return AuditError(f"{file_name}: claim {entry.claim.id!r}: field {field!r}: {message}")


def _collect_documents(files: _FilesByName) -> dict[str, Document]:
    documents: dict[str, Document] = {}
    for file_name, file in files.items():
        for document in file.document:
            if document.id in documents:
                raise AuditError(f"{file_name}: document {document.id!r}: field 'id': used twice")
            documents[document.id] = document
    return documents


def _collect_entries(
    files: _FilesByName, documents: dict[str, Document], directory: Path
) -> dict[str, SpecEntry]:
    entries: dict[str, SpecEntry] = {}
    for file_name, file in sorted(files.items(), key=lambda item: item[1].order):
        path, source_names = directory / file_name, dict(_DEFAULT_SOURCE_NAMES)
        for author, document_id in file.sources.items():
            if document_id not in documents:
                message = f"no document has id {document_id!r}"
                raise AuditError(f"{file_name}: field 'sources.{author}': {message}")
            source_names[author] = documents[document_id].name
        topic = file.topic or path.stem
        for claim in file.claim:
            entry = SpecEntry(claim, path, topic, source_names[claim.by], directory)
            if claim.id in entries:
                other_file_name = entries[claim.id].relative_path.as_posix()
                raise _build_field_error(entry, "id", f"also in {other_file_name}")
            for name, table_path in claim.tables.items():
                if not entry.get_table_path(name).is_file():
                    message = f"no file {table_path!r} in the spec directory"
                    raise _build_field_error(entry, f"tables.{name}", message)
            entries[claim.id] = entry
    return entries


def _check_dependencies(entries: dict[str, SpecEntry]) -> None:
    """Raise `AuditError` unless `rests_on` is acyclic, has known ids, and includes `by_repair`."""
    for entry in entries.values():
        for premise_id in entry.claim.rests_on:
            if premise_id not in entries:
                raise _build_field_error(entry, "rests_on", f"no claim is called {premise_id!r}")
        for premise_id in entry.claim.by_repair:
            if premise_id not in entry.claim.rests_on:
                message = f"it must list {premise_id!r}, as `by_repair` does"
                raise _build_field_error(entry, "rests_on", message)
    graph = {claim_id: entry.claim.rests_on for claim_id, entry in entries.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"it is circular: {' → '.join(cycle)}"
        raise _build_field_error(entries[cycle[0]], "rests_on", message) from error


def _check_headline_claims(files: _FilesByName, entries: dict[str, SpecEntry]) -> None:
    for file_name, file in files.items():
        for claim_id in (claim_id for headline in file.headline for claim_id in headline.claims):
            if claim_id not in entries:
                message = f"no claim is called {claim_id!r}"
                raise AuditError(f"{file_name}: field 'headline.claims': {message}")
