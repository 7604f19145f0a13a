"""Runs a NumPy reference on stand-ins for its arrays, and gives what it did as a formula."""

import importlib
import math
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import numpy_math
from .numpy_arrays import RULES, SHAPE_FROM_VALUES, TracedArray, call, dtype_name, emit, leaves, name, tensor
from .numpy_dimensions import dimension
from .numpy_float64 import in_float64, widened
from .numpy_graph import ACTIVE, TracedGraph, TracedValue, names_in
from .numpy_indexing import Selection
from .numpy_numbers import Number, is_symbolic, plain, polynomial
from .numpy_patches import CONVERTERS, MAKERS, TAKE_LISTS, is_users, patched, users_line
from .traced import Flat, Traced, Untraceable, tidied

__all__ = ["in_float64", "trace", "widened"]

_ARRAY = np.array
_ON_SCIPY = {"softmax": numpy_math.softmax, "log_softmax": numpy_math.softmax, "logsumexp": numpy_math.logsumexp}


def trace(function: Flat, arguments: Mapping[str, Any], held: Mapping[str, Any]) -> Traced:
    """As `Tracer.trace`. Nothing is `held`, since the arrays that a NumPy reference captures are tables."""
    graph = TracedGraph({operand: np.asarray(x) for operand, x in arguments.items()})
    token = ACTIVE.set(graph)
    try:
        given = {operand: _argument(graph, operand) for operand in arguments}
        with patched(_stand_ins()):
            returned = list(function(*given.values()))
        return _traced(graph, given, returned)
    except Exception as error:
        raise Untraceable(_explained(error)) from error
    finally:
        ACTIVE.reset(token)


def _argument(graph: TracedGraph, operand: str) -> TracedArray:
    x, shape = graph.arguments[operand], []
    dtype_name(x.dtype)
    for axis, length in enumerate(x.shape):
        graph.dimensions.example[dim := graph.new_name(f"{operand}_{axis}")] = length
        shape.append(Number(graph.dimensions, dimension(dim)))
    node = TracedValue(operand, tuple(shape), x.dtype)
    if x.dtype.kind in "iu":  # If it is used as an index, it gets `below`, and then has no other sign than here.
        node.sources, node.is_never_negative = frozenset([operand]), bool((x >= 0).all())
    return TracedArray(node, is_argument=True)


def _traced(graph: TracedGraph, given: Mapping[str, TracedArray], returned: list[Any]) -> Traced:
    written = {operand: x for operand, x in given.items() if name(x) != operand}

    def before_writes(x: Any) -> str:
        """An operand's first value needs a copy, if the operand is written."""
        if type(x) is Selection:
            raise Untraceable(SHAPE_FROM_VALUES + x.line)
        x = tensor(x)
        return name(emit(f"astype({name(x)}, {dtype_name(x.dtype)})", x.shape, x.dtype) if name(x) in written else x)

    results = [next((key for key, x in written.items() if x is each), None) or before_writes(each) for each in returned]
    writes = {operand: before_writes(x) for operand, x in written.items()}
    if not (results or writes):
        raise Untraceable("it returns nothing, and writes to no argument")
    for length in graph.below.values():
        if polynomial(length).quotients:  # A spec's `below` has only sums and products.
            plain(length)
    formula = graph.formula(results, writes)
    return Traced(
        {operand: _operand(graph, operand, x) for operand, x in given.items()},
        formula,
        graph.dimensions.free,
        [tidied(each) for each in graph.dimensions.conditions()],
        {table: values for table, values in graph.tables.items() if table in names_in(formula)},
    )


def _operand(graph: TracedGraph, operand: str, x: TracedArray) -> dict[str, Any]:
    def written(length: Any) -> int | str:
        return polynomial(length).offset if polynomial(length).is_constant else graph.length_text(polynomial(length))

    fields: dict[str, Any] = {"shape": [written(n) for n in x.shape], "dtype": dtype_name(x.dtype)}
    if operand in graph.below:
        fields["below"] = written(graph.below[operand])
        values = graph.arguments[operand]
        if len(negative := np.unique(values[values < 0])) == 1:
            fields["sentinel"] = int(negative[0])
    return fields


def _explained(error: Exception) -> str:
    """With the last line of the user's that ran, and the function that it called."""
    cause = str(error) if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
    frames = list(traceback.walk_tb(error.__traceback__))
    called = getattr(error, "__notes__", [])[-1:] if isinstance(error, Untraceable) else []
    for (outer, _), (inner, _) in reversed(list(pairwise(frames))):
        if is_users(outer) and not is_users(inner) and inner.f_globals.get("__package__") != __package__:
            called.append(inner.f_code.co_name)
    return f"cannot trace {called[0] if called else 'the reference'}: {cause}{users_line(reversed(frames))}"


def _stand_ins() -> dict[Any, Callable[..., Any]]:
    found: dict[Any, Callable[..., Any]] = {
        **{each: partial(_make, each) for each in MAKERS},
        **{each: partial(_convert, each) for each in CONVERTERS},
        **{each: partial(_forward, each) for each in (*TAKE_LISTS, sliding_window_view)},
        len: lambda x: x.shape[0] if type(x) is TracedArray and x.ndim else len(x),
        math.sqrt: lambda x, sqrt=math.sqrt: x**0.5 if is_symbolic(x) and x.example >= 0 else sqrt(x),
    }
    with suppress(ImportError):  # Now, since a reference may import it as it runs.
        special = importlib.import_module("scipy.special")
        for op, translate in _ON_SCIPY.items():
            function = getattr(special, op)
            RULES[function] = partial(translate, function, op)
            found[function] = partial(_forward, function)
    for each in vars(np.random).values():
        if isinstance(getattr(each, "__self__", None), np.random.RandomState) or each is np.random.default_rng:
            found[each] = partial(_draw, each)
    return found


def _make(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Even of a fixed shape it is traced, since the reference may go on to write into it."""
    if ACTIVE.get() and is_users(sys._getframe(1)):
        return call(function, *args, **keywords)
    return function(*args, **keywords)


def _forward(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if is_users(sys._getframe(1)) and any(type(each) is TracedArray for each in leaves((args, keywords))):
        return call(function, *args, **keywords)
    return function(*args, **keywords)


def _convert(function: Any, /, a: Any, dtype: Any = None, *args: Any, **keywords: Any) -> Any:
    if not any(type(each) is TracedArray for each in leaves(a)) or not is_users(sys._getframe(1)):
        return function(a, dtype, *args, **keywords)
    if type(a) is not TracedArray or keywords.get("copy") or (dtype is not None and np.dtype(dtype) != a.dtype):
        return call(_ARRAY, a, dtype)
    if function.__name__ == "ascontiguousarray":  # The layout decides whether it is a copy.
        return np.atleast_1d(a)
    return a


def _draw(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A generator that the reference seeds for itself gives constants."""
    is_seeded = function.__name__ == "default_rng" and any(each is not None for each in (*args, *keywords.values()))
    if is_seeded or not (ACTIVE.get() and is_users(sys._getframe(1))):
        return function(*args, **keywords)
    raise Untraceable(f"np.random.{function.__name__} is random; pass what it draws as an argument")
