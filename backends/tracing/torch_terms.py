"""The values of a traced reference: each is an expression of a formula, with its shape and dtype."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import Any

from ...spec.dtypes import DTYPES
from .torch_lengths import Length, SymbolicLengths, ceil_divide, floor_divide

NUMBER = "number"
"""In place of a dtype: a Python float that is worked out from lengths."""
_ORDER = count()


class Unsayable(Exception):
    """No formula can say this. The tracer adds the op and the line."""


@dataclass(frozen=True)
class Indices:
    """What is known of the values of an integer tensor."""

    operand: str = ""
    """They are this argument's."""
    is_filtered: bool = False
    """Some of the argument's were replaced, as `where` does with a sentinel."""
    below: Length | None = None
    """They are from 0 to under this."""


@dataclass(eq=False)
class Term:
    lengths: SymbolicLengths
    template: str
    """With `{}` or `{0}` for each of `args`, which are terms, lengths, literals or tuples of those."""
    args: tuple[Any, ...]
    shape: tuple[Length, ...]
    dtype: str
    indices: Indices | None = None
    constant: float | None = None
    """What every element is."""
    put_back: Callable[["Term"], "Term"] | None = None
    """For a view of `args[0]`: what that becomes when the view is overwritten."""
    order: int = field(default_factory=lambda: next(_ORDER))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Length:
        return prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype == NUMBER or DTYPES[self.dtype].is_inexact

    def axis(self, axis: int) -> int:
        return axis % max(self.rank, 1)

    def with_length(self, axis: int, *lengths: Length) -> tuple[Length, ...]:
        """Its shape, with those in place of one axis."""
        return (*self.shape[: self.axis(axis)], *lengths, *self.shape[self.axis(axis) + 1 :])

    def then(self, template: str, *others: Any, shape: Sequence[Length] | None = None, dtype: str = "") -> "Term":
        """It is the template's first argument, and gives the result its shape and dtype unless those are given."""
        shape = self.shape if shape is None else tuple(shape)
        return Term(self.lengths, template, (self, *others), shape, dtype or self.dtype)

    def each(self, template: str, *others: Any, dtype: str = "") -> "Term":
        """`then`, with broadcasting."""
        shape = self.lengths.broadcast(self.shape, *(x.shape for x in others if isinstance(x, Term)))
        return self.then(template, *others, shape=shape, dtype=dtype)

    def moved(
        self, template: str, *others: Any, shape: Sequence[Length], put_back: Callable[["Term"], "Term"] | None = None
    ) -> "Term":
        """A term that holds only elements of this one."""
        result = self.then(template, *others, shape=shape)
        result.indices, result.constant, result.put_back = self.indices, self.constant, put_back
        return result

    def astype(self, dtype: str) -> "Term":
        if dtype == self.dtype:
            return self
        result = self.then(f"astype({{}}, {dtype})", dtype=dtype)
        if DTYPES[dtype].is_integer:
            result.indices = self.indices
        return result

    def detached(self) -> "Term":
        if not self.is_float or self.constant is not None or self.template == "detach({})":
            return self
        return self.moved("detach({})", shape=self.shape, put_back=lambda new: new)

    def reshape(self, shape: Sequence[Length]) -> "Term":
        if self.lengths.is_same_shape(self.shape, shape):
            return self
        template = "reshape({}, {})"
        return self.moved(template, tuple(shape), shape=shape, put_back=lambda new: new.reshape(self.shape))

    def unsqueeze(self, axis: int) -> "Term":
        axis %= self.rank + 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        key = self._key(axis, "None", self.rank + 1)
        return self.moved(key, shape=shape, put_back=lambda new: new.reshape(self.shape))

    def permute(self, order: Sequence[int]) -> "Term":
        order = [self.axis(axis) for axis in order]
        kept = next((at for at, axis in enumerate(order) if at != axis), self.rank)
        if kept == self.rank:
            return self
        back = sorted(range(self.rank), key=order.__getitem__)
        template = "{}.mT" if kept == self.rank - 2 else f"transpose({{}}, {tuple(order)})"
        return self.moved(template, shape=[self.shape[axis] for axis in order], put_back=lambda new: new.permute(back))

    def move_axis(self, source: int, destination: int) -> "Term":
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.permute(order) if self.rank else self

    def broadcast_to(self, shape: Sequence[Length]) -> "Term":
        for own, wanted in zip(reversed(self.shape), reversed(shape), strict=False):
            if self.lengths.now(own) != 1:
                self.lengths.tie(own, wanted if self.lengths.example(own) == self.lengths.example(wanted) else 1)
        if self.lengths.is_same_shape(self.shape, shape):
            return self
        return self.moved("broadcast_to({}, {})", tuple(shape), shape=shape)

    def _key(self, axis: int, item: str, rank: int) -> str:
        if 0 < axis == rank - 1:
            return f"{{}}[..., {item}]"
        return f"{{}}[{':, ' * axis}{item}]"

    def slice(self, axis: int, start: Length, stop: Length, step: int = 1) -> "Term":
        """The ends are within the axis. A slice that is not empty in the example never is."""
        axis, lengths = self.axis(axis), self.lengths
        is_first, is_last = lengths.is_same(start, 0), lengths.is_same(stop, self.shape[axis])
        if is_first and is_last and step == 1:
            return self
        lengths.at_least(stop - start, 1)
        item = f"{'' if is_first else '{}'}:{'' if is_last else '{}'}{f':{step}' if step > 1 else ''}"
        ends = [end for end, is_implied in ((start, is_first), (stop, is_last)) if not is_implied]
        length = stop - start if step == 1 else ceil_divide(stop - start, step)

        def put_back(new: Term) -> Term:
            if step > 1:
                at = arange(lengths, self.shape[axis])
                chosen = at.then(f"({{0}} >= {{1}}) & ({{0}} < {{2}}) & (({{0}} - {{1}}) % {step} == 0)", start, stop)
                spread = new.take(at.then(f"clip(({{}} - {{}}) // {step}, 0, {{}})", start, length - 1), axis)
                return self.then("where({1}, {2}, {0})", chosen.along(axis, self.rank), spread)
            before = [] if is_first else [self.part(axis, 0, start)]
            after = [] if is_last else [self.part(axis, stop, self.shape[axis])]
            return concat([*before, new, *after], axis)

        shape = self.with_length(axis, length)
        return self.moved(self._key(axis, item, self.rank), *ends, shape=shape, put_back=put_back)

    def part(self, axis: int, start: Length, stop: Length) -> "Term":
        """A slice that may be empty."""
        key = self._key(self.axis(axis), "{}:{}", self.rank)
        return self.moved(key, start, stop, shape=self.with_length(axis, stop - start))

    def select(self, axis: int, at: Length) -> "Term":
        """`at` is within the axis."""

        def put_back(new: Term) -> Term:
            parts = [self.part(axis, 0, at), new.unsqueeze(axis), self.part(axis, at + 1, self.shape[axis])]
            return concat(parts, axis)

        axis = self.axis(axis)
        return self.moved(self._key(axis, "{}", self.rank), at, shape=self.with_length(axis), put_back=put_back)

    def take(self, indices: "Term", axis: int) -> "Term":
        return self.moved(f"take({{}}, {{}}, {self.axis(axis)})", indices, shape=self.with_length(axis, *indices.shape))

    def along(self, axis: int, rank: int) -> "Term":
        """A vector that broadcasts along that axis of a tensor of that rank."""
        later = rank - 1 - axis % rank
        return self.moved(f"{{}}[:{', None' * later}]", shape=(*self.shape, *[1] * later)) if later else self

    def pad(self, widths: Sequence[tuple[Length, Length]], value: Any = 0) -> "Term":
        if all(pair == (0, 0) for pair in widths):
            return self
        lead = self.rank - len(widths)
        padded = (n + before + after for n, (before, after) in zip(self.shape[lead:], widths, strict=True))
        template = "pad({0}, {1})" if value == 0 else "pad({}, {}, {})"
        return self.then(template, tuple(widths), value, shape=(*self.shape[:lead], *padded))

    def windows(self, size: Sequence[Length], stride: Sequence[int], dilation: Sequence[int]) -> "Term":
        lead = self.rank - len(size)
        counts = window_counts(self.lengths, self.shape[lead:], size, stride, dilation)
        shape = (*self.shape[:lead], *counts, *size)
        return self.moved("windows({}, {}, {}, {})", tuple(size), tuple(stride), tuple(dilation), shape=shape)

    def reduce(
        self, op: str, axes: int | Sequence[int] | None, keepdims: bool = False, more: str = "", dtype: str = ""
    ) -> "Term":
        """No axes stands for all of them, as in PyTorch. `more` is the text of further arguments."""
        listed = [axes] if isinstance(axes, int) else axes or range(self.rank)
        chosen = sorted(self.axis(axis) for axis in listed) if self.rank else []
        shape = [1 if axis in chosen else n for axis, n in enumerate(self.shape) if keepdims or axis not in chosen]
        named = tuple(axis - self.rank for axis in chosen)
        text = "" if len(chosen) == self.rank != 1 else f", axis={named[0] if len(named) == 1 else named}"
        if keepdims:
            text += ", keepdims=True"
        return self.then(f"{op}({{}}{text}{more})", shape=shape, dtype=dtype)

    def spelled(self, axis: int) -> int:
        """An axis from the end, which is how the oracle knows the last one."""
        return self.axis(axis) - max(self.rank, 1)


def window_counts(
    lengths: SymbolicLengths,
    shape: Sequence[Length],
    size: Sequence[Length],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> list[Length]:
    counts = []
    for n, taps, step, gap in zip(shape, size, stride, dilation, strict=True):
        lengths.at_least(n, reach := gap * (taps - 1) + 1)
        counts.append(floor_divide(n - reach, step) + 1)
    return counts


def arange(lengths: SymbolicLengths, stop: Length) -> Term:
    return Term(lengths, "arange({})", (stop,), (stop,), "int64", Indices(below=stop))


def full(lengths: SymbolicLengths, shape: Sequence[Length], value: Any, dtype: str) -> Term:
    is_literal = type(value) in (bool, int, float)
    if is_literal and not DTYPES[dtype].is_inexact:
        value = bool(value) if dtype == "bool" else int(value)
    scalar = Term(lengths, f"astype({{}}, {dtype})", (value,), (), dtype, constant=value if is_literal else None)
    return scalar.broadcast_to(shape)


def concat(parts: Sequence[Term], axis: int) -> Term:
    first, axis = parts[0], parts[0].axis(axis)
    for part in parts[1:]:
        for own, other in zip(first.with_length(axis), part.with_length(axis), strict=True):
            first.lengths.tie(own, other)
    kept = tuple(part for part in parts if not first.lengths.is_same(part.shape[axis], 0)) or (first,)
    if len(kept) == 1:
        return kept[0]
    shape = first.with_length(axis, sum(part.shape[axis] for part in kept))
    return Term(first.lengths, f"concat({{}}, axis={first.spelled(axis)})", (kept,), shape, first.dtype)
