"""What a formula takes: operands with a form, a dtype and named dimensions."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..dtypes import DTYPES, INT64, Array, DType, Shape, parse_dtype
from ..errors import UsageError
from ..expressions import Expression
from ..program import CSR_PARTS
from ..schema import Holds, OperandFields

BATCH = "..."
"""Any number of axes, the same ones in every operand that has it."""
INDEX = "index"
"""In place of a dtype: int32 in some cases and int64 in others."""
CELL = "dtype"
"""What an attribute that names an operand's dtype holds for the cell's."""
MAX_FIXED_LENGTH = 1 << 16

Sizes = Mapping[str, Any]
"""A length for each dimension, and a shape for each group."""


def is_group(dim: str) -> bool:
    """Whether it stands for any number of axes. The shape rules have further ones, such as `...slice`."""
    return dim.startswith(BATCH)


@dataclass(frozen=True)
class DeclaredOperand:
    name: str
    form: str = "tensor"
    dims: tuple[str, ...] = (BATCH,)
    dtype: str = ""
    """Empty for the cell's. It may be an attribute, which names a dtype or has the value CELL."""
    below: tuple[str, ...] = ()
    """Its values are whole numbers from 0 to under this; with several bounds, one for each item of the last axis."""
    part_of: "DeclaredOperand | None" = None
    """The CSR operand that this is a component of."""
    least: int = 0
    sentinel: int | str | None = None
    """A value that it may hold besides those from `least` to under `below`, or the attribute that has one."""
    holds: Holds | None = None
    default: float | None = None
    """What each element is, if the operand is left out."""
    is_parameter: bool = False
    """It is always in C order, in memory of its own."""
    is_upstream: bool = False
    """It is the gradient of a result, and has that one's shape, which no `dims` can say."""

    @property
    def has_chosen_dtype(self) -> bool:
        return self.dtype not in ("", INDEX, *DTYPES)

    def dtype_in(self, cell: DType, index: DType, attrs: Sizes) -> DType:
        name = attrs[self.dtype] if self.has_chosen_dtype else self.dtype
        return index if name == INDEX else cell if name in ("", CELL) else DTYPES.get(name) or parse_dtype(str(name))

    def sentinel_in(self, attrs: Sizes) -> int | None:
        return attrs[self.sentinel] if isinstance(self.sentinel, str) else self.sentinel

    def shape(self, sizes: Sizes) -> Shape:
        return _lengths(self.dims, sizes)

    def lengths_below(self, sizes: Sizes) -> Shape:
        return _lengths(self.below, sizes)

    def bounds(self, sizes: Sizes) -> Array:
        """What `below` comes to, in a shape that broadcasts against the operand."""
        values = np.array(self.lengths_below(sizes), np.int64)
        return values if values.size > 1 else values.reshape(())

    @cached_property
    def is_data(self) -> bool:
        """What a kernel's declaration of ranks and lengths is about."""
        return self.form == "tensor" and bool(self.dims) and not self.below and not self.part_of

    def axes(self) -> Iterator[tuple[str, int | None]]:
        """Each dimension with its axis, which counts from the end after a group, and is None between two."""
        for at, dim in enumerate(self.dims):
            before, after = any(map(is_group, self.dims[:at])), any(map(is_group, self.dims[at:]))
            if is_group(dim):
                continue
            if not before:
                yield dim, at
            else:
                yield dim, None if after else at - len(self.dims)

    @property
    def entries(self) -> str:
        """The dimension that counts a CSR operand's entries."""
        return f"{self.name}_entries"

    def components(self) -> Sequence["DeclaredOperand"]:
        """What a kernel is passed for it."""
        if self.form != "csr":
            return [self]
        indptr, indices, values, shape = (f"{self.name}_{part}" for part in CSR_PARTS)
        parts = (
            DeclaredOperand(indptr, dims=(f"{self.dims[0]} + 1",), dtype=INDEX),
            DeclaredOperand(indices, dims=(self.entries,), dtype=INDEX),
            DeclaredOperand(values, dims=(self.entries,), dtype=self.dtype),
            DeclaredOperand(shape, "tuple", ("2",), "int64"),
        )
        return [replace(part, part_of=self) for part in parts]

    def __str__(self) -> str:
        shape = "" if self.form in ("number", "tuple", "string") else f"[{', '.join(self.dims)}]"
        shape = "in the shape of the result" if self.is_upstream else shape
        words = [self.dtype, "" if self.form == "tensor" else self.form, shape]
        if self.least:
            words.append(f"from {self.least}")
        if self.below:
            words.append(f"below {', '.join(self.below)}")
        if self.sentinel is not None:
            words.append(f"or {self.sentinel}")
        if self.holds:
            words.append(f"({self.holds})")
        if self.default is not None:
            words.append(f"= {self.default}")
        return " ".join(filter(None, [f"{self.name}:", *words]))


@cache
def names_in(dim: str) -> list[str]:
    return re.findall(r"\b[^\W\d]\w*", dim)


@cache
def as_expression(dim: str) -> Expression:
    return Expression(dim, names_in(dim))


def length(dim: str, sizes: Sizes) -> int:
    if dim in sizes or dim.isdecimal():
        return int(sizes.get(dim, dim))
    return int(as_expression(dim)(INT64, sizes))


def _lengths(dims: Sequence[str], sizes: Sizes) -> Shape:
    return tuple(n for dim in dims for n in (sizes[dim] if is_group(dim) else [length(dim, sizes)]))


def solving_order(
    operands: Sequence[DeclaredOperand], known: Iterable[str] = ()
) -> list[tuple[str, int, str, int | None]]:
    """How to read each dimension off the operands: (name, operand's position, the dimension as written, axis).

    Each is the only new name in its axis, and appears there once. So `[t, h * g, d]` gives `g` once `h` is known.
    """
    axes = [(at, dim, axis) for at, operand in enumerate(operands) for dim, axis in operand.axes()]
    axes.sort(key=lambda each: len(names_in(each[1])))
    solved, order = set(known), []
    for at, dim, axis in axes * len(axes):
        if len(new := [name for name in names_in(dim) if name not in solved]) == 1:
            solved.add(new[0])
            order.append((new[0], at, dim, axis))
    return order


def _dimension(written: int | str, limit: int = MAX_FIXED_LENGTH) -> str:
    dim = str(written).strip().replace("\u2026", BATCH)
    if not re.fullmatch(r"\.\.\.(?:[A-Za-z]\w*)?", dim):
        if not re.fullmatch(r"[\w\s+*()-]+", dim) or "**" in dim:
            raise UsageError(f"a dimension is a name, a whole number, or a sum or product of those, not {written!r}")
        if not 0 <= length(dim, dict.fromkeys(names_in(dim), 8)) <= limit:
            advice = "name a long dimension, and give its real size with --shape"
            raise UsageError(f"the dimension {dim} is negative or past the limit of {limit:,}; {advice}")
    return dim


def declared(
    name: str, written: Sequence[int | str] | str | OperandFields, attributes: Container[str] = ()
) -> DeclaredOperand:
    if not isinstance(written, OperandFields):
        written = OperandFields(form=written) if isinstance(written, str) else OperandFields(shape=list(written))  # type: ignore[arg-type]
    form, below = written.form, written.below
    usual = {"tensor": (BATCH,), "number": (), "csr": (f"{name}_rows", f"{name}_columns")}.get(
        form, (f"{name}_length",)
    )
    dims = usual if written.shape is None else tuple(map(_dimension, written.shape))
    if dims.count(BATCH) > 1 or len(dims) > 8:
        raise UsageError("a shape has at most 8 items, and at most one '...'")
    if form != "tensor" and (len(dims) != len(usual) or any(map(is_group, dims))):
        raise UsageError(f"a {form} has {len(usual)} dimension(s)")
    bounds = tuple(
        _dimension(each, 2**31 - 1) for each in (below if isinstance(below, list) else [below]) if each is not None
    )
    dtype = "uint32" if form == "string" else written.dtype or (INDEX if bounds else "")
    if dtype not in ("", INDEX) and dtype not in attributes:
        dtype = parse_dtype(dtype).name
    if dtype in DTYPES and bounds and not DTYPES[dtype].is_integer:
        raise UsageError("'below' needs an integer dtype")
    if dtype in DTYPES and DTYPES[dtype].kind == "complex":
        raise UsageError("a formula cannot take complex numbers")
    if any(map(is_group, bounds)) or (len(bounds) > 1 and dims[-1:] != (str(len(bounds)),)):
        raise UsageError(f"'below' is one dimension, or one for each item of a last axis of length {len(bounds)}")
    operand = DeclaredOperand(
        name,
        form,
        dims,
        dtype,
        below=bounds,
        least=written.least,
        sentinel=written.sentinel,
        holds=written.holds,
        default=written.default,
        is_parameter=written.parameter,
    )
    _check_values(operand, attributes)
    return operand


def _check_values(x: DeclaredOperand, attributes: Container[str]) -> None:
    if (x.least or x.sentinel is not None or x.holds not in (None, "ascending")) and len(x.below) != 1:
        raise UsageError("'least', 'sentinel' and indices that are offsets, distinct or a permutation need one 'below'")
    if isinstance(x.sentinel, str) and x.sentinel not in attributes:
        raise UsageError(f"'sentinel' is a whole number or an attribute, not {x.sentinel!r}")
    if x.holds and (x.form != "tensor" or not x.dims or len(x.below) > 1):
        raise UsageError("'holds' is about the last axis of a tensor")
    if x.holds == "permutation" and x.below != x.dims[-1:]:
        raise UsageError(f"a permutation is 'below' the length of its last axis, {x.dims[-1]}")
    if x.holds not in (None, "distinct") and x.sentinel is not None:
        raise UsageError(f"an operand that holds {x.holds} takes no 'sentinel'")
    if x.holds in ("offsets", "permutation") and x.least:
        raise UsageError(f"an operand that holds {x.holds} starts at 0, so it takes no 'least'")
    if x.default is not None and (x.form != "tensor" or x.below):
        raise UsageError("only a tensor of data can have a 'default'")
