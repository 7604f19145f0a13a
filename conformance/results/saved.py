"""Calls as JSON, bit for bit, and the files that carry a format version."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ...backends.calls import Call, Operand, Out, Output, Stretch, pool_length
from ...backends.instrumentation.stretching import large_indices
from ...oracle.evaluation import Evaluation
from ...oracle.intervals.bounds import Unjudged
from ...spec.dtypes import dtype_of, parse_dtype
from ...spec.errors import UsageError
from ...spec.forms import as_python
from ...spec.literals import show_array
from ...spec.op import OpSpec
from ...spec.paths import write_atomically
from ...spec.program import Input, Node, Program
from ...spec.relaxations import Relaxations
from ..generation.calling import EvaluatedCall, make_call
from ..generation.wrapping import with_indices_wrapped

FORMAT = 1
MAX_ELEMENTS = 1 << 28
_HEX_UP_TO = 256

T = TypeVar("T")
Length = Annotated[int, Meta(ge=0, le=MAX_ELEMENTS)]


class SavedOperand(Struct, kw_only=True, omit_defaults=True):
    name: str
    dtype: str
    shape: tuple[Length, ...]
    strides: tuple[int, ...]
    """In elements."""
    offset: Length = 0
    scalar: bool = False
    form: str = "tensor"
    same_as: int | None = None
    beside: tuple[Length, Length] | None = None
    shown: str
    """For people; only the bytes are read back."""
    hex: str = ""
    zlib: str = ""
    """Base64, in place of `hex` for a long array. Both hold little-endian elements in row-major order."""


class SavedProgram(Struct, kw_only=True, omit_defaults=True):
    """What a reproducer needs of a call's program. A replay reads the program from the op's spec."""

    dtype: str
    formula: str = ""
    nodes: str
    """The whole program, as `Program.parse` reads it."""
    outputs: list[Output] = []
    variables: list[str] = []
    records: bool = False
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1


class SavedCall(Struct, kw_only=True, omit_defaults=True):
    inputs: Annotated[list[SavedOperand], Meta(min_length=1)]
    attrs: dict[str, Any] = {}
    out_shape: tuple[Length, ...]
    outs: list[Out] = []
    poison: int = 0
    program: SavedProgram | None = None
    invalid: str = ""
    must_raise: bool = False
    wraps: bool = False
    tests_noise: bool = False
    stretch: Stretch | None = None
    """If given, the inputs are only the pool of a large call."""
    nodes: str = ""
    """Only in files with no `program`: its text, where the inputs do not tell all of its dtypes."""

    @property
    def dtype(self) -> str:
        if self.program:
            return self.program.dtype
        return Program.parse(self.nodes).nodes[0].dtype if self.nodes else self.inputs[0].dtype

    @property
    def attr_values(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so those are saved as {"float": text}."""
        return {name: float(v["float"]) if isinstance(v, dict) else v for name, v in self.attrs.items()}


def save_call(call: Call) -> SavedCall:
    inputs = []
    for at, (given, operand) in enumerate(zip(call.program.inputs, call.operands, strict=True)):
        values, raw = operand.values, operand.values.tobytes()
        shown = large_indices(values, call.stretch.operands[at]) if call.stretch else values
        short = len(raw) <= _HEX_UP_TO
        inputs.append(
            SavedOperand(
                name=given.name,
                dtype=given.dtype,
                shape=values.shape,
                strides=operand.strides,
                offset=operand.offset,
                scalar=given.scalar,
                form=given.form,
                same_as=operand.same_as,
                beside=operand.beside,
                shown=repr(as_python(values, "string")[:60]) if given.form == "string" else show_array(shown),
                hex=raw.hex() if short else "",
                zlib="" if short else packed(raw),
            )
        )
    program, attrs = call.program, {name: jsonable(value) for name, value in call.program.attributes.items()}
    assert isinstance(call, EvaluatedCall)
    return SavedCall(
        inputs=inputs,
        attrs=attrs,
        out_shape=call.out_shape,
        outs=list(call.outs),
        poison=call.poison,
        program=SavedProgram(
            dtype=call.evaluation.dtype.name,
            formula=program.formula,
            nodes=program.text,
            outputs=list(call.outputs),
            variables=list(call.variables),
            records=program.records,
            repeats=call.repeats,
        ),
        invalid=call.invalid,
        must_raise=call.must_raise,
        wraps=call.wraps,
        tests_noise=call.evaluation.tests_noise,
        stretch=call.stretch,
    )


def packed(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw)).decode()


def single_op_program(call: SavedCall, op: str, in_place: bool, result_dtype: str) -> SavedProgram:
    """The migration for a call that was saved with no `program`, as earlier releases saved those of single ops."""
    inputs = tuple(Input(x.name, x.dtype, x.scalar) for x in call.inputs)
    names, attrs = tuple(x.name for x in inputs), tuple(call.attr_values.items())
    nodes = call.nodes or Program(inputs, (Node(op, names, "%0", call.dtype, attrs, in_place),), ("%0",)).text
    output = Output("the result", "tensor", result_dtype, call.out_shape, names[0] if in_place else "", in_place)
    return SavedProgram(dtype=call.dtype, nodes=nodes, outputs=[output])


def jsonable(value: Any) -> Any:
    """An attribute's value."""
    return {"float": repr(value)} if isinstance(value, float) and not np.isfinite(value) else value


def load_call(saved: SavedCall, spec: OpSpec, relaxations: Relaxations) -> Call:
    try:
        operands = tuple(_load_operand(operand, at) for at, operand in enumerate(saved.inputs))
        dtype, attrs = parse_dtype(saved.dtype), spec.with_defaults(saved.attr_values)
        if len(operands) != len(spec.inputs) or dtype not in spec.dtypes:
            raise ValueError(f"{spec.name} does not take these operands")
        kept = saved.program or single_op_program(
            saved, spec.name, spec.in_place, spec.results_for(dtype, attrs)[-1].name
        )
        _check_sharing(saved, kept.outputs)
        _check_stretch(saved, kept.outputs)
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise UsageError(f"the saved input is damaged: {error}") from None
    inputs, outs = [operand.values for operand in operands], tuple(saved.outs)
    scalar = next((at for at, operand in enumerate(saved.inputs) if operand.scalar), None)
    evaluation = Evaluation(
        spec, dtype, inputs, attrs, relaxations, scalar, kept.repeats, tests_noise=saved.tests_noise
    )
    program = evaluation.program
    if [given.dtype for given in program.inputs] != [dtype_of(x).name for x in inputs]:
        raise Unjudged(f"{spec.name} no longer takes the dtypes of the saved input")
    if saved.stretch and kept.nodes != program.text:  # Its results may no longer repeat as its operands do.
        raise Unjudged(f"{spec.name} has changed since this large case was saved; run the cell again")
    if not saved.invalid:
        return replace(make_call(evaluation, operands, saved.poison, outs), stretch=saved.stretch)
    if saved.wraps:
        evaluation = replace(evaluation, inputs=with_indices_wrapped(spec, program, inputs))
    # Earlier releases counted outputs from 1.
    outputs = [
        x._replace(label=program.label(at)) if at < len(program.outputs) else x for at, x in enumerate(kept.outputs)
    ]
    given = program, operands, tuple(outputs), outs, saved.poison, tuple(kept.variables), kept.repeats
    return EvaluatedCall(*given, saved.invalid, saved.must_raise, saved.wraps, evaluation=evaluation)


def _check_sharing(saved: SavedCall, outputs: Sequence[Output]) -> None:
    inputs = saved.inputs
    for at, x in enumerate(inputs):
        if x.beside:
            first = inputs[x.beside[0]]
            is_placed = x.beside[0] < at and not first.beside and first.same_as is None
            if not is_placed or first.dtype != x.dtype or min((0, *x.strides, *first.strides)) < 0:
                raise ValueError(f"{x.name} has an impossible layout")
    for out, output in zip(saved.outs, outputs, strict=bool(saved.outs)):
        if len(out.strides) != len(output.shape) or out.offset < 0 or out.same_as not in (None, *range(len(inputs))):
            raise ValueError("out has an impossible layout")


def _check_stretch(saved: SavedCall, outputs: Sequence[Output]) -> None:
    if not (stretch := saved.stretch):
        return
    pairs = [*zip(stretch.operands, saved.inputs, strict=True), *zip(stretch.outputs, outputs, strict=True)]
    for form, pool in pairs:
        maps = [*(along for factors in form.axes for along in factors), *filter(None, form.addresses)]
        is_whole = all(0 < pool_length(x) <= MAX_ELEMENTS and all(0 < few <= many for few, many in x) for x in maps)
        if not is_whole or (form.pool_shape, len(form.strides)) != (pool.shape, len(pool.shape)):
            raise ValueError("its large arrays do not fit their pool")


def _load_operand(saved: SavedOperand, position: int) -> Operand:
    dtype = parse_dtype(saved.dtype).numpy
    if prod(saved.shape) > MAX_ELEMENTS:
        raise ValueError(f"{saved.name} is past the limit of {MAX_ELEMENTS:,} elements")
    if len(saved.strides) != len(saved.shape) or saved.same_as not in (None, *range(position)):
        raise ValueError(f"{saved.name} has an impossible layout")
    size = prod(saved.shape) * dtype.itemsize
    raw = (
        zlib.decompressobj().decompress(base64.b64decode(saved.zlib), size + 1)
        if saved.zlib
        else bytes.fromhex(saved.hex)
    )
    values = np.frombuffer(raw, dtype).reshape(saved.shape)
    return Operand(values, saved.strides, saved.offset, saved.same_as, saved.beside)


def to_json(content: Any, indent: int | None = None) -> bytes:
    """By way of the standard library, since msgspec refuses the name of a file that is not UTF-8."""
    text = json.dumps(msgspec.to_builtins(content), ensure_ascii=False, indent=indent)
    return text.encode(errors="backslashreplace")


def from_json(text: bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)


def write_json(path: Path, content: Struct) -> None:
    write_atomically(path, to_json(content, indent=1) + b"\n")


def read_json(path: Path, kind: type[T], what: str) -> T:
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a whole JSON file; it may be cut short or badly merged: {error}") from None
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"{path} has format {version}, from a newer opconform; this one reads format {FORMAT}")
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not {what}: {error}") from None
