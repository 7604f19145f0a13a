"""The fields of a spec file. `op.schema.json` is generated from these."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from .shapes import ShapeRule

Name = Annotated[str, Meta(pattern="^[A-Za-z][A-Za-z0-9_]*$", max_length=64)]
Limit = Annotated[float, Meta(ge=0, le=1e12)]
Formula = int | float | str
AccuracyKind = Literal["exact", "correctly_rounded", "ulp", "conditioned", "any_order", "derived"]
Dimension = int | str
Takes = Literal["axis or all", "axes", "new axis", "unit axes", "order", "same size", "broadcast", "rank"]
Holds = Literal["ascending", "offsets", "distinct", "permutation"]
Combine = Literal["plus", "minus", "times", "over", "larger", "smaller", "last", "mean", "variance"]


def _doc(text: str) -> Meta:
    return Meta(description=text)


class _Fields(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Attribute(_Fields, frozen=True):
    default: Annotated[Any, _doc("The value when the caller gives none.")]
    values: Annotated[list[Any], _doc("Other values to test.")] = []
    range: Annotated[
        Annotated[list[Dimension], Meta(min_length=2, max_length=2)] | None,
        _doc("Test the whole numbers from the first to the last, which may name dimensions."),
    ] = None
    axis_of: Annotated[str, _doc("Test every axis of this operand.")] = ""
    takes: Annotated[Takes | None, _doc("Test values of this kind, which follow the shape of the operand 'of'.")] = None
    of: Annotated[str, _doc("The operand that 'takes' is about.")] = ""
    after: Annotated[str, _doc("It is the axis after this group of axes, such as '...outer'.")] = ""
    implied: Annotated[bool, _doc("It follows from the operands, so a kernel is not passed it.")] = False


class SignatureFields(_Fields, frozen=True):
    inputs: Annotated[list[Name], Meta(max_length=64), _doc("Operands, passed by position.")] = []
    attrs: Annotated[dict[Name, Attribute], _doc("Attributes, passed by keyword.")] = {}
    passes_list: Annotated[str, _doc("The attribute that says how many operands are passed, as one list.")] = ""
    returns_list: Annotated[bool, _doc("The results are a sequence, even if there is only one.")] = False


class OperandFields(_Fields, frozen=True):
    shape: Annotated[list[Dimension] | None, _doc("Names, lengths and '...', which is the default.")] = None
    dtype: Annotated[str, _doc("If not the cell's: a dtype, 'index' for int32 or int64, or an attribute.")] = ""
    form: Literal["tensor", "number", "tuple", "string", "csr"] = "tensor"
    below: Annotated[Dimension | list[Dimension] | None, _doc("Its values are whole, from 0 to under this.")] = None
    least: Annotated[int, Meta(ge=0, le=1 << 16), _doc("With 'below': the smallest value, if not 0.")] = 0
    sentinel: Annotated[int | str | None, _doc("With 'below': one more value, or the attribute that has it.")] = None
    holds: Annotated[Holds | None, _doc("What is true of its values together.")] = None
    default: Annotated[bool | int | float | None, _doc("It is optional, and stands for this if left out.")] = None
    parameter: Annotated[bool, _doc("A module holds it, so it is always in C order, in memory of its own.")] = False


class Table(_Fields, frozen=True):
    dtype: str
    shape: list[Annotated[int, Meta(ge=0)]]
    zlib: Annotated[str, _doc("Its bytes in C order, compressed, in base64.")]


class Accuracy(_Fields, frozen=True):
    kind: AccuracyKind = "derived"
    ulp: Annotated[Limit, _doc("N, for the kinds ulp and conditioned.")] = 0
    input_ulp: Annotated[Limit, _doc("K, for the kind conditioned or a formula: how far each input may move.")] = 0
    moved_below: Annotated[Limit, _doc("For a formula with input_ulp: only inputs smaller than this move.")] = 0
    special: Annotated[str, _doc("A formula: inputs whose result must be exact.")] = ""
    norm_ulp: Annotated[Limit, _doc("Judge complex results by norm, not by component.")] = 0
    accumulator: Annotated[str, _doc("For any_order: the narrowest accumulator, if not the dtype.")] = ""
    intermediates: Annotated[str, _doc("For a formula: the narrowest float that it may compute in.")] = ""
    statistics: Annotated[str, _doc("For a formula: the same, for its reductions and what follows from them.")] = ""
    narrows: Annotated[bool, _doc("For a formula: its float32 values, but for statistics, may round to 16 bits.")] = (
        False
    )
    wider: Annotated[
        dict[Literal["fused", "approx_math"], Limit], _doc("ULP limits in a mode or under a relaxation.")
    ] = {}
    extra: Annotated[
        dict[Literal["always", "fused", "approx_math", "flush_subnormals"], str],
        _doc("For the kind ulp: formulas for further ULP."),
    ] = {}
    any_zero_sign: Annotated[bool, _doc("For a formula: a result of zero may have either sign.")] = False
    note: Annotated[str, _doc("Shown by `opconform explain`.")] = ""


class Example(_Fields, frozen=True):
    inputs: Annotated[list[Any], _doc("A number or nested list for each operand.")]
    expect: Annotated[Any, _doc("The result, which the oracle must accept.")]
    attrs: dict[Name, Any] = {}
    dtypes: Annotated[list[str], _doc("By default, every dtype that holds these values exactly.")] = []


class OpFile(_Fields, frozen=True):
    """The contract of one op."""

    op: Annotated[Name, _doc("The op's name, and the name of the function that implements it.")]
    format: Annotated[int, Meta(ge=1), _doc("The version of the spec format.")] = 1
    summary: Annotated[str | None, _doc("What the op computes, in one line.")] = None
    like: Annotated[Name | None, _doc("An op that supplies the fields that this one leaves out.")] = None
    family: Annotated[Name | None, _doc("The heading under which reports list the op.")] = None
    signature: SignatureFields | None = None
    operands: Annotated[
        Annotated[
            dict[Name, list[Dimension] | Literal["number", "tuple", "string", "csr"] | OperandFields],
            Meta(max_length=64),
        ]
        | None,
        _doc("For a formula: each operand's shape, its form, or a mapping. For an elementwise op: {dtype: bool}."),
    ] = None
    formula: Annotated[
        str | Annotated[dict[Name, str], Meta(min_length=1, max_length=64)] | None,
        _doc("Code over other ops, or several by name, in place of a reference and an accuracy."),
    ] = None
    tables: Annotated[dict[Name, Table] | None, _doc("For a formula: constant arrays, which it reads by name.")] = None
    gradients: Annotated[
        list[Name] | None, _doc("For a formula: the operands that autograd may ask OP_backward for, in any choice.")
    ] = None
    lengths: Annotated[
        dict[Name, Annotated[list[Annotated[int, Meta(ge=0, le=1 << 16)]], Meta(min_length=1)]] | None,
        _doc("For a formula: the usual lengths of a dimension that is mostly short, such as a window's."),
    ] = None
    common: Annotated[
        Annotated[list[dict[Name, Any]], Meta(max_length=64)] | None,
        _doc("For a formula: the attributes and lengths that real models use together."),
    ] = None
    effort: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None, _doc("For a formula: the share of the usual sweeps that it gets.")
    ] = None
    random: Annotated[bool | None, _doc("Also try random formulas over these operands.")] = None
    dtypes: Annotated[
        Annotated[list[str], Meta(min_length=1)] | None,
        _doc("Dtypes, or the groups all, integer, signed, unsigned, float, complex, storage and float8."),
    ] = None
    result: Annotated[
        dict[str, Annotated[list[str], Meta(min_length=1)]] | Name | None,
        _doc("By dtype or group: the result dtypes, if not the operands'. Or the attribute that names the dtype."),
    ] = None
    shape: Annotated[ShapeRule | None, _doc("The shape rule; broadcast by default.")] = None
    mutates: Annotated[Name | None, _doc("The first operand, if the op writes its result there.")] = None
    combine: Annotated[Combine | None, _doc("How a reduction, scan, product or scatter merges its terms.")] = None
    reference: Annotated[str | None, _doc("file.py:function, which computes the true value.")] = None
    slow_reference: Annotated[
        bool | list[str] | None, _doc("Fill large arrays from a pool of values: always, or in these dtypes.")
    ] = None
    monotonic: Annotated[
        bool | Annotated[list[float], Meta(max_length=8)] | None,
        _doc("For use in formulas: true, or the values between which the op is monotonic in each operand."),
    ] = None
    domain: Annotated[
        dict[str, str | list[str]] | None, _doc("By dtype or group: formulas that valid inputs or dimensions satisfy.")
    ] = None
    accuracy: Annotated[AccuracyKind | Accuracy | None, _doc("Which float results are accepted.")] = None
    edges: Annotated[
        dict[str, list[dict[Name, Formula | Annotated[list[Formula], Meta(min_length=1)]]]] | None,
        _doc("By dtype or group: inputs where this op is hard to get right."),
    ] = None
    examples: list[Example] = []


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(OpFile)}


if __name__ == "__main__":
    Path(__file__).with_name("op.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n")
