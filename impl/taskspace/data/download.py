"""Download a named data set into the data directory with pooch."""

import hashlib
import logging
import re
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import Progress

from taskspace.atomic_write import write_together
from taskspace.data.datasets import find_name
from taskspace.data.download_sources import SOURCES
from taskspace.data.official_formats import FORMATS, MAX_FILE_BYTES, get_data_directory, read_bytes
from taskspace.data.omniglot import load_omniglot
from taskspace.errors import InputError


def download_dataset(name: str, *, mirror: str | None = None, progress: bool = False) -> Path:
    """Download the data set unless a readable copy exists, and return its directory.

    Nothing is installed until all files have been received and read. Files received before a
    failure are kept for the next call. `mirror` is a base URL with the official file names. Its
    files may be repacked, so their checksums are not compared.
    """
    if (dataset := find_name(name, SOURCES)) is None:
        cause = "comes with scikit-learn" if find_name(name, ["digits"]) else "is not a data set"
        raise InputError(f"{name!r} {cause}; the downloadable ones are {', '.join(SOURCES)}")
    (base_url, checksums), file_format = SOURCES[dataset], FORMATS.get(dataset)
    read = file_format.read if file_format else load_omniglot
    directory = get_data_directory() / (file_format.directory if file_format else dataset)
    with suppress(InputError):
        read(directory)
        return directory
    if not re.match("(?i)https?://", url := (base_url if mirror is None else mirror).rstrip("/")):
        raise InputError(f"the mirror {url!r} is not an http:// or https:// URL")
    # Beside the real directory, so that no rename crosses file systems.
    url_hash = hashlib.sha256(url.encode()).hexdigest()[:8]
    cache = directory.resolve().with_name(f".download-{dataset}-{url_hash}")
    staging = cache / directory.name
    registry = checksums if mirror is None else dict.fromkeys(checksums)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        fetcher = pooch.create(cache, f"{url}/", registry=registry, retry_if_failed=2)
        with Progress(console=Console(stderr=True, quiet=not progress)) as bar:
            files = [_fetch_file(fetcher, file, _Downloader(bar, file)) for file in registry]
        try:
            staging.mkdir(exist_ok=True)
            for file in files:
                if file_format and file.name.endswith(".tar.gz"):
                    read_bytes(file)  # tarfile checks neither the size nor gzip's CRC.
                    members = [f"{staging.name}/{member}" for member in file_format.files]
                    pooch.Untar(members, extract_dir=".")(str(file), "download", None)
                else:
                    file.replace(staging / file.name)
            read(staging)
            if directory.exists():
                write_together({directory / file.name: file.replace for file in staging.iterdir()})
            else:
                staging.rename(directory.resolve())
        except (InputError, tarfile.TarError) as error:
            cause = re.sub(rf"{re.escape(str(staging))}\W+|[;\n].*", "", str(error))
            raise InputError(f"{url}: {cause}; try again, or give another mirror") from error
        finally:
            shutil.rmtree(cache)
    except OSError as error:
        remedy = "point TASKSPACE_DATA at a writable directory"
        raise InputError(f"{directory}: {error.strerror}; {remedy}") from error
    finally:
        with suppress(OSError):
            cache.rmdir()  # It succeeds only if no file was received.
    return directory


def _fetch_file(fetcher: pooch.Pooch, name: str, downloader: "_Downloader") -> Path:
    try:
        return Path(fetcher.fetch(name, downloader=downloader))
    except OverflowError:
        cause = f"is larger than {MAX_FILE_BYTES // 2**20} MiB"
    except OSError as error:
        if error.errno:  # `requests` sets no errno.
            raise
        status = getattr(getattr(error, "response", None), "status_code", 0)
        cause = f"was not received ({f'HTTP status {status}' if status else type(error).__name__})"
    except ValueError as error:
        cause = "has the wrong checksum" if type(error) is ValueError else "has no valid URL"
    raise InputError(f"{fetcher.base_url}{name} {cause}; try again, or give a mirror")


class _Downloader:
    """A pooch downloader that is its own progress bar, and so can enforce `MAX_FILE_BYTES`."""

    def __init__(self, bar: Progress, name: str) -> None:
        self.total = self._byte_count = 0
        self._bar, self._task = bar, bar.add_task(name, total=None)

    def __call__(self, *arguments: object) -> None:
        self.reset()
        pooch.HTTPDownloader(progressbar=self)(*arguments)

    def update(self, size: int) -> None:
        self._byte_count += size
        if max(self.total, self._byte_count) > MAX_FILE_BYTES:
            raise OverflowError  # pooch would retry after a ValueError.
        self._bar.update(self._task, total=self.total or None, completed=self._byte_count)

    def reset(self) -> None:
        self._byte_count = 0

    close = reset
