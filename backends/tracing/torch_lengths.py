"""The lengths of a traced reference's axes, as expressions, and what the reference needs of them.

Each question is answered as the example answers it, and the answer becomes a tie or a condition.
SymPy comes with PyTorch.
"""

import importlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ...spec.dtypes import INT64
from ...spec.expressions import MAX_LENGTH, Expression

sympy: Any = importlib.import_module("sympy")

Length = Any
"""An int, or a SymPy expression that is a whole number wherever the conditions hold."""
_PERIOD = 720720 * 64
"""A multiple of every usual stride and divisor."""
_LONGEST = 1 << 18


def is_symbolic(item: Any) -> bool:
    return isinstance(item, sympy.Basic)


def floor_divide(x: Length, y: Length) -> Length:
    """Whole numbers are kept outside the floor, so that equal lengths look alike."""
    constant, rest = sympy.expand(sympy.sympify(x) / y).as_coeff_Add()
    return sympy.floor(rest + constant % 1) + sympy.floor(constant)


def ceil_divide(x: Length, y: Length) -> Length:
    return floor_divide(x + y - 1, y)


def _text(x: Any) -> str:
    top, bottom = (x.args[0] if isinstance(x, sympy.floor) else x).as_numer_denom()
    if bottom != 1:
        return f"({_text(top)}) // ({_text(bottom)})"
    if x.is_Add:
        parts = sorted(x.as_ordered_terms(), key=lambda part: part.could_extract_minus_sign())
        later = (f" - {_text(-part)}" if part.could_extract_minus_sign() else f" + {_text(part)}" for part in parts[1:])
        return _text(parts[0]) + "".join(later)
    if x.is_Mul:
        return " * ".join(f"({_text(factor)})" for factor in x.as_ordered_factors())
    if x.is_Pow:
        return " * ".join([f"({_text(x.base)})"] * int(x.exp))
    if isinstance(x, sympy.Mod):
        return f"({_text(x.args[0])}) % ({_text(x.args[1])})"
    return str(x)


class SymbolicLengths:
    def __init__(self) -> None:
        self._example: dict[Any, Any] = {}
        self._solved: dict[Any, Any] = {}
        self._conditions: dict[tuple[Any, str], None] = {}
        """Each is an expression and how it compares with 0."""

    def new(self, name: str, example: int) -> Length:
        symbol = sympy.Symbol(name, integer=True, positive=True)
        self._example[symbol] = sympy.Integer(example)
        return symbol

    def now(self, x: Length) -> Any:
        """In the dimensions that are still free."""
        return sympy.sympify(x).xreplace(self._solved)

    def example(self, x: Length) -> int:
        return x if isinstance(x, int) else int(x.xreplace(self._example))

    def is_same(self, x: Length, y: Length) -> bool:
        """Whatever the free dimensions are."""
        return x == y or (self.example(x) == self.example(y) and sympy.expand(self.now(x - y)) == 0)

    def is_same_shape(self, x: Sequence[Length], y: Sequence[Length]) -> bool:
        return len(x) == len(y) and all(map(self.is_same, x, y))

    def fix(self, x: Length) -> int:
        self.tie(x, self.example(x))
        return self.example(x)

    def at_least(self, x: Length, y: Length) -> bool:
        holds = self.example(x) >= self.example(y)
        self._require(x - y if holds else y - x - 1, ">=")
        return holds

    def smaller(self, x: Length, y: Length) -> Length:
        """`y`, where the example has them equal, unless `x` is never the larger."""
        if self.example(x) < self.example(y) or self.now(y - x).is_nonnegative:
            x, y = y, x
        self.at_least(x, y)
        return y

    def larger(self, x: Length, y: Length) -> Length:
        return -self.smaller(-x, -y)

    def equal(self, x: Length, y: Length) -> bool:
        holds = self.example(x) == self.example(y)
        if holds:
            self.tie(x, y)
        else:
            self._require(x - y, "!=")
        return holds

    def divided(self, x: Length, y: Length) -> Length:
        """`x / y`, which must leave no remainder."""
        quotient = sympy.cancel(self.now(x) / self.now(y))
        top, bottom = quotient.as_numer_denom()
        self._require(sympy.Mod(top, bottom), "==")
        return quotient

    def broadcast(self, *shapes: Sequence[Length]) -> tuple[Length, ...]:
        result: list[Length] = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            met = [shape[axis] for shape in shapes if len(shape) >= -axis and self.now(shape[axis]) != 1]
            longest = next((n for n in met if self.example(n) != 1), met[0] if met else 1)
            for n in met:
                self.tie(n, longest if self.example(n) == self.example(longest) else 1)
            result.append(longest)
        return tuple(result)

    def tie(self, x: Length, y: Length) -> None:
        """What cannot be solved is met by equating or fixing dimensions, since random lengths seldom meet it."""
        if x == y:
            return
        if self.example(x) != self.example(y):
            raise ValueError(f"the lengths {self.example(x)} and {self.example(y)} must be equal")
        zero = x - y
        while (zero := sympy.expand(self.now(zero))) != 0:
            if self._solve(zero):
                return
            exact = [each for each in zero.atoms(sympy.floor) if each.args[0].xreplace(self._example).is_Integer]
            factors = [each for each in sympy.Mul.make_args(sympy.factor(zero)) if not each.is_number]
            if len(factors) > 1:
                zero = next(each for each in factors if each.xreplace(self._example) == 0)
            elif self._is_periodic(zero):
                self._require(zero, "==")
                return
            elif exact:
                zero = zero.xreplace({each: self.divided(*each.args[0].as_numer_denom()) for each in exact})
            else:
                symbols = self._latest_first(zero)
                alike = (pair for pair in combinations(symbols, 2) if len({self._example[n] for n in pair}) == 1)
                self._substitute(*next(alike, (symbols[0], self._example[symbols[0]])))

    def _latest_first(self, x: Any) -> list[Any]:
        return [symbol for symbol in reversed(self._example) if symbol in x.free_symbols]

    def _is_periodic(self, zero: Any) -> bool:
        if isinstance(zero, sympy.Mod):
            return True
        symbol, *others = zero.free_symbols
        return not others and zero.xreplace({symbol: self._example[symbol] + _PERIOD}) == 0

    def _solve(self, zero: Any) -> bool:
        """An operand's axis can be a sum of products, so the solution must be one."""
        for symbol in self._latest_first(zero):
            slope = zero.coeff(symbol)
            if not slope.is_number or slope == 0:
                continue
            solution = sympy.expand(symbol - zero / slope)
            is_whole = all(each.is_Integer and each > 0 for each in solution.as_coefficients_dict().values())
            if is_whole and symbol not in solution.free_symbols and solution.is_polynomial():
                self._substitute(symbol, solution)
                return True
        return False

    def _substitute(self, symbol: Any, solution: Any) -> None:
        self._solved = {name: x.xreplace({symbol: solution}) for name, x in self._solved.items()} | {symbol: solution}

    def _require(self, x: Length, test: str) -> None:
        if is_symbolic(x):
            self._conditions[x, test] = None

    def text(self, x: Length) -> str:
        return _text(self.now(x))

    def free(self) -> dict[str, int]:
        return {symbol.name: int(n) for symbol, n in self._example.items() if symbol not in self._solved}

    def conditions(self) -> list[str]:
        """Call it before anything is written out, since it fixes the dimensions of a condition that is too long."""
        alone: dict[str, list[str]] = {}
        joint: list[str] = []
        for x, text in self._open_conditions():
            if len(text) >= MAX_LENGTH:
                self.fix(self._latest_first(x)[0])
                return self.conditions()
            (alone.setdefault(str(*x.free_symbols), []) if len(x.free_symbols) == 1 else joint).append(text)
        shortened = [text for name, texts in alone.items() for text in _as_range(name, texts)]
        return list(dict.fromkeys([*shortened, *joint]))

    def _open_conditions(self) -> Iterator[tuple[Any, str]]:
        for given, test in self._conditions:
            x = sympy.expand(self.now(given))
            top, bottom = x.as_numer_denom()
            x = top if bottom.is_number else x
            parts = sympy.Add.make_args(x)
            left = sympy.Add(*(part for part in parts if not part.could_extract_minus_sign()))
            if x.is_number or (test == ">=" and _never_negative(x)) or (test == "!=" and _never_negative(x - 1)):
                continue
            constant, product = self.now(given).as_coeff_Add()
            if product.is_Mul and bottom == 1 and constant < 0:  # It is shorter as it was given.
                yield x, f"{_text(product)} {test} {-constant}"
            else:
                yield x, f"{_text(left)} {test} {_text(left - x)}"


def _never_negative(x: Any) -> bool:
    if not x.is_polynomial():
        return bool(x.is_nonnegative)
    from_zero = sympy.expand(x.xreplace({symbol: symbol + 1 for symbol in x.free_symbols}))
    return all(each >= 0 for each in from_zero.as_coefficients_dict().values())


def _as_range(name: str, texts: Sequence[str]) -> list[str]:
    """The conditions on one dimension, as a least length, a most and a multiple if that is all that they say."""
    lengths = np.arange(1, _LONGEST + 1)
    with np.errstate(all="ignore"):
        allowed = lengths[np.all([Expression(text, [name])(INT64, {name: lengths}) for text in texts], axis=0)]
    steps = np.unique(np.diff(allowed))
    if len(steps) != 1:
        return list(texts)
    least, most, step = int(allowed[0]), int(allowed[-1]), int(steps[0])
    found = {
        f"{name} >= {least}": least > step,
        f"{name} <= {most}": most + step <= _LONGEST,
        f"{name} % {step} == {least % step}": step > 1,
    }
    return [text for text, is_needed in found.items() if is_needed]
