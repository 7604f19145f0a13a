"""What a row of a cell is asked to be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ...spec.dtypes import Shape
from ...spec.op import Setting
from ...spec.signature import Axis
from .injection import Placement
from .lengths import Residue

Place = tuple[str, Literal["last", "first", "middle"]]
"""A dimension, which is its own last axis, or one of a group's axes whatever its rank."""
History = Literal["values", "length", "attribute", "in a row"]
"""What differs in the call just before, or that the call itself is repeated."""


@dataclass(frozen=True)
class Wish:
    """The rest is drawn."""

    elements: float
    oddness: float = 0
    """About the chance that each of layout, values and the like is other than plain."""
    long: Sequence[Place] = ()
    pinned: Mapping[Place, int] = field(default_factory=dict)
    kept: Mapping[Axis, int] = field(default_factory=dict)
    """Lengths as in another row, which has the same `ranks`."""
    rank: int | None = None
    """Of the first operand whose rank can vary."""
    ranks: Mapping[str, int] = field(default_factory=dict)
    """Of groups."""
    residue: Residue | None = None
    shortest: int = 0
    """Of any axis that is drawn. With `long`, the others have just this length."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    exactly: Mapping[str | None, Shape] = field(default_factory=dict)
    """By name, a dimension's length or a group's shape. Under None, the first operand's shape."""
    is_regular: bool = False
    """No operand broadcasts or shares memory, and no two axes are made equal."""
    specials: Placement | None = None
    """In the first operand that has values."""
    history: History | None = None
    relaid: int = 0
    """If given, how many further layouts its values run in."""
    setting: Setting | None = None
    """One of the spec's common ones, whose lengths then come before those `kept`."""
