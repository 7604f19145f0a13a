"""Calls as JSON, bit for bit, and the files that carry a format version."""

import base64
import json
import zlib
from math import prod
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ...backends.calls import Call, Operand, Output
from ...backends.instrumentation.memory import c_strides
from ...oracle.intervals.bounds import Unjudged
from ...oracle.program_evaluation import ProgramEvaluation
from ...spec.dtypes import dtype_of, parse_dtype
from ...spec.errors import UsageError
from ...spec.forms import as_python
from ...spec.literals import show_array
from ...spec.op import OpSpec
from ...spec.paths import write_atomically
from ...spec.program import Program
from ...spec.relaxations import Relaxations
from ...spec.shapes import result_shape
from ..generation.formulas.case import ProgramCall, program_call, program_for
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
    shown: str
    """For people; only the bytes are read back."""
    hex: str = ""
    zlib: str = ""
    """Base64, in place of `hex` for a long array. Both hold little-endian elements in row-major order."""

    @property
    def is_contiguous(self) -> bool:
        return self.strides == c_strides(self.shape)


class SavedProgram(Struct, kw_only=True, omit_defaults=True):
    """What a reproducer needs of a formula's call. A replay reads the formula from its spec."""

    dtype: str
    formula: str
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
    poison: int = 0
    program: SavedProgram | None = None
    invalid: str = ""
    must_raise: bool = False
    wraps: bool = False
    nodes: str = ""
    """A single op's program, as `Program.parse` reads it, where the inputs do not tell all of its dtypes."""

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
    for given, operand in zip(call.program.inputs, call.operands, strict=True):
        values, raw = operand.values, operand.values.tobytes()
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
                shown=repr(as_python(values, "string")[:60]) if given.form == "string" else show_array(values),
                hex=raw.hex() if short else "",
                zlib="" if short else base64.b64encode(zlib.compress(raw)).decode(),
            )
        )
    program, attrs = call.program, {name: jsonable(value) for name, value in call.program.attributes.items()}
    saved = SavedCall(inputs=inputs, attrs=attrs, out_shape=call.out_shape, poison=call.poison)
    saved.invalid, saved.must_raise, saved.wraps = call.invalid, call.must_raise, call.wraps
    if isinstance(call, ProgramCall):
        saved.program = SavedProgram(
            dtype=call.dtype.name,
            formula=program.formula,
            nodes=program.text,
            outputs=list(call.outputs),
            variables=[program.inputs[position].name for position in program.written],
            records=program.records,
            repeats=call.repeats,
        )
    elif program.attrs or program.nodes[0].result_dtype or program.nodes[0].dtype != inputs[0].dtype:
        saved.nodes = program.text
    return saved


def jsonable(value: Any) -> Any:
    """An attribute's value."""
    return {"float": repr(value)} if isinstance(value, float) and not np.isfinite(value) else value


def load_call(saved: SavedCall, spec: OpSpec, relaxations: Relaxations) -> Call:
    try:
        operands = tuple(_load_operand(operand, at) for at, operand in enumerate(saved.inputs))
        dtype, attrs = parse_dtype(saved.dtype), spec.with_defaults(saved.attr_values)
        if len(operands) != len(spec.inputs) or dtype not in spec.dtypes or bool(saved.program) != bool(spec.formula):
            raise ValueError(f"{spec.name} does not take these operands")
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise UsageError(f"the saved input is damaged: {error}") from None
    inputs, outside = [operand.values for operand in operands], (saved.invalid, saved.must_raise, saved.wraps)
    if saved.program:
        program = program_for(spec, dtype, attrs, inputs)
        meant = with_indices_wrapped(spec, program, inputs) if saved.wraps else inputs
        evaluation = ProgramEvaluation(spec, program, meant, relaxations, saved.program.repeats)
        if [given.dtype for given in evaluation.program.inputs] != [dtype_of(x).name for x in inputs]:
            raise Unjudged(f"{spec.name} no longer takes the dtypes of the saved input")
        if not saved.invalid:
            return program_call(evaluation, dtype, operands, saved.poison)
        given = evaluation.program, operands, saved.out_shape, dtype.name, saved.poison, tuple(saved.program.outputs)
        return ProgramCall(*given, 1, *outside, evaluation=evaluation, dtype=dtype)
    scalar = next((at for at, operand in enumerate(saved.inputs) if operand.scalar), None)
    program = spec.program([dtype_of(x).name for x in inputs], attrs, scalar)
    shape = saved.out_shape if saved.invalid else result_shape(spec.shape, [x.shape for x in inputs], attrs)
    return Call(program, operands, shape, spec.results_for(dtype, attrs)[-1].name, saved.poison, (), 1, *outside)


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
    return Operand(np.frombuffer(raw, dtype).reshape(saved.shape), saved.strides, saved.offset, saved.same_as)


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
