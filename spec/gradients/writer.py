"""Emits the nodes of a backward pass: the rules' formulas, and the sums that undo broadcasting and gathering."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..dtypes import FLOAT32, DType, Shape
from ..formulas import movement
from ..formulas.builder import Builder, Value
from ..formulas.formula import parse
from ..formulas.statements import Statements

if TYPE_CHECKING:
    from ..op import OpSpec

ShapePairs = Sequence[tuple[Shape, Shape]]
"""Of an operand and of what it is broadcast to, in each of some sample calls."""

_MACROS = {
    "spread": "where(full_like(y, True, bool), x, x)",
    "reversed_sums": "slice(cumulative_sum(slice(x, None, None, -1, y), y), None, None, -1, y)",
}


def wide(dtype: DType) -> DType:
    return FLOAT32 if dtype.bits < 32 else dtype


class _Rule(Statements):
    def _call(self, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if name == "kink":
            self.build.nodes[-1] = replace(self.build.nodes[-1], is_kink=True)
            return args[0]
        if name in _MACROS:
            return replace(self, names=dict(zip("xy", args, strict=True))).body(parse(_MACROS[name]))
        return super()._call(name, args, keywords)


class Writer:
    def __init__(self, build: Builder, ops: Mapping[str, "OpSpec"]) -> None:
        """`ops` are the built-in ones."""
        self.build, self.ops = build, ops

    def __call__(self, code: str, g: Value, **names: Any) -> Value:
        return _Rule(self.build, self.ops, g.dtype, {"g": g, "wide": wide(g.dtype), **names}).body(parse(code))

    def numbers(self, x: Value) -> Value:
        """Each element's place in C order."""
        return self("reshape_like(arange(reshape(g, -1).shape[0]), g)", x)

    def scattered(self, g: Value, x: Value, move: Callable[[Value], Value]) -> Value:
        """Undoes any move: doing it to the numbers of the elements of `x` shows where each of `g` belongs."""
        code = """
            zeros = broadcast_to(astype(0, g.dtype), reshape(x, -1).shape[0])
            return reshape_like(scatter_non_aliasing_add(zeros, reshape(sources, (-1, 1)), reshape(g, -1)), x)
        """
        return self(code, g, x=x, sources=move(self.numbers(x)))

    def summed_to(self, g: Value, x: Value, pairs: ShapePairs) -> Value:
        """Undoes broadcasting. A program knows no shapes, so samples show whether fixed axes will do."""
        if is_unbroadcast(pairs):
            return g
        ranks, whole_ranks = ({len(pair[side]) for pair in pairs} for side in (0, 1))
        if ranks == {0}:
            return self("sum(g)", g)
        terms = g
        if len(ranks) == 1 and len(whole_ranks) > 1:  # All the leading axes become one.
            (rank,) = ranks
            terms = movement.reshape(self.build, g, -1, *(movement.size(self.build, g, at) for at in range(-rank, 0)))
            pairs = [(own, (0, *whole[-rank:])) for own, whole in pairs]
        if (axes := _summed_axes(pairs)) is not None:
            return self("reshape_like(sum(g, axes), x)", terms, x=x, axes=axes)
        terms = self.build.convert(g, wide(g.dtype))
        return self.build.convert(self.scattered(terms, x, lambda n: self("spread(g, y)", n, y=g)), g.dtype)

    def with_reduced_axes(self, r: Value, x: Value, attrs: Mapping[str, Any]) -> Value:
        """A reduction's result in a shape that broadcasts against its operand."""
        if attrs.get("keepdims") or attrs.get("axis") is None:
            return r
        axes = axes_of(attrs)
        if min(axes, default=0) < 0 <= max(axes, default=0):  # Their order depends on the rank.
            return self("reshape_like(g, sum(zeros_like(x), axes, True))", r, x=x, axes=axes)
        for axis in sorted(axes, key=abs):
            r = movement.expand_dims(self.build, r, axis)
        return r

    def count(self, x: Value, attrs: Mapping[str, Any]) -> Any:
        """Of a reduction's terms."""
        if attrs.get("axis") is None:
            return self("reshape(g, -1).shape[0]", x)
        return self(" * ".join(f"g.shape[{axis}]" for axis in axes_of(attrs)) or "1", x)


def axes_of(attrs: Mapping[str, Any]) -> tuple[int, ...]:
    return attrs["axis"] if isinstance(attrs["axis"], tuple) else (attrs["axis"],)


def is_unbroadcast(pairs: ShapePairs) -> bool:
    return bool(pairs) and all(own == whole for own, whole in pairs)


def _summed_axes(pairs: ShapePairs) -> tuple[int, ...] | None:
    """Those along which the operand is broadcast in every sample, counted from the end or else from the start."""
    if not pairs:
        return None
    padded = [((1,) * (len(whole) - len(own)) + own, whole) for own, whole in pairs]
    lowest = min(len(whole) for _, whole in pairs)
    for places in (range(-lowest, 0), range(lowest)):
        units = [at for at in places if all(own[at] == 1 for own, _ in padded)]
        axes = tuple(at for at in units if any(whole[at] != 1 for _, whole in padded))
        if all(_with_units(whole, axes) == own for own, whole in padded):
            return axes
    return None


def _with_units(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if at in axes or at - len(shape) in axes else n for at, n in enumerate(shape))
