"""Every array argument of `transport`, `toy` and `bounds` rejects entries of an invalid type."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import coo_array

from taskspace import bounds, toy, transport
from taskspace.arrays import convert_array
from taskspace.errors import InputError
from taskspace.toy.flow import gradient_flow
from taskspace.toy.increments import compute_loss_increments

CLOUD = transport.Cloud([0, 1])
PLAN = [[0.5, 0], [0, 0.5]]
BLOCKS = transport.stratified_blocks([0, 1], [0, 1], 2)
FAMILY = bounds.FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
TASK = toy.GaussianTask((-1, 1))

PROBLEM = {"source_mass": [1, 1], "target_mass": [1, 1], "cost": [[0, 1], [1, 0]]}
INTERPOLATION = {"source": CLOUD, "target": CLOUD, "tau": 0.5}
TRANSFER = {"source": TASK, "target": TASK, "interpolation": "mixture"}

# Each entry is a function, valid values of its array arguments, and its other arguments.
CALLS = [
    (transport.Cloud, {"points": [0, 1], "mass": [1, 1], "labels": [[1, 0], [0, 1]]}, {}),
    (transport.encode_one_hot, {"labels": [0, 1], "classes": [0, 1]}, {}),
    (transport.exact_plan, PROBLEM, {}),
    (transport.entropic_plan, PROBLEM, {"epsilon": 1}),
    (transport.proximal_plan, PROBLEM | {"previous": PLAN}, {"weight": 1}),
    (transport.displacement, {"plan": PLAN}, INTERPOLATION),
    (
        transport.beta_mixup,
        {"plan": PLAN},
        INTERPOLATION | {"size": 1, "rng": np.random.default_rng(0)},
    ),
    (
        transport.Block,
        {"rows": [0, 1], "columns": [0, 1], "source_mass": [1, 1], "target_mass": [1, 1]},
        {},
    ),
    (transport.stratified_blocks, {"source_labels": [0, 1], "target_labels": [0, 1]}, {"size": 2}),
    (transport.block_plan, {"costs": [PLAN]}, {"blocks": BLOCKS}),
    (transport.join_blocks, {"plans": [PLAN]}, {"blocks": BLOCKS}),
    (toy.GaussianTask, {"means": [0, 1], "sds": [1, 1]}, {}),
    (gradient_flow, {"directions": [[0, 1]]}, TRANSFER | {"kappa": 0}),
    (compute_loss_increments, {"path": [[1, 0], [1, 0]]}, TRANSFER),
    (bounds.FiniteClass, {"losses": [[0, 1]], "probabilities": [0.5, 0.5]}, {}),
    (FAMILY.select_predictors, {"indices": [0, 1]}, {}),
    (FAMILY.compute_worst_gap, {"counts": [1, 1]}, {}),
    (FAMILY.compute_empirical_rademacher, {"outcomes": [0, 1]}, {}),
    (bounds.FiniteDistribution, {"values": [0, 1], "probabilities": [0.5, 0.5]}, {}),
    (bounds.compute_riemann_sum, {"values": [0, 1]}, {}),
    (bounds.build_length_bound, {"speeds": [0, 1]}, {"loss_range": 1}),
    (bounds.build_variation_bound, {"increments": [0, 1]}, {"sample_size": 1, "loss_range": 1}),
    (
        bounds.compute_excess_gaps,
        {"norms": [0, 1]},
        {"family": FAMILY, "predictor_index": 0, "sample_size": 1},
    ),
]


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        pytest.param(function, arrays | others, name, id=f"{function.__name__}-{name}")
        for function, arrays, others in CALLS
        for name in arrays
    ],
)
def test_an_invalid_array_raises_input_error(function, arguments, name):
    function(**arguments)
    array = np.array(arguments[name])
    invalid_values = [
        "ab",
        [[0, 1], [2]],
        np.full(array.shape, None),
        array + 1j,
        (array + 1j).tolist(),
    ]
    if function is not transport.stratified_blocks:  # Its labels may be any strings.
        invalid_values.append(np.full(array.shape, "a").tolist())
    if function is not transport.Cloud or name == "points":  # None is the others' default.
        invalid_values.append(None)
    if name in ("plan", "previous"):
        invalid_values.append(coo_array(array + 0j))
    for value in invalid_values:
        with pytest.raises(InputError):
            function(**arguments | {name: value})


def test_real_numbers_of_any_type_are_converted():
    assert convert_array([Fraction(1, 2), True, 2**70], "values").tolist() == [0.5, 1, 2.0**70]
