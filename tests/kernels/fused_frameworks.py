"""The corpus's folder `fused_frameworks`, as a backend."""

from corpus.registry import kernel_file, load

globals().update(kernel_file(load("fused_frameworks").values()))
