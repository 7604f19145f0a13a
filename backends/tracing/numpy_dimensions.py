"""Lengths as polynomials in the operands' dimensions, and what a reference needs of them.

Whatever is decided here holds for the example, and is recorded as a tie, a fixed length or a condition.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from math import gcd, prod
from typing import Any, TypeAlias

Factor: TypeAlias = "str | tuple[Polynomial, Polynomial]"
"""A dimension, or the floor of a quotient."""


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[tuple[Factor, ...], int], ...]

    @staticmethod
    def of(terms: Iterable[tuple[Iterable[Any], int]]) -> "Polynomial":
        sums = Counter()
        for factors, count in terms:
            sums[tuple(sorted(factors, key=repr))] += count
        return Polynomial(tuple(sorted(((f, n) for f, n in sums.items() if n), key=lambda t: (not t[0], repr(t[0])))))

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.of(self.terms + other.terms)

    def __neg__(self) -> "Polynomial":
        return self * constant(-1)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + -other

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.of((f + g, m * n) for f, m in self.terms for g, n in other.terms)

    def __floordiv__(self, other: "Polynomial") -> "Polynomial":
        if self.is_constant and other.is_constant:
            return constant(self.offset // other.offset)
        if len(other.terms) == 1:
            ((divisors, by),) = other.terms
            if all((n % by == 0 or not f) and Counter(divisors) <= Counter(f) for f, n in self.terms):
                return Polynomial.of(((Counter(f) - Counter(divisors)).elements(), n // by) for f, n in self.terms)
        x, y = _cancelled(self, other)
        return Polynomial.of([([(x, y)], 1)])

    @property
    def offset(self) -> int:
        return dict(self.terms).get((), 0)

    @property
    def is_constant(self) -> bool:
        return not any(factors for factors, _ in self.terms)

    @property
    def quotients(self) -> list[tuple["Polynomial", "Polynomial"]]:
        return [each for factors, _ in self.terms for each in factors if not isinstance(each, str)]

    @property
    def names(self) -> set[str]:
        own = {each for factors, _ in self.terms for each in factors if isinstance(each, str)}
        return own.union(*(x.names | y.names for x, y in self.quotients))

    @property
    def is_never_negative(self) -> bool:
        """False where that is not plain to see. A quotient that is taken away counts as if it were not rounded."""
        least = Counter()
        for factors, count in self.terms:
            match factors:
                case [(x, y)] if count < 0 and y.is_constant and y.offset > 0:
                    for inner, n in x.terms:
                        least[inner] += Fraction(n * count, y.offset)  # pyright: ignore[reportArgumentType]
                case _:
                    least[factors] += count
        parts = (part for factors in least for each in factors if not isinstance(each, str) for part in each)
        return all(n >= 0 for n in least.values()) and all(part.is_never_negative for part in parts)

    def sides(self) -> tuple["Polynomial", "Polynomial"]:
        """What is added, and what is taken away."""
        added = Polynomial.of(term for term in self.terms if term[1] > 0)
        return added, added - self

    def __str__(self) -> str:
        text = ""
        for factors, count in sorted(self.terms, key=lambda term: term[1] < 0):
            parts = [each if isinstance(each, str) else f"(({each[0]}) // ({each[1]}))" for each in factors]
            if abs(count) != 1 or not parts:
                parts.insert(0, str(abs(count)))
            text += (" - " if count < 0 else " + ") + " * ".join(parts)
        return text.removeprefix(" + ").strip() or "0"


def constant(n: int) -> Polynomial:
    return Polynomial.of([((), int(n))])


def dimension(name: str) -> Polynomial:
    return Polynomial.of([([name], 1)])


def _cancelled(*polynomials: Polynomial) -> list[Polynomial]:
    """Without the factors that all their terms share."""
    terms = [term for each in polynomials for term in each.terms]
    shared = reduce(Counter.__and__, (Counter(factors) for factors, _ in terms))
    by = gcd(*(count for _, count in terms))
    return [Polynomial.of(((Counter(f) - shared).elements(), n // by) for f, n in x.terms) for x in polynomials]


class Dimensions:
    def __init__(self) -> None:
        self.example: dict[str, int] = {}
        self._solved: dict[str, Polynomial] = {}
        self._facts: dict[tuple[Polynomial, str], None] = {}
        """Each is how a polynomial compares with zero."""

    @property
    def free(self) -> dict[str, int]:
        return {name: n for name, n in self.example.items() if name not in self._solved}

    def resolved(self, x: Polynomial) -> Polynomial:
        """In the dimensions that are still free."""
        if x.names.isdisjoint(self._solved):
            return x

        def factor(each: Factor) -> Polynomial:
            if isinstance(each, str):
                return self.resolved(self._solved[each]) if each in self._solved else dimension(each)
            return self.resolved(each[0]) // self.resolved(each[1])

        return sum((reduce(Polynomial.__mul__, map(factor, f), constant(n)) for f, n in x.terms), constant(0))

    def value(self, x: Polynomial) -> int:
        def factor(each: Factor) -> int:
            return self.example[each] if isinstance(each, str) else self.value(each[0]) // self.value(each[1])

        return sum(count * prod(map(factor, factors)) for factors, count in x.terms)

    def fix(self, names: Iterable[str]) -> None:
        for name in names:
            self._solved |= {each: constant(self.example[each]) for each in self.resolved(dimension(name)).names}

    def is_zero(self, x: Polynomial) -> bool:
        holds = self.value(x) == 0
        if not holds:
            self._facts[x, "!="] = None
        elif (x := self.resolved(x)).terms:
            (reduced,) = _cancelled(x)
            self._solve(reduced if self.value(reduced) == 0 else x)
        return holds

    def is_negative(self, x: Polynomial) -> bool:
        holds = self.value(x) < 0
        self._facts[-x - constant(1) if holds else x, ">="] = None
        return holds

    def _solve(self, zero: Polynomial) -> None:
        """As a tie where it can be one, since lengths that are drawn apart would seldom meet an equation."""
        if len(zero.names) == 1 and not zero.quotients:
            return self.fix(zero.names)
        for x in (zero, -zero):
            for x_over, by in x.quotients:  # n // 2 == m, of an even n, is taken as n == 2 * m.
                other = x_over // by - x
                if other.names.isdisjoint(x_over.names) and self.value(x_over) == self.value(by * other):
                    self.is_zero(x_over - by * other)
                    return None
        for name in reversed(self.example):
            for other in (dimension(name) - zero, dimension(name) + zero):
                if name not in other.names and not other.quotients and other.is_never_negative:
                    self._solved[name] = other
                    return None
        self._facts[zero, "=="] = None
        return None

    def conditions(self) -> list[str]:
        """Those that divide come last, after any that keeps the divisor from zero."""
        facts = [each for x, test in self._facts for each in self._simplest(self.resolved(x), test)]
        return sorted(dict.fromkeys(_conditions(facts)), key=lambda text: text.count("//") + text.count("%"))

    def _simplest(self, x: Polynomial, test: str) -> Iterator[tuple[Polynomial, str]]:
        """Facts that the example meets and that imply this one, with bounds on products and quotients taken apart."""
        if x.is_constant:
            return
        (factors, count), offset = x.terms[0], x.offset
        parts = [Polynomial.of([([each], 1)]) for each in factors]
        is_product = len(x.terms) == 1 + bool(offset) and count > 0 and all(self.value(each) > 0 for each in parts)
        if is_product and test != "==" and not offset and (test == "!=" or len(parts) > 1):
            for each in parts:
                yield from self._simplest(each - constant(test == "!="), ">=")
        elif is_product and test == ">=" and len(parts) == 1:
            least = -(offset // count)
            match factors:
                case [(over, by)] if by.is_constant and by.offset > 0:
                    yield from self._simplest(over - by * constant(least), test)
                case _:
                    yield parts[0] - constant(least), test
        else:
            yield x, test


def _conditions(facts: list[tuple[Polynomial, str]]) -> Iterator[str]:
    least: dict[Polynomial, int] = {}
    for x, test in facts:
        if test == ">=":
            varying = x - constant(x.offset)
            least[varying] = min(x.offset, least.get(varying, x.offset))
            continue
        remainders = [(a, b) for a, b in x.quotients if a - b * (a // b) in (x, -x)]
        added, taken = max(x.sides(), (-x).sides(), key=lambda sides: (not sides[0].is_constant, str(sides[0])))
        yield f"({remainders[0][0]}) % ({remainders[0][1]}) {test} 0" if remainders else f"{added} {test} {taken}"
    for varying, offset in least.items():
        if not (x := varying + constant(offset)).is_never_negative:
            added, taken = x.sides()
            yield f"{taken} <= {added}" if added.is_constant else f"{added} >= {taken}"
