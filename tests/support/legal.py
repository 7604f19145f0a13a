"""Runs a program in exact arithmetic, making random choices among those that the contract leaves to a backend.

Nothing here uses the oracle. The limits are those of docs/contract.md and docs/ops.md.
"""

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import exact
import numpy as np
from legal_programs import MOVES, Exact, each
from legal_scalars import FLOAT_OPS, add, divide, extreme, is_special, multiply, number, rounded, signed, whole
from opconform.spec.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64
from opconform.spec.program import walk


class Format(NamedTuple):
    precision: int
    max_exponent: int


WIDE_FORMATS = (FLOAT32, Format(48, 1023), FLOAT64, Format(64, 16383))
FUSED_ULPS = {"divide": 2.5, "reciprocal": 2.5, "sqrt": 3}
POW_ULPS = 4.5
ELEMENTARY_ULPS = {"exp": 3, "log": 3, "tanh": 5, "erf": 16, "rsqrt": 2, "sigmoid": 8}
ARGUMENT_ULPS = {"exp": 2, "sigmoid": 2}
"""How far the argument may move in `fused`."""


def working(dtype):
    """The dtype whose limits a fused op meets."""
    return FLOAT32 if dtype.bits == 16 else dtype


def unit(true, side, grid):
    """One ULP for an error of this sign. A value that the oracle cannot tell from a power of two counts as that power.

    It works in float64, and for float64 in long double. Within its own error it may or may not tell, so both must hold.
    """
    own, power = exact.ulp_towards(true, side, grid), rounded(true, Format(1, 16383))
    distance = abs(true / power - 1) / Fraction(float(np.finfo(np.longdouble if grid is FLOAT64 else float).eps))
    if distance > 8:
        return own
    at_power = exact.ulp_towards(power, side, grid)
    return at_power if distance < 1 / 8 else min(own, at_power)


def computed_names(program):
    """The values that are not just an input's, moved or converted."""
    names = set()
    for node in walk(program.nodes):
        sources = node.args if node.op == "concat" else node.args[:1]
        if node.op not in (*MOVES, "astype") or names.intersection(sources):
            names.update(node.results)
    return names


def shifted_scores(program):
    """The subtractions of a maximum in each softmax that feeds a matmul, whose weights must sum to about 1."""
    made = {node.result: node for node in program.nodes}
    for node in program.nodes:
        for op in ("matmul", "divide", "exp"):
            node = made.get(node.args[0]) if node and node.op == op else None
        top = made.get(node.args[1]) if node and node.op == "subtract" else None
        if top and (top.op, top.args) == ("max", node.args[:1]):
            yield node


class Legal(Exact):
    """FMA contraction is one of its choices: a product that is left exact, and a sum that is rounded."""

    def __init__(self, program, mode, flushes, random, is_precise=False):
        super().__init__(program)
        self.mode, self.flushes, self.random, self.is_precise = mode, flushes, random, is_precise
        self.computed = computed_names(program)
        self.shifts = list(shifted_scores(program))
        self.is_wide = mode in ("fused", "low_precision")
        # Choices that all lean one way reach the ends of an accepted set; independent ones seldom do.
        self.narrowness = random.choice((0, 0.3, 0.7, 1))
        self.side = random.choice((None, None, 0, 1))

    def narrowest(self, dtype):
        if self.is_precise:
            return working(dtype)
        return FLOAT16 if dtype is FLOAT32 and self.mode == "low_precision" else dtype

    def accumulator(self, dtype):
        return FLOAT32 if dtype.bits == 16 else self.narrowest(dtype)

    def one_of(self, x, low, high):
        return self.random.choice((x, low, high)) if self.side is None else (low, high)[self.side]

    def any_format(self, narrowest):
        """None is no rounding."""
        if self.random.random() < self.narrowness:
            return narrowest
        return self.random.choice([None, *(wide for wide in WIDE_FORMATS if wide.precision >= narrowest.precision)])

    def flushed(self, x, grid):
        if self.flushes and not is_special(x) and abs(x) < grid.smallest_normal and self.random.random() < 0.5:
            return self.random.choice((0.0, signed(0, x)))
        return x

    def kept(self, x, narrowest, may_be_wide=True, to_whole=round):
        grid = self.any_format(narrowest) if may_be_wide else narrowest
        x = self.flushed(x, narrowest)
        return self.flushed(rounded(x, grid, to_whole) if grid else x, narrowest)

    def held(self, x, dtype):
        return self.kept(x, self.narrowest(dtype), self.is_wide)

    converted = held

    def read(self, x, dtype):
        """A value may be rounded again on its way to each use."""
        return self.held(x, dtype) if dtype.is_inexact and self.random.random() < 0.3 else x

    def node(self, node, *args):
        if node.input_ulp and self.is_wide:
            return each(partial(self.moved, node=node), args[0])
        if node in self.shifts:  # It holds the scores and their maximum alike, so the largest becomes zero.
            dtype = DTYPES[node.dtype]
            scores = each(partial(self.read, dtype=dtype), args[0])
            top = next(other for other in self.program.nodes if other.result == node.args[1])
            top = Exact(self.program).node(top, scores)
            return each(lambda x, y: self.held(add(x, -y), dtype), scores, top)
        result = super().node(node, *args)
        site = self.stored_in(node) if self.is_precise else node.rounds_to
        return each(partial(self.kept, narrowest=DTYPES[site]), result) if site and self.is_wide else result

    def stored_in(self, node):
        """A kernel that keeps float32 intermediates still rounds what the formula converts, or writes in place."""
        converts = (
            node.op == "astype" and DTYPES[node.dtype].is_inexact and self.program.forms[node.args[0]] == "tensor"
        )
        gives = node.result_dtype if converts else node.in_place and node.dtype
        return gives if gives in ("float16", "bfloat16") else None

    def moved(self, x, node):
        if abs(x) >= (node.moved_below or math.inf):
            return x
        moved = self.within(x, node.input_ulp, working(DTYPES[node.dtype]), on_grid=True)
        return x if abs(moved) == math.inf else moved

    def within(self, x, ulps, grid, on_grid, unit_at=None):
        """A limit counts in ULP of the true value, which is `unit_at` if that is not `x`."""
        if is_special(x) or abs(x) >= 2 << grid.max_exponent:  # Only a wider format's op gets past the range.
            return x
        ends = [x + side * Fraction(ulps) * unit(unit_at or x, side, grid) for side in (-1, 1)]
        if on_grid:
            ends = (rounded(number(end), grid, way) for end, way in zip(ends, (math.ceil, math.floor), strict=True))
        return number(self.one_of(x, *ends))

    def float_op(self, op, dtype, is_last, *operands):
        same = len(operands) > 1 and operands[0] is operands[1]
        operands = [self.read(operands[0], dtype)] * 2 if same else [self.read(x, dtype) for x in operands]
        if op in ELEMENTARY_ULPS:
            return self.held(self.elementary(op, dtype, *operands), dtype)
        if op in ("maximum", "minimum"):
            self.random.shuffle(operands)  # The first of two zeros wins.
        x = FLOAT_OPS[op](*operands)
        if op == "floor_divide" and self.random.random() < 0.5:
            grid = self.random.choice((self.narrowest(dtype), working(dtype))) if self.is_wide else dtype
            x = whole(math.floor, rounded(divide(*operands), grid))
        elif op == "pow" and not any(map(is_special, operands)) and operands[0] != 1:
            x = self.within(x, POW_ULPS, working(dtype), on_grid=True)
        elif op in FUSED_ULPS and self.is_wide:
            # x * (1 / y) contracts with a later sum, and then the quotient is never rounded.
            x = self.within(x, FUSED_ULPS[op], working(dtype), on_grid=is_last or self.random.random() < 0.5)
        return self.held(x, dtype)

    def elementary(self, op, dtype, x):
        if is_special(x):
            return FLOAT_OPS[op](x)
        true = at_moved = FLOAT_OPS[op](x)
        if self.is_wide and op in ARGUMENT_ULPS and not is_special(true):
            at_moved = FLOAT_OPS[op](self.within(x, ARGUMENT_ULPS[op], working(dtype), on_grid=False))
        if dtype.bits == 16 and not self.is_wide:
            return self.within(rounded(true, dtype), 1, dtype, on_grid=True, unit_at=true)
        return self.within(at_moved, ELEMENTARY_ULPS[op], working(dtype), on_grid=True, unit_at=true)

    def in_any_order(self, combine, terms, narrowest, to_whole=round):
        terms, is_chain = self.shuffled(terms), self.random.random() < 0.5
        while len(terms) > 1:
            partial_result = self.kept(combine(terms.pop(), terms.pop()), narrowest, to_whole=to_whole)
            terms.insert(len(terms) if is_chain else self.random.randint(0, len(terms)), partial_result)
        return terms[0]

    def shuffled(self, terms):
        return self.random.sample(terms, len(terms))

    def folded(self, combine, terms, dtype):
        return self.held(self.in_any_order(combine, terms, self.narrowest(dtype)), dtype)

    def extreme(self, choose, terms, dtype):
        return self.folded(partial(extreme, choose), [self.read(x, dtype) for x in terms], dtype)

    def product_in_sum(self, x, y, dtype):
        return self.kept(multiply(self.read(x, dtype), self.read(y, dtype)), self.narrowest(dtype))

    def added(self, terms, dtype, to_whole=round):
        start = [0.0] if not terms or self.random.random() < 0.3 else []
        return self.in_any_order(add, [*start, *terms], self.accumulator(dtype), to_whole)

    def total(self, terms, dtype, node):
        terms = terms if node.op == "csr_matvec" else [self.read(x, dtype) for x in terms]
        is_divided = any(other.op == "divide" and other.args[0] == node.result for other in walk(self.program.nodes))
        if self.is_wide and is_divided and terms and node.op == "sum" and self.random.random() < 0.5:
            return multiply(self.running_mean(terms, dtype), Fraction(len(terms)))
        return self.held(self.added(terms, dtype), dtype)

    def factor(self, x, dtype, name):
        """A kernel that scales after the product, as flash attention does, rounds a multiple of the operand."""
        if self.is_wide and name in self.computed and not is_special(x) and self.random.random() < 0.5:
            scale = Fraction(self.random.randint(33, 64), 64)
            return divide(rounded(x * scale, self.narrowest(dtype)), scale)
        return self.read(x, dtype)

    def dot(self, row, column, dtype):
        """Matrix units truncate their sums. A product that is left exact is a fused one."""
        to_whole = math.trunc if dtype.bits == 16 and self.random.random() < 0.5 else round
        products = [self.kept(x, self.accumulator(dtype), to_whole=to_whole) for x in map(multiply, row, column)]
        return self.held(self.added(products, dtype, to_whole), dtype)

    def difference(self, x, y, dtype):
        return self.kept(add(x, -y), self.accumulator(dtype))

    def share(self, x, count, dtype):
        """x / count, inside a mean or a variance. A fast division errs in proportion, so it keeps the sign."""
        x = divide(x, number(count))
        if self.is_wide and abs(x) >= working(dtype).smallest_normal:
            x = self.within(x, FUSED_ULPS["divide"], working(dtype), on_grid=True)
        return self.kept(x, self.accumulator(dtype))

    def running_mean(self, terms, dtype):
        mean, *rest = self.shuffled(terms)
        for count, x in enumerate(rest, 2):
            step = self.share(self.difference(x, mean, dtype), count, dtype)
            mean = self.kept(add(mean, step), self.accumulator(dtype))
        return mean

    def unrounded_mean(self, terms, dtype):
        """A running mean turns an infinity into NaN, which only a fused program may do."""
        style = self.random.choice(("divided sum", "divided terms", "running"))
        if style == "running" and (self.is_wide or math.inf not in map(abs, terms)):
            return self.running_mean(terms, dtype)
        if style == "divided terms":
            return self.added([self.share(x, len(terms), dtype) for x in terms], dtype)
        return self.share(self.added(terms, dtype), len(terms), dtype)

    def mean(self, terms, dtype):
        if not terms:
            return math.nan
        return self.held(self.unrounded_mean([self.read(x, dtype) for x in terms], dtype), dtype)

    def two_pass(self, terms, dtype):
        mean = self.unrounded_mean(terms, dtype)
        distances = [self.difference(x, mean, dtype) for x in terms]
        return self.added([self.kept(multiply(x, x), self.accumulator(dtype)) for x in distances], dtype)

    def welford(self, terms, dtype):
        mean, spread, accumulator = 0.0, 0.0, self.accumulator(dtype)
        for count, x in enumerate(self.shuffled(terms), 1):
            before = self.difference(x, mean, dtype) if count > 1 else x
            mean = self.kept(add(mean, self.share(before, count, dtype)), accumulator) if count > 1 else x
            product = self.kept(multiply(before, self.difference(x, mean, dtype)), accumulator)
            spread = self.kept(add(spread, product), accumulator)
        return spread

    def variance(self, terms, correction, dtype):
        spread = self.random.choice((self.two_pass, self.welford))([self.read(x, dtype) for x in terms], dtype)
        return self.held(self.share(spread, len(terms) - correction, dtype), dtype)
