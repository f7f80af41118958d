"""Training on one task, or on a task that is interpolated from source to target (Eq. 12c).

`interpolations` defines the task at each time τ. `gradient_flow` and `minibatches` are the two
optimisers that train a model on it. `single_task` combines them for a task that does not change,
and `source_model` applies that to the source. Nothing here measures a length.
"""
