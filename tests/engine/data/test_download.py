"""Downloads, from a loopback server alone."""

import gzip
import hashlib
import io
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from taskspace.data import download as download_module
from taskspace.data.download import download_dataset
from taskspace.data.download_sources import SOURCES, DownloadSource
from taskspace.data.loading import load_task
from taskspace.data.omniglot import load_omniglot
from taskspace.errors import InputError
from tests.claims.synthetic_images import CLASS_COUNT, write_omniglot
from tests.engine.synthetic_datasets import DIRECTORY_NAMES, FILES, install_dataset

ARCHIVE = "cifar-10-binary.tar.gz"


def build_archive(name, *, changes=None):
    members = {f"{DIRECTORY_NAMES[name]}/{file}": content for file, content in FILES[name].items()}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in (members | (changes or {})).items():
            member = tarfile.TarInfo(path)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../../beside.bin"
            member.size = len(content or b"")
            archive.addfile(member, io.BytesIO(content or b""))
    return gzip.compress(buffer.getvalue())


VALID_ARCHIVE = build_archive("cifar10")
TEST_BATCH = "cifar-10-batches-bin/test_batch.bin"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        if self.server.requested_paths.count(self.path) <= self.server.drop_counts.get(
            self.path[1:], 0
        ):
            return
        content = self.server.files.get(self.path[1:])
        self.send_response(404 if content is None else 200)
        self.send_header(
            "Content-Length", str(len(content or b"") + self.server.missing_byte_count)
        )
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """It also stands in for the official hosts, with their checksums."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files = FILES["mnist"] | {ARCHIVE: VALID_ARCHIVE}
        server.requested_paths, server.missing_byte_count, server.drop_counts = [], 0, {}
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        for name, source in SOURCES.items():
            monkeypatch.setitem(SOURCES, name, source._replace(base_url=server.url))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path / "data"))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def read_directory(directory):
    return {
        str(p.relative_to(directory)): p.is_file() and p.read_bytes() for p in directory.rglob("*")
    }


@pytest.mark.parametrize("name", FILES)
def test_a_download_can_be_loaded_and_is_not_repeated(server, tmp_path, capsys, name):
    server.files["cifar-100-binary.tar.gz"] = build_archive("cifar100")
    directory = download_dataset(name.upper(), mirror=server.url + "/")
    assert (
        list((tmp_path / "data").iterdir())
        == [directory]
        == [tmp_path / "data" / DIRECTORY_NAMES[name]]
    )
    assert read_directory(directory) == FILES[name]
    assert len(load_task(f"{name}:1,2").classes) == 2
    server.requested_paths.clear()
    assert (download_dataset(name, mirror=server.url), server.requested_paths) == (directory, [])
    assert capsys.readouterr() == ("", "")


def test_omniglot_is_installed_only_when_both_zips_can_be_read(server, tmp_path):
    write_omniglot(tmp_path / "official")
    zips = read_directory(tmp_path / "official" / "omniglot")
    server.files = zips | {"images_evaluation.zip": b"<html>"}
    with pytest.raises(
        InputError, match=r": images_evaluation.zip is .* not a zip file; try again"
    ):
        download_dataset("omniglot", mirror=server.url)
    server.files = zips
    with pytest.raises(InputError, match=r"images_background.zip has the wrong checksum"):
        download_dataset("omniglot")
    assert read_directory(tmp_path / "data") == {}
    assert read_directory(download_dataset("Omniglot", mirror=server.url)) == zips
    assert len(load_omniglot().test) == CLASS_COUNT
    server.requested_paths.clear()
    assert (download_dataset("omniglot"), server.requested_paths) == (
        tmp_path / "data" / "omniglot",
        [],
    )


def test_progress_goes_to_standard_error(server, capsys):
    download_dataset("cifar10", mirror=server.url, progress=True)
    out, err = capsys.readouterr()
    assert (out, ARCHIVE in err, "100%" in err) == ("", True, True)


def test_the_official_files_must_have_their_checksum(server, monkeypatch):
    with pytest.raises(InputError, match=f"{ARCHIVE} has the wrong checksum"):
        download_dataset("cifar10")
    source = DownloadSource(server.url, {ARCHIVE: hashlib.sha256(VALID_ARCHIVE).hexdigest()})
    monkeypatch.setitem(SOURCES, "cifar10", source)
    assert read_directory(download_dataset("cifar10")) == FILES["cifar10"]


def test_only_the_expected_members_are_extracted(server, tmp_path):
    extras = ["../beside.txt", "cifar-10-batches-bin/readme.html", str(tmp_path / "absolute.txt")]
    server.files[ARCHIVE] = build_archive("cifar10", changes=dict.fromkeys(extras, b"text"))
    download_dataset("cifar10", mirror=server.url)
    assert {p.name for p in tmp_path.rglob("*") if p.is_file()} == set(FILES["cifar10"])


def test_a_damaged_copy_is_repaired_and_other_files_are_kept(server, tmp_path):
    directory = install_dataset(tmp_path / "data", "cifar10")
    (directory / "test_batch.bin").write_bytes(b"cut")
    (directory / "notes.txt").write_bytes(b"mine")
    download_dataset("cifar10", mirror=server.url)
    assert read_directory(directory) == FILES["cifar10"] | {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("content", "missing_byte_count", "cause"),
    [
        (None, 0, "HTTP status 404"),
        (VALID_ARCHIVE[:-50], 50, "was not received|truncated"),
        (VALID_ARCHIVE[:-50], 0, "truncated, or is not a gzip file"),
        (VALID_ARCHIVE[:-8] + bytes(4) + VALID_ARCHIVE[-4:], 0, "truncated, or is not a gzip file"),
        (b"<html>", 0, "truncated, or is not a gzip file"),
        (VALID_ARCHIVE, 2**30, "larger than|was not received"),
        (gzip.compress(b"<html>"), 0, "could not be opened"),
        (build_archive("cifar10", changes={TEST_BATCH: None}), 0, "outside the destination"),
        (
            build_archive("cifar10", changes={TEST_BATCH: b"cut"}),
            0,
            ": test_batch.bin is truncated",
        ),
    ],
    ids=["absent", "dropped", "cut", "crc", "page", "huge", "no tar", "link", "bad member"],
)
def test_a_failed_download_changes_nothing(server, tmp_path, content, missing_byte_count, cause):
    (install_dataset(tmp_path / "data", "cifar10") / "data_batch_1.bin").write_bytes(b"old")
    before = read_directory(tmp_path)
    server.files[ARCHIVE], server.missing_byte_count = content, missing_byte_count
    with pytest.raises(InputError, match=cause) as error_info:
        download_dataset("cifar10", mirror=server.url)
    assert "\n" not in str(error_info.value)
    assert read_directory(tmp_path) == before


def test_an_interruption_installs_nothing(server, tmp_path, monkeypatch):
    def interrupt(*_):
        if len(server.requested_paths) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(download_module._Downloader, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download_dataset("mnist", mirror=server.url)
    assert not (tmp_path / "data" / "mnist").exists()


def test_a_dropped_connection_is_retried(server):
    server.drop_counts = dict.fromkeys(FILES["mnist"], 2)
    assert read_directory(download_dataset("mnist", mirror=server.url)) == FILES["mnist"]


def test_files_received_before_a_failure_are_not_downloaded_again(server, tmp_path):
    last = list(SOURCES["mnist"].sha256)[-1]
    server.drop_counts = {last: 3}
    with pytest.raises(InputError, match=f"{last} was not received"):
        download_dataset("mnist", mirror=server.url)
    request_count = len(server.requested_paths)
    directory = download_dataset("mnist", mirror=server.url)
    assert server.requested_paths[request_count:] == [f"/{last}"]
    assert list((tmp_path / "data").iterdir()) == [directory]
    assert read_directory(directory) == FILES["mnist"]


@pytest.mark.parametrize(("limit", "cause"), [(100, "is larger than"), (10_000, "is larger than")])
def test_limits(server, monkeypatch, limit, cause):
    monkeypatch.setattr(download_module, "MAX_FILE_BYTES", limit)
    monkeypatch.setattr("taskspace.data.official_formats.MAX_FILE_BYTES", limit)
    with pytest.raises(InputError, match=cause):
        download_dataset("cifar10", mirror=server.url)


def test_bad_arguments_get_one_line(server, tmp_path):
    with pytest.raises(InputError, match="mnist, fashion-mnist, cifar10, cifar100"):
        download_dataset("cifar", mirror=server.url)
    with pytest.raises(InputError, match="comes with scikit-learn"):
        download_dataset("digits", mirror=server.url)
    with pytest.raises(InputError, match="not an http"):
        download_dataset("mnist", mirror="")
    (tmp_path / "data").write_text("a file")
    with pytest.raises(InputError, match="point TASKSPACE_DATA"):
        download_dataset("mnist", mirror=server.url)
    assert server.requested_paths == []
