import shutil

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

import taskspace
from taskspace.errors import InputError
from taskspace.experiments.cache import hash_module_source
from taskspace.experiments.own_tasks import task_dimension
from taskspace.experiments.records import RecordStore
from taskspace.experiments.running import plan_run, run_missing_jobs
from taskspace.meta import Episodes
from taskspace.meta.training import MetaTrainer
from taskspace.studies.subspace.settings import SubspaceSettings, expand_settings
from taskspace.studies.subspace.study import SubspaceStudy
from tests.claims.synthetic_images import write_omniglot
from tests.devices import on_each_device

STUDY, CPU = SubspaceStudy(), torch.device("cpu")
GRID = {
    **{"family": "grid", "ways": 3, "shots": 2, "queries": 2, "grid_size": 3, "noise": 0.1},
    **{"hidden_sizes": [6], "inner_rate": 0.5, "inner_steps": 1, "meta_rate": 0.01},
    **{"meta_batch_size": 4, "max_gradient_norm": 10, "meta_steps": 6, "epochs": 3},
    **{"measured_epochs": [1, 2], "test_tasks": 20, "max_dimension": 5, "method": "meta-curvature"},
}
ALL_INTERVALS = [(0, 2), (2, 4), (4, 6)]


@pytest.fixture
def run_job(tmp_path, monkeypatch):
    """Return a function that returns a job's measurements, and the step intervals it trained."""
    original_train_until = MetaTrainer.train_until

    def run_with_cache(device=CPU, *, cache_name="cache", interrupt_at=None, **changes):
        def train_until(self, steps):
            if steps == interrupt_at:
                raise KeyboardInterrupt
            intervals.append((len(self.losses), steps))
            original_train_until(self, steps)

        intervals = []
        monkeypatch.setenv("TASKSPACE_CACHE", str(tmp_path / cache_name))
        monkeypatch.setattr(MetaTrainer, "train_until", train_until)
        return STUDY.run_job(SubspaceSettings(**GRID | changes), 0, device), intervals

    return run_with_cache


def test_lists_and_variants_expand_to_a_grid():
    variants = [{}, {"hidden_sizes": [[4], [4, 5]]}]
    cases = expand_settings(GRID | {"ways": [2, 3], "variants": variants})
    assert [(settings.ways, settings.hidden_sizes) for _, settings in cases] == [
        *[(2, (6,)), (3, (6,))],
        *[(2, (4,)), (2, (4, 5)), (3, (4,)), (3, (4, 5))],
    ]
    assert cases[-1][0] == {"ways": 3, "hidden_sizes": [4, 5]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sines": 2}, "grid has no sines"),
        ({"family": "omniglot"}, "omniglot needs filters"),
        ({"inner_rate": [0.1, -1]}, "settings.inner_rate"),
        ({"epochs": 4}, "must divide"),
        ({"variants": 3}, "list of tables"),
        ({"ways": 10}, "9 classes"),
    ],
)
def test_invalid_settings_are_rejected_before_any_job_runs(change, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        plan_run(STUDY.expand_jobs(GRID | change, [0]), RecordStore(tmp_path))


def test_a_worker_with_different_data_writes_no_record(tmp_path, monkeypatch):
    settings = {name: GRID[name] for name in GRID.keys() - {"grid_size", "noise", "hidden_sizes"}}
    jobs = STUDY.expand_jobs(settings | {"family": "omniglot", "filters": 2}, [0])
    for name in "client", "worker":
        write_omniglot(tmp_path / name)
    images = tmp_path / "worker" / "omniglot"
    shutil.copy(images / "images_background.zip", images / "images_evaluation.zip")
    monkeypatch.setenv("TASKSPACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path / "client"))
    plan = plan_run(jobs, store := RecordStore(tmp_path / "results"))
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path / "worker"))
    plan, (failure,) = run_missing_jobs(plan, store, device=CPU)
    assert "copies of the data differ" in failure
    assert plan.missing_jobs == jobs
    assert store.load_records("**/*") == []


@on_each_device
def test_a_job_resumes_from_its_last_measured_epoch(device, run_job):
    expected, intervals = run_job(device)
    assert (list(expected.intermediate_epochs), intervals) == ([1, 2], ALL_INTERVALS)
    with pytest.raises(KeyboardInterrupt):
        run_job(device, cache_name="interrupted", interrupt_at=6)
    assert run_job(device, cache_name="interrupted") == (expected, [(4, 6)])


def test_checkpoints_are_reused_unless_a_training_setting_changes(run_job):
    expected, _ = run_job()
    assert run_job() == (expected, [])
    assert run_job(test_tasks=21)[1] == []
    assert run_job(meta_rate=0.02)[1] == ALL_INTERVALS


def test_a_change_to_the_training_source_invalidates_checkpoints(
    run_job, tmp_path, monkeypatch, request
):
    expected, _ = run_job()
    package = shutil.copytree(
        taskspace.__path__[0], tmp_path / "taskspace", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(taskspace, "__path__", [str(package)])
    request.addfinalizer(hash_module_source.cache_clear)

    def run_after_editing(file):
        with (package / file).open("a", encoding="utf-8") as source:
            source.write("# A comment.\n")
        hash_module_source.cache_clear()
        return run_job()

    assert run_after_editing("studies/subspace/rules/network_votes.py") == (expected, [])
    assert run_after_editing("analysis/dimension.py") == (expected, [])
    assert run_after_editing("meta/maml.py") == (expected, ALL_INTERVALS)


@on_each_device
def test_task_dimension_recovers_a_planted_subspace(device):
    """The tasks are linear regressions whose weights lie in a three-dimensional subspace."""
    basis = torch.linalg.qr(torch.randn(8, 3, generator=torch.Generator().manual_seed(0)))[0]

    def sample_episodes(count, generator):
        x = torch.randn(count, 220, 8, generator=generator)
        y = x @ basis @ torch.randn(count, 3, 1, generator=generator)
        return Episodes(x[:, :200], y[:, :200], x[:, 200:], y[:, 200:])

    model = nn.Sequential(nn.Dropout(0.1), nn.Linear(8, 1)).to(device)
    initial_weight, rng_state = model[1].weight.clone(), torch.get_rng_state()
    options = {
        "inner_rate": 0.2,
        "method": "meta-curvature",
        "steps": 150,
        "tasks": 200,
        "batch": 8,
    }
    result = task_dimension(model, mse_loss, sample_episodes, **options)
    assert result.trained.subspace.dimension == 3
    assert result.trained.query_loss < result.untrained.query_loss / 2
    assert torch.equal(model[1].weight, initial_weight)
    assert torch.equal(torch.get_rng_state(), rng_state)
