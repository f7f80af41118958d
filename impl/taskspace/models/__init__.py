"""The networks that the package builds, and utilities for working with a user's module.

Networks: `catalogue` (by name), `mlp`, `convolutional`, `four_layer` and `pretrained`.
Utilities: `affine`, `copying`, `functional`, `hooks`, `seeding`, `cudnn` and
`activation_checkpointing`.
"""
