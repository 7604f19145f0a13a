"""The unseen batches of faults, as a backend. It is for benchmarks/catch_rate.py alone."""

from corpus.registry import UNSEEN, kernel_file, load

globals().update(kernel_file(fault for batch in UNSEEN for fault in load(batch).values()))
