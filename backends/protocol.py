"""The backend protocol, and the declaration that says what a kernel takes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Protocol, runtime_checkable

from ..spec.dtypes import parse_dtypes
from ..spec.errors import UsageError, unknown
from ..spec.program import MODES, REQUIRES_GRAD, Program, frozen, is_attribute_value
from ..spec.relaxations import OF_GRADIENTS, Relaxations, parse_abs_error, parse_allows, parse_intermediates, parse_ulp
from .instrumentation.libraries import LIBRARIES

MAX_RANK = 8
MAX_MULTIPLE = 1 << 16
MAX_LENGTH = 1 << 20
MAX_SMALLEST = 1 << 18
"""Elements in the smallest array that a declaration admits, since a cell has hundreds of cases."""
OUT_KINDS = ("aliased", "strided")
_RANGE_KEYS = ("min", "max", "multiple_of")
_ARRAYS = ("numpy", *LIBRARIES, "backend")


@dataclass(frozen=True)
class Signature:
    """What a backend knows of an op."""

    inputs: Sequence[str]
    defaults: Mapping[str, Any]
    """Each attribute, with its default."""
    in_place: bool
    is_program: bool = False
    """The op is a formula, so `compile` gets programs of several nodes for it."""
    uses: Sequence[str] = ()
    """The ops with a spec of their own that those programs may hold, and the primitives that a backend must claim."""
    plain_mode: str = "eager"
    """The mode in which a plain function of this name is judged."""
    is_custom: bool = False
    """A user's spec defines the op, or one that it uses, so a built-in op of that name may mean something else."""
    is_reduction: bool = False
    """Like a program, it has something to hold in the mode `low_precision`."""
    implied: Sequence[str] = ()
    """The attributes that follow from the operands, which a plain function is not passed."""
    optional: int = 0
    """How many of the last inputs a kernel may lack."""
    passes_list: bool = False
    """A plain function gets the first few inputs as one list."""
    upstream: int = 0
    """Of a backward pass: how many of the first inputs are upstream gradients. Its programs have those last."""
    has_variants: bool = False
    """Its spec has several formulas, each of which uses only some of `uses`."""

    def is_covered_by(self, op: str, names: Collection[str]) -> bool:
        """Whether a backend that implements the built-in ops `names` can run `op`."""
        return not self.is_custom and all(name in names for name in (self.uses if self.is_program else [op]))


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One implementation of an op in one mode. Generated cases stay inside what it declares."""

    op: str
    name: str = ""
    mode: str = "eager"
    arrays: str = "numpy"
    """The library whose arrays it takes; "backend" is the Library in its backend's attribute `library`."""
    dtypes: Sequence[str] | None = None
    ranks: Sequence[int] | None = None
    contiguous: bool | Sequence[str] = False
    """For every operand, or for those of these names."""
    multiple_of: int | Sequence[int] = 1
    """One number for every axis, or a list for the last axes."""
    max_length: int | None = None
    dims: Mapping[str, Any] = field(default_factory=dict)
    """By the spec's name for a dimension: a list of its lengths, or a mapping with min, max and multiple_of."""
    out: Sequence[str] = ()
    """The kinds of `out` that it takes besides a C-contiguous array of its own."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """Attributes that have one fixed value."""
    without: Sequence[str] = ()
    """The optional operands that it lacks. Each then holds its default, and a plain function is not passed it."""
    allows: Iterable[str] = ()
    ulp: Mapping[str, float] = field(default_factory=dict)
    abs_error: float | None = None
    """How far each float result may be from its accepted set."""
    intermediates: str | None = None
    """For a fused kernel that rounds nothing to 16 bits before its results: "float32". It is then held to that."""
    compilations: int | None = None
    """For a kernel that is compiled anew for each program, shape and layout: how many a standard cell may cause."""
    is_traced: bool = False
    """Its op comes from a reference, which the backend can run too."""

    @property
    def relaxations(self) -> Relaxations:
        return Relaxations(frozenset(self.allows), self.ulp, self.mode, self.abs_error or 0, bool(self.intermediates))


@runtime_checkable
class Backend(Protocol):
    """May also have `settings`, a dict of defaults that `--set` updates, and `versions`, a dict for reports."""

    def kernels(self, ops: Mapping[str, Signature]) -> Iterable[Kernel]:
        """What the backend implements, out of `ops`."""
        ...

    def compile(self, program: Program, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        """A function from the program's inputs to a tuple of its outputs, which is called many times.

        Either step may raise NotImplementedError to decline.
        """
        ...


def _whole_numbers(key: str, value: Any, lowest: int, highest: float) -> tuple[int, ...]:
    numbers = tuple(value) if isinstance(value, Iterable) else (value,)
    if not numbers or not all(type(n) is int and lowest <= n <= highest for n in numbers):
        limits = f"from {lowest} up" if highest == float("inf") else f"from {lowest} to {highest}"
        raise UsageError(f'"{key}" takes whole numbers {limits}, not {value!r}')
    return numbers


def _dimension_limits(name: str, limits: Any) -> dict[str, int] | tuple[int, ...]:
    if not isinstance(limits, Mapping):
        if isinstance(limits, range) and len(limits) > MAX_MULTIPLE:
            raise UsageError(f'"dims" takes at most {MAX_MULTIPLE:,} lengths for {name}; give "min" and "max"')
        return tuple(sorted(set(_whole_numbers(f'dims" for "{name}', limits, 0, MAX_LENGTH))))
    for key, value in limits.items():
        if key not in _RANGE_KEYS:
            raise UsageError(f'"dims" for {name}: {unknown("key", key, _RANGE_KEYS)}')
        _whole_numbers(key, [value], int(key == "multiple_of"), MAX_LENGTH if key != "max" else float("inf"))
    step = limits.get("multiple_of", 1)
    if -(-limits.get("min", 0) // step) * step > limits.get("max", float("inf")):
        raise UsageError(f'"dims" leaves {name} no length: {dict(limits)}')
    return {key: limits[key] for key in _RANGE_KEYS if key in limits}


def _listed(given: Any) -> Collection[Any]:
    """One item may stand for a list of it."""
    return given if isinstance(given, list | tuple | set | frozenset) else [given]


def _out_kinds(given: Any) -> tuple[str, ...]:
    kinds = _listed(given)
    for kind in kinds:
        if kind not in OUT_KINDS:
            raise UsageError(unknown('kind of "out"', kind, OUT_KINDS))
    return tuple(kind for kind in OUT_KINDS if kind in kinds)


def _lacking(given: Any, signature: Signature) -> tuple[str, ...]:
    names = _listed(given)
    optional = signature.inputs[len(signature.inputs) - signature.optional :]
    for name in names:
        if name not in optional:
            raise UsageError(f'"without": {unknown("optional operand", name, optional)}')
    return tuple(name for name in optional if name in names)


def checked(kernel: Kernel, ops: Mapping[str, Signature]) -> Kernel:
    """The declaration in its standard spelling, or a UsageError that names the kernel."""
    try:
        return _checked(kernel, ops)
    except UsageError as error:
        raise UsageError(f"kernel {kernel.name or kernel.op!r}: {error}") from None


def _checked(kernel: Kernel, ops: Mapping[str, Signature]) -> Kernel:
    if not isinstance(kernel.op, str) or kernel.op not in ops:
        raise UsageError(unknown("op", kernel.op, ops))
    if kernel.mode not in MODES:
        raise UsageError(unknown("mode", kernel.mode, MODES))
    if kernel.arrays not in _ARRAYS:
        raise UsageError(unknown("kind of arrays", kernel.arrays, _ARRAYS))
    named = kernel.contiguous
    if not isinstance(named, bool) and not (isinstance(named, list | tuple) and {*named} <= {*ops[kernel.op].inputs}):
        raise UsageError(f'"contiguous" is True, False or a list of operands, not {named!r}')
    if not isinstance(kernel.attrs, Mapping):
        raise UsageError(f'"attrs" maps names to values, like {{"axis": -1}}, not {kernel.attrs!r}')
    if not isinstance(kernel.dims, Mapping) or not all(isinstance(name, str) for name in kernel.dims):
        raise UsageError(f'"dims" maps names to lengths, like {{"depth": [64, 128]}}, not {kernel.dims!r}')
    for name, value in kernel.attrs.items():
        if name not in ops[kernel.op].defaults:
            raise UsageError(unknown("attribute", name, ops[kernel.op].defaults))
        if not is_attribute_value(value):
            raise UsageError(f"the attribute {name} takes a number, text or a tuple of them, not {value!r}")
    changes: dict[str, Any] = {}
    if kernel.dtypes is not None:
        names = (getattr(dtype, "__name__", None) or str(dtype) for dtype in _listed(kernel.dtypes))
        changes["dtypes"] = tuple(dtype.name for dtype in parse_dtypes(names))
    if kernel.without:
        changes["without"] = _lacking(kernel.without, ops[kernel.op])
    allows, attrs = parse_allows(kernel.allows), dict(kernel.attrs)
    if ops[kernel.op].upstream:
        allows = parse_allows((*allows, *OF_GRADIENTS))
        if kernel.without:
            attrs[REQUIRES_GRAD] = [name for name in ops[kernel.op].inputs if name not in changes["without"]]
    if kernel.ranks is not None:
        changes["ranks"] = tuple(sorted(set(_whole_numbers("ranks", kernel.ranks, 0, MAX_RANK))))
    multiples = _whole_numbers("multiple_of", kernel.multiple_of, 1, MAX_MULTIPLE)
    rank = min(changes.get("ranks", [1]))
    if prod((multiples * rank if isinstance(kernel.multiple_of, int) else multiples)[-rank:]) > MAX_SMALLEST:
        raise UsageError(
            f"its smallest array is past the limit of {MAX_SMALLEST:,} elements. One number for "
            f'"multiple_of" holds on every axis; for the last axis alone, write [{multiples[-1]}]'
        )
    if kernel.max_length is not None:
        _whole_numbers("max_length", [kernel.max_length], max(multiples), float("inf"))
    if kernel.compilations is not None:
        _whole_numbers("compilations", [kernel.compilations], 1, float("inf"))
    return replace(
        kernel,
        name=kernel.name or kernel.op,
        multiple_of=kernel.multiple_of if isinstance(kernel.multiple_of, int) else multiples,
        attrs={name: frozen(value) for name, value in attrs.items()},
        dims={name: _dimension_limits(name, limits) for name, limits in kernel.dims.items()},
        contiguous=frozen(kernel.contiguous) or False,
        out=_out_kinds(kernel.out),
        allows=allows,
        ulp=parse_ulp(kernel.ulp, ops),
        abs_error=parse_abs_error(kernel.abs_error),
        intermediates=parse_intermediates(kernel.intermediates, kernel.mode),
        **changes,
    )


def kernel_from_json(fields: Mapping[str, Any]) -> Kernel:
    given = fields.get("attrs", {}).items()
    attrs = {name: float(value["float"]) if isinstance(value, dict) else frozen(value) for name, value in given}
    arguments: dict[str, Any] = {key: frozen(value) for key, value in fields.items()}
    dims = {name: frozen(limits) for name, limits in fields.get("dims", {}).items()}
    return replace(Kernel(**arguments), attrs=attrs, dims=dims)
