"""The lengths that a reference reads off its tensors, as PyTorch's symbolic numbers.

PyTorch's `SymInt`, `SymFloat` and `SymBool` leave all their work to a node, and these are ours. With PyTorch's own
nodes a length could not be 1, and its checks of strides would become conditions.
"""

import importlib
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .torch_lengths import Length, SymbolicLengths, floor_divide, is_symbolic, sympy
from .torch_terms import NUMBER, Term

torch: Any = importlib.import_module("torch")
_nodes: Any = importlib.import_module("torch.fx.experimental.sym_node")  # It gives those classes their operators.

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_WHOLE: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mod": sympy.Mod,
    "floordiv": floor_divide,
    "int_floordiv": floor_divide,
}
_REAL = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-{}",
    "int_truediv": "{} / {}",
    "float_truediv": "{} / {}",
    "float_pow": "{} ** {}",
    "sym_sqrt": "{} ** 0.5",
    "sym_float": "{} * 1.0",
}
_COMPARISONS: dict[str, Callable[[SymbolicLengths, Length, Length], Any]] = {
    "eq": SymbolicLengths.equal,
    "ne": SymbolicLengths.equal,
    "ge": SymbolicLengths.at_least,
    "lt": SymbolicLengths.at_least,
    "le": lambda lengths, x, y: lengths.at_least(y, x),
    "gt": lambda lengths, x, y: lengths.at_least(y, x),
}
_ON_EXAMPLES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_COMPARISONS, "add", "sub", "mul", "mod", "floordiv", "neg", "pos")},
    **{name: getattr(operator, name) for name in ("abs", "lshift", "rshift", "and_", "or_")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc")},
    **{f"sym_{name}": getattr(math, name) for name in ("sqrt", "log2")},
    **dict.fromkeys(("int_truediv", "float_truediv", "truediv"), operator.truediv),
    **dict.fromkeys(("float_pow", "pow_by_natural", "pow"), operator.pow),
    **dict.fromkeys(("sym_and", "bitwise_and"), operator.and_),
    **dict.fromkeys(("sym_or", "bitwise_or"), operator.or_),
    "int_floordiv": operator.floordiv,
    "sym_not": operator.not_,
    "sym_min": min,
    "sym_max": max,
    "sym_float": float,
    "sym_int": int,
    "round": round,
}


@dataclass(eq=False)
class SymbolicNode:
    lengths: SymbolicLengths
    hint: Any
    """Its value in the example."""
    value: Any
    """A length, a term or a literal. None for a truth that is no comparison of lengths."""
    rely: Callable[[], Any] | None = None
    """Makes it keep that value at every shape that is tried. None for a constant."""

    def __getattr__(self, name: str) -> Callable[..., "SymbolicNode"]:
        if name not in _ON_EXAMPLES:
            raise AttributeError(name)
        return lambda *others: self._applied(name, [self, *(x for x in others if x is not None)])

    def _applied(self, name: str, nodes: list[Any]) -> "SymbolicNode":
        nodes = [x if isinstance(x, SymbolicNode) else self.wrap_int(x) for x in nodes]
        lengths, values = self.lengths, [node.value for node in nodes]
        hint, are_whole = _ON_EXAMPLES[name](*(node.hint for node in nodes)), all(node.is_int() for node in nodes)

        def rely_on_all() -> None:
            for node in nodes:
                node.guard_int()

        if all(node.is_constant() for node in nodes):
            return self.wrap_int(hint)
        if are_whole and name in _COMPARISONS:
            if lengths.now(values[0] - values[1]).is_number:
                return self.wrap_int(hint)
            return SymbolicNode(lengths, hint, hint, lambda: _COMPARISONS[name](lengths, *values))
        if are_whole and name in _WHOLE:
            return whole(lengths, _WHOLE[name](*values))
        if are_whole and name == "neg":
            return whole(lengths, -values[0])
        if are_whole and name in ("sym_min", "sym_max"):
            return whole(lengths, (lengths.smaller if name == "sym_min" else lengths.larger)(*values))
        if isinstance(hint, float) and name in _REAL:
            is_converted = [isinstance(x, Term) and x.template == _REAL["sym_float"] for x in values]
            if len(values) == 2 and not all(is_converted):  # The other is a float, so the result is one.
                values = [x.args[0] if converted else x for x, converted in zip(values, is_converted, strict=True)]
            return SymbolicNode(lengths, hint, Term(lengths, _REAL[name], tuple(values), (), NUMBER), rely_on_all)
        if isinstance(hint, bool):
            return SymbolicNode(lengths, hint, None, rely_on_all)
        rely_on_all()
        return self.wrap_int(hint)

    def wrap_int(self, number: Any) -> "SymbolicNode":
        return SymbolicNode(self.lengths, number, number)

    def guard_int(self, *place: Any) -> Any:
        if self.rely:
            self.rely()
        return self.hint

    wrap_float = wrap_bool = wrap_int
    guard_float = guard_bool = guard_size_oblivious = int_ = bool_ = guard_int

    def expect_true(self, *place: Any) -> bool:
        """A power of a float asserts that its base is not negative, which is no reason to fix a length."""
        return self.hint if self.value is None else self.guard_int()

    def guard_or_false(self, *place: Any) -> bool:
        """PyTorch asks so where the answer False leads to code that is right in either case."""
        return self.hint and self.guard_int()

    def guard_or_true(self, *place: Any) -> bool:
        return self.hint or self.guard_int()

    def statically_known_true(self, *place: Any) -> bool:
        return self.is_constant() and self.hint

    def maybe_as_int(self) -> int | None:
        return self.hint if self.is_constant() else None

    def is_int(self) -> bool:
        return type(self.hint) is int

    def is_float(self) -> bool:
        return type(self.hint) is float

    def is_bool(self) -> bool:
        return type(self.hint) is bool

    def is_constant(self) -> bool:
        return self.rely is None

    def is_symbolic(self) -> bool:
        return self.rely is not None

    def is_nested_int(self) -> bool:
        return False

    def has_hint(self) -> bool:
        return True

    def clone(self) -> "SymbolicNode":
        return self

    def str(self) -> Any:
        return f"{self.hint}"

    _graph_repr = __repr__ = __str__ = str


def whole(lengths: SymbolicLengths, x: Length) -> SymbolicNode:
    if not is_symbolic(x) or (x := lengths.now(x)).is_number:
        return SymbolicNode(lengths, int(x), int(x))
    return SymbolicNode(lengths, lengths.example(x), x, lambda: lengths.fix(x))


def shown(lengths: SymbolicLengths, x: Length) -> Any:
    """A length as the reference sees it."""
    node = whole(lengths, x)
    return node.hint if node.is_constant() else torch.SymInt(node)


@contextmanager
def symbolic_sqrt() -> Iterator[None]:
    """`math.sqrt` would make a float of a length, and so fix the depth of every attention."""
    plain = math.sqrt

    def sqrt(x: Any, /) -> Any:
        return x**0.5 if isinstance(x, SYMBOLIC) else plain(x)

    math.sqrt = torch.SymInt.sqrt = sqrt  # `np.sqrt` calls the method.
    try:
        yield
    finally:
        math.sqrt = plain
        del torch.SymInt.sqrt
