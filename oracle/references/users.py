"""Loads the reference of a user's op, and blames its spec for whatever that function does wrong."""

import importlib.util
import sys
from collections.abc import Callable
from numbers import Complex, Real
from typing import Any

import numpy as np

from ...spec.bytecode import distrust_bytecode
from ...spec.dtypes import Array, Shape
from ...spec.errors import SpecError
from ...spec.op import FileReference, OpSpec
from ...spec.shapes import result_shape


def user_function(spec: OpSpec, reference: FileReference) -> Callable[..., Array]:
    def blame(what: str) -> SpecError:
        return SpecError(spec.file, spec.line, f"the reference {reference.file.name}:{reference.function} {what}")

    distrust_bytecode()
    loader = importlib.util.spec_from_file_location(f"opconform_reference_{spec.name}", reference.file)
    assert loader and loader.loader
    module = sys.modules[loader.name] = importlib.util.module_from_spec(loader)
    sys.path.append(str(reference.file.parent))
    try:
        loader.loader.exec_module(module)
        function = getattr(module, reference.function)
    except (Exception, SystemExit) as error:
        raise blame(f"cannot be loaded: {type(error).__name__}: {error}") from None
    gives_complex = any(each.kind == "complex" for results in spec.results.values() for each in results)

    def call(*operands: Array, **attrs: Any) -> Array:
        given = [x.real.astype(np.int64) if at == spec.index_position else x for at, x in enumerate(operands)]
        try:
            try:
                result = np.asarray(function(*(x.copy() for x in given), **attrs))
            except TypeError:  # Much of SciPy has no long double loop.
                narrower = [x.astype({"f": float, "c": complex}.get(x.dtype.kind, x.dtype)) for x in given]
                result = np.asarray(function(*narrower, **attrs))
        except (Exception, SystemExit) as error:
            raise blame(f"raised {type(error).__name__}: {error}") from None
        is_complex = gives_complex and given[0].dtype.kind == "c"
        if problem := _problem(spec, result, [x.shape for x in given], attrs, is_complex):
            raise blame(f"returned {problem}")
        if not is_complex:
            return np.real(result)
        return result.astype(complex) if result.dtype == object else result

    return call


def _problem(spec: OpSpec, result: Array, shapes: list[Shape], attrs: dict[str, Any], is_complex: bool) -> str:
    """Empty if the result has a number of the right kind for each element."""
    shape = result_shape(spec.shape, shapes, attrs)
    fits = result.shape == shape if spec.is_elementwise else result.size == np.prod(shape)
    if result.dtype.kind not in "biufcO" or not fits:
        return f"{result.dtype} of shape {result.shape} for inputs of shape {shapes[0]}, where the result's is {shape}"
    if result.dtype == object:
        for item in result.flat:
            if not isinstance(item, (Complex if is_complex else Real, np.bool_)):
                return f"{item!r}, which is not a {'' if is_complex else 'real '}number"
    if result.dtype.kind == "c" and not is_complex and np.any(np.abs(result.imag) > 0):
        return "complex numbers for a real result"
    return ""
