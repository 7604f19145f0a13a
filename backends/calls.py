"""One call of a compiled program, and what was seen of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..spec.dtypes import Array, Shape
from ..spec.program import Program, Slot


class Operand(NamedTuple):
    values: Array
    strides: tuple[int, ...]
    """In elements."""
    offset: int = 0
    """Elements from a 64-byte boundary to the operand's lowest address."""
    same_as: int | None = None
    """The position of an earlier operand that is passed again in this one's place. Where the shape or the strides
    differ, it is that operand's matrix transpose."""


class Output(NamedTuple):
    """One output of a formula."""

    label: str
    form: str
    dtype: str
    shape: Shape
    variable: str
    """The written input that it names, if it does."""
    may_share: bool
    """Whether it may share memory with an input."""


@dataclass  # Not frozen, which would slow the making of each.
class Call:
    program: Program
    operands: tuple[Operand, ...]
    out_shape: Shape
    out_dtype: str
    """With `out_shape`, what a function with an `out` parameter is given."""
    poison: int = 0
    """Chooses the bytes that fill guards and unwritten memory."""
    outputs: tuple[Output, ...] = ()
    repeats: int = 1
    """How many times in a row a formula is called on these arrays."""
    invalid: str = ""
    """Why the input is outside the contract, if it is."""
    must_raise: bool = False
    wraps: bool = False
    """Its only fault is negative indices. If the kernel does not raise, it must count them from the end."""


Status = Literal["ok", "declined", "no_memory", "unavailable", "refused", "raised", "crash", "timeout"]
"""With "refused", a device's assertion stopped an invalid call, which is right but leaves the process of no use."""


@dataclass
class Observation:
    status: Status
    result: Array | None = None
    """From a worker, it lasts only until the next batch of calls."""
    detail: str = ""
    """The exception, signal or reason, where the status is not ok."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Checks beyond values that failed, each with what happened."""
    results: dict[Slot, Array] | None = None
    """For a formula, in place of `result`."""
