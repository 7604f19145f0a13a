"""Runs a program in exact arithmetic, making random choices among those that the contract leaves to a backend.

A float is a Fraction, except that zeros, infinities and NaN are Python floats. Nothing here uses the oracle.
"""

import math
import operator
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import exact
import mpmath
import numpy as np
from opconform.spec.dtypes import DTYPES, FLOAT32, FLOAT64
from opconform.spec.program import walk

FLOAT16 = DTYPES["float16"]


class Format(NamedTuple):
    precision: int
    max_exponent: int


WIDE_FORMATS = (FLOAT32, Format(48, 1023), FLOAT64, Format(64, 16383))
FUSED_ULPS = {"divide": 2.5, "reciprocal": 2.5, "sqrt": 3}
POW_ULPS = 4.5
COMPARISONS = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne,
    "logical_and": operator.and_, "logical_or": operator.or_, "logical_not": operator.not_,
}  # fmt: skip
IN_PLACE = {
    "assign_add": "add", "assign_sub": "subtract", "assign_mul": "multiply", "assign_div": "divide",
    "assign_mod": "remainder", "assign_pow": "pow", "assign_floordiv": "floor_divide",
}  # fmt: skip


def is_special(x):
    return type(x) is float


def number(x):
    return Fraction(x) if x and (not isinstance(x, float) or math.isfinite(x)) else float(x)


def sign(x):
    """All that matters of a value beside a special one."""
    return np.float64(x if is_special(x) else 1 if x > 0 else -1)


def signed(x, like):
    return Fraction(x) if x else math.copysign(0.0, sign(like))


def rounded(x, grid, to_whole=round):
    if is_special(x):
        return x
    step = exact.ulp(x, grid)
    result = to_whole(x / step) * step
    return float(sign(x) * math.inf) if abs(result) >= 2 << grid.max_exponent else signed(result, x)


def add(x, y):
    if not (is_special(x) or is_special(y)):
        return x + y or 0.0
    return y if x == 0 and y != 0 else x if y == 0 and x != 0 else float(sign(x) + sign(y))


def multiply(x, y):
    return float(sign(x) * sign(y)) if is_special(x) or is_special(y) else x * y


def divide(x, y):
    return float(sign(x) / sign(y)) if is_special(x) or is_special(y) else x / y


def sqrt(x):
    if is_special(x) or x < 0:
        return float(np.sqrt(sign(x)))
    return Fraction(math.isqrt(x.numerator * x.denominator << 600), x.denominator << 300)


def whole(to_whole, x):
    return x if is_special(x) else signed(to_whole(x), x)


def remainder(x, y):
    if not (is_special(x) or is_special(y)):
        return signed(x % y, y)
    result = float(np.remainder(sign(x), sign(y)))
    return x if abs(result) == 1 else result


def floor_divide(x, y):
    if is_special(x) or is_special(y):
        return number(float(np.floor_divide(sign(x), sign(y))))
    return number(x // y)


def power(x, y):
    if is_special(y):
        base = x if is_special(x) else sign(x) * 2.0 ** ((abs(x) > 1) - (abs(x) < 1))
        return number(float(np.power(base, y)))
    if is_special(x):
        return float(np.power(x, sign(y) * (1.5 if y.denominator > 1 else 2 - y.numerator % 2)))
    if x < 0:
        return math.nan if y.denominator > 1 else multiply(power(-x, y), Fraction(1 - y.numerator % 2 * 2))
    with mpmath.workprec(400):
        bits = mpmath.log(mpmath.mpf(x.numerator) / x.denominator, 2) * y.numerator / y.denominator
        if abs(bits) > 3000:
            return math.inf if bits > 0 else 0.0
        return x**y.numerator if y.denominator == 1 and abs(y) < 9 else exact.fraction(2**bits)


def extreme(choose, x, y):
    return math.nan if x != x or y != y else choose(x, y)


FLOAT_OPS = {
    "add": add, "subtract": lambda x, y: add(x, -y), "multiply": multiply, "square": lambda x: multiply(x, x),
    "divide": divide, "reciprocal": partial(divide, Fraction(1)), "sqrt": sqrt, "negative": operator.neg,
    "floor": partial(whole, math.floor), "round": partial(whole, round), "rint": partial(whole, round),
    "remainder": remainder, "floor_divide": floor_divide, "pow": power,
}  # fmt: skip
INTEGER_OPS = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negative": operator.neg,
    "remainder": operator.mod, "floor_divide": operator.floordiv,
}  # fmt: skip


def each(function, *arrays):
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def boxed(x):
    return np.array(x, object)


def wrapped(x, dtype):
    return (x - dtype.min) % 2**dtype.bits + dtype.min


class Csr(NamedTuple):
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    shape: np.ndarray

    def entries(self):
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self.indptr).astype(int))
        return zip(rows, self.indices, self.values, strict=True)


class Exact:
    """Rounds only constants, conversions and the results."""

    def __init__(self, program):
        self.program, self.values = program, {}

    def held(self, x, dtype):
        """A result, as it is kept until it is used."""
        return x

    def read(self, x, dtype):
        return x

    def float_op(self, op, dtype, is_last, *operands):
        return FLOAT_OPS[op](*operands)

    def converted(self, x, dtype):
        return rounded(x, dtype)

    def folded(self, combine, terms, dtype):
        result, *rest = terms
        for term in rest:
            result = combine(result, term)
        return result

    def total(self, terms, dtype, node):
        return self.folded(add, terms, dtype) if terms else 0.0

    def product_in_sum(self, x, y, dtype):
        return multiply(x, y)

    def run(self, inputs):
        """The arrays that the call leaves behind, by slot."""
        program, dtypes, got = self.program, {}, {}
        for given, x in zip(program.inputs, inputs, strict=True):
            dtypes[given.name] = dtype = DTYPES[given.dtype]
            self.values[given.name] = each(number, x.astype(float)) if dtype.is_inexact else x.astype(object)
        dtypes |= {node.result: DTYPES[node.result_dtype or node.dtype] for node in walk(program.nodes)}
        with np.errstate(all="ignore"):
            self.block(program.nodes)
            labels = {program.label(at): name for at, name in enumerate(program.outputs)}
            labels |= {f"{program.inputs[at].name} afterwards": program.inputs[at].name for at in program.written}
            for label, name in labels.items():
                x, dtype, part = self.values[name], dtypes[name], ""
                if isinstance(x, Csr):
                    x, part = x.values, "values"
                if dtype.is_inexact:
                    x = each(lambda value, dtype=dtype: float(rounded(self.read(value, dtype), dtype)), x).astype(float)
                if program.forms[name] in ("number", "tuple"):
                    dtype = FLOAT64 if dtype.is_inexact else DTYPES["int64"]
                got[0, label, part] = x.astype(dtype.numpy)
        return got

    def block(self, nodes):
        for node in nodes:
            if node.op == "if":
                self.block(node.blocks[0 if self.values[node.args[0]].item() else 1])
            elif node.op == "while":
                self.block(node.blocks[0])
                while self.values[node.args[0]].item():
                    self.block((*node.blocks[1], *node.blocks[0]))
            elif not node.op.endswith("_summary"):
                self.values[node.result] = self.node(node, *(self.values[name] for name in node.args))

    def node(self, node, *args):
        op, attrs, dtype = IN_PLACE.get(node.op, node.op), dict(node.attrs), DTYPES[node.dtype]
        if op in COMPARISONS:
            return each(lambda *xs: COMPARISONS[op](*(self.read(x, dtype) for x in xs)), *args)
        if op in FLOAT_OPS and dtype.is_inexact:
            if node.form == "number" and dtype is FLOAT64 and node.result in self.program.outputs:
                return each(lambda *xs: rounded(FLOAT_OPS[op](*xs), dtype), *args)  # As Python would.
            nodes = self.program.nodes
            is_last = node is nodes[-1] or not any(node.result in other.args for other in walk(nodes))
            return each(partial(self.float_op, op, dtype, is_last), *args)
        if op in INTEGER_OPS:
            return each(lambda *xs: wrapped(INTEGER_OPS[op](*xs), dtype), *args)
        if op.startswith("scatter_"):
            return self.scatter(op, dtype, *args)
        if op.startswith("csr_"):
            return self.sparse(node, *args)
        match op:
            case "constant":
                return boxed(self.converted(number(attrs["value"]), dtype) if dtype.is_inexact else attrs["value"])
            case "astype":
                return each(partial(self.astype, dtype, DTYPES[attrs["to"]]), *args)
            case "sum":
                return self.reduced(node, args[0], attrs.get("axis"), attrs.get("keepdims"))
            case "carry" | "identity":
                return args[0]
            case "assign":
                return np.broadcast_to(args[1], args[0].shape)
            case "where":
                return np.where(args[0].astype(bool), *args[1:])
            case "size":
                return boxed(args[0].shape[attrs["axis"]])
            case "ratio":
                return boxed(number(args[0].item() / args[1].item()))
            case "take":
                return boxed(np.take(args[0], args[1].astype(int), attrs["axis"]))
            case "slice":
                kept = np.arange(args[0].shape[attrs["axis"]])[args[1].item() : args[2].item() : attrs["step"]]
                return np.take(args[0], kept, attrs["axis"])
            case "concat":
                return np.concatenate(args, attrs["axis"])
        raise NotImplementedError(op)

    def astype(self, source, to, x):
        x = self.read(x, source)
        if to.is_inexact:
            return self.converted(number(x), to)
        if to.kind == "bool":
            return x != 0
        return wrapped(int(x), to) if x == x and abs(x) != math.inf else 0

    def reduced(self, node, x, axis, keepdims):
        axes = range(x.ndim) if axis is None else (axis % x.ndim,)
        result = np.empty([1 if at in axes else length for at, length in enumerate(x.shape)], object)
        for index in np.ndindex(result.shape):
            terms = boxed(x[tuple(slice(None) if at in axes else i for at, i in enumerate(index))])
            result[index] = self.summed(node, list(terms.flat))
        return result if keepdims else result.squeeze(tuple(axes))

    def summed(self, node, terms):
        dtype = DTYPES[node.dtype]
        return self.total(terms, dtype, node) if dtype.is_inexact else wrapped(sum(terms), dtype)

    def scatter(self, op, dtype, ref, indices, updates):
        kind, places = op.rpartition("_")[2], np.arange(ref.size).reshape(ref.shape)
        indices = indices.astype(int)
        places = places[tuple(np.moveaxis(indices, -1, 0))] if "_n" in op else places[indices]
        groups, result = {}, ref.copy()
        for place, update in zip(places.flat, updates.flat, strict=True):
            groups.setdefault(place, []).append(-update if kind == "sub" else update)
        for place, given in groups.items():
            old, *given = (self.read(x, dtype) for x in (ref.flat[place], *given))
            if kind == "update":
                new = given[-1]
            elif kind == "div":
                new = old
                for divisor in given:
                    new = self.held(divide(new, divisor), dtype)
            else:
                combine = {"mul": multiply, "max": partial(extreme, max), "min": partial(extreme, min)}.get(kind, add)
                new = self.folded(combine, [old, *given], dtype)
            result.flat[place] = new
        return result

    def sparse(self, node, a, *args):
        attrs, dtype = dict(node.attrs), DTYPES[node.dtype]
        match node.op:
            case "csr_make":
                return Csr(a, *args)
            case "csr_attribute":
                return getattr(a, attrs["name"])
            case "csr_matvec":
                terms = [(i, self.product_in_sum(x, args[0][j], dtype)) for i, j, x in a.entries()]
                length = a.shape[0]
            case "csr_sum":
                axis = attrs["axis"]
                if axis is None:
                    return boxed(self.summed(node, list(a.values)))
                terms, length = [(i if axis else j, x) for i, j, x in a.entries()], a.shape[1 - axis]
            case _:
                raise NotImplementedError(node.op)
        return boxed([self.summed(node, [x for at, x in terms if at == line]) for line in range(length)])


class Legal(Exact):
    """FMA contraction is one of its choices: a product that is left exact, and a sum that is rounded."""

    def __init__(self, program, mode, flushes, random):
        super().__init__(program)
        self.mode, self.flushes, self.random = mode, flushes, random
        self.is_wide = mode in ("fused", "low_precision")
        # Choices that all lean one way reach the ends of an accepted set; independent ones seldom do.
        self.narrowness = random.choice((0, 0.3, 0.7, 1))

    def narrowest(self, dtype):
        return FLOAT16 if dtype is FLOAT32 and self.mode == "low_precision" else dtype

    def any_format(self, narrowest):
        """None is no rounding."""
        if self.random.random() < self.narrowness:
            return narrowest
        return self.random.choice([None, *(wide for wide in WIDE_FORMATS if wide.precision >= narrowest.precision)])

    def flushed(self, x, grid):
        if self.flushes and not is_special(x) and abs(x) < grid.smallest_normal and self.random.random() < 0.5:
            return self.random.choice((0.0, signed(0, x)))
        return x

    def kept(self, x, narrowest, may_be_wide):
        grid = self.any_format(narrowest) if may_be_wide else narrowest
        x = self.flushed(x, narrowest)
        return self.flushed(rounded(x, grid) if grid else x, narrowest)

    def held(self, x, dtype):
        return self.kept(x, self.narrowest(dtype), self.is_wide)

    converted = held

    def read(self, x, dtype):
        """A value may be rounded again on its way to each use."""
        return self.held(x, dtype) if dtype.is_inexact and self.random.random() < 0.3 else x

    def within(self, x, ulps, grid, on_grid):
        if is_special(x) or abs(x) >= 2 << grid.max_exponent:  # Only a wider format's op gets past the range.
            return x
        ends = [x + side * Fraction(ulps) * exact.ulp_towards(x, side, grid) for side in (-1, 1)]
        if on_grid:
            ends = (rounded(number(end), grid, way) for end, way in zip(ends, (math.ceil, math.floor), strict=True))
        return number(self.random.choice((x, *ends)))

    def float_op(self, op, dtype, is_last, *operands):
        same = len(operands) > 1 and operands[0] is operands[1]
        operands = [self.read(operands[0], dtype)] * 2 if same else [self.read(x, dtype) for x in operands]
        x = FLOAT_OPS[op](*operands)
        working = FLOAT32 if dtype.bits == 16 else dtype
        if op == "floor_divide" and self.random.random() < 0.5:
            grid = self.random.choice((self.narrowest(dtype), working)) if self.is_wide else dtype
            x = whole(math.floor, rounded(divide(*operands), grid))
        elif op == "pow" and not any(map(is_special, operands)) and operands[0] != 1:
            x = self.within(x, POW_ULPS, working, on_grid=True)
        elif op in FUSED_ULPS and self.is_wide:
            # x * (1 / y) contracts with a later sum, and then the quotient is never rounded.
            x = self.within(x, FUSED_ULPS[op], working, on_grid=is_last or self.random.random() < 0.5)
        return self.held(x, dtype)

    def in_any_order(self, combine, terms, narrowest):
        terms, is_chain = self.random.sample(terms, len(terms)), self.random.random() < 0.5
        while len(terms) > 1:
            partial_result = self.kept(combine(terms.pop(), terms.pop()), narrowest, True)
            terms.insert(len(terms) if is_chain else self.random.randint(0, len(terms)), partial_result)
        return terms[0]

    def folded(self, combine, terms, dtype):
        return self.held(self.in_any_order(combine, terms, self.narrowest(dtype)), dtype)

    def product_in_sum(self, x, y, dtype):
        return self.kept(multiply(self.read(x, dtype), self.read(y, dtype)), self.narrowest(dtype), True)

    def total(self, terms, dtype, node):
        accumulator = FLOAT32 if dtype.bits == 16 else self.narrowest(dtype)
        terms = terms if node.op == "csr_matvec" else [self.read(x, dtype) for x in terms]
        is_divided = any(other.op == "divide" and other.args[0] == node.result for other in walk(self.program.nodes))
        if self.is_wide and is_divided and terms and node.op == "sum" and self.random.random() < 0.5:
            return multiply(self.running_mean(terms, accumulator), Fraction(len(terms)))
        start = [0.0] if not terms or self.random.random() < 0.3 else []
        return self.held(self.in_any_order(add, [*start, *terms], accumulator), dtype)

    def running_mean(self, terms, accumulator):
        mean, *rest = self.random.sample(terms, len(terms))
        for count, x in enumerate(rest, 2):
            step = divide(self.kept(add(x, -mean), accumulator, True), Fraction(count))
            step = self.within(step, FUSED_ULPS["divide"], FLOAT32 if accumulator is FLOAT16 else accumulator, True)
            mean = self.kept(add(mean, self.kept(step, accumulator, True)), accumulator, True)
        return mean
