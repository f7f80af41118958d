PROPERTY_DECORATORS = """
from hypothesis import assume, given, settings, strategies as st

@pytest.mark.claim("squares")
@settings(max_examples=400, derandomize=True, database=None, suppress_health_check=["function_scoped_fixture"])
@given(st.tuples(*[st.integers(0, 1000)] * 3))
"""  # noqa: E501
# One point in a billion reaches the limit, so only a targeted search finds it.
PROPERTY_BODY = """assume(point[0] != 0)
    score = 3000 - abs(point[0] - 617) - abs(point[1] - 283) - abs(point[2] - 759)
    evidence.at_most("score", 0, 3000)
    evidence.at_most("score", score, 3000)"""


def test_a_property_is_counted_and_targets_its_worst_case(project):
    project.add_check(
        PROPERTY_DECORATORS.strip(), PROPERTY_BODY, signature="test_extra(evidence, point)"
    )
    assert project.run_pytest() == 0
    checks = project.read_claim("squares")["checks"]
    (findings,) = (check["findings"] for check in checks if "extra" in check["nodeid"])
    (margin,) = findings["margins"]
    assert margin["worst"] == 1
    assert margin["cases"] == 2 * findings["search"]["examples"] == 800
    assert findings["search"]["discarded"] > 0
    assert "Hypothesis ran 400 examples" in project.read_page()
