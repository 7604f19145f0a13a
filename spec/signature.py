"""The shapes that an op takes: operands with named dimensions. The shape rules of single ops are presets of this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .dtypes import INT64, Array, DType, Shape
from .formulas.operands import BATCH, CELL, INDEX, DeclaredOperand, Sizes, is_group, length, names_in, solving_order
from .formulas.promises import broken_promise
from .schema import Attribute, Takes
from .shapes import GATHERS, SCATTERS, ShapeRule

Axis = tuple[str, int]
"""A dimension as it is written, and 0; or a group, and the place of one of its axes from the end."""
AxisCount = Literal["one", "one or all", "any"]


class AxisAttribute(NamedTuple):
    """An attribute that names axes of an operand."""

    name: str
    operand: int
    takes: AxisCount = "one"


class ShapedAttribute(NamedTuple):
    """Any other attribute whose values follow the shape of an operand."""

    name: str
    operand: int
    takes: Takes


@dataclass(frozen=True)
class OpSignature:
    operands: tuple[DeclaredOperand, ...]
    attributes: tuple[str, ...] = ()
    """A shape may name these too, but they are no dimensions."""
    axis_attributes: tuple[AxisAttribute, ...] = ()
    switches: tuple[str, ...] = ()
    """Attributes that change the result's shape, and take both truth values whatever the spec lists."""
    ranked: tuple[int, ...] = ()
    """The operands that a kernel's `ranks` is about."""
    broadcasting: tuple[int, ...] = ()
    """The operands in which BATCH may lack leading axes, and have a 1 for any length."""
    scalars: tuple[int, ...] = ()
    """The operands that may be 0-d whatever the others are."""
    optional: tuple[str, ...] = ()
    """The dimensions that an operand lacks, along with BATCH, if it is a vector."""
    rank_of: tuple[tuple[str, str], ...] = ()
    """Groups whose number of axes is a dimension's length or an axis attribute's value."""
    may_alias_written: bool = False
    """Whether a written operand may be passed as another too."""
    shaped_attributes: tuple[ShapedAttribute, ...] = ()

    @cached_property
    def inputs(self) -> tuple[DeclaredOperand, ...]:
        """What a kernel is passed."""
        return tuple(part for operand in self.operands for part in operand.components())

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """Those that a case chooses a length for, or a shape if it is a group."""
        written = (dim for operand in self.operands for dim in (*operand.dims, *operand.below))
        names = (name for dim in written for name in ([dim] if is_group(dim) else names_in(dim)))
        derived = {*self.attributes, *(source for _, source in self.rank_of)}
        return tuple(name for name in dict.fromkeys(names) if name not in derived)

    @cached_property
    def index_positions(self) -> tuple[int, ...]:
        """The inputs whose values address others."""
        return tuple(
            at
            for at, x in enumerate(self.inputs)
            if (x.part_of and (x.dtype == INDEX or x.form == "tuple")) or any(map(names_in, x.below))
        )

    def operand_shapes(self, inputs: Sequence[Array]) -> list[Shape]:
        """A CSR operand's is the value of its last component."""
        pairs = zip(self.inputs, inputs, strict=True)
        return [
            tuple(x.tolist()) if given.part_of else x.shape
            for given, x in pairs
            if not given.part_of or given.form == "tuple"
        ]

    def axes(self, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> list[list[Axis]]:
        """What each axis of each operand stands for. A shape of the wrong rank gets too few or too many."""
        ranks = {}
        for group, source in self.rank_of:
            if source in self.attributes:
                ranks[group] = (attrs.get(source) or 0) % max(len(shapes[0]), 1)
            else:
                pairs = zip(self.operands, shapes, strict=True)
                ranks[group] = next((shape[-1] for x, shape in pairs if shape and x.dims[-1] == source), 0)
        found = []
        for at, (operand, shape) in enumerate(zip(self.operands, shapes, strict=True)):
            dims = [dim for dim in operand.dims if dim not in self.optional or len(shape) > 1]
            left = len(shape) - sum(ranks.get(dim, 0) if is_group(dim) else 1 for dim in dims)
            own = {dim: ranks.get(dim, max(left, 0)) for dim in dims if is_group(dim)}
            if at not in (*self.broadcasting, *self.scalars):
                ranks |= {group: rank for group, rank in own.items() if group != BATCH}
            found.append(list(expanded(dims, own)))
        return found

    def bind(self, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The dimensions that the operands' shapes show. Where operands disagree, the first one counts."""
        lengths: dict[Axis, int] = {}
        for axes, shape in zip(self.axes(shapes, attrs), shapes, strict=True):
            for axis, n in zip(axes, shape, strict=False):
                if axis not in lengths or (self.broadcasting and lengths[axis] == 1):
                    lengths[axis] = n
        sizes: dict[str, Any] = {
            group: tuple(lengths[axis] for axis in sorted(lengths) if axis[0] == group)
            for group in filter(is_group, self.dimensions)
        }
        known: dict[str, Any] = dict(attrs)
        for name, _, dim, _ in self._solving_order:
            if (dim, 0) in lengths and all(each in known or each == name for each in names_in(dim)):
                start, one = (length(dim, known | {name: n}) for n in (0, 1))
                known[name] = sizes[name] = -((start - lengths[dim, 0]) // (one - start)) if one != start else 0
        return sizes

    @cached_property
    def _solving_order(self) -> list[tuple[str, int, str, int | None]]:
        return solving_order(self.operands, self.attributes)

    def sizes_of(self, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes, with the dimensions that the arrays show."""
        pairs = zip(self.inputs, inputs, strict=True)
        entries = {x.part_of.entries: array.size for x, array in reversed(list(pairs)) if _has_entries(x) and x.part_of}
        return {**attrs, **self.bind(self.operand_shapes(inputs), attrs), **entries}

    def misshapen(self, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> list[tuple[DeclaredOperand, Array]]:
        """The arrays whose shapes are not as declared, given those before them. A shape rule checks its own."""
        if self.broadcasting or self.scalars or self.rank_of:
            return []
        sizes, pairs = self.sizes_of(inputs, attrs), zip(self.inputs, inputs, strict=True)
        known = [(given, x) for given, x in pairs if _is_known(given.dims, sizes) and not given.is_upstream]
        return [(given, x) for given, x in known if given.shape(sizes) != x.shape]

    def as_declared(self, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> bool:
        """Whether the arrays have the shapes and the bounds that the operands are declared with."""
        sizes = self.sizes_of(inputs, attrs)
        for given, x in zip(self.inputs, inputs, strict=True):
            if (
                given.has_chosen_dtype
                and attrs[given.dtype] != CELL
                and given.dtype_in(INT64, INT64, attrs).numpy != x.dtype
            ):
                return False
            if _is_known(given.below, sizes) and broken_promise(given, x, sizes):
                return False
        ranks = ((attrs[name], inputs[at].ndim) for name, at, takes in self.shaped_attributes if takes == "rank")
        return not self.misshapen(inputs, attrs) and all(rank == own for rank, own in ranks)

    def with_attributes(self, attributes: Mapping[str, Attribute]) -> "OpSignature":
        """With those whose values depend on shapes."""
        names, axes, shaped = [operand.name for operand in self.operands], [], []
        for name, each in attributes.items():
            if each.axis_of or (each.takes and each.takes in _KINDS_OF_AXES):
                axes.append(AxisAttribute(name, names.index(each.axis_of or each.of), _KINDS_OF_AXES[each.takes]))
            elif each.takes:
                shaped.append(ShapedAttribute(name, names.index(each.of), each.takes))
        after = tuple((each.after, name) for name, each in attributes.items() if each.after)
        axes = self.axis_attributes or tuple(axes)
        return replace(self, axis_attributes=axes, shaped_attributes=tuple(shaped), rank_of=self.rank_of or after)


_KINDS_OF_AXES: dict[Takes | None, AxisCount] = {None: "one", "axis or all": "one or all", "axes": "any"}


def expanded(dims: Sequence[str], ranks: Mapping[str, int]) -> Iterator[Axis]:
    for dim in dims:
        if is_group(dim):
            yield from ((dim, place) for place in range(-ranks[dim], 0))
        else:
            yield dim, 0


def _has_entries(given: DeclaredOperand) -> bool:
    return bool(given.part_of and given.dims == (given.part_of.entries,))


def _is_known(dims: Sequence[str], sizes: Sizes) -> bool:
    return all(name in sizes for dim in dims for name in ([dim] if is_group(dim) else names_in(dim)))


_PRESETS: dict[str, tuple[tuple[str, ...], ...]] = {
    "matmul": ((BATCH, "m", "k"), (BATCH, "k", "n")),
    "take": (("...outer", "length", "...inner"), ("count",)),
    "gather_nd": (("...addressed", "...slice"), ("...batch", "depth")),
    "scatter": (("rows", "...slice"), ("...batch",), ("...batch", "...slice")),
    "scatter_nd": (("...addressed", "...slice"), ("...batch", "depth"), ("...batch", "...slice")),
}
"""By shape rule, the dimensions of each operand. In the other rules, every operand is [...]."""
_ADDRESSED = {"take": "length", "scatter": "rows", "gather_nd": "...addressed", "scatter_nd": "...addressed"}
_AXES: dict[str, AxisCount] = {"reduce": "any", "search": "one or all", "scan": "one"}


def preset(rule: ShapeRule, names: Sequence[str], attributes: Sequence[str], fixed: Mapping[int, DType]) -> OpSignature:
    """`fixed` has the dtype of each operand that keeps one in every cell."""
    shapes = _PRESETS.get(rule, ((BATCH,),) * len(names))
    operands = [
        DeclaredOperand(name, dims=dims, dtype=fixed[at].name if at in fixed else "")
        for at, (name, dims) in enumerate(zip(names, shapes, strict=True))
    ]
    if rule in (*GATHERS, *SCATTERS):
        operands[1] = replace(operands[1], dtype=INDEX, below=(_ADDRESSED[rule],))
    every = tuple(range(len(names)))
    varying = every if len(names) > 1 else ()
    rank_of = {"take": ("...outer", "axis"), **dict.fromkeys(("gather_nd", "scatter_nd"), ("...addressed", "depth"))}
    return OpSignature(
        tuple(operands),
        attributes=tuple(dict.fromkeys([*attributes, "axis"])),
        axis_attributes=(AxisAttribute("axis", 0, _AXES[rule]),) if rule in _AXES and "axis" in attributes else (),
        switches=tuple(name for name in ("keepdims", "include_initial") if name in attributes and rule in _AXES),
        ranked=tuple(at for at in every if not operands[at].below),
        broadcasting=varying if rule in ("broadcast", "matmul") else (),
        scalars={"broadcast": varying, "same_or_scalar": varying[1:]}.get(rule, ()),
        optional=("m", "n") if rule == "matmul" else (),
        rank_of=(rank_of[rule],) if rule in rank_of else (),
        may_alias_written=rule == "same_or_scalar",
    )


def declared_signature(
    operands: Sequence[DeclaredOperand], attributes: Sequence[str], broadcasts: bool = False
) -> OpSignature:
    """Of a formula."""
    varying = [at for at, operand in enumerate(operands) if operand.is_data and any(map(is_group, operand.dims))]
    broadcasting = tuple(at for at, operand in enumerate(operands) if broadcasts and operand.dims == (BATCH,))
    return OpSignature(tuple(operands), tuple(attributes), ranked=tuple(varying[:1]), broadcasting=broadcasting)
