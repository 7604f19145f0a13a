"""The dtypes under test, and the names that people use for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from .errors import UsageError, unknown

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]


class Specials(Enum):
    """Which of a float's codes are no numbers."""

    IEEE = "the top exponent holds the infinities and the NaNs"
    TOP_NAN = "the last code of each sign is NaN"
    ZERO_NAN = "the code of -0 is NaN"
    NONE = "every code is a number"


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """The facts of a format. They are `ml_dtypes.finfo`'s, written out so that reading a spec need not import it."""

    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "complex"]
    bits: int
    """Of a value. One of fewer than 8 takes the low bits of a byte."""
    precision: int
    """Significand bits, the hidden one included; all the bits of an integer."""
    min_exponent: int = 0
    """Of the smallest normal."""
    max_exponent: int = 0
    specials: Specials = Specials.IEEE
    has_sign: bool = True
    has_zero: bool = True
    """A float without one has no subnormals either."""
    is_storage: bool = False
    """Values are moved and converted in it, and no op computes in it."""
    is_in_numpy: bool = True

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.is_in_numpy:
            return np.dtype(self.name)
        import ml_dtypes  # Takes a second, which every process and every restart would otherwise pay.

        if not hasattr(ml_dtypes, self.name):
            raise UsageError(f"ml_dtypes {ml_dtypes.__version__} has no {self.name}: pip install --upgrade ml_dtypes")
        return np.dtype(getattr(ml_dtypes, self.name))

    @cached_property
    def has_infinity(self) -> bool:
        return self.is_inexact and self.specials is Specials.IEEE

    @cached_property
    def has_nan(self) -> bool:
        return self.is_inexact and self.specials is not Specials.NONE

    @cached_property
    def has_negative_zero(self) -> bool:
        return self.is_inexact and self.has_sign and self.specials is not Specials.ZERO_NAN

    @cached_property
    def is_real(self) -> bool:
        """Whether it is a float that ops compute in, and so can have a gradient."""
        return self.kind == "float" and not self.is_storage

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
        return np.dtype(f"uint{max(self.component.bits, 8)}")

    @cached_property
    def bias(self) -> int:
        return self.has_zero - self.min_exponent

    @cached_property
    def infinity_bits(self) -> int:
        """Of one component, in a format that has an infinity."""
        return (2 * self.max_exponent + 1) << (self.precision - 1)

    @cached_property
    def eps(self) -> float:
        return 2.0 ** (1 - self.precision)

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @cached_property
    def smallest_subnormal(self) -> float:
        return self.smallest_normal * self.eps

    @cached_property
    def max(self) -> float:
        if self.is_inexact:
            # With no fraction bits, the NaN has an exponent to itself.
            loses_last = self.specials is Specials.TOP_NAN and self.precision > 1
            return (2 - self.eps * (1 + loses_last)) * 2.0**self.max_exponent
        return 2 ** (self.precision - (self.kind == "signed")) - 1

    @cached_property
    def min(self) -> float:
        if self.is_inexact:
            return -self.max if self.has_sign else 0.0 if self.has_zero else self.smallest_normal
        return -self.max - 1 if self.kind == "signed" else 0


def _storage_float(
    name: str, bits: int, precision: int, low: int, high: int, specials: Specials, **facts: Any
) -> DType:
    return DType(name, "float", bits, precision, low, high, specials, is_storage=True, is_in_numpy=False, **facts)


DTYPES: dict[str, DType] = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 8, 1),
        *(DType(f"int{n}", "signed", n, n) for n in (8, 16, 32, 64)),
        *(DType(f"uint{n}", "unsigned", n, n) for n in (8, 16, 32, 64)),
        DType("float16", "float", 16, 11, -14, 15),
        DType("bfloat16", "float", 16, 8, -126, 127, is_in_numpy=False),
        DType("float32", "float", 32, 24, -126, 127),
        DType("float64", "float", 64, 53, -1022, 1023),
        DType("complex64", "complex", 64, 24, -126, 127),
        DType("complex128", "complex", 128, 53, -1022, 1023),
        _storage_float("float8_e4m3fn", 8, 4, -6, 8, Specials.TOP_NAN),
        _storage_float("float8_e5m2", 8, 3, -14, 15, Specials.IEEE),
        _storage_float("float8_e4m3fnuz", 8, 4, -7, 7, Specials.ZERO_NAN),
        _storage_float("float8_e5m2fnuz", 8, 3, -15, 15, Specials.ZERO_NAN),
        _storage_float("float8_e4m3b11fnuz", 8, 4, -10, 4, Specials.ZERO_NAN),
        _storage_float("float8_e4m3", 8, 4, -6, 7, Specials.IEEE),
        _storage_float("float8_e3m4", 8, 5, -2, 3, Specials.IEEE),
        _storage_float("float8_e5m3fnu", 8, 4, -14, 16, Specials.TOP_NAN, has_sign=False),
        _storage_float("float8_e8m0fnu", 8, 1, -127, 127, Specials.TOP_NAN, has_sign=False, has_zero=False),
        _storage_float("float6_e2m3fn", 6, 4, 0, 2, Specials.NONE),
        _storage_float("float6_e3m2fn", 6, 3, -2, 4, Specials.NONE),
        _storage_float("float4_e2m1fn", 4, 2, 0, 2, Specials.NONE),
        DType("int4", "signed", 4, 4, is_storage=True, is_in_numpy=False),
        DType("uint4", "unsigned", 4, 4, is_storage=True, is_in_numpy=False),
    )
}
BOOL, INT64 = DTYPES["bool"], DTYPES["int64"]
FLOAT16, FLOAT32, FLOAT64 = DTYPES["float16"], DTYPES["float32"], DTYPES["float64"]
INDEX_DTYPES = (DTYPES["int32"], INT64)

_ARITHMETIC = tuple(d for d in DTYPES.values() if not d.is_storage)
GROUPS: dict[str, tuple[DType, ...]] = {
    "all": _ARITHMETIC,
    "integer": tuple(d for d in _ARITHMETIC if d.is_integer),
    **{kind: tuple(d for d in _ARITHMETIC if d.kind == kind) for kind in ("signed", "unsigned", "float", "complex")},
    "storage": tuple(d for d in DTYPES.values() if d.is_storage),
    "float8": (DTYPES["float8_e4m3fn"], DTYPES["float8_e5m2"]),
}
"""A group never gains a member, which would change what stored specs and declarations mean."""


def short_name(name: str) -> str:
    """`f32` for `float32`, and so on."""
    if name == "float8_e4m3":  # `e4m3` is what everyone calls float8_e4m3fn.
        return "e4m3ieee"
    for word, letters in (
        *((f"float{bits}_", "") for bits in (8, 6, 4)),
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
    **{name.partition("_")[2]: name for name in DTYPES if name.endswith("fn")},
    "e8m0": "float8_e8m0fnu",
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
