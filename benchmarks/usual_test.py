"""The usual kernel test, for comparison: normal values in a few ordinary shapes, against NumPy in float64."""

import copy
import inspect
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from corpus import rewriting
from corpus.references import is_float, reference
from corpus.registry import Entry, forget, load
from opconform.backends import Kernel
from opconform.conformance.generation.case import Recipe
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.generation.limits import Lengths, Limits
from opconform.spec.dtypes import DTYPES
from opconform.spec.formulas.operands import BATCH
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.op import OpSpec

SHAPES = ((1000,), (64, 128), (8, 33, 65), (257, 1031))
PRODUCTS = (((64, 64), (64, 64)), ((33, 100), (100, 65)), ((4, 16, 128), (4, 128, 32)), ((257, 512), (512, 129)))
LAYERS = (((2, 4), 64), ((37,), 100), ((8,), 1031))
"""For a formula: its batch, and the length of each named dimension."""
DRAWS = 2
_TORCH = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
_TORCH |= {"complex64": _TORCH["float32"], "complex128": _TORCH["float64"]}
TOLERANCES = {"allclose at 1e-2": lambda _: (1e-2, 1e-2), "assert_close": lambda dtype: _TORCH.get(dtype, (0, 0))}
"""From a float dtype's name to rtol and atol. Integers must be equal."""
_POSITIVE = {"sqrt", "rsqrt", "log", "log2", "log10", "log1p", "igamma", "igammac"}
_OF_MODELS = ("convolutions", "orders")

Case = tuple[list[Any], dict[str, Any]]


def has_usual_test(entry: Entry) -> bool:
    """The shapes above do not suit the ops of whole models, which have twins in the corpus."""
    return entry.op not in {x.op for x in load("correct").values() if x.family in _OF_MODELS or "model_" in x.family}


def _normal(shape: tuple[int, ...], dtype: str, rng: np.random.Generator) -> np.ndarray:
    x, kind = np.asarray(rng.standard_normal(shape)), DTYPES[dtype].kind
    if kind == "complex":
        x = x + 1j * rng.standard_normal(shape)
    elif kind != "float":
        x = x > 0 if kind == "bool" else np.abs(30 * x) if kind == "unsigned" else 30 * x
    return np.asarray(x).astype(dtype)


def _in_domain(spec: OpSpec, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
    """As an author would: no zero divisors, small counts and exponents, and positive arguments for roots."""
    op, (first, *_), last = spec.name, operands, operands[-1]
    if op in _POSITIVE and is_float(first):
        operands = [np.abs(x) for x in operands]
    elif op == "astype" and attrs["dtype"].startswith("uint") and not np.iscomplexobj(first):
        operands[0] = np.abs(first)
    elif op == "clip":
        operands[1:] = np.minimum(*operands[1:]), np.maximum(*operands[1:])
    elif op.endswith("pow"):
        operands = [np.abs(first), last] if is_float(first) else [first, last % 8]
    elif op.endswith("shift"):
        operands[1] = last % (8 * last.itemsize)
    elif spec.domain[DTYPES[first.dtype.name if op != "where" else last.dtype.name]] and last.dtype.kind in "iu":
        operands[-1] = last + (last == 0)
    return [np.asarray(x) for x in operands]


def _single(spec: OpSpec, dtype: str, limits: Limits, rng: np.random.Generator) -> Iterator[Case]:
    def normal(*shapes: tuple[int, ...]) -> list[np.ndarray]:
        return [_normal(shape, dtype, rng) for shape in shapes]

    if spec.shape == "matmul":
        yield from ((normal(*shapes), {}) for shapes in PRODUCTS)
        return

    def admits(shape: tuple[int, ...]) -> bool:
        return limits.takes_rank(len(shape)) and shape == rounded_up(shape)

    def rounded_up(shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(map(Lengths.nearest, limits.of_data(len(shape)), shape))

    for shape in filter(admits, map(rounded_up, SHAPES)):
        if spec.is_elementwise:
            others = [shape]
            if len(spec.inputs) > 1:
                others += [(), shape[-1:]] if spec.shape == "broadcast" else [()]
            for other in filter(admits, others):
                operands = normal(shape, *[other] * (len(spec.inputs) - 1))
                yield [rng.random(shape) < 0.5 if at in spec.fixed_dtypes else x for at, x in enumerate(operands)], {}
        elif spec.index_position is None:
            if spec.shape != "scan":
                yield normal(shape), {"axis": None}
            for axis in range(len(shape)):
                yield normal(shape), {"axis": axis}
        elif spec.shape == "take":
            for axis, length in enumerate(shape):
                yield [*normal(shape), rng.integers(0, length, length // 2)], {"axis": axis}
        else:
            depth = min(2, max(len(shape) - 1, 1)) if spec.shape.endswith("_nd") else 1
            indices = rng.integers(0, shape[:depth], (shape[0], depth))
            x, updates = normal(shape, (shape[0], *shape[depth:]))
            yield [x, indices if spec.shape.endswith("_nd") else indices[:, 0], updates][: len(spec.inputs)], {}


def _formula(spec: OpSpec, dtype: str, rng: np.random.Generator) -> Iterator[Case]:
    generator = CaseGenerator(spec, DTYPES[dtype], Kernel(op=spec.name), "quick", 0)
    named = [name for name in spec.signature.dimensions if name != BATCH]
    most = max(sum(dim != BATCH for dim in operand.dims) for operand in spec.signature.operands)
    for batch, length in LAYERS if named else ((shape, 0) for shape in SHAPES):
        sizes = {BATCH: batch, **dict.fromkeys(named, min(length, {1: length, 2: 257}.get(most, 16)))}
        shapes, attrs = tuple(operand.shape(sizes) for operand in spec.signature.operands), generator.choices[0]
        recipe = Recipe(sizes, shapes, attrs, 1, ("normal",) * len(shapes), count=None)
        yield generator.filler.inputs(recipe, spec.program_in(generator.dtype, attrs), rng), {}


def _attributes(spec: OpSpec, dtype: str, given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every combination of the values that the spec lists, and both of each switch."""
    options = {
        name: [given[name]] if name in given else [False, True] if x.default is False else [x.default, *x.values]
        for name, x in spec.attrs.items()
    }
    for attrs in (dict(zip(options, values, strict=True)) for values in product(*options.values())):
        if spec.result_attribute and DTYPES[dtype].kind == "complex" and "complex" not in attrs["dtype"]:
            continue
        yield attrs


def _kernel_results(entry: Entry, dtype: str, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    spec, limits = builtin_specs()[entry.op], Limits(Kernel(**entry.declared))
    taken = inspect.signature(entry.function).parameters
    fixed = {name: value for name, value in spec.defaults.items() if name not in taken and "attrs" not in taken}
    for given, chosen in _formula(spec, dtype, rng) if spec.formula else _single(spec, dtype, limits, rng):
        for attrs in _attributes(spec, dtype, chosen | fixed | entry.declared.get("attrs", {})):
            operands = copy.deepcopy(given) if spec.formula else _in_domain(spec, copy.deepcopy(given), attrs)
            if entry.op.startswith("csr_") and operands[3:]:
                operands[3] = tuple(operands[3].tolist())
            want = reference(entry.op, dtype, operands, attrs)
            out = {"out": np.empty_like(want)} if "out" in taken else {}
            keywords = {name: value for name, value in attrs.items() if name not in fixed}
            try:
                got = entry.function(*operands, **keywords, **out)
            except NotImplementedError:
                continue
            got = out["out"] if out else operands[0] if spec.in_place else got
            # Either float is right for a quotient of integers.
            yield got, want.astype(got.dtype) if entry.op == "divide" and DTYPES[dtype].is_integer else want


def _compiler_results(entry: Entry, dtype: str, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    """Compiled against eager, on the written programs of the op that shows the fault."""
    spec = builtin_specs()[entry.op]
    assert spec.formula
    for attrs in spec.formula.variants(DTYPES[dtype], spec.defaults):
        program = spec.formula.program(DTYPES[dtype], attrs)
        functions = entry.function(program), rewriting.run(program)
        for given, _ in _formula(spec, dtype, rng):
            python = (
                x.item() if each.scalar else x if each.form == "tensor" else tuple(x.tolist())
                for each, x in zip(program.inputs, given, strict=True)
            )
            copies = (first := list(python)), copy.deepcopy(first)
            got, want = (
                (*run(*xs), *(xs[at] for at in program.written)) for run, xs in zip(functions, copies, strict=True)
            )
            yield got, want


def _is_close(got: Any, want: Any, tolerance: Any) -> bool:
    if isinstance(want, dict):
        return _is_close([*got.values()], [*want.values()], tolerance)
    if isinstance(want, tuple | list):
        return len(got) == len(want) and all(_is_close(*pair, tolerance) for pair in zip(got, want, strict=True))
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if not (is_float(want) or np.iscomplexobj(want)):
        return np.array_equal(got, want)
    wide = float if is_float(want) else complex
    return np.allclose(got.astype(wide), want.astype(wide), *tolerance(want.dtype.name), equal_nan=True)


def failed_tolerances(entry: Entry, seed: int = 0) -> set[str]:
    """The names of those under which the usual test fails the entry, in any of its dtypes."""
    forget()
    rng, failed = np.random.default_rng(seed), set()
    with np.errstate(all="ignore"):
        for dtype, _ in product(entry.dtypes, range(DRAWS)):
            for got, want in (_compiler_results if entry.is_compiler else _kernel_results)(entry, dtype, rng):
                failed |= {name for name, tolerance in TOLERANCES.items() if not _is_close(got, want, tolerance)}
                if len(failed) == len(TOLERANCES):
                    return failed
    return failed
