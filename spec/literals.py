"""Numbers as people write them, to and from arrays."""

from contextlib import suppress
from typing import Any

import numpy as np

from .dtypes import Array, DType, dtype_of
from .errors import UsageError


def _number(item: Any) -> Any:
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, int | float | complex):
        return item
    if isinstance(item, list | tuple):
        raise UsageError("the rows of an array must all have one length")
    if isinstance(item, str):
        for kind in (int, float, complex):
            with suppress(ValueError):
                return kind(item.replace(" ", ""))
    raise UsageError(f"{item!r} is not a number")


def _round_once(number: float, dtype: DType) -> float:
    """Casts to the 16-bit floats can pass through float32, and large integers through float64."""
    if isinstance(number, int):
        spare = max(0, abs(number).bit_length() - dtype.precision)
        kept, rest = divmod(number, 1 << spare)
        number = (kept + (2 * rest + (kept & 1) > 1 << spare)) << spare
        return float(number) if abs(number) <= dtype.max else np.inf if number > 0 else -np.inf
    ulp = max(2.0 ** (int(np.frexp(number)[1]) - dtype.precision), dtype.smallest_subnormal)
    return float(np.rint(number / ulp) * ulp)


def to_array(values: Any, dtype: DType) -> Array:
    """Converts nested lists of numbers, rounding each once."""
    return to_widened(values, dtype).astype(dtype.numpy)


def _has_code_for(number: float, dtype: DType) -> bool:
    """For a number that is rounded already. Past the range, a float with an infinity has that."""
    return dtype.has_nan if number != number else dtype.has_infinity or dtype.min <= number <= dtype.max


def to_widened(values: Any, dtype: DType, *, exactly: bool = False) -> Array:
    """Values of `dtype`, with floats held as float64. With `exactly`, what would need rounding is refused."""
    items = np.array(values, dtype=object)
    converted = []
    for number in map(_number, items.flat):
        if dtype.kind == "complex":
            held = complex(_round_once(number.real, dtype), _round_once(number.imag, dtype))
        elif number.imag:
            raise UsageError(f"{dtype} cannot hold {number}")
        elif dtype.kind == "float":
            held = _round_once(number.real, dtype)
            if not _has_code_for(held, dtype):
                raise UsageError(f"{dtype} cannot hold {number}")
            held = held if dtype.has_negative_zero else held + 0.0
        elif dtype.min <= number.real <= dtype.max and number == int(number.real):
            held = int(number.real)
        else:
            raise UsageError(f"{dtype} cannot hold {number}")
        overflows = dtype.is_inexact and any(dtype.max < abs(part) < np.inf for part in (held.real, held.imag))
        if exactly and number == number and (held != number or overflows):
            raise UsageError(f"{dtype} cannot hold {number} exactly")
        converted.append(held)
    with np.errstate(over="ignore"):
        if dtype.kind != "float":
            return np.array(converted, _whole_bytes(dtype)).reshape(items.shape)
        held = np.array(converted, np.float64).reshape(items.shape)
        return np.where(np.abs(held) > dtype.max, np.copysign(np.inf, held), held)


def _whole_bytes(dtype: DType) -> np.dtype[Any]:
    """For an integer that NumPy lacks, the narrowest that it has."""
    return dtype.numpy if dtype.is_in_numpy else np.dtype(np.int8 if dtype.kind == "signed" else np.uint8)


def widen(array: Array) -> Array:
    """Floats as float64, complex numbers as complex128 and 4-bit integers as bytes; other dtypes are unchanged."""
    dtype = dtype_of(array)
    if dtype.is_storage and dtype.is_integer:
        return array.astype(_whole_bytes(dtype))
    if not dtype.is_inexact or dtype.precision == 53:
        return array
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64 if dtype.kind == "float" else np.complex128)


def show_number(number: Any, dtype: DType) -> str:
    """The shortest decimal that reads back as the same value of `dtype`."""
    if dtype.kind == "complex":
        real, imag = (show_number(part, dtype.component) for part in (number.real, number.imag))
        return f"{real}{'' if imag.startswith('-') else '+'}{imag}j"
    if dtype.kind != "float":
        return str(bool(number) if dtype.kind == "bool" else int(number))
    value = float(number)
    if dtype.is_storage:  # With so few bits, the shortest would show 0.25 as 0.2.
        return repr(float(f"{value:.7g}"))
    if np.isfinite(value) and not (value.is_integer() and abs(value) < 1e9):
        shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        with np.errstate(over="ignore"):
            value = next((short for short in shortened if _round_once(short, dtype) == value), value)
    return repr(value)


def show_array(array: Array, limit: int = 12) -> str:
    """One line; past `limit` elements, those that differ from the rest, or both ends of the flattened array."""
    dtype = dtype_of(array)
    if array.ndim == 0:
        return show_number(array[()], dtype)
    if array.size == 0:
        return "[]"
    if array.size <= limit:
        return f"[{', '.join(show_array(array[row, ...], limit) for row in range(len(array)))}]"
    flat = np.ascontiguousarray(array).reshape(-1).view(f"V{array.itemsize}")
    for usual in (0, -1, array.size // 2):
        if (others := np.flatnonzero(flat != flat[usual])).size <= limit // 2:
            places = (", ".join(map(str, np.unravel_index(at, array.shape))) for at in others)
            listed = [f"{show_number(array.flat[at], dtype)} at [{to}]" for at, to in zip(others, places, strict=True)]
            whole = f"all {show_number(array.flat[usual], dtype)}"
            return f"{whole}, but {', '.join(listed)}" if listed else whole
    ends = [show_number(array.flat[index], dtype) for index in (0, 1, 2, -3, -2, -1)]
    return f"[{', '.join(ends[:3])}, ..., {', '.join(ends[3:])}]"
