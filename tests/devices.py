"""A mark that runs a test once on the CPU, and once on CUDA in the gpu tier."""

import pytest

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
