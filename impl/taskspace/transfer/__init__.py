"""Distances between classification tasks, measured with a model that is trained on them.

The default is Gao & Chaudhari's coupled transfer distance (their Definition 2). A transport plan Γ
pairs source samples with target samples. As τ goes from 0 to 1, each pair is interpolated from its
source sample to its target sample, and a model is trained on this changing task. The distance is
the Fisher–Rao length B of the model's path, under the best plan that the loop of Eq. 12 finds.

`distance(source, target, model)` computes it in these steps. Modules are relative to this package.

1. `api.Ruler.build_problem` validates the tasks, cleans tabular inputs (`preprocessing`), splits
   each task into training and held-out samples (`samples`), and builds the model if it is given by
   name. The result is a `problem.TransferProblem`.
2. `api.Ruler.compute_distance` looks the method up in `methods.METHODS`. For "coupled" it calls
   `paths.coupled.compute_coupled_distance`, which runs steps 3 to 6.
3. `paths.initialization.build_initial_state` solves the initial plan (Eq. 6, `paths.coupling`),
   trains the model on the source (`training.source_model`), and assigns one of the model's outputs
   to each target class.
4. `paths.coupled` repeats these three updates until B stops decreasing:

   - Eq. 12c, plan → path. The plan defines the interpolated task (Eqs. 7 and 8,
     `training.interpolations.Displacement`). `paths.trajectory.train_and_measure_path` trains a
     copy of the source model on it, by `training.gradient_flow` or `training.minibatches`, while
     `paths.measurement.PathRecorder` sums B over the checkpoints. `paths.target_fit` raises if the
     model has not learned the target at τ = 1.
   - Eq. 12b, path → costs. `paths.measurement.compute_pair_costs` measures the length of the path
     on each pair of a source and a target sample.
   - Eq. 12a, costs → plan. `paths.coupling.Coupling.update_plans` solves the transport problem for
     these costs, with a penalty on the change from the previous plan.

5. `paths.refinement.refine_until_converged` measures the path of the best plan again, with more
   steps and checkpoints, until B changes by no more than `Settings.tolerance`.
6. The result is a `results.Distance`, whose `value` is B.

The other methods replace steps 3 to 5: `paths.uncoupled` (uncoupled and fine-tuning lengths),
`baselines` (Task2Vec, Wasserstein) and `scores` (LEEP, LogME, H-score). `settings` defines every
option, and `presets` holds the named combinations.
"""

from taskspace.transfer.api import Ruler, distance
from taskspace.transfer.methods import METHODS
from taskspace.transfer.presets import PRESETS, Preset
from taskspace.transfer.results import Distance, StopReason, TrajectoryMetrics
from taskspace.transfer.settings import GradientFlowSettings, MinibatchSettings, Settings

__all__ = [
    "METHODS",
    "PRESETS",
    "Distance",
    "GradientFlowSettings",
    "MinibatchSettings",
    "Preset",
    "Ruler",
    "Settings",
    "StopReason",
    "TrajectoryMetrics",
    "distance",
]
