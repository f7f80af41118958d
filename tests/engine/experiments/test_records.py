"""Record keys, the record store, and the choice among copies of a data set."""

import json
from dataclasses import dataclass, field

import pytest
import torch
from pydantic import BaseModel

from taskspace.errors import InputError, MissingData
from taskspace.experiments.cache import Cache
from taskspace.experiments.export import write_results_csv
from taskspace.experiments.records import RecordStore, compute_job_id
from taskspace.experiments.replay import record_reference_jobs, replay_study
from taskspace.experiments.running import find_records, plan_run, run_missing_jobs
from taskspace.experiments.study import Job


class ScalingSettings(BaseModel):
    factor: float
    label: str = "=1+1;=2"


class Product(BaseModel):
    value: float


@dataclass
class ScalingStudy:
    """Multiplies its one datum by the setting `factor`, and caches the product."""

    datum: float | None = 1 / 3
    offset: float = 0.0
    name: str = "scaling"
    version: int = 1
    unrepeatable_fields = ()
    reference_settings: list = field(default_factory=lambda: [{"factor": 2}])

    def expand_jobs(self, settings, seeds):
        return [Job(self, {}, ScalingSettings(**settings), seed) for seed in seeds]

    def hash_data(self, settings):
        if self.datum is None:
            raise MissingData("the datum is missing")
        return {"datum": repr(self.datum)}

    def run_job(self, settings, seed, device):
        cache, key = Cache(), f"{self.datum}-{settings.factor}"
        cache.directory.mkdir(exist_ok=True)
        if cache.read(key) is None:
            cache.write(key, repr(self.datum * settings.factor + self.offset).encode())
        return Product(value=float(cache.read(key)))


@pytest.fixture
def store(tmp_path):
    return RecordStore(tmp_path / "results")


def run_jobs(study, store, seeds):
    plan = plan_run(study.expand_jobs({"factor": 2}, seeds), store)
    plan, failures = run_missing_jobs(plan, store, device=torch.device("cpu"))
    assert failures == []
    return [record.measurements["value"] for record in plan.records]


def find_values(store, seeds):
    records = find_records(ScalingStudy(datum=None).expand_jobs({"factor": 2}, seeds), store)
    return [record and record.measurements["value"] for record in records]


def test_the_version_the_settings_and_the_seed_each_change_the_key():
    one, two = ScalingSettings(factor=1), ScalingSettings(factor=2)
    arguments = [(1, one, 0), (2, one, 0), (1, two, 0), (1, one, 1)]
    assert len({compute_job_id("scaling", *key_parts) for key_parts in arguments}) == 4


def test_a_new_optional_setting_keeps_the_key():
    class ExtendedSettings(ScalingSettings):
        added_setting: int = 3

    before, after = ScalingSettings(factor=1), ExtendedSettings(factor=1)
    assert compute_job_id("scaling", 1, before, 0) == compute_job_id("scaling", 1, after, 0)


def test_records_are_read_at_full_precision_without_the_data(store):
    run_jobs(ScalingStudy(), store, [0, 1])
    assert find_values(store, [0, 1, 2]) == [2 / 3, 2 / 3, None]
    assert run_jobs(ScalingStudy(datum=None), store, [0, 1]) == [2 / 3, 2 / 3]
    with pytest.raises(MissingData):
        run_jobs(ScalingStudy(datum=None), store, [0, 1, 2])


def test_each_copy_of_the_data_has_separate_records_which_are_never_mixed(store):
    run_jobs(ScalingStudy(), store, [0, 1])
    assert run_jobs(ScalingStudy(datum=5.0), store, [0]) == [10]
    assert find_values(store, [0, 1]) == [2 / 3, 2 / 3]
    run_jobs(ScalingStudy(datum=5.0), store, [0, 1])
    assert find_values(store, [0, 1]) == [10, 10]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "newer format"),
        ({"seed": "x"}, "not a job record"),
        ({"seed": 7}, "its key"),
    ],
)
def test_a_damaged_record_is_named(store, change, cause):
    run_jobs(ScalingStudy(), store, [0])
    (path,) = store.directory.rglob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause) as raised:
        find_values(store, [0])
    assert path.stem in str(raised.value)


@pytest.mark.parametrize(("offset", "mismatch_count"), [(0, 0), (3e-5, 0), (1e-4, 1)])
def test_a_replay_bypasses_the_records_and_the_cache(store, offset, mismatch_count):
    record_reference_jobs(ScalingStudy(), store, None)
    run_jobs(ScalingStudy(), store, [1])  # Fills the cache.
    assert len(replay_study(ScalingStudy(offset=offset), store).mismatches) == mismatch_count


def test_a_replay_detects_that_the_reference_data_changed(store):
    record_reference_jobs(ScalingStudy(), store, None)
    assert replay_study(ScalingStudy(datum=1 / 3 + 1e-9), store).mismatches


def test_recording_again_keeps_the_record_of_changed_reference_data(store):
    record_reference_jobs(ScalingStudy(), store, None)
    record_reference_jobs(changed_study := ScalingStudy(datum=5.0), store, None)
    assert len(store.load_records("**/*")) == 1
    assert replay_study(changed_study, store).mismatches


def test_exported_text_cannot_become_a_formula(store, tmp_path):
    run_jobs(ScalingStudy(), store, [0])
    jobs = ScalingStudy().expand_jobs({"factor": 2}, [0])
    write_results_csv(tmp_path / "t.csv", list(zip(jobs, find_records(jobs, store), strict=True)))
    assert ",'=1+1;'=2," in (tmp_path / "t.csv").read_text()
