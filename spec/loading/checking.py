"""Turns a schema-valid spec file into an OpSpec, with a line number for whatever does not add up."""

import keyword
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np

from ..dtypes import BOOL, DTYPES, INT64, DType, parse_dtype, parse_dtypes
from ..errors import SpecError, UsageError, unknown
from ..expressions import Expression
from ..formulas.operands import names_in
from ..literals import to_array, to_widened
from ..op import Edge, FileReference, OpSpec, WorkedExample
from ..program import frozen, is_attribute_value
from ..schema import Accuracy, Example, OperandFields, OpFile, SignatureFields
from ..shapes import GATHERS, SCATTERS, check_attribute, index_problem, result_shape
from ..signature import OpSignature, preset
from .yaml_reader import Document

MAX_EDGE_COMBINATIONS = 4096
_FORMS: dict[str, tuple[str, int, tuple[str | None, ...]]] = {
    "reduce": ("a reduction", 1, (None, "plus", "times", "larger", "smaller", "mean", "variance")),
    "search": ("a search", 1, ("larger", "smaller")),
    "scan": ("a scan", 1, ("plus", "times")),
    "matmul": ("a matrix product", 2, ("plus",)),
    **dict.fromkeys(GATHERS, ("a gather", 2, (None,))),
    **dict.fromkeys(SCATTERS, ("a scatter", 3, (None, "plus", "minus", "times", "over", "larger", "smaller", "last"))),
}
"""By shape rule: what such an op is called, its number of operands, and how it may combine terms."""
_ELEMENTWISE = ("broadcast", "same_or_scalar")
_OPERANDS = {1: "one operand", 2: "two operands", 3: "three operands: ref, indices, updates"}


def check_spec(document: Document, fields: OpFile, reference: str | FileReference) -> OpSpec:
    return Checker(document, fields).spec(reference)


class Checker:
    def __init__(self, document: Document, fields: OpFile) -> None:
        self.document = document
        self.fields = fields
        for name in ("signature", "dtypes", "accuracy"):
            self.require(getattr(fields, name) is not None, name, f"missing required field {name!r}")
        self.signature = fields.signature or SignatureFields(inputs=[])
        self.shape = fields.shape or "broadcast"
        self.fixed = {} if fields.formula is not None else self.fixed_dtypes()
        other = {*self.fixed, *([1] if self.shape in (*SCATTERS, *GATHERS) else [])}
        self.data = [name for at, name in enumerate(self.signature.inputs) if at not in other]
        self.dtypes = self.parse_dtypes(fields.dtypes or [], "dtypes")

    def op_signature(self) -> OpSignature:
        return preset(self.shape, self.signature.inputs, list(self.signature.attrs), self.fixed)  # type: ignore[arg-type]

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        try:
            yield
        except SpecError:
            raise
        except UsageError as error:
            raise self.document.error(location, str(error)) from None

    def require(self, holds: object, field: str, cause: str) -> None:
        if not holds:
            raise self.document.error((field,), cause)

    def parse_dtypes(self, names: list[str], *location: str | int) -> tuple[DType, ...]:
        for index, name in enumerate(names):
            with self.at(*location, index):
                parse_dtypes([name])
        return parse_dtypes(names)

    def fixed_dtypes(self) -> dict[int, DType]:
        inputs, operands = self.signature.inputs, self.fields.operands or {}
        is_mask = all(name in inputs and x == OperandFields(dtype="bool") for name, x in operands.items())
        fits = self.shape == "broadcast" and not self.fields.reference and len(operands) < len(inputs)
        self.require(not operands or (is_mask and fits), "operands", "'operands' goes with 'formula'")
        return {at: BOOL for at, name in enumerate(inputs) if name in operands}

    def by_dtype(self, field: str) -> Iterator[tuple[str, list[DType], Any]]:
        for group, value in (getattr(self.fields, field) or {}).items():
            yield group, [d for d in self.parse_dtypes([group], field, group) if d in self.dtypes], value

    def spec(self, reference: str | FileReference) -> OpSpec:
        fields = self.fields
        self.check_signature()
        self.check_drawn_attributes()
        domain, size_domain = self.domain()
        accuracy = self.accuracy()
        floats = [dtype for dtype in self.dtypes if dtype.kind == "float"]
        with self.at("accuracy", "special"):
            special = self.expression(accuracy.special, self.data, floats[:1]) if accuracy.special else None
        with self.at("accuracy", "extra"):
            names = [*self.data, "unit", "size"] if self.shape in _ELEMENTWISE else ["unit", "size"]
            extras = {when: Expression(text, names) for when, text in accuracy.extra.items()}
            for extra, dtype in product(extras.values(), floats[:1]):
                extra(dtype, dict.fromkeys(extra.operands, np.ones(1)))
        slow = fields.slow_reference or []
        spec = OpSpec(
            name=fields.op,
            summary=fields.summary or "",
            family=fields.family or "custom",
            file=self.document.file,
            line=self.document.lines[()],
            inputs=tuple(self.signature.inputs),
            attrs=self.signature.attrs,
            dtypes=self.dtypes,
            results=self.results(),
            shape=self.shape,  # type: ignore[arg-type]
            in_place=fields.mutates is not None,
            combine=fields.combine,
            reference=reference,
            slow_dtypes=self.dtypes if slow is True else self.parse_dtypes(slow, "slow_reference"),
            accuracy=accuracy,
            special=special,
            turns=() if fields.monotonic is True else None if not fields.monotonic else tuple(fields.monotonic),
            domain=domain,
            size_domain=size_domain,
            edges=self.edges(),
            read_examples=lambda: self.examples(spec),
            effort=fields.effort or 1,
            is_builtin=self.document.is_builtin,
            extras=extras,
            fixed_dtypes=self.fixed,
            result_attribute=fields.result if isinstance(fields.result, str) else "",
        )
        if not self.document.is_builtin:  # The tests read the built-in ones.
            self.examples(spec)
        return spec

    def check_signature(self) -> None:
        fields, inputs, attrs = self.fields, self.signature.inputs, self.signature.attrs
        names = [*inputs, *attrs]
        if self.shape != "formula":
            self.require(1 <= len(inputs) <= 4, "signature", "an op takes from 1 to 4 inputs")
            is_own = any(x.takes or x.after or x.implied for x in attrs.values())
            is_plain = not (is_own or self.signature.passes_list or self.signature.returns_list)
            self.require(is_plain, "signature", "'takes', 'after', 'implied' and lists go with 'formula'")
            for name in ("random", "effort", "lengths", "common"):
                self.require(getattr(fields, name) is None, name, f"{name!r} goes with 'formula'")
        self.require(len(set(names)) == len(names), "signature", "operands and attributes need distinct names")
        for name in names:
            self.require(name != "out" and not keyword.iskeyword(name), "signature", f"{name!r} is reserved")
        for name, attribute in attrs.items():
            for value in (attribute.default, *attribute.values):
                plain = is_attribute_value(value)
                self.require(plain, "signature", f"{name} takes numbers, text, booleans, or lists or pairs of them")
                with self.at("signature"):
                    check_attribute(self.shape, name, value)
                    if name == fields.result:
                        parse_dtype(str(value))
        self.require(fields.mutates in (None, inputs[0]), "mutates", f"only {inputs[0]!r} can be written")
        converts = isinstance(fields.result, str)
        self.require(not converts or fields.result in attrs, "result", f"{fields.result!r} is not an attribute")
        self.require(not (converts and fields.reference), "result", "only a conversion's result is an attribute")
        is_stored = any(dtype.is_storage for dtype in self.dtypes)
        self.require(
            converts or self.shape == "formula" or not is_stored,
            "dtypes",
            "only a conversion or a formula takes float8 or another storage format",
        )
        if self.shape in _FORMS:
            noun, count, combines = _FORMS[self.shape]
            self.require(len(inputs) == count, "signature", f"{noun} has {_OPERANDS[count]}")
            self.require(not fields.mutates or self.shape in SCATTERS, "mutates", f"{noun} cannot work in place")
            words = " or ".join(repr(each) for each in combines if each) or "nothing"
            self.require(fields.combine in combines, "combine", f"{noun} combines with {words}")
            own = not fields.reference or self.shape in ("reduce", *SCATTERS)
            self.require(own, "reference", f"{noun} takes no 'reference'; write it as a formula")
        else:
            self.require(not fields.combine, "combine", "only reductions and scatters combine terms")
            fixed = not fields.mutates or self.shape == "same_or_scalar" or len(inputs) == 1
            self.require(fixed, "mutates", "an in-place elementwise op needs 'shape: same_or_scalar'")
        if fields.combine not in (None, "last"):
            kinds = {"bool"} if fields.combine in ("plus", "minus") else {"bool", "complex"}
            if fields.combine in ("mean", "variance"):
                kinds |= {"signed", "unsigned"}
            if self.shape in ("scan", "matmul"):
                kinds.add("complex")
            unfit = [dtype.name for dtype in self.dtypes if dtype.kind in kinds]
            self.require(not unfit, "dtypes", f"'{fields.combine}' cannot combine {', '.join(unfit)}")

    def check_drawn_attributes(self) -> None:
        signature = self.op_signature()
        operands = [operand.name for operand in signature.operands]
        in_shapes = {name for x in signature.operands for dim in (*x.dims, *x.below) for name in names_in(dim)}
        for name, attribute in self.signature.attrs.items():
            with self.at("signature", "attrs", name):
                if (owner := attribute.axis_of or attribute.of) and owner not in operands:
                    raise UsageError(unknown("operand", owner, operands))
                if bool(attribute.takes) != bool(attribute.of):
                    raise UsageError("'takes' and 'of' go together")
                kinds = attribute.values, attribute.range, attribute.axis_of, attribute.takes, attribute.after
                if sum(map(bool, kinds)) > 1:
                    raise UsageError(f"{name} takes one of 'values', 'range', 'axis_of', 'takes' and 'after'")
                if attribute.after and attribute.after != signature.operands[0].dims[0]:
                    raise UsageError("'after' names the group of axes that the first operand starts with")
                ends = [Expression(str(end), signature.dimensions) for end in attribute.range or ()]
                is_constant = not any(end.operands for end in ends)
                if name in in_shapes and not is_constant:
                    raise UsageError(f"{name} is a length in a shape, so its range cannot name a dimension")
                if ends and is_constant and not -(2**31) <= ends[0](INT64, {}) <= ends[1](INT64, {}) <= 2**31:
                    raise UsageError(f"the range of {name} must ascend, and stay within 2^31")
                if ends and is_constant and attribute.default not in range(ends[0](INT64, {}), ends[1](INT64, {}) + 1):
                    raise UsageError(f"the default of {name} must be a whole number in its range")

    def accuracy(self) -> Accuracy:
        given, combine = self.fields.accuracy, self.fields.combine
        accuracy = given if isinstance(given, Accuracy) else Accuracy(kind=given or "exact")
        kind = accuracy.kind
        self.require(kind != "derived", "accuracy", "give the 'kind'; only a formula's accuracy is derived")
        for key in ("intermediates", "statistics", "moved_below", "any_zero_sign"):
            self.require(not getattr(accuracy, key), "accuracy", f"{key!r} goes with 'formula'")
        limited = kind in ("ulp", "conditioned")
        self.require(accuracy.ulp or not limited, "accuracy", f"give the limit: {{kind: {kind}, ulp: N}}")
        self.require(limited or not accuracy.ulp, "accuracy", f"the kind {kind} takes no 'ulp'")
        self.require(limited or not accuracy.extra, "accuracy", "'extra' goes with a limit in 'ulp'")
        moves = kind == "conditioned"
        self.require(bool(accuracy.input_ulp) == moves, "accuracy", "'input_ulp' goes with the kind conditioned")
        elementwise = self.shape in _ELEMENTWISE
        by_norm = accuracy.norm_ulp and self.fields.reference
        self.require(elementwise or not by_norm, "accuracy", "only an elementwise op's reference is judged by norm")
        self.require(elementwise or not moves, "accuracy", "only an elementwise op can be conditioned")
        if combine:
            needed = "exact" if combine in ("larger", "smaller", "last") else "any_order"
            self.require(kind == needed, "accuracy", f"'combine: {combine}' goes with the kind {needed}")
        else:
            self.require(kind != "any_order", "accuracy", "any_order needs 'combine', and no 'reference'")
        if accuracy.accumulator:
            with self.at("accuracy", "accumulator"):
                is_float = parse_dtype(accuracy.accumulator).kind == "float"
            self.require(is_float, "accuracy", "the accumulator must be a float dtype")
        return accuracy

    def results(self) -> dict[DType, tuple[DType, ...]]:
        results: dict[DType, tuple[DType, ...]] = {
            dtype: (INT64 if self.shape == "search" else dtype,) for dtype in self.dtypes
        }
        if isinstance(self.fields.result, str):
            return results
        for group, dtypes, names in self.by_dtype("result"):
            results |= dict.fromkeys(dtypes, self.parse_dtypes(names, "result", group))
            keeps = self.fields.mutates or (self.fields.combine and self.shape != "search")
            self.require(not (keeps and dtypes), "result", "an op that mutates or combines keeps its dtype")
            is_position = self.shape != "search" or all(results[dtype] == (INT64,) for dtype in dtypes)
            self.require(is_position, "result", "a search gives int64")
            is_copy = self.shape not in GATHERS or all(results[dtype] == (dtype,) for dtype in dtypes)
            self.require(is_copy, "result", "a gather keeps its dtype")
        return results

    def expression(self, text: object, names: list[str], dtypes: list[DType], draws: bool = False) -> Expression:
        expression = Expression(str(text), names, draws=draws)
        for dtype in dtypes:
            ones = np.ones(1, complex if dtype.kind == "complex" else float if dtype.is_inexact else int)
            defaults = {name: frozen(each.default) for name, each in self.signature.attrs.items()}
            others = {name: x for name, x in defaults.items() if not isinstance(x, int | float)}
            value = expression(dtype, dict.fromkeys(names, ones) | others, lambda: 0.5)
            if not draws and not (expression.operands and np.asarray(value).dtype == bool):
                raise UsageError(f"{text!r} must be a condition on an operand, such as '{names[0]} > 0'")
        return expression

    def size_condition(self, text: str) -> Expression | None:
        """None unless it is on dimensions or attributes. An operand's name hides a shape rule's dimension."""
        names = [name for name in (*self.op_signature().dimensions, *self.signature.attrs) if name not in self.data]
        condition = Expression(text, [*self.data, *names])
        if set(condition.operands).isdisjoint(names):
            return None
        if not set(condition.operands).isdisjoint(self.data):
            raise UsageError(f"{text!r} must be on the values of operands, or on dimensions, and not on both")
        return self.expression(text, names, [INT64])

    def domain(self) -> tuple[dict[DType, list[Expression]], dict[DType, list[Expression]]]:
        """The conditions on values, and those on sizes."""
        domain: dict[DType, list[Expression]] = {dtype: [] for dtype in self.dtypes}
        size_domain: dict[DType, list[Expression]] = {dtype: [] for dtype in self.dtypes}
        for group, dtypes, texts in self.by_dtype("domain"):
            for index, text in enumerate([texts] if isinstance(texts, str) else texts):
                with self.at("domain", group, index):
                    on_sizes = self.size_condition(text)
                    condition = on_sizes or self.expression(text, self.data, dtypes)
                for dtype in dtypes:
                    (size_domain if on_sizes else domain)[dtype].append(condition)
        for name, attribute in self.signature.attrs.items():
            ends = attribute.range
            if ends and (within := self.size_condition(f"{ends[0]} <= {name} and {name} <= {ends[1]}")):
                for dtype in self.dtypes:
                    size_domain[dtype].append(within)
        if self.shape == "matmul":  # Its operands' elements do not pair up.
            named = {name for conditions in domain.values() for each in conditions for name in each.operands}
            self.require(
                len(named) < 2, "domain", "a matrix product's domain names one operand; for both, write a formula"
            )
        return domain, size_domain

    def edges(self) -> dict[DType, list[Edge]]:
        edges: dict[DType, list[Edge]] = {dtype: [] for dtype in self.dtypes}
        for group, dtypes, entries in self.by_dtype("edges"):
            for index, entry in enumerate(entries):
                with self.at("edges", group, index):
                    edge = self.edge(entry, dtypes)
                for dtype in dtypes:
                    edges[dtype].append(edge)
        return edges

    def edge(self, entry: Mapping[str, Any], dtypes: list[DType]) -> Edge:
        listed = {name: texts if isinstance(texts, list) else [texts] for name, texts in entry.items()}
        if prod(map(len, listed.values())) > MAX_EDGE_COMBINATIONS:
            raise UsageError(f"an edge is limited to {MAX_EDGE_COMBINATIONS:,} combinations of values")
        for name in listed:
            if name not in self.data:
                raise UsageError(unknown("operand", name, self.data))
        return {
            name: [self.expression(text, self.data, dtypes, draws=True) for text in texts]
            for name, texts in listed.items()
        }

    def examples(self, spec: OpSpec) -> dict[DType, list[WorkedExample]]:
        examples: dict[DType, list[WorkedExample]] = {dtype: [] for dtype in self.dtypes}
        for index, example in enumerate(self.fields.examples):
            named = self.parse_dtypes(example.dtypes, "examples", index, "dtypes")
            line = self.document.lines.get(("examples", index), spec.line)
            with self.at("examples", index):
                if len(example.inputs) != len(spec.inputs):
                    raise UsageError(f"{len(example.inputs)} inputs, but {spec.name} takes {list(spec.inputs)}")
                for dtype, worked in self.example(spec, example, named, line).items():
                    examples[dtype].append(worked)
        return examples

    def example(
        self, spec: OpSpec, example: Example, named: tuple[DType, ...], line: int
    ) -> dict[DType, WorkedExample]:
        if foreign := [dtype.name for dtype in named if dtype not in self.dtypes]:
            raise UsageError(f"{spec.name} does not take {', '.join(foreign)}")
        attrs = spec.with_defaults(example.attrs)
        *shapes, shape = (to_array(v, DTYPES["complex128"]).shape for v in chain(example.inputs, [example.expect]))
        if shape != (needed := result_shape(spec.shape, shapes, attrs)):
            raise UsageError(f"'expect' has shape {shape}, but these inputs give {needed}")
        if spec.index_position and index_problem(spec.shape, shapes[0], to_array(example.inputs[1], INT64), attrs):
            raise UsageError("an index is out of range")
        worked = {}
        for dtype in named or self.dtypes:
            dtypes = [*spec.operand_dtypes(dtype), spec.results_for(dtype, attrs)[-1]]
            try:
                written = zip([*example.inputs, example.expect], dtypes, strict=True)
                widened = tuple((to_widened(values, each, exactly=not named), each) for values, each in written)
                inputs = [values for values, _ in widened[:-1]]
                if spec.undefined(dtype, inputs, attrs) or spec.outside_domain(dtype, inputs).any():
                    raise UsageError(f"these inputs are outside the domain in {dtype}")
            except UsageError:
                if named:
                    raise
            else:
                worked[dtype] = WorkedExample(widened, attrs, line)
        if not worked:
            raise UsageError(
                "in no dtype are these values both exact and inside the domain; "
                "to have them rounded, name the example's dtypes, like 'dtypes: [float32]'"
            )
        return worked
