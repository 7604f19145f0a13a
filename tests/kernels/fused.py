"""The corpus's folder `fused`, as a backend."""

from corpus.registry import kernel_file, load

globals().update(kernel_file(load("fused").values()))
