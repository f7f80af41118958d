"""Compare an experiment's record with independent code, on one network of its smoke scale."""

import copy
import os
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from taskspace.data.mini_imagenet import load_mini_imagenet
from taskspace.data.omniglot import load_omniglot
from taskspace.experiments.seeding import create_generator
from taskspace.meta import meta_train
from taskspace.studies.subspace.settings import expand_settings
from tests.claims.experiments import for_claims, run_smoke_scale
from tests.claims.subspace.networks import load_networks
from tests.claims.synthetic_images import use_synthetic_images
from tests.oracles import maml as maml_oracle
from tests.oracles import subspace as oracle

_LOADERS = {"omniglot": load_omniglot, "mini-imagenet": load_mini_imagenet}


class ReferenceJob:
    """The last job of the smoke scale: its record `network`, and methods that recompute it."""

    def __init__(self, evidence):
        _, self.settings = expand_settings(evidence.experiment.get_settings("smoke"))[-1]
        changes = self.settings.model_dump(mode="json") | {"variants": [{}]}
        self.network = load_networks(run_smoke_scale(evidence, **changes))[0]
        self._training_classes = self._test_classes = None
        if (family := self.settings.family) in _LOADERS:
            with use_synthetic_images([family]):
                directory = Path(os.environ["TASKSPACE_DATA"], family)
                self._training_classes, self._test_classes = _LOADERS[family](directory)

    def build_test_family(self, *, fixed_support=False):
        """Return the family that the job's test tasks are drawn from."""
        return self.settings.build_family(self._test_classes, fixed_support=fixed_support)

    def sample_test_tasks(self, *, fixed_support=False):
        """Return the job's test tasks."""
        family = self.build_test_family(fixed_support=fixed_support)
        return family.sample(self.settings.test_tasks, create_generator(self.network.seed, "test"))

    def train_learner(self, epoch):
        """Return a new learner, trained from the start until `epoch`."""
        settings, generator = self.settings, create_generator(self.network.seed, "training")
        family = settings.build_family(self._training_classes)
        learner = settings.build_learner(family, self.network.seed, "cpu")
        if step_count := epoch * settings.meta_steps // settings.epochs:
            meta_train(
                learner,
                lambda: family.sample(settings.meta_batch_size, generator),
                steps=step_count,
                rate=settings.meta_rate,
                factor_rate=settings.factor_rate,
                clip=settings.max_gradient_norm,
            )
        return learner

    def adapt_parameters(self, learner, tasks):
        """Run SGD on one task at a time, with `inner_rate` and `inner_steps` of the settings."""
        settings, factors = self.settings, {}
        for name, matrix in learner.get_factors().items():
            factors.setdefault(name.partition(":")[0], []).append(matrix.detach().double())
        assert bool(factors) == (settings.method == "meta-curvature")
        model = copy.deepcopy(learner.model).double()
        options = settings.inner_rate, settings.inner_steps, factors
        models = (
            maml_oracle.adapt_model(model, learner.loss, x, y, *options)
            for x, y, _, _ in zip(*tasks.to("cpu", torch.float64), strict=True)
        )
        return np.array([parameters_to_vector(m.parameters()).tolist() for m in models])

    def compute_relative_error(self, learner, rows, tasks):
        """Return the relative query error, by running the model on each parameter row."""
        model, outputs = copy.deepcopy(learner.model), []
        for row, x in zip(rows, tasks.query_x, strict=True):
            vector_to_parameters(torch.tensor(row).float(), model.parameters())
            outputs.append(model(x.float()).detach().numpy())
        y, ways = tasks.query_y.numpy(), self.settings.ways
        if ways:
            return np.mean(np.argmax(outputs, -1) != y) * ways / (ways - 1)
        baseline = self.build_test_family().compute_mean_curve(tasks.query_x).numpy()
        return ((outputs - y) ** 2).sum() / ((baseline - y) ** 2).sum()


def make_definition_check(*claims):
    """Return a check for each of `claims`. Assign it to a test name in their file."""

    @for_claims(*claims)
    def test(evidence, claim):
        """On one network of the smoke scale, at each epoch and with each control: the adapted
        weights match SGD on one task at a time; the spectrum an SVD; Isomap's curve the embeddings
        of Floyd–Warshall distances; and the change a mean over all pairs."""
        job = ReferenceJob(evidence)
        network, last_epoch = job.network, job.settings.epochs
        for epoch, metrics in network.history.items():
            _compare_metrics(evidence, job, metrics, epoch, fixed_support=False)
        _compare_metrics(evidence, job, network.untrained_fixed_support, 0, fixed_support=True)
        _compare_metrics(
            evidence, job, network.trained_fixed_support, last_epoch, fixed_support=True
        )

    return test


def _copy_as_float64(learner):
    """Return a float64 copy of `learner`.

    In float32, rounding can change which pixel a max-pooling selects, and so the gradient.
    """
    options = {"inner_rate": learner.inner_rate, "inner_steps": learner.inner_steps}
    clone = type(learner)(copy.deepcopy(learner.model).double(), learner.loss, **options)
    for target, source in zip(
        clone.get_factors().values(), learner.get_factors().values(), strict=True
    ):
        target.detach().copy_(source.detach())
    return clone


def _compare_metrics(evidence, job, metrics, epoch, *, fixed_support):
    """Assert that the recorded `metrics` at `epoch` match those that the oracles compute."""

    def assert_close(name, actual, expected, tolerance=1e-5):
        evidence.at_most(name, np.max(np.abs(np.subtract(actual, expected))), tolerance)

    settings, learner = job.settings, job.train_learner(epoch)
    tasks, ways = job.sample_test_tasks(fixed_support=fixed_support), settings.ways
    support_size = settings.support_size or ways * settings.shots
    assert tasks.support_x.shape[:2] == (settings.test_tasks, support_size)
    rows = learner.adapted_parameters(tasks).double().numpy()
    exact_rows = _copy_as_float64(learner).adapted_parameters(tasks).numpy()
    assert_close("Adapted weights", exact_rows, job.adapt_parameters(learner, tasks), 1e-10)
    error = job.compute_relative_error(learner, rows, tasks)
    assert_close("Relative error", metrics.relative_error, error, 1e-4)
    if ways:
        assert_close("Accuracy", metrics.accuracy, 1 - error * (ways - 1) / ways)

    distinct_rows = np.unique(rows, axis=0)
    shares = oracle.compute_variance_fractions(distinct_rows)[: len(metrics.spectrum)]
    assert_close("Spectrum", metrics.spectrum, shares)
    assert_close(
        "Participation ratio",
        metrics.participation,
        oracle.compute_participation_ratio(distinct_rows),
    )
    assert metrics.candidate == oracle.find_largest_gap(
        shares.clip(1e-12 * shares[0]), metrics.searched
    )
    expected = oracle.compute_isomap_errors(
        distinct_rows, settings.neighbours, len(metrics.isomap.errors)
    )
    assert_close("Isomap's error", metrics.isomap.errors, expected, 1e-4)

    change = oracle.compute_mean_differences(rows)
    sizes = [sum(t.numel() for t in layer.parameters()) for layer in learner.model]
    layers = [part.mean() for part in np.split(change, np.cumsum(sizes)) if part.size]
    assert_close("Change by layer", list(metrics.layer_change.layers.values()), layers, 1e-9)
    descending = sorted(change, reverse=True)
    carrier_count = round(metrics.layer_change.carriers * len(change))
    assert (
        sum(descending[: carrier_count - 1]) < 0.9 * change.sum() <= sum(descending[:carrier_count])
    )
