"""Draws from what a spec says is usual: its common settings, and the lengths of its short dimensions."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from ...spec.dtypes import INT64, DType
from ...spec.formulas.operands import Sizes
from ...spec.op import OpSpec, Setting
from ...spec.signature import Axis
from .attributes import Attributes
from .draws import Draws
from .limits import ANY_LENGTH, Limits
from .wish import Wish

_TRIES = 12
_SHARE_OF_COMMON = 0.5
"""Of the rows of an op that has common settings, in which fast paths lie."""


class Settings:
    def __init__(self, spec: OpSpec, dtype: DType, limits: Limits, attributes: Attributes) -> None:
        self.spec, self.dtype, self.limits, self.attributes = spec, dtype, limits, attributes
        self.common = [each for each in spec.common if self._takes(each)]

    def one_of_each(self, draws: Draws) -> list[Setting]:
        return _by_entry(draws, self.common)

    def _takes(self, setting: Setting) -> bool:
        """Whether it is inside the kernel's declaration."""
        fixed, dims = self.attributes.fixed, self.limits.dims
        has_lengths = all(any(map(dims.get(name, ANY_LENGTH).holds, own)) for name, own in setting.lengths.items())
        return has_lengths and all(fixed.get(name, value) == value for name, value in setting.attrs.items())

    def draw(self, draws: Draws, wish: Wish) -> Setting | None:
        if wish.setting or not self.common or not draws.chance(_SHARE_OF_COMMON):
            return wish.setting
        asked = {name for name, _ in (*wish.long, *wish.pinned, *wish.kept)}.union(wish.exactly)
        suited = [
            each
            for each in self.common
            if asked.isdisjoint([*each.lengths, *each.equal])
            and all(wish.attrs.get(k, x) == x for k, x in each.attrs.items())
        ]
        return draws.pick(_by_entry(draws, suited)) if suited else None

    def attrs(self, draws: Draws, wish: Wish, setting: Setting | None) -> dict[str, Any]:
        """What a setting leaves open mostly has its default."""
        if not setting:
            return self.attributes.listed(draws, wish.attrs)
        usual = {
            k: x for k, x in self.attributes.of_setting(setting).items() if k in setting.attrs or draws.chance(0.8)
        }
        return self.attributes.listed(draws, usual | dict(wish.attrs))

    def short_lengths(
        self, draws: Draws, listed: Mapping[Axis, Sequence[int]], attrs: Sizes, is_thrifty: bool
    ) -> dict[Axis, int] | None:
        """One of each, inside those conditions of the domain that no other dimension can mend."""
        known = {*self.attributes.undrawn(attrs), *(name for name, _ in listed)}
        conditions = [each for each in self.spec.size_domain.get(self.dtype, ()) if known.issuperset(each.operands)]
        for _ in range(_TRIES if listed else 1):
            short = {axis: min(x) if is_thrifty and draws.chance(0.7) else draws.pick(x) for axis, x in listed.items()}
            if all(each(INT64, {**attrs, **{name: n for (name, _), n in short.items()}}) for each in conditions):
                return short
            is_thrifty = False
        return None

    def listed_lengths(
        self, wish: Wish, setting: Setting | None, given: Mapping[Axis, int]
    ) -> dict[Axis, Sequence[int]]:
        """Those that the setting or the spec lists for a dimension, unless the user asks for others."""
        own = {name: lengths for name, lengths in self.spec.lengths.items() if (name, 0) not in given}
        for name in own.keys() & self.limits.dims:
            declared = self.limits.dims[name]
            own[name] = declared.listed or [declared.nearest(length) for length in own[name]]
        if setting:
            own |= setting.lengths
        return {(name, 0): lengths for name, lengths in own.items() if name not in wish.exactly}


def _by_entry(draws: Draws, settings: Sequence[Setting]) -> list[Setting]:
    """One of each entry of the spec's `common`."""
    entries = [list(own) for _, own in groupby(settings, lambda each: each.entry)]
    return [draws.pick(own) if own[1:] else own[0] for own in entries]
