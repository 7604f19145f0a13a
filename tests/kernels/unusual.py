"""Every correct kernel of the corpus, as a backend: `-b unusual.py`."""

from corpus.registry import kernel_file, load

globals().update(kernel_file(load("correct").values()))
