"""When a skip withdraws the result of a modified protocol."""

import pytest

from paperaudit.check_merging import merge_checks
from paperaudit.records import Change, Check, Findings, JobRecords

NODEID = "tests/claims/test_sums.py::test_trial"
JOB_RECORDS = JobRecords(count=1, study_versions={"study": 1}, commits=[], hardware=[])
RUN_TIMES = {"registered": 1, "modified": 3}


@pytest.mark.parametrize(
    ("job_records", "skip_reason", "new_time", "expected_runs"),
    [
        (JOB_RECORDS, "1 job has no record", 4, ["registered"]),
        (JOB_RECORDS, "1 job has no record", 2, ["registered", "modified"]),
        (JOB_RECORDS, None, 4, ["registered", "modified"]),
        (None, "1 job has no record", 4, ["registered", "modified"]),
    ],
    ids=["later skip", "earlier skip", "deselected", "not from job records"],
)
def test_a_later_skip_withdraws_a_modified_result_from_job_records(
    job_records, skip_reason, new_time, expected_runs
):
    findings = Findings(job_records=job_records)
    registered = Check(nodeid=NODEID, outcome="passed", run="registered", findings=findings)
    findings = Findings(job_records=job_records, changes=[Change(key="steps", used=7)])
    modified = Check(nodeid=NODEID, outcome="passed", run="modified", findings=findings)
    not_run = Check(nodeid=NODEID, detail=skip_reason)
    merged = merge_checks([registered, modified], [not_run], RUN_TIMES, new_time)
    assert [check.run for check in merged] == expected_runs
