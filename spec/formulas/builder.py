"""Typed values, and the nodes that make them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dtypes import FLOAT32, FLOAT64, INDEX_DTYPES, INT64, DType
from ..errors import UsageError
from ..literals import to_widened
from ..program import Node

MAX_NODES = 2000


class WrongDtype(UsageError):
    """The formula may well be right in another dtype."""


@dataclass(frozen=True)
class Value:
    """A value at run time. Anything else that a formula names is known when it is read."""

    name: str
    dtype: DType
    form: str = "tensor"
    dims: tuple[str, ...] | None = None
    """Where they are known."""
    index: DType = INT64
    """Of a CSR value's indices."""
    either_float: bool = False
    """A quotient of integers, whose dtype the backend chooses."""
    rebinds: bool = False
    """It may stand for a number, so `+=` makes a new value."""
    declared: DType | None = None
    """The dtype that the formula's author gave it, where `intermediates` would otherwise choose."""
    held_in: DType | None = None
    """For a written operand under `intermediates`: the dtype of its memory, which each read widens afresh."""


def is_literal(item: Any) -> bool:
    return isinstance(item, int | float)


def is_number(item: Any) -> bool:
    return is_literal(item) or (isinstance(item, Value) and item.form == "number")


def what(item: Any) -> str:
    return f"a {item.dtype} {item.form}" if isinstance(item, Value) else repr(item)


def _stored_only(dtype: DType) -> WrongDtype:
    return WrongDtype(
        f"{dtype} is a storage format, which nothing computes in; convert it first, as in x.astype(float32)"
    )


def _promoted(first: DType, second: DType) -> DType:
    """int32 meets int64 in that, since an index may be either and must work beside `arange` in both."""
    if first is not second and (first.is_storage or second.is_storage):
        raise _stored_only(first if first.is_storage else second)
    narrow, wide = sorted((first, second), key=lambda dtype: (dtype.is_inexact, dtype.is_integer, dtype.bits))
    if narrow is not wide and narrow.is_integer and wide.is_integer and (narrow, wide) != INDEX_DTYPES:
        raise WrongDtype(f"{first} and {second} have no common dtype; convert one with astype")
    return FLOAT32 if narrow is not wide and narrow.is_inexact and narrow.bits == wide.bits else wide


class Builder:
    def __init__(self, count: int = 0, differentiates: bool = False) -> None:
        """`count` names are in use already. If it `differentiates`, the nodes are the first half of a backward pass."""
        self.nodes: list[Node] = []
        self.count, self.differentiates = count, differentiates

    def new_name(self, hint: str = "") -> str:
        self.count += 1
        if self.count > MAX_NODES:
            raise UsageError(f"the formula is past the limit of {MAX_NODES:,} nodes")
        return f"%{hint}{self.count}"

    @contextmanager
    def block(self, nodes: list[Node] | None = None) -> Iterator[list[Node]]:
        outer, self.nodes = self.nodes, [] if nodes is None else nodes
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def emit(
        self,
        op: str,
        args: Sequence[Value],
        dtype: DType,
        attrs: Mapping[str, Any] | None = None,
        gives: DType | None = None,
        **traits: Any,
    ) -> Value:
        value = Value(self.new_name(), gives or dtype, **traits)
        self.write(op, args, dtype, attrs or {}, value)
        return value

    def emit_several(
        self, op: str, args: Sequence[Value], dtype: DType, attrs: Mapping[str, Any], gives: Sequence[DType]
    ) -> tuple[Value, ...]:
        """A node whose results are tensors, one of each dtype in `gives`."""
        first, *later = (Value(self.new_name(), each) for each in gives)
        self.write(op, args, dtype, attrs, first)
        self.nodes[-1] = replace(self.nodes[-1], later_results=tuple((x.name, x.dtype.name) for x in later))
        return (first, *later)

    def write(
        self,
        op: str,
        args: Sequence[Value],
        dtype: DType,
        attrs: Mapping[str, Any],
        into: Value,
        in_place: bool = False,
    ) -> None:
        if any(arg.either_float for arg in args):
            raise WrongDtype("a quotient of integers may be float32 or float64, so it can only be returned; use astype")
        if into.held_in and into.held_in is not into.dtype:
            self._write_narrowed(op, args, attrs, replace(into, dtype=into.held_in, held_in=None))
            return
        names, gives = tuple(self._read(arg).name for arg in args), "" if into.dtype is dtype else into.dtype.name
        self.nodes.append(Node(op, names, into.name, dtype.name, tuple(attrs.items()), in_place, gives, into.form))

    def _read(self, x: Value) -> Value:
        return self.convert(replace(x, dtype=x.held_in, held_in=None), x.dtype) if x.held_in else x

    def _write_narrowed(self, op: str, args: Sequence[Value], attrs: Mapping[str, Any], memory: Value) -> None:
        """An in-place op works on a wide copy, so that each element of `memory` is rounded once."""
        if op == "assign":
            wide = args[1]
        else:
            wide = self._read(args[0])
            self.write(op, [wide, *args[1:]], wide.dtype, attrs, wide, in_place=True)
        self.assign(memory, self.convert(wide, memory.dtype))

    def spell(self, spelling: str) -> None:
        self.nodes[-1] = replace(self.nodes[-1], spelling=spelling)

    def moved(self, x: Value, input_ulp: float, below: float) -> Value:
        """A copy that a fused kernel may hold up to `input_ulp` away from `x`."""
        return self._marked_copy(x, input_ulp=input_ulp, moved_below=below)

    def passed(self, x: Value, op: str, operand: str) -> Value:
        """A copy that says which composite's domain holds for it."""
        return self._marked_copy(x, operand_of=(op, operand))

    def either_zero(self, x: Value) -> Value:
        """A copy whose zeros may have either sign."""
        return self._marked_copy(x, any_zero_sign=True)

    def detach(self, x: Value) -> Value:
        """A value through which no gradient flows."""
        return self._marked_copy(x, is_detached=True) if self.differentiates else x

    def _marked_copy(self, x: Value, **marks: Any) -> Value:
        copy = self.emit("astype", [x], x.dtype, {"to": x.dtype.name}, dims=x.dims, declared=x.declared)
        self.nodes[-1] = replace(self.nodes[-1], **marks)
        return copy

    def assign(self, target: Value, x: Value) -> None:
        self.write("assign", [target, x], target.dtype, {}, target, in_place=True)

    def convert(self, item: Any, dtype: DType, form: str = "tensor") -> Value:
        """A tensor or number in `dtype`."""
        if is_literal(item):
            try:
                with np.errstate(all="ignore"):
                    to_widened(item, dtype, exactly=dtype.is_storage)
            except UsageError as error:
                raise WrongDtype(str(error)) from None
            return self.emit("constant", [], dtype, {"value": item}, form=form, dims=())
        if not isinstance(item, Value) or item.form not in ("tensor", "number"):
            raise UsageError(f"expected a tensor or a number, not {what(item)}")
        if item.dtype is dtype:
            return item
        return self.emit("astype", [item], item.dtype, {"to": dtype.name}, dtype, form=form, dims=item.dims)

    def number(self, item: Any) -> Value:
        """As Python holds it."""
        return self.convert(item, _python_dtype(item), "number")

    def whole(self, item: Any) -> Value:
        if not (is_number(item) or isinstance(item, Value)) or _python_dtype(item) is not INT64:
            raise UsageError(f"expected a whole number, not {what(item)}")
        return self.convert(item, INT64, "number")

    def together(self, items: Sequence[Any], numbers: DType | None = None) -> list[Value]:
        """In one dtype: that of the tensors, or else `numbers`, or else Python's own."""
        dtypes = [item.dtype for item in items if isinstance(item, Value) and not is_number(item)]
        has_float = any(is_number(item) and _python_dtype(item) is FLOAT64 for item in items)
        if not dtypes and not numbers:
            # A number operand keeps its narrower dtype, since a plain kernel gets it as an array of that.
            own = (x.dtype for x in items if isinstance(x, Value) and x.dtype.bits < 64)
            dtype = next((each for each in own if each.is_inexact == has_float), FLOAT64 if has_float else INT64)
            return [self.convert(item, dtype, "number") for item in items]
        dtype = dtypes[0] if dtypes else numbers or FLOAT64
        for other in dtypes:
            dtype = _promoted(dtype, other)
        if dtype.is_storage and any(isinstance(item, Value) and item.dtype is not dtype for item in items):
            raise _stored_only(dtype)
        if not dtype.is_inexact and any(isinstance(item, Value) and item.dtype.is_inexact for item in items):
            raise WrongDtype(f"a float does not convert to {dtype} by itself; use astype")
        return [self.convert(item, dtype) for item in items]

    def typed(self, item: Any, form: str) -> Value:
        if not isinstance(item, Value) or item.form != form:
            raise UsageError(f"expected a {form}, not {what(item)}")
        return item


def _python_dtype(item: Any) -> DType:
    return FLOAT64 if isinstance(item, float) or (isinstance(item, Value) and item.dtype.is_inexact) else INT64


def common_dims(values: Sequence[Value]) -> tuple[str, ...] | None:
    """Of an elementwise result, where the operands' are known and need no broadcasting but of scalars."""
    distinct = {value.dims for value in values} - {()}
    return () if not distinct else distinct.pop() if len(distinct) == 1 else None
