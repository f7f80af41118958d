"""Distances that are the length of a training path.

`coupled` (the loop of Eq. 12) and `uncoupled` are the methods. They are built from:

- `initialization`: the source model, the initial plan and the assignment of outputs to classes.
- `coupling`: the block-diagonal transport plan and its update (Eq. 12a).
- `trajectory`: one training run along an interpolated task (Eq. 12c).
- `measurement`: the lengths and losses of that run, and the pair costs (Eq. 12b).
- `target_fit`: the check that the model has learned the target at the end of the path.
- `refinement`: the check that the length does not depend on the step and checkpoint counts.
"""
