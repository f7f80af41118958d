"""Merge the results of one claim's checks from a new run into the published ones."""

from collections.abc import Mapping

from paperaudit.records import Check

type RunTimes = Mapping[str, float]
"""The POSIX timestamp of each run, by run id."""


def merge_checks(
    old: list[Check], new: list[Check], run_times: RunTimes, new_time: float
) -> list[Check]:
    """Return the results of one claim that remain after `new` is merged into `old`.

    Args:
        old: The published results.
        new: The results of one run, which may be earlier than some of `old`.
        run_times: The timestamp of every run that `old` and `new` refer to.
        new_time: The timestamp of the run of `new`.
    """
    is_later = all(new_time >= _get_run_time(check, run_times) for check in old)
    checks = _select_best_results(old, _flag_added_checks(old, new), run_times)
    skipped_nodeids = _get_skipped_nodeids(new) if is_later else set()
    checks = _withdraw_modified_results(checks, skipped_nodeids, run_times)
    return _remove_deleted_checks(checks, old, new, is_later)


def _get_run_time(check: Check, run_times: RunTimes) -> float:
    return run_times.get(check.run or "", 0)


def _rank_result(check: Check, run_times: RunTimes) -> tuple[bool, bool, float]:
    """Return a sort key that prefers a result that ran, then a current one, then a later one."""
    return check.outcome != "not-run", not check.stale, _get_run_time(check, run_times)


def _flag_added_checks(old: list[Check], new: list[Check]) -> list[Check]:
    """Return `new` with `added_later` set on checks that did not exist when their tier last ran."""
    existing_nodeids = {check.nodeid for check in old if not check.added_later}
    recorded_tiers = {check.tier for check in old if check.run}
    recorded_tiers -= {check.tier for check in new if check.run}
    flagged_checks = []
    for check in new:
        is_added = check.tier in recorded_tiers and check.nodeid not in existing_nodeids
        flagged_checks.append(check.model_copy(update={"added_later": is_added}))
    return flagged_checks


def _select_best_results(old: list[Check], new: list[Check], run_times: RunTimes) -> list[Check]:
    """Return each check's best result under the registered protocol, and under a modified one."""
    best_results = {(check.nodeid, check.modified): check for check in new}
    for check in old:
        key = check.nodeid, check.modified
        candidates = best_results.get(key, check), check
        best_results[key] = max(candidates, key=lambda result: _rank_result(result, run_times))
    return list(best_results.values())


def _get_skipped_nodeids(checks: list[Check]) -> set[str]:
    """Return the node ids of the checks that were skipped; a deselected one has no `detail`."""
    return {check.nodeid for check in checks if check.outcome == "not-run" and check.detail}


def _withdraw_modified_results(
    checks: list[Check], skipped_nodeids: set[str], run_times: RunTimes
) -> list[Check]:
    """Remove each result of a modified protocol that the registered protocol's result outranks.

    A result from job records can be derived again, so it is also removed if its check is among
    `skipped_nodeids`.
    """
    registered_results = {check.nodeid: check for check in checks if not check.modified}

    def is_withdrawn(check: Check) -> bool:
        if check.findings.job_records and check.nodeid in skipped_nodeids:
            return True
        registered = registered_results.get(check.nodeid, check)
        return _rank_result(check, run_times) < _rank_result(registered, run_times)

    return [check for check in checks if not (check.modified and is_withdrawn(check))]


def _remove_deleted_checks(
    checks: list[Check], old: list[Check], new: list[Check], is_later: bool
) -> list[Check]:
    """Remove the results of deleted checks. The later of `old` and `new` defines which exist."""
    if is_later and any(not check.stale for check in new):
        # A placeholder for checks that could not be collected has a spec file in its node id.
        existing = [check for check in new if ".py::" in check.nodeid]
    elif any(not check.stale for check in old):
        existing = old  # An earlier run must not restore a deleted check.
    else:
        existing = []
    return [check for check in checks if not (existing and _is_superseded(check, existing))]


def _is_superseded(check: Check, existing: list[Check]) -> bool:
    """Return whether `check` is not in `existing`, unless it passed and its tier has not rerun."""
    if any(other.nodeid == check.nodeid for other in existing):
        return False
    tier_outcomes = {other.outcome for other in existing if other.tier == check.tier}
    return check.outcome != "passed" or tier_outcomes != {"not-run"}
