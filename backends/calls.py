"""One call of a compiled program, and what was seen of it.

Reproducers include this file's code, so it uses the rest of the package only in annotations.
"""

from dataclasses import dataclass, field
from math import prod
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
    beside: tuple[int, int] | None = None
    """The position of an earlier operand whose buffer this one shares, and the elements from that one's first element
    to this one's. Such siblings are only read, have one dtype and positive strides, and never overlap."""


class Output(NamedTuple):
    """One output of a program."""

    label: str
    form: str
    dtype: str
    shape: Shape
    variable: str
    """The written input that holds it, if one does."""
    may_share: bool
    """Whether it may share memory with an input."""


class Out(NamedTuple):
    """The layout of one output's array, for a function that has an `out` parameter."""

    strides: tuple[int, ...]
    offset: int = 0
    same_as: int | None = None
    """The position of an operand of the output's shape and dtype, which is passed as `out` too."""


Map = tuple[tuple[int, int], ...]
"""Which position of a small array, the pool, each position of a long axis shows. It is a row of segments, each with
its length in the pool and its length on the long axis, over which it repeats."""


def pool_length(along: Map) -> int:
    return sum(pool for pool, _ in along)


def large_length(along: Map) -> int:
    return sum(large for _, large in along)


class Stretched(NamedTuple):
    """The large array that an operand or a result of the pool stands for."""

    axes: tuple[tuple[Map, ...], ...]
    """The factors of each, the outermost first, as a reshape would split it."""
    strides: tuple[int, ...]
    addresses: tuple[Map, ...] = ()
    """If its values are positions: along which map. Coordinates have one for each item of the last axis, or ()."""

    @property
    def shape(self) -> Shape:
        return tuple(prod(map(large_length, factors)) for factors in self.axes)

    @property
    def pool_shape(self) -> Shape:
        return tuple(prod(map(pool_length, factors)) for factors in self.axes)


class Stretch(NamedTuple):
    """Makes a large call of a small one."""

    operands: tuple[Stretched, ...]
    outputs: tuple[Stretched, ...]
    work: int
    """About how many elements' worth it is, since a product has more terms than elements."""

    @property
    def elements(self) -> int:
        """Of its largest array."""
        return max(prod(x.shape) for x in (*self.operands, *self.outputs))


@dataclass  # Not frozen, which would slow the making of each.
class Call:
    program: Program
    operands: tuple[Operand, ...]
    outputs: tuple[Output, ...]
    outs: tuple[Out, ...] = ()
    """One for each output. Without them, `out` is C-contiguous and separate."""
    poison: int = 0
    """Chooses the bytes that fill guards and unwritten memory."""
    variables: tuple[str, ...] = ()
    """The written inputs whose values afterwards are results of their own."""
    repeats: int = 1
    """How many times in a row the program is called on these arrays."""
    invalid: str = ""
    """Why the input is outside the contract, if it is."""
    must_raise: bool = False
    wraps: bool = False
    """Its only fault is negative indices. If the kernel does not raise, it must count them from the end."""
    stretch: Stretch | None = None
    """If given, all the above is only the pool of a large call."""

    @property
    def out_shape(self) -> Shape:
        return self.outputs[0].shape if self.outputs else ()


Status = Literal["ok", "declined", "no_memory", "unavailable", "refused", "raised", "crash", "timeout"]
"""With "refused", a device's assertion stopped an invalid call, which is right but leaves the process of no use."""


@dataclass
class Observation:
    status: Status
    results: dict[Slot, Array] = field(default_factory=dict)
    """From a worker, they last only until the next batch of calls."""
    detail: str = ""
    """The exception, signal or reason, where the status is not ok."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Checks beyond values that failed, each with what happened."""
