"""A matrix equals the distances of its pairs, each computed once, also across interruptions."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from taskspace.data.loading import load_task, load_tasks
from taskspace.data.matrices import read_matrix
from taskspace.experiments.matrix import distance_matrix
from taskspace.transfer import Ruler, distance
from taskspace.transfer.training import source_model
from tests.engine.experiments.helpers import TASK_NAMES, compute_pairwise_distances, wait_until
from tests.engine.small_settings import SMALL_SETTINGS, build_probe

TASKS = list(map(load_task, TASK_NAMES))


@pytest.mark.parametrize("method", ["coupled", "leep", "task2vec", "w2-features"])
def test_a_matrix_equals_its_pairs_and_prepares_each_task_once(method, monkeypatch):
    original_train, trainings, batch_sizes, probe = (
        source_model.train_on_task,
        [],
        [],
        build_probe(),
    )
    monkeypatch.setattr(
        source_model, "train_on_task", lambda *args: trainings.append(original_train(*args))
    )
    probe.register_forward_hook(lambda _, inputs, output: batch_sizes.append(len(output)))
    settings = SMALL_SETTINGS.replace(first_plan="features")
    options = {"method": method, "settings": settings, "samples": 20, "probe": probe}
    matrix = distance_matrix(TASKS, Ruler(**options), seeds=[5])
    training_count, probed_count = len(trainings), sum(batch_sizes)
    assert matrix.values.tolist() == compute_pairwise_distances(TASKS, seed=5, **options)
    # The nine separate distances train each source 3 more times, and probe each task 6 more times.
    assert (len(trainings), sum(batch_sizes)) == (4 * training_count, 7 * probed_count)


@pytest.mark.parametrize("has_user_model", [False, True])
def test_a_matrix_aligns_tables_whose_columns_differ_in_order(has_user_model):
    def convert_to_table(task, order):
        names = tuple(f"pixel {k}" for k in order)
        return replace(task, x=task.x.flatten(1)[:, order], columns=names)

    order = list(range(64))
    first, second = (convert_to_table(task, order) for task in TASKS[:2])
    second_reversed = convert_to_table(TASKS[1], order[::-1])
    model = torch.nn.Linear(64, 2) if has_user_model else None
    options = {"model": model, "settings": SMALL_SETTINGS, "samples": 20}
    matrix = distance_matrix([first, second_reversed], Ruler(**options))
    tasks = first, second if has_user_model else second_reversed
    assert matrix.values == pytest.approx(np.array(compute_pairwise_distances(tasks, **options)))


@pytest.fixture
def categorical_files(tmp_path):
    """Three tables whose column `colour` has different categories."""
    rng, files = np.random.default_rng(0), []
    for name, colours in ("a", ["red", "green"]), ("b", ["green", "blue"]), ("c", ["red", "pink"]):
        rows = (f"{rng.normal() + k % 2},{rng.choice(colours)},{k % 2}" for k in range(20))
        files.append(tmp_path / f"{name}.csv")
        files[-1].write_text("\n".join(["x,colour,label", *rows]))
    return files


@pytest.mark.parametrize("method", ["w2-pixels", "coupled"])
def test_a_matrix_of_two_tables_with_different_categories_agrees_with_distance(
    categorical_files, method
):
    first, second = map(load_task, categorical_files[:2])
    assert set(first.columns) != set(second.columns)
    options = {"method": method, "settings": SMALL_SETTINGS}
    values = distance_matrix([first, second], Ruler(**options)).values
    assert values[0, 1] == distance(first, second, **options).value
    assert values[1, 0] == distance(second, first, **options).value


def test_every_entry_of_a_matrix_uses_the_categories_of_all_its_tables(categorical_files):
    matrix = distance_matrix(list(map(load_task, categorical_files)), Ruler("w2-pixels"))
    unified_tasks = load_tasks(categorical_files)
    assert matrix.values.tolist() == compute_pairwise_distances(unified_tasks, method="w2-pixels")


class IsolatedExecutor(Executor):
    """Runs each call immediately and without access to the cache, like a remote worker."""

    call_count = 0

    def submit(self, fn, *args):
        self.call_count += 1
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TASKSPACE_CACHE", os.devnull)
            future = Future()
            future.set_result(fn(*args))
        return future


def test_a_result_is_reused_only_for_the_same_data_settings_seed_and_engine(monkeypatch):
    def count_jobs(tasks=TASKS[:2], seed=0, **overrides):
        executor = IsolatedExecutor()
        ruler = Ruler(**{"method": "logme", "settings": SMALL_SETTINGS, "samples": 10} | overrides)
        assert not distance_matrix(tasks, ruler, seeds=[seed], executor=executor).failures
        return executor.call_count - 1  # The first call resolves the device.

    assert (count_jobs(), count_jobs(), count_jobs(TASKS)) == (6, 0, 6)
    assert count_jobs([TASKS[0], (TASKS[1].x, TASKS[1].y)]) == 0
    assert count_jobs([TASKS[0], (TASKS[1].x + 1e-3, TASKS[1].y)]) == 4
    assert count_jobs([TASKS[0], (TASKS[1].x, TASKS[1].y.roll(1))]) == 4
    changes = {"seed": 1, "samples": 12, "model": "logistic", "method": "leep"}
    for name, value in (changes | {"settings": SMALL_SETTINGS.replace(proximal=1)}).items():
        assert count_jobs(**{name: value}) == 6
    user_model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    assert (count_jobs(model=user_model), count_jobs(model=user_model)) == (6, 6)
    monkeypatch.setattr("taskspace.experiments.cache.hash_module_source", lambda module: "other")
    assert count_jobs() == 6


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.usefixtures("small_default_preset")
def test_the_command_resumes_after_ctrl_c_and_kill(cache_directory, tmp_path, taskspace):
    output_file = tmp_path / "m.csv"
    arguments = ["matrix", *TASK_NAMES, "--method", "uncoupled", "--model", "logistic"]
    arguments += ["--samples", "20"]

    def get_modification_times():
        return {file: file.stat().st_mtime_ns for file in cache_directory.glob("*.result")}

    def interrupt_command(blocked_source, result_count, send_signal):
        """Call `send_signal` once `result_count` jobs are cached, and return the exit status."""
        command = [sys.executable, "-m", "tests.engine.experiments.blocking_command", *arguments]
        with subprocess.Popen(
            [*command, "--out", output_file, "--workers", "2"],
            cwd=Path(__file__).parents[3],
            env=os.environ | {"BLOCKED_SOURCE": blocked_source},
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                wait_until(
                    lambda: (
                        process.poll() is not None or len(get_modification_times()) >= result_count
                    )
                )
                send_signal(process.pid)
                # The pipe closes only when every worker, which inherits it, has exited too.
                assert b"Traceback" not in process.communicate(timeout=60)[1]
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        return process.returncode

    # 3 source jobs run first, and then 9 pair jobs. Two blocked jobs occupy both workers.
    assert interrupt_command(TASK_NAMES[1], 7, lambda pid: os.killpg(pid, signal.SIGINT)) == 130
    assert interrupt_command(TASK_NAMES[2], 9, lambda pid: os.kill(pid, signal.SIGKILL)) == -9
    cached_before = get_modification_times()
    assert len(cached_before) == 9
    assert not output_file.exists()
    assert taskspace(f"{' '.join(arguments)} --out m.csv --workers 1").exit_code == 0
    assert cached_before.items() <= get_modification_times().items()
    assert len(get_modification_times()) == 12
    options = {
        "model": "logistic",
        "method": "uncoupled",
        "settings": SMALL_SETTINGS,
        "samples": 20,
    }
    assert read_matrix(output_file).values.tolist() == compute_pairwise_distances(TASKS, **options)
