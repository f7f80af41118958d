"""Temporarily disable the TF32 and bfloat16 arithmetic of torch's float32 kernels."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def use_full_precision_kernels() -> Iterator[None]:
    """Use IEEE float32 in matrix products, convolutions and RNNs, within the context."""
    backends: Any = torch.backends
    kernels = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    if torch.cuda.is_initialized():
        kernels += [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    with _disable_legacy_tf32_flags():
        reduced_precisions = [
            (kernel, kernel.fp32_precision)
            for kernel in kernels
            if kernel.fp32_precision in ("tf32", "bf16")
        ]
        try:
            for kernel, _ in reduced_precisions:
                kernel.fp32_precision = "ieee"
            yield
        finally:
            # A kernel that inherits its precision reports its parent's value. Restore the
            # inheritance ("none") first, and set an explicit value only if that one differs.
            for kernel, precision in reduced_precisions:
                kernel.fp32_precision = "none"
                if kernel.fp32_precision != precision:
                    kernel.fp32_precision = precision


@contextmanager
def _disable_legacy_tf32_flags() -> Iterator[None]:
    """Keep torch's older TF32 flags consistent with the precision of each CUDA kernel.

    Reading a flag that disagrees with a kernel raises `RuntimeError`, and a model's forward pass
    may read one, as `cudnn.flags()` does. A flag that already disagrees is left unchanged.
    """
    backends: Any = torch.backends
    with ExitStack() as cleanup:
        if torch.cuda.is_initialized():
            with suppress(RuntimeError):
                if backends.cudnn.allow_tf32:
                    cleanup.callback(setattr, backends.cudnn, "allow_tf32", True)
                    backends.cudnn.allow_tf32 = False
            with suppress(RuntimeError):
                if (precision := torch.get_float32_matmul_precision()) != "highest":
                    for kernel in backends.cuda.matmul, backends.mkldnn.matmul:
                        cleanup.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
                    cleanup.callback(torch.set_float32_matmul_precision, precision)
                    torch.set_float32_matmul_precision("highest")
        yield
