"""From operands and attributes as a user gives them to an evaluation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..spec.dtypes import INDEX_DTYPES, INT64, Array, DType, dtype_of, find_dtype
from ..spec.errors import UsageError
from ..spec.formulas.operands import CELL, INDEX, DeclaredOperand, is_group
from ..spec.formulas.promises import broken_promise
from ..spec.growth import with_upstream
from ..spec.literals import to_array
from ..spec.op import OpSpec
from ..spec.relaxations import Relaxations
from .evaluation import Evaluation


def evaluation_of(
    spec: OpSpec, inputs: Sequence[Any], attrs: Mapping[str, Any], relaxations: Relaxations, result: Any = None
) -> Evaluation:
    """Raises a UsageError if they do not fit the op's signature. If no operand has the cell's dtype, `result` may."""
    inputs, attrs = _one_for_each_operand(spec, inputs, attrs)
    pairs = list(zip(spec.signature.inputs, inputs, strict=True))
    data = [x for operand, x in pairs if not operand.dtype and x is not None]
    if not data and isinstance(result, np.ndarray) and find_dtype(result.dtype) in spec.dtypes:
        data = [result]
    dtype = _dtype_for(spec, data)
    attrs = spec.with_defaults({**_chosen_dtypes(spec, pairs, dtype), **attrs})
    indices = (dtype_of(np.asarray(x)) for operand, x in pairs if operand.dtype == INDEX and hasattr(x, "dtype"))
    index = next((each for each in indices if each in INDEX_DTYPES), INT64)
    arrays = [_array(spec, operand, x, operand.dtype_in(dtype, index, attrs)) for operand, x in pairs]
    attrs |= _implied(spec, arrays, attrs)
    arrays = _with_optional_in_full(spec, arrays, attrs)
    for operand, x in (*_of_another_rank(spec, arrays), *spec.signature.misshapen(arrays, attrs)):
        if x.ndim and not operand.part_of:
            declared = "; ".join(map(str, spec.signature.operands))
            raise UsageError(f"{operand.name} cannot have the shape {x.shape} here: {spec.name} takes {declared}")
    shapes = tuple(x.shape for x in arrays)
    if spec.forward and (due := with_upstream(spec, dtype, attrs, shapes)[-1]) != shapes[-1]:
        raise UsageError(f"{spec.name} takes an upstream gradient of the shape {due} first, not one of {shapes[-1]}")
    if problem := spec.undefined(dtype, arrays, attrs):
        raise UsageError(problem[0])
    if unmet := spec.size_problem(dtype, arrays, attrs):
        raise UsageError(unmet)
    for operand, x in zip(spec.signature.inputs, arrays, strict=True):
        # The nodes refuse an index that is out of range, and would not notice these.
        if (operand.holds or operand.least) and (
            broken := broken_promise(operand, x, spec.signature.sizes_of(arrays, attrs))
        ):
            raise UsageError(f"{spec.name}: {broken}")
    return Evaluation(spec, dtype, arrays, attrs, relaxations)


def _one_for_each_operand(
    spec: OpSpec, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """A list is spread over the operands, and one that is left out is None."""
    count = len(spec.inputs)
    if spec.forward:
        upstream = count - len(spec.forward.inputs)
        own, attrs = _one_for_each_operand(spec.forward, inputs[upstream:], attrs)
        return [*own, *inputs[:upstream]], attrs
    if spec.formula and spec.formula.passes_list:
        if len(inputs) != 1 or not isinstance(inputs[0], list | tuple) or not 1 <= len(inputs[0]) <= count:
            raise UsageError(f"{spec.name} takes one list of 1 to {count} arrays")
        return [*inputs[0], *[inputs[0][0]] * count][:count], {**attrs, spec.formula.passes_list: len(inputs[0])}
    whole = [*inputs, *(None for operand in spec.signature.inputs[len(inputs) :] if operand.default is not None)]
    if len(whole) != count:
        raise UsageError(f"{spec.name} takes {count} operand(s), {', '.join(spec.inputs)}; got {len(inputs)}")
    return whole, attrs


def _of_another_rank(spec: OpSpec, arrays: Sequence[Array]) -> Iterator[tuple[DeclaredOperand, Array]]:
    if not spec.formula:
        return
    for operand, x in zip(spec.formula.inputs, arrays, strict=False):
        named = [dim for dim in operand.dims if not is_group(dim) and dim not in spec.signature.optional]
        if operand.is_upstream:
            continue
        if x.ndim < len(named) or x.ndim > len(named) == len(operand.dims):
            yield operand, x


def _chosen_dtypes(spec: OpSpec, pairs: Sequence[tuple[DeclaredOperand, Any]], dtype: DType) -> dict[str, str]:
    """The attributes that name an operand's dtype, as the arrays show them."""
    chosen = {}
    for operand, x in pairs:
        if operand.has_chosen_dtype and hasattr(x, "dtype"):
            own, attribute = dtype_of(np.asarray(x)), spec.attrs[operand.dtype]
            is_cells = own is dtype and CELL in (attribute.default, *attribute.values)
            chosen[operand.dtype] = CELL if is_cells else own.name
    return chosen


def _implied(spec: OpSpec, arrays: Sequence[Array], attrs: Mapping[str, Any]) -> dict[str, int]:
    """The attributes that are an operand's rank, or the length of one of its axes."""
    signature = spec.signature
    found = {name: arrays[at].ndim for name, at, takes in signature.shaped_attributes if takes == "rank"}
    if spec.formula and (implied := spec.formula.implied):
        shapes = signature.operand_shapes(arrays)
        for axes, shape in zip(signature.axes(shapes, attrs), shapes, strict=True):
            found |= {name: n for (name, _), n in zip(axes, shape, strict=False) if name in implied}
    return found


def _with_optional_in_full(spec: OpSpec, arrays: Sequence[Array], attrs: Mapping[str, Any]) -> list[Array]:
    """An optional operand broadcasts to its declared shape, as a mask does."""
    whole, inputs = list(arrays), spec.signature.inputs
    if any(operand.default is not None for operand in inputs):
        required = [x if operand.default is None else np.empty(()) for operand, x in zip(inputs, arrays, strict=True)]
        sizes = spec.signature.sizes_of(required, attrs)
        for at, operand in enumerate(inputs):
            if operand.default is not None:
                with suppress(ValueError, KeyError, UsageError):  # It is then reported as misshapen.
                    whole[at] = np.broadcast_to(arrays[at], operand.shape(sizes))
    return whole


def _dtype_for(spec: OpSpec, data: Sequence[Any]) -> DType:
    """That of the first array among the data operands, or else the one that NumPy gives their numbers."""
    if typed := [x for x in data if hasattr(x, "dtype")]:
        dtype = dtype_of(np.asarray(typed[0]))
    else:
        dtype = dtype_of(np.empty(0, np.result_type(*map(np.asarray, data)))) if data else spec.dtypes[-1]
    if dtype not in spec.dtypes:
        raise UsageError(f"{spec.name} does not take {dtype}; it takes {', '.join(map(str, spec.dtypes))}")
    return dtype


def _array(spec: OpSpec, operand: DeclaredOperand, given: Any, dtype: DType) -> Array:
    if (given := operand.default if given is None else given) is None:
        raise UsageError(f"{spec.name} needs {operand.name}, which cannot be None")
    if not hasattr(given, "dtype"):
        return to_array([*map(ord, given)] if operand.form == "string" else given, dtype)
    array = np.asarray(given)
    if operand.dtype == INDEX and array.dtype.kind not in "iu":
        raise UsageError(f"{operand.name} must be integers, not {array.dtype}")
    if operand.dtype != INDEX and array.dtype != dtype.numpy:
        if operand.dtype:
            raise UsageError(f"{operand.name} must be {dtype}, not {array.dtype}")
        raise UsageError(
            f"{spec.name} takes operands of one dtype, not {' and '.join(sorted([dtype.name, array.dtype.name]))}"
        )
    return array.astype(dtype.numpy, copy=False)
