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


class SignatureFields(_Fields, frozen=True):
    inputs: Annotated[list[Name], Meta(max_length=16), _doc("Operands, passed by position.")] = []
    attrs: Annotated[dict[Name, Attribute], _doc("Attributes, passed by keyword.")] = {}


class OperandFields(_Fields, frozen=True):
    shape: Annotated[list[Dimension] | None, _doc("Names, lengths and '...', which is the default.")] = None
    dtype: Annotated[str, _doc("If not the cell's; 'index' is int32 or int64.")] = ""
    form: Literal["tensor", "number", "tuple", "string", "csr"] = "tensor"
    below: Annotated[Dimension | list[Dimension] | None, _doc("Its values are whole, from 0 to under this.")] = None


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
    wider: Annotated[
        dict[Literal["fused", "approx_math"], Limit], _doc("ULP limits in a mode or under a relaxation.")
    ] = {}
    extra: Annotated[
        dict[Literal["always", "fused", "approx_math", "flush_subnormals"], str],
        _doc("For the kind ulp: formulas for further ULP."),
    ] = {}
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
            Meta(max_length=16),
        ]
        | None,
        _doc("For a formula: each operand's shape, its form, or a mapping. For an elementwise op: {dtype: bool}."),
    ] = None
    formula: Annotated[
        str | Annotated[dict[Name, str], Meta(min_length=1, max_length=64)] | None,
        _doc("Code over other ops, or several by name, in place of a reference and an accuracy."),
    ] = None
    effort: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None, _doc("For a formula: the share of the usual sweeps that it gets.")
    ] = None
    random: Annotated[bool | None, _doc("Also try random formulas over these operands.")] = None
    dtypes: Annotated[
        Annotated[list[str], Meta(min_length=1)] | None,
        _doc("Dtypes, or the groups all, integer, signed, unsigned, float, complex and float8."),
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
