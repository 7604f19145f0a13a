"""The primitives that only move elements. The interpreter has checked that their shapes fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from .bounds import Bounds, Invalid, moved

Attrs = Mapping[str, Any]


def _picked(x: Bounds, indices: Array, axis: int) -> Bounds:
    return moved(partial(np.take, indices=indices, axis=axis), x)


def sliced(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    x, axis = args[0], attrs["axis"]
    start, stop = (each.number("a slice") for each in args[1:])
    return _picked(x, np.arange(*slice(start, stop, attrs["step"]).indices(x.shape[axis])), axis)


def split(args: Sequence[Bounds], attrs: Attrs) -> tuple[Bounds, ...]:
    x, axis = args[0], attrs["axis"]
    return tuple(_picked(x, indices, axis) for indices in np.split(np.arange(x.shape[axis]), attrs["parts"]))


def take(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    x, indices, axis = args[0], args[1].certain("an index"), attrs["axis"]
    if np.any((indices < 0) | (indices >= x.shape[axis])):
        raise Invalid(f"an index is negative or out of range for length {x.shape[axis]}")
    return _picked(x, indices, axis)


def expand_dims(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    return moved(lambda part: np.expand_dims(part, attrs["axis"]), args[0])


def reshape(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    batch = attrs["batch"]
    leading = () if batch is None else args[1].shape[: len(args[1].shape) - batch]
    lengths = [each.number("a length") for each in args[1 if batch is None else 2 :]]
    return moved(lambda part: part.reshape([*leading, *lengths]), args[0])


def transpose(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    last = attrs["axes"] or range(len(args[0].shape))[::-1]
    return moved(lambda part: np.moveaxis(part, [a - len(last) for a in last], range(-len(last), 0)), args[0])


def concat(args: Sequence[Bounds], attrs: Attrs) -> Bounds:
    return moved(lambda *parts: np.concatenate(parts, attrs["axis"]), *args)
