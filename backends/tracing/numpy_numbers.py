"""What a reference gets in place of a length, and of a Python float that it works out from lengths."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .numpy_dimensions import Dimensions, Polynomial, constant
from .numpy_graph import names_in

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}


class Number:
    """Where Python takes its value, as in `range(n)`, its dimensions become fixed."""

    def __init__(self, dimensions: Dimensions, form: Polynomial | str, example: Any = None) -> None:
        """`form` is a whole number's polynomial, or a float's code."""
        self.dimensions, self._form = dimensions, form
        self.example = dimensions.value(form) if isinstance(form, Polynomial) else example

    @property
    def __class__(self) -> type:  # pyright: ignore[reportIncompatibleMethodOverride]
        """So that a reference's `isinstance(n, int)` takes the branch that it would take."""
        return type(self.example)

    @property
    def polynomial(self) -> Polynomial:
        assert isinstance(self._form, Polynomial)
        return self.dimensions.resolved(self._form)

    @property
    def code(self) -> str:
        return f"({self._form if isinstance(self._form, str) else self.polynomial})"

    def fixed(self) -> Any:
        self.dimensions.fix(names_in(self.code) & self.dimensions.example.keys())
        return self.example

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        from .numpy_arrays import call_ufunc  # Arrays have numbers as their lengths.

        return call_ufunc(ufunc, method, inputs, keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.fixed(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(name)
        return getattr(self.fixed(), name)

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return _arithmetic("mul", -1, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if _compare("lt", self, 0) else self

    def __divmod__(self, other: Any) -> Any:
        return _arithmetic("floordiv", self, other), _arithmetic("mod", self, other)

    def __repr__(self) -> str:
        return repr(self.example)

    def __format__(self, style: str) -> str:
        return format(self.example, style)


def is_symbolic(x: Any) -> bool:
    return type(x) is Number


def example(x: Any) -> Any:
    return x.example if type(x) is Number else x


def plain(x: Any) -> Any:
    return x.fixed() if type(x) is Number else x


def code(x: Any) -> str:
    """Of a number, or of a tuple of them."""
    if isinstance(x, tuple | list):
        return f"({''.join(f'{code(each)}, ' for each in x)})"
    return x.code if type(x) is Number else f"({x!r})"


def polynomial(x: Any) -> Polynomial:
    return x.polynomial if type(x) is Number else constant(int(x))


def whole(x: Any) -> Any:
    """A length or an int, from anything that Python takes as an index."""
    return x if is_symbolic(x) and type(x.example) is int else operator.index(x)


def is_same(x: Any, y: Any) -> bool:
    """Whether two lengths are equal for every shape. Unlike `==`, it records nothing."""
    return polynomial(x) == polynomial(y)


def _shared(x: Any, y: Any) -> Dimensions | None:
    """None unless both are Python's numbers or those of one trace."""
    owners = {each.dimensions for each in (x, y) if type(each) is Number}
    return owners.pop() if len(owners) == 1 and {type(x), type(y)} <= {Number, int, float, bool} else None


def _otherwise(name: str, x: Any, y: Any) -> Any:
    return getattr(operator, name)(plain(x), plain(y)) if type(x) is type(y) else NotImplemented


def _arithmetic(name: str, x: Any, y: Any) -> Any:
    if not (dimensions := _shared(x, y)):
        return _otherwise(name, x, y)
    result = getattr(operator, name)(example(x), example(y))
    if name in ("truediv", "floordiv", "mod") and type(y) is Number and type(y.example) is int:
        bool(y)  # A divisor of zero would raise, so this records that it is none.
    if type(result) is float:
        return Number(dimensions, f"{code(x)} {_SIGNS[name]} {code(float(y) if type(y) is int else y)}", result)
    if name == "pow":
        return math.prod([x] * y) if type(y) is int and y <= 8 else plain(x) ** plain(y)
    a, b = polynomial(x), polynomial(y)
    return Number(dimensions, a - b * (a // b) if name == "mod" else getattr(operator, name)(a, b))


def _compare(name: str, x: Any, y: Any) -> Any:
    if not (dimensions := _shared(x, y)):
        return _otherwise(name, x, y)
    if float in (type(example(x)), type(example(y))):
        return getattr(operator, name)(plain(x), plain(y))
    difference = polynomial(x) - polynomial(y)
    if name in ("eq", "ne"):
        return dimensions.is_zero(difference) == (name == "eq")
    return dimensions.is_negative(difference if name in ("lt", "ge") else -difference) == (name in ("lt", "gt"))


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *items: function(*map(plain, items))


for _name in _SIGNS:
    setattr(Number, f"__{_name}__", lambda x, y, name=_name: _arithmetic(name, x, y))
    setattr(Number, f"__r{_name}__", lambda x, y, name=_name: _arithmetic(name, y, x))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Number, f"__{_name}__", lambda x, y, name=_name: _compare(name, x, y))
for _each in (int, float, hash, round, math.floor, math.ceil, math.trunc, operator.index, operator.invert):
    setattr(Number, f"__{_each.__name__}__", _on_value(_each))
for _each in (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift):
    setattr(Number, f"__{_each.__name__.strip('_')}__", _on_value(_each))
    setattr(Number, f"__r{_each.__name__.strip('_')}__", _on_value(lambda x, y, function=_each: function(y, x)))
