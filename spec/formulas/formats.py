"""The functions of a formula that change a value's format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, DType, Specials, parse_dtype
from ..errors import UsageError, unknown
from ..primitives import COMPARISONS
from . import movement
from .builder import Builder, Value, WrongDtype, is_literal, what

_INT8, _UINT8, _E8M0, _FLOAT4 = (DTYPES[name] for name in ("int8", "uint8", "float8_e8m0fnu", "float4_e2m1fn"))
BLOCKS = "blocks"
"""The spelling of a reshape that cuts axes into blocks."""
_ORDERS = ("low_first", "high_first")
"""Which half of a byte holds the first of two elements."""


def _real_dtype(function: str, given: Any) -> DType:
    dtype = parse_dtype(given) if isinstance(given, str) else given
    if not isinstance(dtype, DType) or dtype.kind == "complex":
        raise UsageError(f"{function} takes a real dtype, such as float32 or x.dtype, not {what(dtype)}")
    return dtype


def _op(build: Builder, op: str, *items: Any) -> Value:
    args = build.together(items)
    is_test = op in (*COMPARISONS, "signbit")
    return build.emit(op, args, args[0].dtype, gives=BOOL if is_test else None)


def _where(build: Builder, condition: Value, x: Any, y: Any, numbers: DType | None = None) -> Value:
    args = build.together([x, y], numbers)
    return build.emit("where", [condition, *args], args[0].dtype)


def astype(build: Builder, x: Any, dtype: Any) -> Value:
    dtype = _real_dtype("astype", dtype)
    if isinstance(x, Value) and x.dtype is dtype:
        return build.emit("astype", [x], dtype, {"to": dtype.name}, dims=x.dims, declared=dtype)
    if is_literal(x) and dtype.is_storage and dtype.is_inexact:
        x = build.convert(x, FLOAT64)
    return replace(build.convert(x, dtype), declared=dtype)


def cast(build: Builder, x: Any, dtype: Any, saturate: Any = True) -> Value:
    """`astype`, which says what happens past the range. Without `saturate`, a float8 gives its infinity or NaN."""
    x, to = build.typed(x, "tensor"), _real_dtype("cast", dtype)
    if not isinstance(saturate, bool):
        raise UsageError(f"saturate is True or False, not {what(saturate)}")
    if to is BOOL or x.dtype is BOOL or (to.is_integer and to.bits == 64 and x.dtype.is_inexact):
        raise WrongDtype(f"cast does not convert {x.dtype} to {to}; use clip and astype")
    if x.dtype.is_inexact or to.is_inexact:  # In a float that holds the ends of the range, and rounds nothing.
        x = build.convert(x, FLOAT64 if max(x.dtype.precision, to.precision) > FLOAT32.precision else FLOAT32)
    elif x.dtype.is_storage:
        x = build.convert(x, _INT8)
    y = astype(build, _op(build, "clip", x, max(to.min, x.dtype.min), min(to.max, x.dtype.max)), to)
    if saturate or not to.has_nan:
        return y
    if not to.is_storage:
        return astype(build, x, to)
    # Halfway to the next value, which is a tie. The largest value is even only where a NaN has the odd code after it.
    halfway = to.max + 2.0**to.max_exponent * to.eps / 2
    is_even = to.specials is Specials.TOP_NAN and to.precision > 1
    for test, sign in (("greater", 1), ("less", -1)):
        is_past = _op(build, test if is_even else f"{test}_equal", x, sign * halfway)
        y = _where(build, is_past, sign * math.inf if to.has_infinity else math.nan, y)
    return replace(y, declared=to)


def largest(build: Builder, dtype: Any) -> float:
    return _real_dtype("largest", dtype).max


def epsilon(build: Builder, dtype: Any) -> float:
    found = _real_dtype("epsilon", dtype)
    return found.eps if found.is_inexact else 1


def is_integer(build: Builder, dtype: Any) -> bool:
    return _real_dtype("is_integer", dtype).is_integer


def power_of_two(build: Builder, x: Any, rounding: Any = "nearest") -> Value | float:
    """One from 2^-127 to 2^127, found exactly, which `2 ** floor(log2(x))` does not promise."""
    if rounding not in (known := ("nearest", "floor", "ceil")):
        raise UsageError(unknown("rounding", rounding, known))
    if is_literal(x):
        fraction, exponent = math.frexp(min(max(x, _E8M0.min), _E8M0.max))
        goes_up = {"nearest": fraction >= 0.75, "floor": False, "ceil": fraction > 0.5}[rounding]
        return 2.0 ** (exponent - 1 + goes_up)
    x = build.convert(x, FLOAT64 if build.typed(x, "tensor").dtype is FLOAT64 else FLOAT32)
    x = _op(build, "clip", x, _E8M0.min, _E8M0.max)
    near = build.convert(build.convert(x, _E8M0), x.dtype)
    near = _where(build, _op(build, "less", x, 1.5 * _E8M0.min), _E8M0.min, near)  # There it may go either way.
    if rounding == "nearest":
        return near
    test, factor = ("greater", 0.5) if rounding == "floor" else ("less", 2.0)
    return _where(build, _op(build, test, near, x), _op(build, "multiply", near, factor), near)


def blocks(build: Builder, x: Any, size: Any = None, count: Any = None) -> Value:
    """Each of the last axes becomes two: the blocks, and the elements of one. A size of -1 is the whole axis."""
    if (size is None) == (count is None):
        raise UsageError("blocks takes a size or a count, as in blocks(x, 32) or blocks(x, count=(1, 4))")
    given = count if size is None else size
    x, given, lengths = build.typed(x, "tensor"), given if isinstance(given, tuple) else (given,), []
    for axis, each in enumerate(given, -len(given)):
        length = movement.size(build, x, axis)
        if count is None and each == -1:
            lengths += [1, length]
            continue
        if is_literal(each) and each < 1:
            raise UsageError(f"blocks takes whole numbers from 1, not {each}")
        other = build.emit("floor_divide", [length, build.whole(each)], INT64, form="number", dims=())
        lengths += [other, each] if count is None else [each, other]
    split = movement.reshape(build, x, ..., *lengths, like=(x, len(given)))
    build.spell(BLOCKS)
    return split


def _in_order(order: Any, low_and_high: Sequence[Any]) -> Sequence[Any]:
    if order not in _ORDERS:
        raise UsageError(unknown("order", order, _ORDERS))
    return low_and_high if order == _ORDERS[0] else low_and_high[::-1]


def _four_bits(function: str, dtype: DType) -> DType:
    if dtype.bits != 4:
        raise WrongDtype(f"{function} is for int4, uint4 and float4_e2m1fn, not {dtype}")
    return dtype


def pack(build: Builder, x: Any, order: Any) -> Value:
    """Neighbours along the last axis share a byte. Floats do the sums, since only their intervals stay narrow."""
    x = build.typed(x, "tensor")
    dtype, codes = _four_bits("pack", x.declared or x.dtype), build.convert(x, FLOAT32)
    if dtype is _FLOAT4:  # The codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and 8 is the sign.
        size, sign = _op(build, "abs", codes), _where(build, _op(build, "signbit", codes), 8, 0, FLOAT32)
        size = _op(build, "minimum", _op(build, "multiply", size, 2), _op(build, "add", size, 2))
        codes = _op(build, "add", _op(build, "minimum", size, 7), sign)
    elif dtype.kind == "signed":
        codes = _where(build, _op(build, "less", codes, 0), _op(build, "add", codes, 16), codes)
    pairs = blocks(build, codes, 2)
    low, high = (movement.take(build, pairs, at, -1) for at in _in_order(order, (0, 1)))
    return astype(build, _op(build, "add", low, _op(build, "multiply", high, 16)), _UINT8)


def unpack(build: Builder, x: Any, format: Any, order: Any, dtype: Any = None) -> Value:
    """Two values from each byte, in their format or else in `dtype`."""
    x, held = build.typed(x, "tensor"), _four_bits("unpack", _real_dtype("unpack", format))
    if x.dtype is not _UINT8:
        raise WrongDtype(f"unpack takes uint8, not {x.dtype}")
    halves = _op(build, "remainder", x, 16), _op(build, "floor_divide", x, 16)
    pairs = movement.concat(
        build, tuple(movement.expand_dims(build, each, -1) for each in _in_order(order, halves)), -1
    )
    length = build.emit("multiply", [movement.size(build, x, -1), build.whole(2)], INT64, form="number", dims=())
    values = build.convert(movement.reshape(build, pairs, ..., length, like=(x, 1)), _INT8)
    if held is _FLOAT4:  # Twice the sizes are 0, 1, 2, 3, 4, 6, 8 and 12.
        half = _where(build, _op(build, "less", values, 8), 0.5, -0.5, FLOAT32)
        doubled = _op(build, "remainder", values, 8)
        for bend in (4, 8):
            steeper = _op(build, "subtract", _op(build, "add", doubled, doubled), bend)
            doubled = _op(build, "maximum", doubled, steeper)
        values = _op(build, "multiply", build.convert(doubled, FLOAT32), half)
    elif held.kind == "signed":
        values = _where(build, _op(build, "less", values, 8), values, _op(build, "subtract", values, 16))
    return astype(build, values, held if dtype is None else dtype)


_NAMED = (astype, cast, largest, epsilon, is_integer, power_of_two, blocks, pack, unpack)
FUNCTIONS: dict[str, Callable[..., Any]] = {each.__name__: each for each in _NAMED}
USES: dict[str, tuple[str, ...]] = {
    "cast": ("clip",),
    "power_of_two": ("clip", "multiply"),
    "blocks": ("floor_divide",),
    "pack": ("abs", "signbit", "minimum", "add", "multiply", "floor_divide"),
    "unpack": ("remainder", "floor_divide", "maximum", "add", "subtract", "multiply"),
}
NEED_ROOM = ("blocks", "pack")
"""The functions that refuse some lengths."""
