"""A real Dask scheduler and its workers, each in its own process on the loopback interface.

The tests share these processes, because a worker takes seconds to import torch. Each test declares
the workers that it needs, so any order works; the order in this file starts the fewest.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from taskspace.data.loading import load_task
from taskspace.data.matrices import read_matrix
from taskspace.errors import InputError
from taskspace.experiments import cluster, matrix
from taskspace.experiments.cluster import Cluster
from taskspace.transfer import Ruler
from tests.engine.experiments.helpers import (
    TASK_NAMES,
    TIMEOUT_SECONDS,
    compute_pairwise_distances,
    wait_until,
)
from tests.engine.small_settings import SMALL_SETTINGS, build_seeded

dask = pytest.importorskip("dask")
Client = pytest.importorskip("distributed").Client

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
WORKER_OPTIONS = {
    "cpu": [],
    "gpu": ["--resources", "GPU=1"],
    "without-taskspace": ["--preload", "import sys; sys.modules['taskspace'] = None"],
}


class DaskProcesses:
    """A scheduler and its workers, by name. Each worker has two threads and its own cache."""

    def __init__(self, directory):
        self._directory, self.processes, self.client = directory, {}, None

    def ensure_scheduler(self):
        """Start the scheduler unless it is running, and wait until it has no tasks."""
        if not self._is_running("scheduler"):
            self.kill_all()
            (file := self._directory / "scheduler.json").unlink(missing_ok=True)
            self._start_process("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
            wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
            self.client = Client(self.address, set_as_default=False)
        wait_until(lambda: not self.list_task_keys())

    def set_workers(self, *names):
        """Start and kill workers until exactly those in `names` are connected."""
        for name in WORKER_OPTIONS.keys() - {*names}:
            self.kill_process(name)
        for name in names:
            if not self._is_running(name):
                wait_until(lambda name=name: name not in self.get_worker_names())
                options = ["--name", name, "--no-nanny", "--nthreads", "2", *WORKER_OPTIONS[name]]
                options += ["--local-directory", self._directory]
                self._start_process(name, "worker", self.address, *options)
        wait_until(lambda: self.get_worker_names() == {*names})

    def get_worker_names(self):
        return {worker["name"] for worker in self.client.scheduler_info()["workers"].values()}

    def list_task_keys(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))

    def count_uploaded_inputs(self):
        return sum(key.startswith("bytes-") for key in self.list_task_keys())

    def kill_process(self, name):
        if process := self.processes.pop(name, None):
            process.kill()
            process.wait()

    def kill_all(self):
        if self.client:
            self.client.close()
        for name in list(self.processes):
            self.kill_process(name)

    def _is_running(self, name):
        return name in self.processes and self.processes[name].poll() is None

    def _start_process(self, name, subcommand, *options):
        command = [sys.executable, "-m", "dask", subcommand, *options, *LOOPBACK_OPTIONS]
        environment = os.environ | {
            "TASKSPACE_CACHE": str(self._directory / name),
            "TASKSPACE_DATA": str(self._directory / "data"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        self.processes[name] = subprocess.Popen(command, cwd=self._directory, env=environment)


@pytest.fixture(scope="module")
def shared_dask_processes(tmp_path_factory):
    processes = DaskProcesses(tmp_path_factory.mktemp("dask"))
    yield processes
    processes.kill_all()


@pytest.fixture
def dask_processes(shared_dask_processes):
    shared_dask_processes.ensure_scheduler()
    return shared_dask_processes


def test_a_worker_runs_one_call_at_a_time_and_a_large_input_is_uploaded_once(dask_processes):
    def time_sleep(large_input):
        start = time.monotonic()
        time.sleep(0.5)
        return start, time.monotonic(), len(large_input)

    dask_processes.set_workers("cpu")
    with Cluster(dask_processes.address) as executor:
        executor.submit(os.getpid).result(TIMEOUT_SECONDS)  # Waits for the worker's imports.
        futures = [executor.submit(time_sleep, bytes(2**20)) for _ in range(2)]
        results = sorted(future.result(TIMEOUT_SECONDS) for future in futures)
        (_, first_end, size), (second_start, *_) = results
        assert first_end <= second_start
        assert (size, dask_processes.count_uploaded_inputs()) == (2**20, 1)


def test_a_gpu_call_runs_only_on_a_worker_with_a_gpu_and_equal_libraries(
    dask_processes, monkeypatch
):
    class UserModel(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1))

    dask_processes.set_workers("cpu")
    with Cluster(dask_processes.address, gpu=True) as executor:
        assert not executor.has_workers()
        futures = [executor.submit(os.getpid) for _ in range(8)]
        dask_processes.set_workers("cpu", "gpu")
        pids = {future.result(TIMEOUT_SECONDS) for future in futures}
        assert pids == {dask_processes.processes["gpu"].pid}
        assert executor.has_workers()

        tasks, model = list(map(load_task, TASK_NAMES[:2])), build_seeded(lambda: UserModel(64, 2))
        options = {"model": model, "settings": SMALL_SETTINGS, "samples": 20}
        for expected_upload_count in 2, 4:
            result = matrix.distance_matrix(tasks, Ruler(**options), executor=executor)
            assert result.values.tolist() == compute_pairwise_distances(tasks, **options)
            assert dask_processes.count_uploaded_inputs() == expected_upload_count
            tasks[1].x.mul_(0.5)

        other_environment = cluster._get_environment() | {"torch": "1.0"}
        monkeypatch.setattr(cluster, "_get_environment", other_environment.copy)
        with pytest.raises(ChildProcessError, match=r"torch is 2\..* and 1\.0 on the client"):
            executor.submit(os.getpid).result(TIMEOUT_SECONDS)


@pytest.mark.parametrize("claim_id", ["sine-pca", "block-size-bias"])
def test_run_gives_the_local_results(dask_processes, taskspace, tmp_path, monkeypatch, claim_id):
    def run_experiment(name, options):
        monkeypatch.setenv("TASKSPACE_RESULTS", str(tmp_path / name))  # No record is reused.
        output = taskspace(f"run {claim_id} --scale smoke --json {options}").stdout
        return [result | {"method_seconds": None} for result in json.loads(output)["results"]]

    dask_processes.set_workers("cpu", "gpu")
    cluster_results = run_experiment("cluster", f"--scheduler {dask_processes.address}")
    assert cluster_results
    assert cluster_results == run_experiment("local", "--workers 1")


@pytest.mark.usefixtures("small_default_preset")
def test_matrix_gives_the_local_results_although_a_worker_is_killed(
    dask_processes, taskspace, cache_directory, tmp_path, monkeypatch
):
    def kill_first_worker(*args):
        """Replace `_compute_entry`. Only the client is patched, so a worker calls the original."""
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return matrix._compute_entry(*args)
        return os.kill(os.getpid(), signal.SIGKILL)

    dask_processes.set_workers("cpu", "gpu")
    command = f"matrix {' '.join(TASK_NAMES)} --method uncoupled --model logistic --samples 20"
    with monkeypatch.context() as patch:
        patch.setattr(matrix, "_compute_entry", kill_first_worker)
        result = taskspace(f"{command} --out cluster.csv --scheduler {dask_processes.address}")
    assert result.exit_code == 0
    assert len(dask_processes.get_worker_names()) == 1

    cached_files = set(cache_directory.glob("*.result"))
    assert len(cached_files) == 12
    assert taskspace(f"{command} --out cached.csv --workers 1").exit_code == 0
    assert set(cache_directory.glob("*.result")) == cached_files
    monkeypatch.setenv("TASKSPACE_CACHE", str(tmp_path / "empty"))
    assert taskspace(f"{command} --out local.csv --workers 1").exit_code == 0
    assert read_matrix("cluster.csv").values.tolist() == read_matrix("local.csv").values.tolist()


def test_a_worker_without_taskspace_gives_a_one_line_error_and_keeps_running(
    dask_processes, taskspace
):
    dask_processes.set_workers("without-taskspace")
    result = taskspace(f"run sine-pca --scheduler {dask_processes.address}")
    assert result.exit_code == 1
    assert re.fullmatch(r"error: the workers cannot start the jobs: .*taskspace.*\n", result.stderr)
    assert dask_processes.client.submit(abs, -1).result(TIMEOUT_SECONDS) == 1


def test_a_lost_or_missing_scheduler_gives_a_one_line_error(dask_processes, taskspace, tmp_path):
    def kill_scheduler_after_submit():
        wait_until(dask_processes.list_task_keys)
        dask_processes.kill_all()

    dask_processes.set_workers()
    command = f"matrix {' '.join(TASK_NAMES)} --out m.csv --scheduler {dask_processes.address}"
    with ThreadPoolExecutor(1) as pool, dask.config.set({"distributed.comm.timeouts.connect": 2}):
        pool.submit(kill_scheduler_after_submit)
        lost, missing = taskspace(command), taskspace(command)
    assert (lost.exit_code, missing.exit_code) == (1, 2)
    notice, error = lost.stderr.splitlines()
    assert notice.startswith("Waiting for a worker")
    assert error.endswith("was lost; run the command again to resume")
    assert missing.stderr.startswith("error: no Dask scheduler responds")
    assert not (tmp_path / "m.csv").exists()


def test_connecting_to_an_unresponsive_port_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        dask.config.set({"distributed.comm.timeouts.connect": 0.2}),
        pytest.raises(InputError, match="no Dask scheduler responds"),
    ):
        Cluster(f"127.0.0.1:{server.getsockname()[1]}")


def test_an_empty_address_starts_no_cluster():
    with pytest.raises(InputError, match="the address is empty"):
        Cluster("")


def test_without_dask_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match='pip install "distributed>='):
        Cluster("tcp://127.0.0.1:1")
