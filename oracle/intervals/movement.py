"""The nodes that only move elements."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .bounds import Bounds, Invalid, moved

MOVES = ("slice", "take", "expand_dims", "reshape", "transpose", "concat")


def rearranged(op: str, args: Sequence[Bounds], attrs: Mapping[str, Any]) -> Bounds:
    x, axis = args[0], attrs.get("axis", 0)
    if op == "concat":
        return moved(lambda *parts: np.concatenate(parts, axis), *args)
    if op == "expand_dims":
        return moved(lambda part: np.expand_dims(part, axis), x)
    if op == "transpose":
        last = attrs["axes"] or range(len(x.shape))[::-1]
        return moved(lambda part: np.moveaxis(part, [a - len(last) for a in last], range(-len(last), 0)), x)
    if op == "reshape":
        like, batch = args[1:2] and args[1].shape, attrs["batch"]
        lengths = [each.number("a length") for each in args[1 if batch is None else 2 :]]
        if min(lengths, default=0) < -1:
            raise Invalid(f"{lengths} is not a shape")
        return moved(lambda part: part.reshape([*(() if batch is None else like[: len(like) - batch]), *lengths]), x)
    if op == "slice":
        start, stop = (each.number("a slice") for each in args[1:])
        indices = np.arange(*slice(start, stop, attrs["step"]).indices(x.shape[axis]))
    else:
        indices = args[1].certain("an index")
        if np.any((indices < 0) | (indices >= x.shape[axis])):
            raise Invalid(f"an index is negative or out of range for length {x.shape[axis]}")
    return moved(lambda part: np.take(part, indices, axis), x)
