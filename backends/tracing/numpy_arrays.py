"""What a reference gets in place of an array, and how a call on one finds its rule."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...spec.dtypes import DTYPES, find_dtype
from .numpy_graph import ACTIVE, TracedValue, active
from .numpy_numbers import Number, code, example, is_same, plain
from .traced import Untraceable

RULES: dict[Any, Callable[..., Any]] = {}
"""By NumPy's function, a ufunc's name, or that and its method. A rule has the arguments that it can translate."""
MAY_BE_VIEWS = set[Any]()
SHAPE_FROM_VALUES = "the shape of what a mask selects depends on values; use np.where"
_METHODS = """
    all any argmax argmin argsort clip copy cumprod cumsum diagonal dot max mean min prod ravel repeat round squeeze
    std sum swapaxes take trace var
"""
_IN_WORDS = {"getitem": "indexing", "with_item": "assignment", "converted": "astype"}
_signature = cache(inspect.signature)


def rule(*functions: Any, view: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(translate: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(functions, translate))
        if view:
            MAY_BE_VIEWS.update(functions)
        return translate

    return register


class TracedArray(NDArrayOperatorsMixin):
    """An array's memory: a write gives it another node."""

    def __init__(self, node: TracedValue, is_argument: bool = False) -> None:
        self._node: TracedValue | None = node
        self.graph, self.is_argument = active(), is_argument
        self.shape, self.dtype, self.ndim = node.shape, node.dtype, len(node.shape)
        self._parent: TracedArray | None = None
        self._parents_node: TracedValue | None = None
        self._key: Any = None
        """It is `parent[key]`. Without a key, the layout may decide whether it is a view or a copy."""

    @property
    def __class__(self) -> type:  # pyright: ignore[reportIncompatibleMethodOverride]
        return np.ndarray

    @property
    def node(self) -> TracedValue:
        if self._parent is not None and (latest := self._parent.node) is not self._parents_node:
            self._node = tensor(call(operator.getitem, TracedArray(latest), self._key[0])).node if self._key else None
            self._parents_node = latest
        if not self._node:
            raise Untraceable("it reads an array after a write to a reshaped or transposed view of the same memory")
        return self._node

    def view_of(self, parent: "TracedArray", *key: Any) -> None:
        self._parent, self._parents_node, self._key = parent, parent.node, key

    def write(self, value: Any) -> None:
        """`value` has this shape and dtype."""
        node = tensor(value).node
        if self._parent is not None and self._key:
            self._parent[self._key[0]] = TracedArray(node)
            self._parents_node = self._parent.node
        elif self._parent is not None:
            root = self._parent
            while root._parent is not None:
                root = root._parent
            if root.is_argument:
                raise Untraceable("it writes to an argument through a reshaped or transposed view")
            root._node = self._parent = None
        self._node = node

    def __getitem__(self, key: Any) -> Any:
        result, items = call(operator.getitem, self, key), key if isinstance(key, tuple) else (key,)
        is_basic = all(each is None or each is ... or isinstance(each, slice | int | np.integer) for each in items)
        if type(result) is TracedArray and is_basic and (result.ndim or any(each is ... for each in items)):
            result.view_of(self, key)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        is_written = type(value) is TracedArray and value._parent is self and value._key and value._key[0] is key
        if not is_written:  # As it is by the first half of `x[key] += y`.
            self.write(call(with_item, self, key, value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return call(function, *args, **keywords)

    def _values(self) -> Any:
        if not self.node.replay:
            raise Untraceable("it needs an array's values, as a branch, a Python number or a compiled function does")
        return self.node.replay()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._values(), dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and self.node.replay:
            return iter(self._values())
        return (self[at] for at in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if not self.node.replay or name in ("flags", "strides", "base"):
            raise Untraceable(f"no formula can say ndarray.{name}")
        return getattr(self._values(), name)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    real = property(lambda self: self)
    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def astype(self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True) -> Any:
        return call(converted, self, dtype) if copy or np.dtype(dtype) != self.dtype else self

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return call(np.reshape, self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return call(np.copy, call(np.ravel, self, order))

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **keywords: Any) -> None:
        self.write(call(np.sort, self, *args, **keywords))


for _each in (bool, int, float, operator.index):
    setattr(TracedArray, f"__{_each.__name__}__", lambda x, function=_each: function(x._values()))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    # A result with no axes is one of NumPy's scalars, for which `x += y` is `x = x + y`.
    setattr(
        TracedArray,
        f"__i{_name}__",
        lambda x, y, name=_name: getattr(
            NDArrayOperatorsMixin, f"__i{name}__" if x.ndim or x.is_argument or x._key else f"__{name}__"
        )(x, y),
    )


def converted(x: Any, dtype: Any) -> Any:
    return x.astype(dtype)


def with_item(x: Any, key: Any, value: Any) -> Any:
    """`x[key] = value`, on a copy."""
    result = np.array(x)
    result[key] = value
    return result


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """Over the leaves of a call's arguments."""
    if type(x) in (tuple, list):
        return type(x)(mapped(function, each) for each in x)
    if type(x) is dict:
        return {key: mapped(function, each) for key, each in x.items()}
    return slice(*mapped(function, (x.start, x.stop, x.step))) if type(x) is slice else function(x)


def leaves(x: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, x)
    return found


def _concrete(x: Any) -> Any:
    return x.replay() if type(x) is TracedValue and x.replay else plain(x)


def _of_this_trace(x: Any) -> Any:
    """What a reference has kept from an earlier trace, as in a cache of masks, is a constant in this one."""
    graph = ACTIVE.get()
    if type(x) is TracedArray and x.graph is not graph:
        return x._values()
    return plain(x) if type(x) is Number and not (graph and x.dimensions is graph.dimensions) else x


def _read_only(x: Any) -> Any:
    """A function with no rule must not write to a replayed value, since the write would be lost."""
    if type(x) is np.ndarray:
        (x := x.view()).flags.writeable = False
    return x


def _snapshot(x: Any) -> Any:
    return x.node if type(x) is TracedArray else x.copy() if type(x) is np.ndarray else x


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return _call(function, function, args, keywords)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if any(hasattr(type(each), "selects") for each in inputs):
        return NotImplemented
    if method == "__call__":
        return _call(ufunc, "ufunc", inputs, keywords, ufunc)
    return _call(getattr(ufunc, method), f"ufunc.{method}", inputs, keywords, ufunc)


def _call(function: Any, key: Any, args: Any, keywords: Any, *first: Any) -> Any:
    args, keywords = mapped(_of_this_trace, (args, keywords))
    if not ACTIVE.get():
        return function(*args, **keywords)
    if (out := keywords.pop("out", None)) is not None:
        where = keywords.pop("where", True) if key == "ufunc" else True
        return _into(out[0] if isinstance(out, tuple) else out, _call(function, key, args, keywords, *first), where)
    held = mapped(_snapshot, (args, keywords))
    is_known = all(each.replay for each in leaves(held) if type(each) is TracedValue) and not any(
        hasattr(type(each), "selects") for each in leaves(held)
    )

    def computed() -> Any:
        positional, named = mapped(_concrete, held)
        return function(*positional, **named)

    try:
        result = _translated(key, (*first, *args), keywords)
    except Untraceable as error:
        if is_known and key != "ufunc.at":
            return computed()
        name = first[0].__name__ + key.removeprefix("ufunc") if first else function.__name__
        error.add_note(_IN_WORDS.get(str(name), str(name)))
        raise
    replay = cache(lambda: mapped(_read_only, computed()))
    several = isinstance(result, tuple | list)
    parts = []
    for at, each in enumerate(result if several else [result]):
        if type(each) is TracedArray:
            each = TracedArray(each.node)
            if is_known and not each.node.replay:
                each.node.replay = (lambda at=at: replay()[at]) if several else replay
            if key in MAY_BE_VIEWS and args and type(args[0]) is TracedArray:
                each.view_of(args[0])
        parts.append(each)
    return type(result)(parts) if several else parts[0]


def _translated(key: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if key not in RULES:
        raise Untraceable("no formula can say it")
    try:
        _signature(RULES[key]).bind(*args, **keywords)
    except TypeError as error:
        raise Untraceable(f"no formula can say it with these arguments ({error})") from None
    return RULES[key](*args, **keywords)


def writable(x: Any) -> Any:
    if type(x) is not TracedArray:
        raise Untraceable("it writes a computed value into an array of constants; make that with np.zeros")
    return x


def _into(out: Any, result: Any, where: Any) -> Any:
    out = writable(out)
    if where is not True:
        result = np.where(where, result.astype(out.dtype), out)
    out[...] = result
    return out


def dtype_name(dtype: Any) -> str:
    found = find_dtype(np.dtype(dtype))
    if not found or found.kind == "complex":
        raise Untraceable(f"a formula cannot compute in {np.dtype(dtype)}")
    return found.name


def computed_in(dtype: Any) -> Any:
    """ml_dtypes does its arithmetic on a storage format in float32."""
    found = DTYPES[dtype_name(dtype)]
    return dtype if not found.is_storage else np.dtype(np.float32 if found.is_inexact else np.int8)


def emit(text: str, shape: Sequence[Any], dtype: Any) -> Any:
    dtype_name(dtype)
    return TracedArray(active().node(text, shape, np.dtype(dtype)))


def moved(text: str, shape: Sequence[Any], x: Any, dtype: Any = None) -> Any:
    """A value that holds elements of `x` and no others."""
    result = emit(text, shape, dtype or x.dtype)
    if result.dtype.kind in "iu":
        result.node.sources = x.node.sources
        result.node.is_never_negative = x.node.is_never_negative and np.can_cast(x.dtype, result.dtype)
    return result


def tensor(x: Any) -> Any:
    """As `np.asarray` gives it."""
    if type(x) is TracedArray:
        return x
    if hasattr(type(x), "selects"):
        raise Untraceable(SHAPE_FROM_VALUES)
    if type(x) is Number:
        return cast(x, np.asarray(x.example).dtype)
    if any(type(each) is TracedArray for each in leaves(x)):
        return RULES[np.stack](x)
    values = np.asarray(mapped(plain, x))
    dtype = dtype_name(values.dtype)
    if not values.ndim:
        return emit(f"astype({code(values.item())}, {dtype})", (), values.dtype)
    return emit(active().table(values), values.shape, values.dtype)


def cast(x: Any, dtype: Any) -> Any:
    if type(x) is Number:
        return emit(f"astype({x.code}, {dtype_name(dtype)})", (), dtype)
    if type(x) in (int, float, bool):
        return emit(f"astype({literal(x, dtype)}, {dtype_name(dtype)})", (), dtype)
    x = tensor(x)
    return x if x.dtype == dtype else moved(f"astype({name(x)}, {dtype_name(dtype)})", x.shape, x, np.dtype(dtype))


def literal(x: Any, dtype: Any) -> str:
    """A Python float keeps its digits, which the formula rounds as NumPy does."""
    with np.errstate(all="ignore"):
        value = np.asarray(x).astype(dtype).item()
    return code(x if type(x) in (int, float) and type(value) is float and math.isfinite(value) else value)


def name(x: Any) -> str:
    return x.node.name


def sample(x: Any) -> Any:
    """A small stand-in, on which NumPy shows the dtype of a result."""
    return np.ones((1,) * x.ndim, x.dtype) if type(x) is TracedArray else example(x)


def require_equal(x: Any, y: Any) -> Any:
    if x != y:
        raise ValueError(f"the lengths {x} and {y} do not match")
    return x


def broadcast_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """An axis that is 1 long against a longer one is fixed at 1. Any others that meet are tied."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = [shape[axis] for shape in shapes if len(shape) >= -axis and not is_same(shape[axis], 1)]
        longest = next((n for n in lengths if example(n) != 1), lengths[0] if lengths else 1)
        for n in lengths:
            require_equal(n, 1 if example(n) == 1 != example(longest) else longest)
        result.append(longest)
    return tuple(result)
