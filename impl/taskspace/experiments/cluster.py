"""An executor on a Dask cluster, whose results equal a local run's on one kind of processor.

Dask assigns the calls to workers, and retries those of a worker that dies. By default a call fails
once four workers have died with it in their queue. Dask also kills a worker that exceeds its
`--memory-limit`. Stored results survive these failures and the loss of the scheduler.
"""

import hashlib
import io
import operator
import pickle
import platform
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from taskspace.data.task import Task
from taskspace.errors import InputError, get_first_line
from taskspace.experiments.provenance import get_library_versions

_MIN_SHARED_BYTES = 2**20
# A worker's threads share torch's random state, so its calls run one at a time.
_WORKER_CALL_LOCK = threading.Lock()


class Cluster(Executor):
    """An executor that runs calls on the workers of a Dask scheduler. Use it in a `with` block.

    A call raises `ChildProcessError` on a worker whose code, libraries or processor architecture
    differ from the client's.

    A worker process runs one call at a time, so give it one thread. For CUDA, start one worker for
    each GPU, under its own `CUDA_VISIBLE_DEVICES`; the client needs no GPU. With mixed GPUs,
    results are cached under the name of one of them. Workers download ResNet-50 themselves.

    Args:
        address: The scheduler's address, such as `tcp://HOST:8786`.
        gpu: Use only the workers that have the Dask resource `GPU`.

    Raises:
        InputError: If Dask is not installed, or no scheduler responds at `address`.
        ChildProcessError: At the end of the block, if the connection to the scheduler was lost,
            or the block failed because the workers could not start a call.

    >>> with Cluster("tcp://127.0.0.1:8786") as executor:  # doctest: +SKIP
    ...     executor.submit(pow, 2, 3).result()
    8
    """

    def __init__(self, address: str, *, gpu: bool = False) -> None:
        self._client = _connect_client(address)
        self._address, self._needs_gpu, self._is_shut_down = address, gpu, False
        resources = {"GPU": 1} if gpu else None
        self._executor = self._client.get_executor(pure=False, resources=resources)
        self._shared_inputs: dict[Task | bytes, Any] = {}

    def has_workers(self) -> bool:
        """Return whether a suitable worker is connected.

        Until one is, calls wait, because a batch system may still be starting the workers.

        Returns:
            True if a worker is connected that has the resource `GPU`, or any worker if `gpu` is
            false.
        """
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return any(
            not self._needs_gpu or worker["resources"].get("GPU", 0) >= 1 for worker in workers
        )

    def submit[Result](
        self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        """Schedule a call. A `Task` or a large `bytes` argument is uploaded once for all calls.

        Args:
            fn: The function to call on a worker. cloudpickle must be able to serialise it.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The future of the call's result. It raises `ChildProcessError` if the worker's
            environment differs from the client's.
        """
        import cloudpickle
        import dask.task_spec

        shared_inputs: list[Any] = []
        # The worker imports `_run_call` as part of the call, because a Dask worker shuts down if
        # it cannot unpickle a call.
        run_call = dask.task_spec.Task(None, resolve_name, f"{__name__}:{_run_call.__name__}")

        class SharedInputPickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(_, value: object) -> int | None:
                is_large = type(value) is bytes and len(value) >= _MIN_SHARED_BYTES
                if not (is_large or isinstance(value, Task)):
                    return None
                shared_inputs.append(self._upload_input(value))
                return len(shared_inputs) - 1

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GiB"}):
            SharedInputPickler(buffer := io.BytesIO()).dump(partial(fn, *args, **kwargs))
            future: Future[Result] = self._executor.submit(
                operator.call, run_call, _get_environment(), buffer.getvalue(), *shared_inputs
            )
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Close the connection. The scheduler and its workers keep running.

        Args:
            wait: Wait for the submitted calls to finish before closing.
            cancel_futures: Close without waiting, even if `wait` is true, which cancels the
                unfinished calls.
        """
        self._is_shut_down = True
        if wait and not cancel_futures:
            self._executor.shutdown()
        self._client.close()

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        from distributed import KilledWorker

        if self._is_shut_down:
            return
        is_disconnected = self._client.status != "running"
        self.shutdown(cancel_futures=is_disconnected or error_type is not None)
        if is_disconnected:
            raise ChildProcessError(
                f"the connection to the scheduler at {self._address} was lost; "
                "run the command again to resume"
            )
        if isinstance(error, KilledWorker | ImportError):
            raise ChildProcessError(f"the workers cannot start the jobs: {error}") from error

    def _upload_input(self, value: Any) -> Any:
        """Return the Dask future of the pickled `value`, which is uploaded on first use.

        It is a Dask task, because scattered data is lost with the worker that holds it.
        """
        if value not in self._shared_inputs:
            self._shared_inputs[value] = self._client.submit(bytes, pickle.dumps(value), pure=False)
        return self._shared_inputs[value]


def _connect_client(address: str) -> Any:
    """Return a Dask client of the scheduler at `address`."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError('a cluster needs Dask; run `pip install "distributed>=2025.5"`') from error
    timeout = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))

    class ClientWithTimeout(Client):
        """`Client` hangs on a port that accepts but never responds, such as Dask's dashboard."""

        def start(self, **options: Any) -> None:
            super().start(callback_timeout=timeout + 1, **options)  # type: ignore[no-untyped-call]

    try:
        if not address.strip():  # Dask would start a local cluster.
            raise ValueError("the address is empty")
        return ClientWithTimeout(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = get_first_line(error) or "the connection timed out"
        raise InputError(
            f"no Dask scheduler responds at {address!r} ({cause}); "
            "give an address such as tcp://HOST:8786"
        ) from error


@cache
def _get_environment() -> dict[str, str]:
    """Return the versions and hashes that must be equal on the client and on a worker."""
    package = Path(__file__).parents[1]
    files = (file for file in package.rglob("*.py") if package / "bundled" not in file.parents)
    sources = (file.read_bytes() for file in sorted(files))
    return {
        **get_library_versions(),
        "the processor": platform.machine(),
        "taskspace's code": hashlib.sha256(b"\0".join(sources)).hexdigest()[:12],
    }


def _run_call(client_environment: dict[str, str], pickled_call: bytes, *inputs: bytes) -> Any:
    """Run `pickled_call` on a worker. Its persistent ids are indices into the pickled `inputs`."""

    class SharedInputUnpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return pickle.loads(inputs[index])

    with _WORKER_CALL_LOCK:
        worker_environment = _get_environment()
        for name in client_environment | worker_environment:
            on_worker = worker_environment.get(name, "missing")
            on_client = client_environment.get(name, "missing")
            if on_worker != on_client:
                raise ChildProcessError(
                    f"{name} is {on_worker} on the worker at {platform.node()} and {on_client} "
                    "on the client; install the same on both, and restart the worker"
                )
        return SharedInputUnpickler(io.BytesIO(pickled_call)).load()()
