"""The formulas in a spec's domain and edges: parsed and interpreted, never passed to `eval`."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .dtypes import DType
from .errors import UsageError, unknown

MAX_LENGTH = 300
ORDINARY_SIZE = 2**15

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS = ("abs", "sqrt", "exp", "log", "log2", "floor", "isnan", "isinf", "isfinite", "isfloat", "ulp", "len")
DRAWS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "uniform": lambda low, high, unit: low * (1 - unit) + high * unit,
    "loguniform": lambda low, high, unit: np.exp(np.log(low) * (1 - unit) + np.log(high) * unit),
    "integers": lambda low, high, unit: np.floor(low * (1 - unit) + (high + 1.0) * unit),
}
CONSTANTS = ("max", "min", "tiny", "eps", "precision", "inf", "nan", "pi", "e")


@cache
def _constants(dtype: DType) -> dict[str, Any]:
    number = np.float64 if dtype.is_inexact else np.uint64 if dtype.kind == "unsigned" else np.int64
    tiny, eps = (dtype.smallest_normal, dtype.eps) if dtype.is_inexact else (1.0, 1.0)
    values = (number(dtype.max), number(dtype.min), tiny, eps, dtype.precision, np.inf, np.nan, np.pi, np.e)
    return dict(zip(CONSTANTS, values, strict=True))


def _ulp(values: Any, dtype: DType) -> Any:
    if not dtype.is_inexact:
        return np.ones_like(values)
    return np.ldexp(dtype.eps / 2, np.frexp(np.clip(np.abs(values), dtype.smallest_normal, dtype.max))[1])


def ordinary_size(name: str, largest: float = ORDINARY_SIZE) -> str:
    """The condition for the values that models hold. Far outside it, good algorithms overflow in different places."""
    return f"{name} == 0 or {2**-24:.3g} <= abs({name}) <= {largest:g}"


class _Scope(NamedTuple):
    dtype: DType
    operands: Mapping[str, Any]
    unit: Callable[[], Any] | None


def _evaluator(node: Any) -> Callable[[_Scope], Any]:
    """Walks the tree once, since a domain is evaluated for every case."""
    match node:
        case ast.Constant(value=int(number)) if number >= 2**63:
            return lambda _: np.uint64(number) if number < 2**64 else float(number)
        case ast.Constant(value=number):
            return lambda _: number
        case ast.Name(id=name):
            return lambda scope: scope.operands[name] if name in scope.operands else _constants(scope.dtype)[name]
        case ast.Call(func=ast.Name(id=name)) if name in DRAWS:
            low, high = map(_evaluator, node.args)
            return lambda scope: DRAWS[name](low(scope), high(scope), scope.unit and scope.unit())
        case ast.Call(func=ast.Name(id="ulp")):
            argument = _evaluator(node.args[0])
            return lambda scope: _ulp(argument(scope), scope.dtype)
        case ast.Call(func=ast.Name(id="isfloat")):
            return _applied(lambda x: np.asarray(x).dtype.kind == "f", node.args)
        case ast.Call(func=ast.Name(id=name)):
            return _applied(len if name == "len" else getattr(np, name), node.args)
        case ast.Subscript():
            return _applied(operator.getitem, [node.value, node.slice])
        case ast.UnaryOp():
            return _applied(_OPERATORS[type(node.op)], [node.operand])
        case ast.BinOp():
            return _applied(_OPERATORS[type(node.op)], [node.left, node.right])
        case ast.BoolOp():
            return _applied(lambda *parts: reduce(_OPERATORS[type(node.op)], parts), node.values)
    return _applied(partial(_chained, [_OPERATORS[type(op)] for op in node.ops]), [node.left, *node.comparators])


def _applied(function: Callable[..., Any], nodes: Sequence[Any]) -> Callable[[_Scope], Any]:
    arguments = [_evaluator(node) for node in nodes]
    return lambda scope: function(*[argument(scope) for argument in arguments])


def _chained(tests: Sequence[Callable[..., Any]], *values: Any) -> Any:
    # A 64-bit constant would make NumPy widen the whole array that it is compared with.
    pairs = pairwise([int(value) if isinstance(value, np.integer) else value for value in values])
    return reduce(np.logical_and, [test(*pair) for test, pair in zip(tests, pairs, strict=True)])


class Expression:
    """Arithmetic, comparisons and `and`/`or`/`not` over an op's operands and the limits of the dtype."""

    def __init__(self, text: str, operands: Collection[str], *, draws: bool = False) -> None:
        self.text = text.strip()
        self.operands: list[str] = []
        """Those that the formula mentions, in order."""
        self.indexed: set[str] = set()
        """Those whose items it reads."""
        if len(text) > MAX_LENGTH:
            raise UsageError(f"a formula is limited to {MAX_LENGTH} characters")
        try:
            tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"cannot read the formula {text!r}: {error.args[0]}") from None
        self._check(tree, operands, draws)
        self._value = _evaluator(tree)

    def _check(self, node: ast.AST, operands: Collection[str], draws: bool) -> None:
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Constant(value=int() | float() | complex()):
                return
            case ast.Subscript():
                children = [node.value, node.slice]
                if isinstance(node.value, ast.Name):
                    self.indexed.add(node.value.id)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=str() | None)]):
                children = [node.left]
            case ast.Name(id=name):
                if name in operands:
                    self.operands.append(name)
                elif name not in CONSTANTS:
                    raise UsageError(unknown("name", name, [*operands, *CONSTANTS]))
                return
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                arity = dict.fromkeys(FUNCTIONS, 1) | dict.fromkeys(DRAWS if draws else (), 2)
                if name not in arity:
                    raise UsageError(unknown("function", name, arity))
                if len(node.args) != arity[name]:
                    raise UsageError(f"{name}() takes {arity[name]} argument(s), not {len(node.args)}")
                children = node.args
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare():
                pass
            case _ if type(node) not in _OPERATORS:
                hint = "; write a power as **" if isinstance(node, ast.BitXor) else ""
                raise UsageError(f"{self.text!r} uses {type(node).__name__}, which a formula may not{hint}")
        for child in children:
            self._check(child, operands, draws)

    def __call__(self, dtype: DType, operands: Mapping[str, Any], unit: Callable[[], Any] | None = None) -> Any:
        """`unit` supplies random numbers in [0, 1) to the functions that draw."""
        try:
            with np.errstate(all="ignore"):
                return self._value(_Scope(dtype, operands, unit))
        except (TypeError, OverflowError, IndexError) as error:
            raise UsageError(f"the formula {self.text!r} has no value in {dtype}: {error}") from None
