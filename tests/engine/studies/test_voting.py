import pytest

from taskspace.studies.voting import VoteThresholds, decide_by_vote

THRESHOLDS = VoteThresholds(holds_from=0.8, not_reproduced_up_to=0.5)


def build_votes(supporting_count, total_count, group=None):
    return [(group, index < supporting_count) for index in range(total_count)]


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        (build_votes(8, 10), "holds"),
        (build_votes(7, 10), "inconclusive"),
        (build_votes(6, 10), "inconclusive"),
        (build_votes(5, 10), "not-reproduced"),
        (build_votes(8, 8, "a") + build_votes(1, 2, "b"), "inconclusive"),
        ([], "inconclusive"),
    ],
)
def test_the_verdict_depends_on_the_share_and_on_each_groups_majority(votes, expected):
    assert decide_by_vote(votes, "Reason.", THRESHOLDS) == (expected, "Reason.")


def test_the_negative_verdict_can_be_replaced():
    decision = decide_by_vote(build_votes(0, 3), "", THRESHOLDS, negative_verdict="refuted")
    assert decision.verdict == "refuted"


@pytest.mark.parametrize("supporting_count", [0, 3])
def test_a_floor_violation_is_inconclusive(supporting_count):
    votes = build_votes(supporting_count, 3)
    decision = decide_by_vote(votes, "Reason.", THRESHOLDS, floor_violation=" Violation.")
    assert decision == ("inconclusive", "Reason. Violation.")
