"""The dtypes under test, and the names that people use for them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from .errors import UsageError, unknown

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "complex"]
    precision: int
    """Significand bits, the hidden one included; all the bits of an integer."""
    max_exponent: int = 0

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16" or self.is_float8:
            import ml_dtypes  # Takes a second, which every process and every restart would otherwise pay.

            return np.dtype(getattr(ml_dtypes, self.name))
        return np.dtype(self.name)

    @cached_property
    def bits(self) -> int:
        return int(next(iter(re.findall(r"\d+", self.name)), 8))

    @cached_property
    def is_float8(self) -> bool:
        """A storage format, which only conversions take."""
        return self.name.startswith("float8")

    @cached_property
    def is_finite_only(self) -> bool:
        """It has no infinity: its top binade holds numbers, and one NaN."""
        return self.name.endswith("fn")

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @cached_property
    def component(self) -> "DType":
        """The dtype of a complex number's parts; any other dtype is its own."""
        return DTYPES[f"float{self.bits // 2}"] if self.kind == "complex" else self

    @cached_property
    def unsigned(self) -> np.dtype[Any]:
        """The unsigned integer that holds the bits of one component."""
        return np.dtype(f"uint{self.component.bits}")

    @cached_property
    def infinity_bits(self) -> int:
        """Of one component, in a format that has an infinity."""
        return (2 * self.max_exponent + 1) << (self.precision - 1)

    @cached_property
    def eps(self) -> float:
        return 2.0 ** (1 - self.precision)

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent + self.is_finite_only)

    @cached_property
    def smallest_subnormal(self) -> float:
        return self.smallest_normal * self.eps

    @cached_property
    def max(self) -> float:
        if self.is_inexact:
            return (2 - self.eps * (1 + self.is_finite_only)) * 2.0**self.max_exponent
        return 2 ** (self.precision - (self.kind == "signed")) - 1

    @cached_property
    def min(self) -> float:
        if self.is_inexact:
            return -self.max
        return -self.max - 1 if self.kind == "signed" else 0


DTYPES: dict[str, DType] = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 1),
        *(DType(f"int{n}", "signed", n) for n in (8, 16, 32, 64)),
        *(DType(f"uint{n}", "unsigned", n) for n in (8, 16, 32, 64)),
        DType("float16", "float", 11, 15),
        DType("bfloat16", "float", 8, 127),
        DType("float32", "float", 24, 127),
        DType("float64", "float", 53, 1023),
        DType("complex64", "complex", 24, 127),
        DType("complex128", "complex", 53, 1023),
        DType("float8_e4m3fn", "float", 4, 8),
        DType("float8_e5m2", "float", 3, 15),
    )
}
BOOL, INT64 = DTYPES["bool"], DTYPES["int64"]
FLOAT16, FLOAT32, FLOAT64 = DTYPES["float16"], DTYPES["float32"], DTYPES["float64"]
INDEX_DTYPES = (DTYPES["int32"], INT64)

_ARITHMETIC = tuple(d for d in DTYPES.values() if not d.is_float8)
GROUPS: dict[str, tuple[DType, ...]] = {
    "all": _ARITHMETIC,
    "integer": tuple(d for d in _ARITHMETIC if d.is_integer),
    **{kind: tuple(d for d in _ARITHMETIC if d.kind == kind) for kind in ("signed", "unsigned", "float", "complex")},
    "float8": tuple(d for d in DTYPES.values() if d.is_float8),
}


def short_name(name: str) -> str:
    """`f32` for `float32`, and so on."""
    for word, letters in (
        ("float8_", ""),
        ("bfloat", "bf"),
        ("float", "f"),
        ("uint", "u"),
        ("int", "i"),
        ("complex", "c"),
    ):
        if name.startswith(word):
            return letters + name.removeprefix(word).removesuffix("fn")
    return name


_ALIASES = {
    **{short_name(name): name for name in DTYPES},
    **{f"fp{n}": f"float{n}" for n in (16, 32, 64)},
    "e4m3fn": "float8_e4m3fn",
    "half": "float16",
    "single": "float32",
    "double": "float64",
    "bool_": "bool",
    "boolean": "bool",
}


def parse_dtype(name: str) -> DType:
    """Reads `float32`, `Float32`, `fp32`, `f32` and `torch.float32` alike."""
    word = name.strip().lower().rpartition(".")[2]
    if dtype := DTYPES.get(_ALIASES.get(word, word)):
        return dtype
    if word in GROUPS:
        raise UsageError(f"{name!r} is a group of dtypes; choose one of {', '.join(map(str, GROUPS[word]))}")
    raise UsageError(unknown("dtype", name, DTYPES))


def parse_dtypes(names: Iterable[str]) -> tuple[DType, ...]:
    """Dtypes and groups of them, in the standard order."""
    chosen = {d for name in names for d in GROUPS.get(name.strip().lower()) or (parse_dtype(name),)}
    return tuple(dtype for dtype in DTYPES.values() if dtype in chosen)


@cache
def find_dtype(dtype: np.dtype[Any]) -> DType | None:
    return DTYPES.get(dtype.name) if dtype.isnative else None


def dtype_of(array: Array) -> DType:
    if dtype := find_dtype(array.dtype):
        return dtype
    raise UsageError(f"dtype {array.dtype} is not one of: {', '.join(DTYPES)}")
