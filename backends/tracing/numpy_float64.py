"""Runs a NumPy reference in float64, whatever narrower floats it asks for."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ...spec.dtypes import find_dtype
from .numpy_arrays import leaves, mapped
from .numpy_patches import CONVERTERS, MAKERS, TAKE_LISTS, is_users, patched

_FLOAT_NAMES = ("float32", "float16", "bfloat16", "f4", "f2", "single", "half")


def _wider(item: Any) -> Any:
    """float64 for a float dtype that is no storage format, and anything else as it is."""
    if isinstance(item, type | np.dtype) or (isinstance(item, str) and item in _FLOAT_NAMES):
        found = find_dtype(np.dtype(item))
        if found and found.is_real:
            return np.dtype(np.float64)
    return item


def _plain(item: Any) -> Any:
    return item.view(np.ndarray) if isinstance(item, _Widened) else _wider(item)


def widened(x: Any) -> Any:
    """A view of `x`. It and what is computed from it stay in float64 where they are converted to a narrower float."""
    return np.asarray(x).view(_Widened) if type(x) is np.ndarray or isinstance(x, np.generic) else x


def _run(function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return mapped(widened, function(*mapped(_plain, args), **mapped(_plain, keywords)))


class _Widened(np.ndarray):
    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        return super().astype(_wider(dtype), *args, **keywords)

    def __getitem__(self, key: Any) -> Any:
        return widened(super().__getitem__(key))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if not self.ndim and any(each is inputs[0] and not np.ndim(each) for each in keywords.get("out", ())):
            # It may stand for a scalar, for which `x += y` can give another shape or dtype.
            result = _run(getattr(ufunc, method), inputs, keywords | {"out": None})
            if (result.shape, result.dtype) != ((), inputs[0].dtype):
                return result
        return _run(getattr(ufunc, method), inputs, keywords)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _run(func, args, kwargs)


def _stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    def widening(*args: Any, **keywords: Any) -> Any:
        # An array of constants is a table of the formula, with the values that its own dtype gave it.
        is_constant = function not in MAKERS and not any(isinstance(each, _Widened) for each in leaves(args))
        if is_constant or not is_users(sys._getframe(1)):
            return function(*args, **keywords)
        return _run(function, args, keywords)

    return widening


def in_float64() -> AbstractContextManager[Any]:
    """Within it, the arrays that a reference makes, as with `np.zeros`, are `widened` too."""
    return patched({function: _stand_in(function) for function in (*MAKERS, *CONVERTERS, *TAKE_LISTS)})
