"""Finds the dimensions that a kernel needs equal though its reference does not, as in self-attention."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, permutations
from typing import Any

from ...backends.worker.client import TracedExample
from ...spec.program import Program, walk

Takes = Callable[[Mapping[str, int], float], bool]
"""Whether a kernel takes a call of these lengths. It is not asked for one of more elements than the number."""

_ELEMENTS = (1 << 12, 1 << 16, 1 << 22)
_LARGEST_TIE = 4


def ties_of(lengths: Mapping[str, int], takes: Takes) -> dict[str, str]:
    """The dimension that each follows. Only those that are equal in the example can be tied."""
    if len(set(lengths.values())) == len(lengths):
        return {}
    base = next((each for most in _ELEMENTS for each in _halved(lengths) if takes(each, most)), None)
    if base is None:
        return {}
    left, follows = list(lengths), {}
    for count in range(1, _LARGEST_TIE + 1):
        for group in combinations(list(left), count):
            if {*group} <= {*left} and len({lengths[name] for name in group}) == 1:
                others = (n for n in (2 * base[group[0]], base[group[0]] // 2) if n)
                if any(takes(base | dict.fromkeys(group, n), 4 * _ELEMENTS[-1]) for n in others):
                    left = [name for name in left if name not in group]
                    follows |= dict.fromkeys(group[1:], group[0])
    return follows


def unrelated(example: TracedExample, program: Program) -> Iterator[list[str]]:
    """Groups of equal dimensions at one axis of operands that never meet, as the batches of a rotary q and k.

    Such a reference has no reason to tie them, though every caller does.
    """
    shapes = {name: x["shape"] for name, x in example.spec["operands"].items()}
    reached = {name: _names_in(shape) for name, shape in shapes.items()}
    for node in walk(program.nodes):
        if node.op == "size" and node.args[0] in shapes:
            reached[node.result] = _names_in(shapes[node.args[0]][dict(node.attrs)["axis"]])
        else:
            reached |= dict.fromkeys(node.results, set[str]().union(*(reached.get(name, ()) for name in node.args)))
    groups: dict[tuple[int, str], list[str]] = {}
    for name, n in example.lengths.items():
        group = groups.setdefault((n, name.rpartition("_")[2]), [])
        if not any(name in met and not met.isdisjoint(group) for met in reached.values()):
            group.append(name)
    return (group for group in groups.values() if group[1:])


def beside_fixed(example: TracedExample) -> set[str]:
    """The dimensions of an input whose example has the shape of another's, where the reference fixes that one's.

    A loop over `range(x.shape[1])` that also reads `gate[:, t]` would take a longer gate, which no caller passes.
    """
    inputs = [list(map(str, x["shape"])) for x in example.spec["operands"].values() if not x.get("parameter")]
    found = set[str]()
    for first, second in permutations(inputs, 2):
        if [str(example.lengths.get(dim, dim)) for dim in first] == [str(example.lengths.get(x, x)) for x in second]:
            found.update(dim for dim, other in zip(first, second, strict=True) if other.isdecimal())
    return found & example.lengths.keys()


def _names_in(lengths: Any) -> set[str]:
    return set(re.findall(r"\w+", str(lengths)))


def _halved(lengths: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Ever smaller calls, in which equal lengths stay equal."""
    now = dict(lengths)
    yield now
    while (longest := max(now.values())) > 2:
        now = {name: n // 2 if n == longest else n for name, n in now.items()}
        yield now


def tied(example: TracedExample, follows: Mapping[str, str], why: str) -> TracedExample:
    """With one name for the dimensions of each tie."""

    def renamed(item: Any) -> Any:
        if isinstance(item, str):
            return re.sub(r"\w+", lambda word: follows.get(word[0], word[0]), item)
        if isinstance(item, Mapping):
            return {key: renamed(each) for key, each in item.items()}
        return list(map(renamed, item)) if isinstance(item, list) else item

    spec = {key: renamed(x) if key in ("operands", "formula", "domain") else x for key, x in example.spec.items()}
    notes = [f"{name} is {leader}: {why}" for name, leader in follows.items()]
    lengths = {name: n for name, n in example.lengths.items() if name not in follows}
    return example._replace(spec=spec, lengths=lengths, notes=[*example.notes, *notes])
