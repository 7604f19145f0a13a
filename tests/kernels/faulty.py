"""Every faulty kernel of the corpus, as a backend: `-b faulty.py`."""

from corpus.registry import kernel_file, load

globals().update(kernel_file(load("faults").values()))
