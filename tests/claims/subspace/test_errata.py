import pytest

from paperaudit.faults import Fault, planting

pytestmark = pytest.mark.claim("subspace-paper-slips")


@pytest.mark.counterexample
def test_the_list_omits_one_class_count(evidence):
    """Four class counts are listed. With the one that is discussed later, there are five."""
    listed, discussed = (set(evidence.given[name]) for name in ("listed", "also_discussed"))
    evidence.printed("data_sets", len(listed), reproduced=len(listed | discussed))
    assert not listed & discussed


@pytest.mark.auxiliary
def test_one_curve_fits_both_epochs(evidence):
    """The peak comes before overfitting begins, and both within the training, so an accuracy can
    stay constant from one to the other."""
    peak, onset, last = (evidence.given[k] for k in ("peak_epoch", "overfits_after", "epochs"))
    assert 0 < peak < onset < last


FAULTS = [
    Fault(
        "two classes are in the list",
        claims=["subspace-paper-slips"],
        file="spec/subspace/errata.toml",
        right="listed = [3,",
        wrong="listed = [2, 3,",
    ),
    Fault(
        "overfitting begins before the peak",
        claims=["subspace-paper-slips"],
        file="spec/subspace/errata.toml",
        right="overfits_after = 15",
        wrong="overfits_after = 5",
    ),
]
test_fault_is_caught = planting(FAULTS)
