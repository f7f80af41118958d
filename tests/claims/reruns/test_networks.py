import numpy as np
import pytest
import torch

from paperaudit.faults import Fault, planting
from taskspace.models.catalogue import build_model
from taskspace.studies.transfer_distance.report import figures, tables
from taskspace.transfer.training.source_model import train_source_model
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import (
    build_smoke_problem,
    compute_smoke_records,
    read_records,
)
from tests.claims.transfer_distance.reporting import report_lengths
from tests.claims.transfer_distance.synthetic_results import (
    assert_each_verdict,
    compute_verdict_on_records,
)

test_reference_jobs_replay = make_replay_check("gap-stays-small", "wider-is-shorter")
test_jobs_match_a_direct_call = make_direct_call_check("wider-is-shorter")

at_each_scale = at_scales("smoke", "cpu", "gpu")


@pytest.mark.claim("gap-stays-small")
@at_each_scale
def test_gap_decided(experiment):
    """The rule is applied to every path."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "The last round's path, a line for each seed.", figures.plot_losses(records)
    )
    experiment.add_table(
        "Its length, and the networks' accuracy.", tables.tabulate_lengths(records, "pair")
    )


@pytest.mark.claim("gap-stays-small")
def test_the_initial_losses_are_those_of_the_source_model(evidence):
    """At the smoke scale, against torch's cross-entropy on the training and the test images."""
    record = compute_smoke_records(evidence)[0]
    problem = build_smoke_problem(record.settings)
    source_model = train_source_model(problem, min_output_count=4)
    for part in "training", "held_out":
        samples = getattr(problem.source, part)
        logits = source_model.model(samples.x).detach()
        loss = torch.nn.functional.cross_entropy(logits, source_model.class_outputs[samples.y])
        evidence.at_most("Difference", abs(record.curves[f"{part}_loss"][0] - loss), 1e-5)


@pytest.mark.claim("gap-stays-small")
def test_gap_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts, and needs a fitted source."""

    def build_case(initial_loss, initial_gaps, final_gaps):
        """Each pair of gaps holds the gap on CIFAR and the gap on the digits."""

        def build_measurement(settings, _):
            losses, is_digits = np.array([initial_loss, 0.7, 0.1]), "mnist" in settings.pair[0]
            gaps = np.array([initial_gaps[is_digits], 0, final_gaps[is_digits]])
            return {"training_loss": losses, "held_out_loss": losses + gaps}

        return build_measurement

    def get_verdict(*arguments, **options):
        return compute_verdict_on_records(evidence, build_case(*arguments), **options)

    small, large, mixed = (0.24, 0.24), (0.26, 0.26), (1, 0.24)
    assert get_verdict(0.2, small, small) == "holds"
    assert {get_verdict(0.2, small, large), get_verdict(0.2, mixed, large)} == {"not-reproduced"}
    inconclusive_verdicts = (
        get_verdict(0.2, mixed, mixed),
        get_verdict(0.2, large, large),
        get_verdict(0.3, small, small),
    )
    assert {*inconclusive_verdicts, get_verdict(0.2, small, large, accuracy=0.25)} == {
        "inconclusive"
    }


@pytest.mark.claim("wider-is-shorter")
@at_each_scale
def test_width_decided(experiment):
    """The rule is applied to every pair and seed."""
    records = read_records(experiment.results)
    experiment.decide()
    report_lengths(experiment, records, "A dot for each seed.", "pair", "model")


@pytest.mark.claim("wider-is-shorter")
def test_the_smaller_models_preserve_the_ratio_of_parameter_counts(evidence):
    """The residual network has over twice the CNN's weights, at either width."""
    for image_size, names in (32, ["released-cnn", "wrn-16-4"]), (8, ["narrow-cnn", "wrn-16-1"]):
        models = [build_model(name, torch.rand(2, 3, image_size, image_size), 10) for name in names]
        sizes = [sum(weight.numel() for weight in model.parameters()) for model in models]
        for name, size in zip(names, sizes, strict=True):
            evidence.value(f"Weights of {name}", size)
        assert 2.2 < sizes[1] / sizes[0] < 2.5


@pytest.mark.claim("wider-is-shorter")
def test_width_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (
        lambda settings, _, k=k: k if settings.model.startswith("wrn") else 1 for k in (0.99, 1.01)
    )
    assert_each_verdict(evidence, *cases)


FAULTS = [
    Fault(
        "the held-out loss is the training loss",
        claims=["gap-stays-small"],
        file="taskspace/studies/transfer_distance/distances.py",
        right="held_out_loss=path.held_out_loss",
        wrong="held_out_loss=path.training_loss",
    ),
    Fault(
        "the residual network keeps its full width",
        claims=["wider-is-shorter"],
        file="taskspace/models/catalogue.py",
        right="partial(build_wrn_16, width=1)",
        wrong="partial(build_wrn_16, width=2)",
    ),
    Fault(
        "a gap that starts large counts against the claim",
        claims=["gap-stays-small"],
        file="taskspace/studies/transfer_distance/rules/networks.py",
        right="votes[gaps[:, 0] <= max_gap]",
        wrong="votes",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
