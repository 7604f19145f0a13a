"""Checks a spec that has a formula."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import msgspec

from ..dtypes import DTYPES, INT64, DType, Shape, parse_dtype
from ..errors import SpecError, UsageError, unknown
from ..formulas.builder import WrongDtype
from ..formulas.formula import VARIANT, Formula
from ..formulas.operands import MAX_FIXED_LENGTH, DeclaredOperand, declared, is_group, names_in
from ..literals import to_widened
from ..op import FileReference, OpSpec, Setting, WorkedExample
from ..primitives import PRIMITIVES
from ..program import Program, frozen, is_attribute_value, walk
from ..schema import Accuracy, Attribute, Example, OpFile, SignatureFields
from ..signature import OpSignature, declared_signature
from ..tables import table_values
from .checking import Checker
from .yaml_reader import Document

_MOST_SETTINGS = 64
_ACCURACY_KEYS = ("input_ulp", "moved_below", "intermediates", "statistics", "any_zero_sign", "narrows")
_NOT_WITH_A_FORMULA = ("result", "mutates", "combine", "reference", "slow_reference", "monotonic")


def declared_operands(document: Document, fields: OpFile) -> tuple[DeclaredOperand, ...]:
    listed, written = fields.signature.inputs if fields.signature else [], fields.operands or {}
    if not (listed or written):
        raise document.error((), "a formula needs 'operands', such as {x: [..., n], weight: [n]}")
    operands, attributes = [], fields.signature.attrs if fields.signature else {}
    for name in dict.fromkeys([*listed, *written]):
        try:
            if listed and name not in listed:
                raise UsageError(f"{name!r} is not among the signature's inputs")
            operands.append(declared(name, written[name], attributes) if name in written else DeclaredOperand(name))
        except UsageError as error:
            raise document.error(("operands", name), str(error)) from None
    return tuple(operands)


def full_signature(document: Document, fields: OpFile) -> SignatureFields:
    """With a CSR operand as its components, and the choice of formula as an attribute."""
    attrs = dict(fields.signature.attrs if fields.signature else {})
    if isinstance(fields.formula, dict):
        first, *others = fields.formula
        attrs[VARIANT] = Attribute(default=first, values=[*others])
    inputs = [part.name for operand in declared_operands(document, fields) for part in operand.components()]
    return msgspec.structs.replace(fields.signature or SignatureFields(), inputs=inputs, attrs=attrs)


def check_formula(document: Document, fields: OpFile, ops: Mapping[str, OpSpec], users_ops: frozenset[str]) -> OpSpec:
    for name in _NOT_WITH_A_FORMULA if fields.shape == "broadcast" else (*_NOT_WITH_A_FORMULA, "shape"):
        if getattr(fields, name) is not None:
            raise document.error((name,), f"a spec with a formula takes no {name!r}; the formula decides that")
    return _FormulaChecker(document, fields, ops, users_ops).spec(fields.op)


class _FormulaChecker(Checker):
    def __init__(
        self, document: Document, fields: OpFile, ops: Mapping[str, OpSpec], users_ops: frozenset[str]
    ) -> None:
        operands, signature = declared_operands(document, fields), full_signature(document, fields)
        usual = {
            "signature": signature,
            "accuracy": fields.accuracy or Accuracy(),
            "family": fields.family or "composite",
        }
        super().__init__(document, msgspec.structs.replace(fields, **usual))
        self.shape = "formula"
        texts, accuracy = fields.formula or "", self.accuracy()
        is_real = all(dtype.kind != "complex" for dtype in self.dtypes)
        self.require(is_real or accuracy.kind == "exact", "dtypes", "only an exact formula can take complex numbers")
        self.require(not fields.random or isinstance(texts, dict), "random", "random programs follow named formulas")
        key = "statistics" if accuracy.statistics else "intermediates"
        named = accuracy.statistics or accuracy.intermediates
        self.require(
            not (accuracy.statistics and accuracy.intermediates), "accuracy", "'intermediates' covers 'statistics'"
        )
        with self.at("accuracy", key):
            wide = parse_dtype(named) if named else None
        self.require(not wide or wide.kind == "float", "accuracy", f"{key} are of a float dtype")
        self.formula = Formula(
            operands,
            texts if isinstance(texts, dict) else {"": texts},
            ops,
            random=bool(fields.random),
            intermediates=wide,
            input_ulp=accuracy.input_ulp,
            moved_below=accuracy.moved_below,
            only_statistics=bool(accuracy.statistics),
            any_zero_sign=accuracy.any_zero_sign,
            users_ops=users_ops,
            implied=tuple(name for name, each in signature.attrs.items() if each.implied),
            passes_list=signature.passes_list,
            returns_list=signature.returns_list,
            narrows=accuracy.narrows,
            tables=self.tables(),
        )
        own = fields.signature.attrs if fields.signature else {}
        self.require(VARIANT not in own, "signature", f"{VARIANT!r} is reserved for the name of a formula")
        clashes = set(self.op_signature().dimensions) & {operand.name for operand in operands}
        self.require(not clashes, "operands", f"{', '.join(clashes)} names both an operand and a dimension")
        self.check_lengths()
        self.check_operands()
        if not document.is_builtin:  # The tests try the built-in ones, which are too many for every start.
            self.check_variants()

    def tables(self) -> dict[str, tuple[str, Shape, str]]:
        found = {}
        for name, table in (self.fields.tables or {}).items():
            with self.at("tables", name):
                found[name] = parse_dtype(table.dtype).name, tuple(table.shape), table.zlib
                table_values(*found[name])
        return found

    def op_signature(self) -> OpSignature:
        return declared_signature(self.formula.operands, list(self.signature.attrs), self.fields.shape == "broadcast")

    def accuracy(self) -> Accuracy:
        given = self.fields.accuracy
        if given == "exact":
            return Accuracy(kind="exact")
        if not isinstance(given, Accuracy):
            raise self.document.error(("accuracy",), "a formula's accuracy is derived, or else exact")
        own = Accuracy(note=given.note, **{key: getattr(given, key) for key in _ACCURACY_KEYS})
        keys = f"{', '.join(map(repr, _ACCURACY_KEYS))} and 'note'"
        self.require(given == own, "accuracy", f"a formula's accuracy is derived; it takes only {keys}")
        return given

    def check_lengths(self) -> None:
        """An attribute that a shape or a bound names must be a whole number."""
        written = (dim for operand in self.formula.operands for dim in (*operand.dims, *operand.below))
        for name in {name for dim in written for name in names_in(dim)} & self.signature.attrs.keys():
            attribute = self.signature.attrs[name]
            for value in (attribute.default, *attribute.values):
                is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
                self.require(is_whole, "signature", f"{name} is a length, so it cannot be {value!r}")

    def check_operands(self) -> None:
        operands, attrs, counter = self.formula.operands, self.signature.attrs, self.signature.passes_list
        for operand in operands:
            with self.at("operands", operand.name):
                placed = {each.after for each in attrs.values()}
                if sum(is_group(dim) and dim not in placed for dim in operand.dims) > 1:
                    raise UsageError("of two groups of axes in one shape, an attribute must come 'after' the first")
                for attrs_tried in self.choices():
                    operand.dtype_in(INT64, INT64, attrs_tried)
                    if not isinstance(operand.sentinel_in(attrs_tried), int | None):
                        raise UsageError(f"the sentinel {operand.sentinel} must be a whole number or None")
        is_optional = [operand.default is not None for operand in operands]
        self.require(is_optional == sorted(is_optional), "operands", "the operands that have a 'default' come last")
        if counter:
            counts = [attrs[counter].default, *attrs[counter].values] if counter in attrs else [0]
            fits = all(count in range(1, len(operands) + 1) for count in counts)
            self.require(fits, "signature", f"'passes_list' names an attribute that is from 1 to {len(operands)}")

    def require_known(self, field: str, what: str, known: Sequence[str]) -> None:
        for name in getattr(self.fields, field) or ():
            if name not in known:
                raise self.document.error((field,), unknown(what, name, known))

    def settings(self) -> list[Setting]:
        dimensions = [name for name in self.op_signature().dimensions if not is_group(name)]
        attrs, found = self.signature.attrs, []
        self.require_known("lengths", "dimension", dimensions)
        for index, entry in enumerate(self.fields.common or ()):
            own = {name: frozen(value) for name, value in entry.items() if name in attrs}
            equal = {name: other for name, other in entry.items() if name in dimensions and other in dimensions}
            rest = ((name, n) for name, n in entry.items() if name not in own | equal)
            lengths = {name: n if isinstance(n, list) else [n] for name, n in rest}
            with self.at("common", index):
                for name, listed in lengths.items():
                    if name not in dimensions:
                        raise UsageError(unknown("dimension or attribute", name, [*dimensions, *attrs]))
                    if not listed or not all(type(n) is int and 0 <= n <= MAX_FIXED_LENGTH for n in listed):
                        raise UsageError(f"{name} takes another dimension, or lengths up to {MAX_FIXED_LENGTH:,}")
                if not {*equal, *lengths, *(self.fields.lengths or ())}.isdisjoint(equal.values()):
                    raise UsageError("a dimension can only follow one that is free to be long")
                if not all(map(is_attribute_value, own.values())):
                    raise UsageError("an attribute takes numbers, text, booleans, or lists or pairs of them")
                named = [n for n in lengths if any(isinstance(x, tuple) and n in x for x in own.values())]
                if prod(len(lengths[name]) for name in named) > _MOST_SETTINGS:
                    raise UsageError(f"the lengths that its attributes name combine in over {_MOST_SETTINGS} ways")
                for chosen in (dict(zip(named, each, strict=True)) for each in product(*(lengths[n] for n in named))):
                    given = {k: tuple(map(chosen.get, x, x)) if isinstance(x, tuple) else x for k, x in own.items()}
                    if not self.document.is_builtin:
                        self.formula.variants(self.dtypes[0], next(self.choices()) | given)
                    found.append(Setting(given, lengths | {name: [n] for name, n in chosen.items()}, equal, index))
        return found

    def choices(self) -> Iterator[dict[str, Any]]:
        """The defaults, then each other value of each attribute."""
        attrs = self.signature.attrs
        yield (defaults := {name: frozen(attribute.default) for name, attribute in attrs.items()})
        for name, attribute in attrs.items():
            yield from (defaults | {name: frozen(value)} for value in attribute.values)

    def check_variants(self) -> None:
        """Every dtype needs a formula, and every formula a dtype."""
        refusals: dict[tuple[str, DType], SpecError] = {}
        for attrs in self.choices():
            variant = "" if "" in self.formula.texts else attrs[VARIANT]
            for dtype in self.dtypes:
                try:
                    self.check_exactness(self.formula.program(dtype, attrs))
                except SpecError:
                    raise
                except WrongDtype as error:
                    refusals[variant, dtype] = self.located(variant, error, f"in {dtype}, ")
                except UsageError as error:
                    raise self.located(variant, error) from None
        for (variant, dtype), error in refusals.items():
            in_no_dtype = all((variant, other) in refusals for other in self.dtypes)
            if in_no_dtype or all((other, dtype) in refusals for other in self.formula.texts):
                raise error

    def check_exactness(self, program: Program) -> None:
        if self.fields.accuracy != "exact":
            return
        for node in walk(program.nodes):
            dtype = DTYPES[node.result_dtype or node.dtype]
            op = None if node.op in PRIMITIVES else self.formula.ops[node.op]
            rounds = op.accuracy.kind != "exact" if op else node.op == "astype" and bool(node.result_dtype)
            self.require(not (rounds and dtype.is_inexact), "accuracy", f"the formula is not exact: {node.op} rounds")
            is_moved = not op and (PRIMITIVES[node.op].moves or node.op in ("size", "constant"))
            self.require(
                is_moved or DTYPES[node.dtype].kind != "complex", "dtypes", "a formula can only move complex numbers"
            )

    def located(self, variant: str, error: UsageError, prefix: str = "") -> SpecError:
        text, number = self.formula.texts[variant], error.formula_line
        line = self.document.line(("formula", variant)) + (number if "\n" in text else 0)
        shown = "".join(f"\n    {code.strip()[:100]}" for code in text.splitlines()[number - 1 : number])
        return SpecError(self.document.file, line, f"{prefix}{error}{shown}")

    def spec(self, reference: str | FileReference) -> OpSpec:
        common = tuple(self.settings())
        self.require_known("gradients", "operand", self.signature.inputs)
        return replace(
            super().spec(reference),
            formula=self.formula,
            broadcasts=self.fields.shape == "broadcast",
            lengths=self.fields.lengths or {},
            common=common,
            gradients=tuple(self.fields.gradients or ()),
        )

    def example(
        self, spec: OpSpec, example: Example, named: tuple[DType, ...], line: int
    ) -> dict[DType, WorkedExample]:
        attrs, worked, refusal = spec.with_defaults(example.attrs), {}, UsageError(f"{spec.name} lacks these dtypes")
        for dtype in (each for each in named or self.dtypes if each in self.dtypes):
            try:
                program = self.formula.program(dtype, attrs)
                dtypes = [*(parse_dtype(given.dtype) for given in program.inputs), *_output_dtypes(program)]
                count = len(dtypes) - len(program.inputs)
                expected = [example.expect] if count == 1 and not program.returns_list else example.expect
                if not isinstance(expected, list) or len(expected) != count:
                    raise UsageError(f"'expect' must list {count} values: one for each output, and four for a CSR")
                written = (
                    [*map(ord, x)] if isinstance(x, str) and self.has_strings else x
                    for x in (*example.inputs, *expected)
                )
                widened = tuple((to_widened(x, d, exactly=not named), d) for x, d in zip(written, dtypes, strict=True))
                worked[dtype] = WorkedExample(widened, attrs, line, count)
            except UsageError as error:
                if named:
                    raise
                refusal = UsageError(f"{error}; to have numbers rounded, name the example's dtypes")
        if not worked:
            raise refusal
        return worked

    @property
    def has_strings(self) -> bool:
        return any(operand.form == "string" for operand in self.formula.operands)


def _output_dtypes(program: Program) -> Iterator[DType]:
    for output in program.outputs:
        dtype = parse_dtype(program.dtypes[output])
        yield from (INT64, INT64, dtype, INT64) if program.forms[output] == "csr" else (dtype,)
