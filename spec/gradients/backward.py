"""The op `OP_backward`, derived from the spec of `OP`.

A kernel gets the upstream gradients first. In the signature and the programs they come last, so that everything that
counts operands from the first holds for both ops.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import product
from typing import Any

from ..dtypes import DTYPES, FLOAT32, INT64, DType, Shape
from ..errors import UsageError
from ..expressions import Expression, ordinary_size
from ..formulas.builder import Builder, Value
from ..formulas.formula import Formula, translated
from ..formulas.operands import DeclaredOperand, is_group
from ..growth import without_spans
from ..inference import inferred_shapes
from ..op import OpSpec
from ..primitives import PRIMITIVES
from ..program import REQUIRES_GRAD, RETAIN_GRAPH, Input, Node, Program
from ..schema import Accuracy, Attribute
from ..shapes import SCATTERS
from .reverse import NotDifferentiable, Reverse, without_writes

_SAMPLE_LENGTHS, _SAMPLE_RANKS = (960, 720_720), (0, 1, 2, 3, 6)
"""The lengths divide by most numbers."""
_MOST_ALONE = 6
"""Operands that get a case in which only they need a gradient, and one in which only they do not."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Backward(Formula):
    """Its code is that of the forward pass."""

    forward: OpSpec
    inner: Formula
    builtins: Mapping[str, OpSpec]

    def program(self, dtype: DType, attrs: Mapping[str, Any], index: DType = INT64) -> Program:
        return _program(self, dtype, tuple(attrs.items()), repr(attrs), index)

    def inline(self, build: Builder, items: Sequence[Any], attrs: Mapping[str, Any], outer: DType) -> Any:
        raise UsageError(f"a formula cannot call the gradient of {self.forward.name}")


def backward_of(spec: OpSpec, name: str, builtins: Mapping[str, OpSpec]) -> OpSpec:
    """Raises NotDifferentiable."""
    try:
        return _backward_of(spec, name, builtins)
    except NotDifferentiable as error:
        raise NotDifferentiable(f"{spec.name} has no backward pass: {error}") from None


def _backward_of(spec: OpSpec, name: str, builtins: Mapping[str, OpSpec]) -> OpSpec:
    dtypes, inner = tuple(x for x in spec.dtypes if x.is_real), spec.formula or _as_formula(spec, builtins)
    if not dtypes or spec.in_place or spec.result_attribute or inner.random or "" not in inner.texts:
        raise NotDifferentiable("it is not one function from floats to floats")
    if not (spec.formula or spec.is_builtin):
        raise NotDifferentiable("only a formula can be differentiated, and not a reference")
    if inner.returns_list:
        raise NotDifferentiable("the number of its results varies")
    upstream = _upstream_operands(spec, inner, dtypes)
    operands = (*inner.operands, *upstream)
    own = {each.name: getattr(inner, each.name) for each in fields(Formula)}
    attrs = {REQUIRES_GRAD: Attribute(default=spec.gradients or None, values=_choices(spec.gradients), implied=True)}
    if spec.gradients:
        attrs[RETAIN_GRAPH] = Attribute(default=False, values=[True], implied=True)
    own |= {"operands": operands, "implied": (*inner.implied, *attrs)}
    own |= {"upstream": len(upstream), "only_statistics": True}
    formula = Backward(**own, forward=spec, inner=inner, builtins=builtins)
    floats = [x.name for x in operands if x.dtype == "" or (x.dtype in DTYPES and DTYPES[x.dtype].is_real)]
    ordinary = [Expression(ordinary_size(x), floats) for x in (floats[-len(upstream) :] if spec.gradients else floats)]
    backward = replace(
        spec,
        name=name,
        summary=f"the gradients of {spec.name}",
        inputs=(*spec.inputs, *(x.name for x in upstream)),
        attrs={**spec.attrs, **attrs},
        dtypes=dtypes,
        results={dtype: (dtype,) for dtype in dtypes},
        shape="formula",
        combine=None,
        accuracy=Accuracy(note="Inputs are finite. A kink accepts any subgradient, and a zero may have either sign."),
        special=None,
        turns=None,
        extras={},
        fixed_dtypes={},
        slow_dtypes=(),
        domain={dtype: [*ordinary, *spec.domain[dtype]] for dtype in dtypes},
        read_examples=lambda: dict.fromkeys(dtypes, ()),
        formula=formula,
        forward=spec,
    )
    backward.program_in(dtypes[0], backward.defaults)
    return backward


def _as_formula(spec: OpSpec, builtins: Mapping[str, OpSpec]) -> Formula:
    arguments = ", ".join([*spec.inputs, *(f"{name}={name}" for name in spec.attrs)])
    return Formula(spec.signature.operands, {"": f"{spec.name}({arguments})"}, builtins)


def _choices(names: Sequence[str]) -> list[Any]:
    """A backward pass has other code for an input that needs no gradient."""
    alone = [(name,) for name in names[:_MOST_ALONE]]
    without = [tuple(other for other in names if other != name) for name in names[:_MOST_ALONE]]
    return [each for each in dict.fromkeys([*alone, *without]) if each and each != tuple(names)]


def _upstream_operands(spec: OpSpec, inner: Formula, dtypes: Sequence[DType]) -> list[DeclaredOperand]:
    """One for each float result that the default attributes give."""
    given = [_output_dtypes(inner.program(dtype, spec.defaults)) for dtype in (dtypes[0], dtypes[-1])]
    results = [pair for pair in zip(*given, strict=True) if pair[0].is_real]
    if not results:
        raise NotDifferentiable("none of its results is a float")
    signature, operands = spec.signature, []
    is_alike = spec.is_pointwise(dtypes[0]) and not (signature.scalars or signature.broadcasting)
    for number, (first, last) in enumerate(results):
        name = f"grad_{number + 1}" if results[1:] else "grad"
        if name in (*spec.inputs, *signature.dimensions, *spec.attrs):
            name += "_output"
        dtype = first.name if first is last and (first, last) != (dtypes[0], dtypes[-1]) else ""
        shaped = {} if is_alike else {"dims": (), "is_upstream": True}
        operands.append(DeclaredOperand(name, dtype=dtype, **shaped))
    return operands


def _output_dtypes(program: Program) -> list[DType]:
    """Anything but a tensor counts as an integer."""
    dtypes = program.dtypes
    return [DTYPES[dtypes[name]] if program.forms[name] == "tensor" else INT64 for name in program.outputs]


@lru_cache(maxsize=1024)
def _program(formula: Backward, dtype: DType, attrs: tuple[Any, ...], _spelling: str, index: DType) -> Program:
    """`_spelling` keeps apart the attribute values that compare equal, such as 0, 0.0 and -0.0."""
    spec, inner = formula.forward, formula.inner
    own = {name: value for name, value in attrs if name in spec.attrs}
    forward, asked = translated(inner, dtype, own, index, differentiates=True), dict(attrs).get(REQUIRES_GRAD)
    nodes, results = without_writes(forward.nodes, forward.outputs)
    forward = replace(forward, nodes=tuple(nodes), outputs=tuple(results))
    floats = [x for x in forward.inputs[: forward.listed or None] if DTYPES[x.dtype].is_real and not x.scalar]
    wanted = [x.name for x in floats if x.form == "tensor" and (asked is None or x.name in asked)]
    build = Builder(
        max((int(name[1:]) for name in forward.forms if name[1:].isdecimal() and name[0] == "%"), default=0)
    )
    build.nodes = nodes
    reverse = Reverse(build, forward.inputs, wanted, inner.ops, formula.builtins, list(_samples(formula, forward, own)))
    upstream = [Value(x.name, x.dtype_in(dtype, index, own)) for x in formula.operands[-formula.upstream :]]
    seeds: dict[str, list[Value]] = {}
    for name, g in zip(forward.float_outputs, upstream, strict=False):
        seeds.setdefault(name, []).append(g)
    if asked is None and reverse.active.isdisjoint(seeds):
        raise NotDifferentiable("its results do not vary smoothly with any operand")
    reverse.run(seeds)
    outputs, labels = [], [f"the gradient of {name}" for name in wanted]
    for x in (*map(reverse.gradient, wanted), *(reverse.values[name] for name in results if spec.gradients)):
        is_shared = x.name in outputs or x.name[0] != "%"
        outputs.append(build.emit("carry", [x], x.dtype).name if is_shared else x.name)
    labels += (forward.label(at) for at in range(len(outputs) - len(wanted)))
    first = len(forward.nodes)
    if dtype.bits == 16 and (inner.only_statistics or not inner.intermediates):
        build.nodes[first:] = (_as_site(node, formula.builtins, dtype) for node in build.nodes[first:])
    inputs = (*forward.inputs, *(Input(g.name, g.dtype.name) for g in upstream))
    return replace(
        forward,
        inputs=inputs,
        nodes=_needed(build.nodes, outputs),
        outputs=tuple(outputs),
        formula=f"# The gradients of:\n{forward.formula}",
        attrs=attrs,
        implied=formula.implied,
        returns_list=bool(forward.listed),
        upstream=len(upstream),
        labels=tuple(labels),
    )


def _as_site(node: Node, ops: Mapping[str, OpSpec], narrow: DType) -> Node:
    """Backward kernels round their terms to 16 bits even where the forward pass keeps statistics wide."""
    is_computed = node.op not in PRIMITIVES and ops[node.op].shape not in SCATTERS and not node.result_dtype
    return replace(node, rounds_to=narrow.name) if is_computed and node.dtype == FLOAT32.name else node


def _needed(nodes: Sequence[Node], outputs: Sequence[str]) -> tuple[Node, ...]:
    live, kept = set(outputs), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.results):
            live.update(node.args)
            kept.append(node)
    return tuple(reversed(kept))


def _samples(formula: Backward, forward: Program, attrs: Mapping[str, Any]) -> Iterator[dict[str, Shape]]:
    """The shapes of the values in some calls with long axes. None if the call chooses what broadcasts."""
    spec, signature, ops = formula.forward, formula.forward.signature, formula.ops
    if signature.broadcasting or signature.scalars or signature.shaped_attributes:
        return
    names, usual = signature.dimensions, {name: max(*n, 2) for name, n in spec.lengths.items()}
    tries = [dict.fromkeys(names, n) | usual for n in _SAMPLE_LENGTHS]
    if not spec.is_builtin:  # It may broadcast by a quotient of lengths, as for grouped heads, which is 1 in those.
        tries += [tries[0] | {name: 2 * tries[0][name]} for name in names]
    programs = dict.fromkeys([forward, without_spans(forward)])
    for lengths, rank, program in product(tries, _SAMPLE_RANKS if any(map(is_group, names)) else (0,), programs):
        sizes = {name: (n,) * rank if is_group(name) else n for name, n in lengths.items()}
        with suppress(UsageError, KeyError):
            shapes = [operand.shape({**attrs, **sizes}) for operand in signature.operands]
            yield inferred_shapes(program, ops, shapes)
