import pytest
import torch
from PIL import Image
from torch import nn

from taskspace.errors import ConvergenceError, InputError
from taskspace.experiments.running import run_from_scratch
from taskspace.studies.registry import get_study
from taskspace.studies.transfer_distance.comparison import expand_settings
from taskspace.studies.transfer_distance.subsets import load_subsets
from taskspace.transfer import METHODS, distance
from tests.devices import on_each_device

SETTINGS = {
    "study": "distance",
    "pair": ["digits:0-1", "digits:2-3"],
    "training_size": 16,
    "held_out_size": 8,
    "model": "mlp",
    "preset": "paper",
    "step_divisor": 60,
    "source_epochs": 2,
    "rounds": 1,
    "checkpoints": 4,
}
STUDY = get_study(SETTINGS)


@on_each_device
def test_features_are_computed_once_and_assigned_to_their_own_samples(device, monkeypatch):
    probe, batch_sizes = nn.Sequential(nn.AvgPool2d(2), nn.Flatten()), []
    probe.register_forward_hook(lambda _, inputs, output: batch_sizes.append(len(output)))
    monkeypatch.setattr(
        "taskspace.studies.transfer_distance.problems.load_resnet50", lambda image_size: probe
    )
    jobs = STUDY.expand_jobs(SETTINGS, [0, 1])
    records = run_from_scratch(jobs, device)
    assert sum(batch_sizes) == 2 * (16 + 8)
    settings = jobs[1].settings
    options = {"settings": settings.build_engine_settings(), "seed": 1, "device": device}
    expected = distance(*load_subsets(settings), "mlp", probe=probe, **options)
    assert records[1].measurements["value"] == pytest.approx(expected.value, rel=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"step_divisor": 7}, "must divide its epochs"), ({"head": "shared"}, "head")],
)
def test_invalid_settings_are_rejected_before_any_job_runs(change, message):
    with pytest.raises(InputError, match=message):
        STUDY.expand_jobs(SETTINGS | change, [0])


def test_a_subset_larger_than_its_task_is_rejected_before_any_job_runs():
    (job,) = STUDY.expand_jobs(SETTINGS | {"training_size": 200, "disjoint_target": True}, [0])
    with pytest.raises(InputError, match="cannot give 200 images"):
        STUDY.hash_data(job.settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"included_sets": ["other"]}, "no task set or arm 'other'"),
        ({"compared_arms": ["other"]}, "no task set or arm 'other'"),
        ({"task_sets": {"some": ["digits:0-1", "digits:0-1"]}}, "different tasks"),
        ({"arms": {"coupled": {"method": "guess"}}}, "no method 'guess'"),
    ],
)
def test_an_invalid_comparison_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        expand_settings(SETTINGS | {"task_sets": {"some": SETTINGS["pair"]}} | change)


def test_a_comparison_runs_each_pair_once_and_the_secondary_preset_on_the_secondary_sets():
    comparison = {
        "task_sets": {"two": ["a", "b"], "three": ["a", "b", "c"], "excluded": ["x", "y"]},
        "excluded_sets": ["excluded"],
        "arms": {"coupled": {}, "pixels": {"method": "w2-pixels", "preset": "paper"}},
        "compared_arms": ["coupled", "pixels"],
        "secondary_settings": {"preset": "default"},
        "secondary_sets": ["two"],
    }
    cases = expand_settings(SETTINGS | comparison)
    observed = [(case.preset, case.method, "".join(case.pair)) for _, case in cases]
    pairs = "ab", "ba", "ac", "bc", "ca", "cb"
    expected = [("paper", method, pair) for method in ("coupled", "w2-pixels") for pair in pairs]
    assert observed == [*expected, ("default", "coupled", "ab"), ("default", "coupled", "ba")]


def test_an_unconverged_length_is_a_convergence_error_unless_the_settings_allow_it(monkeypatch):
    def fail_to_converge(problem):
        raise ConvergenceError("the length did not converge")

    monkeypatch.setitem(METHODS, "coupled", fail_to_converge)
    settings = SETTINGS | {"first_plan": "pixels", "allow_nonconvergence": [False, True]}
    strict, lenient = run_from_scratch(STUDY.expand_jobs(settings, [0]), torch.device("cpu"))
    assert (strict.convergence_error, strict.measurements) == ("the length did not converge", None)
    assert (lenient.convergence_error, lenient.measurements["value"]) == (None, None)


def test_a_task_can_be_a_directory_of_images_in_the_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path))
    for red in range(40):
        (directory := tmp_path / "own" / str(red % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9), (red, 0, 0)).save(directory / f"{red}.png")
    changes = {"pair": ["data/own", "data/own"], "held_out_size": 100}
    ((_, settings),) = expand_settings(SETTINGS | changes)
    task, _ = load_subsets(settings)
    counts = [task.y[split].bincount().tolist() for split in (~task.held_out, task.held_out)]
    assert counts == [[8, 8], [4, 4]]
