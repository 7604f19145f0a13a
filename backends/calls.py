"""One call of a compiled program, and what was seen of it."""

from dataclasses import dataclass, field
from typing import Literal

from ..spec.dtypes import Array, Shape
from ..spec.program import Program


@dataclass(frozen=True)
class Operand:
    values: Array
    strides: tuple[int, ...]
    """In elements."""
    offset: int = 0
    """Elements from a 64-byte boundary to the operand's lowest address."""
    same_as: int | None = None
    """The position of an earlier operand that is passed again in this one's place."""


@dataclass(frozen=True)
class Call:
    program: Program
    operands: tuple[Operand, ...]
    out_shape: Shape
    out_dtype: str
    """With `out_shape`, what a function with an `out` parameter is given."""
    poison: int = 0
    """Chooses the bytes that fill guards and unwritten memory."""


Status = Literal["ok", "declined", "no_memory", "raised", "crash", "timeout"]


@dataclass
class Observation:
    status: Status
    result: Array | None = None
    detail: str = ""
    """The exception, signal or reason, where the status is not ok."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Checks beyond values that failed, each with what happened."""
