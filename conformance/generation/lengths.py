"""Shares a number of elements out over the axes of a call, in lengths that kernels treat differently."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import exp, log, log2
from typing import Literal

from ...spec.growth import Law
from ...spec.signature import Axis
from .draws import Draws
from .limits import ANY_LENGTH, Lengths

HEAD_SIZES = (32, 64, 80, 96, 128, 192, 256)
WIDTHS = (384, 512, 768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 7168, 8192, 11008, 12288, 14336, 16384)
VOCABULARIES = (32000, 50257, 128256, 256000)
_MODEL_SIZES = (*HEAD_SIZES, *WIDTHS, *VOCABULARIES)
_SHORT = (1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 3, 4, 5, 7, 8, 1, 8, 9, 16, 17)
Residue = Literal["any", "past", "over", "under", "power", "model", "block", "vector"]
"""How a long axis is rounded: not at all; to a little past a power of two, as thresholds are; to one over or under
whole blocks; or to a length that is aligned."""
_ALIGNED: tuple[Residue, ...] = ("power", "power", "model", "block", "vector")
RESIDUES: tuple[Residue, ...] = ("any", "any", "past", "past", "past", "over", "under", *_ALIGNED)
_SIZE_CLASSES = (0, 1, 7, 31, 127, 511, 2047, 16383)


def size_class(length: int) -> int:
    return bisect_left(_SIZE_CLASSES, length)


def residue_class(length: int) -> int | None:
    """The widest of the usual vectors and blocks that it fills; negative if it is one over or under whole ones."""
    if length < 8:
        return None
    return -1 if length % 16 in (1, 15) else next(width for width in (256, 16, 8, 4, 1) if length % width == 0)


def rounded(length: float, residue: Residue, draws: Draws) -> int:
    """At least as long, except near a power of two or a model's size, which is the nearest one."""
    whole = max(int(length + 0.999), 1)
    if whole < 4 or residue == "any":
        return whole
    if residue == "model" and _MODEL_SIZES[0] <= whole <= _MODEL_SIZES[-1]:
        return min(_MODEL_SIZES, key=lambda size: abs(log(size / whole)))
    if residue in ("power", "model"):
        return 1 << round(log2(whole))
    if residue == "past":
        power = 1 << round(log2(whole))
        return power + draws.pick([each for each in (1, 1, 2, 3, 5, 7, 8, 16, 37, 64) if 8 * each <= max(power, 8)])
    widths = (4, 8, 8, 16) if residue == "vector" else (8, 16, 32, 64, 128, 256, 512, 1024)
    width = draws.pick([each for each in widths if each <= whole][-4:] or [4])
    return -(-whole // width) * width + {"over": 1, "under": -1}.get(residue, 0)


def drawn_lengths(
    draws: Draws,
    axes: Sequence[Axis],
    long: Sequence[Axis],
    given: Mapping[Axis, int],
    follows: Mapping[Axis, Axis],
    allowed: Mapping[Axis, Lengths],
    laws: Sequence[Law],
    elements: float,
    residue: Residue | None = None,
) -> dict[Axis, int]:
    """The `long` axes grow until the largest value has about `elements`, and the others stay short.

    An axis that `follows` another has its length.
    """
    lengths = dict(given)
    short = _SHORT[: 10 if len(axes) > 5 or elements < 200 else 16 if elements < 2000 else None]
    for axis in axes:
        limits = allowed.get(axis, ANY_LENGTH)
        if axis not in lengths and axis not in follows and (limits.listed or axis not in long):
            lengths[axis] = draws.pick(limits.listed) if limits.listed else limits.nearest(draws.pick(short))
    shares = {axis: 0.25 + draws.unit() for axis in long if axis not in lengths and axis not in follows}
    is_aligned = draws.chance(0.2)
    leaders = [(axis[0], follows.get(axis, axis)) for axis in axes]
    for axis in list(shares):
        scales = []
        for law in laws:
            room, share, is_bound = log(elements / law.factor), 0.0, False
            for name, leader in leaders:
                if power := law.powers.get(name):
                    room -= power * log(lengths.get(leader) or 1)
                    share += power * shares.get(leader, 0)
                    is_bound |= leader == axis
            if is_bound:
                scales.append(room / share)
        length = exp(min(scales, default=0) * shares[axis]) if scales else draws.spread(1, elements)
        kind = residue or draws.pick(_ALIGNED if is_aligned else RESIDUES)
        lengths[axis] = allowed.get(axis, ANY_LENGTH).nearest(rounded(length, kind, draws))
        del shares[axis]
    return lengths | {axis: lengths[leader] for axis, leader in follows.items()}
