"""The decorators that put a function in the corpus."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

UNSEEN = tuple(sorted(path.parent.name for path in Path(__file__).parent.glob("unseen_*/__init__.py")))
"""Batches of faults that the harness has never run, kept for measuring a first try. Do not read them before that."""
_ENTRIES = {kind: {} for kind in ("faults", "correct", "fused", "fused_frameworks", *UNSEEN)}
_MEMORIES = []


@dataclass(frozen=True)
class Entry:
    function: Callable
    declared: dict
    """As in a kernel file's KERNELS."""
    witness: tuple = ()
    """Calls in a row, the last of which goes wrong."""
    check: str = ""
    """The check that the witness fails."""

    @property
    def name(self):
        return self.function.__name__

    @property
    def op(self):
        return self.declared["op"]

    @property
    def dtypes(self):
        return self.declared["dtypes"]

    @property
    def family(self):
        return self.function.__module__.rpartition(".")[2]

    @property
    def folder(self):
        return self.function.__module__.split(".")[-2]

    @property
    def is_compiler(self):
        """Then the function takes a program, and `op` is a cell that shows its fault."""
        return self.family == "compilers"


def _register(declared, *more):
    def register(function):
        entry = Entry(function, declared, *more)
        assert _ENTRIES[entry.folder].setdefault(entry.name, entry) is entry, f"two kernels are named {entry.name}"
        return function

    return register


def fault(op, dtype, *witness, check="value", **declared):
    return _register({"op": op, "dtypes": [dtype], **declared}, witness, check)


def correct(op, *dtypes, **declared):
    return _register({"op": op, "dtypes": list(dtypes), **declared})


def memory():
    """A dict in which a kernel keeps state between calls."""
    _MEMORIES.append({})
    return _MEMORIES[-1]


def forget():
    for each in _MEMORIES:
        each.clear()


def load(kind):
    """The entries of the folder `faults` or `correct`, or of an unseen batch, by name."""
    package = importlib.import_module(f".{kind}", __package__)
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f".{module.name}", package.__name__)
    return _ENTRIES[kind]


def kernel_file(entries):
    """The names that make a module a plain backend with these kernels."""
    kernels = [entry for entry in entries if not entry.is_compiler]
    return {"KERNELS": {x.name: x.declared for x in kernels}, **{x.name: x.function for x in kernels}}
