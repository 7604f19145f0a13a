"""Gives what earlier releases stored the meaning that it had then."""

from msgspec.structs import replace

from ...oracle.classes import INPUT_CLASSES, LARGE
from ...spec.dtypes import DTYPES
from ...spec.loading.registry import builtin_specs
from .model import Failure


def with_finer_kinds(failure: Failure, op: str, dtype: str) -> Failure:
    """A known failure of a cell that records no contract also covers the kinds that have since been split from it.

    Values were not judged behind a wrong dtype or shape, no float was large, and only an elementwise op took its
    class from its inputs.
    """
    kinds = []
    if failure.check in ("dtype", "shape"):
        kinds = [f"{failure.check}/{failure.input_class}/*", "value/*", "zero_sign/*"]
    elif failure.check == "value" and failure.input_class in INPUT_CLASSES:
        later = INPUT_CLASSES[max(INPUT_CLASSES.index(failure.input_class) + 1, LARGE) :]
        if op in builtin_specs() and builtin_specs()[op].is_elementwise:
            later = ["large"] if "large" in later and dtype in DTYPES and DTYPES[dtype].is_inexact else []
        kinds = [f"value/{name}/{failure.band}" for name in later]
    return replace(failure, also_covers=kinds)
