"""Marks the values that may be rounded to 16 bits in a formula that keeps only its statistics wider."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..dtypes import DType
from ..primitives import PRIMITIVES
from ..program import Node, walk

if TYPE_CHECKING:
    from ..op import OpSpec


def with_sites(nodes: Sequence[Node], ops: Mapping[str, "OpSpec"], wide: DType, narrow: DType) -> tuple[Node, ...]:
    """The nodes are computed in `wide`, and those that are no part of a statistic may round to `narrow`."""
    kept = _of_statistics(list(walk(nodes)), ops)

    def marked(node: Node) -> Node:
        is_site = node.op in ops and node.op not in PRIMITIVES and node.result not in kept and not node.in_place
        is_site &= node.dtype == wide.name and not node.result_dtype
        blocks = tuple(tuple(map(marked, block)) for block in node.blocks)
        return replace(node, blocks=blocks, rounds_to=narrow.name if is_site else node.rounds_to)

    return tuple(map(marked, nodes))


def _of_statistics(nodes: Sequence[Node], ops: Mapping[str, "OpSpec"]) -> set[str]:
    """The terms of each reduction, its result, and what is computed from such results and numbers alone."""
    terms, results = set[str](), set[str]()
    for node in nodes:
        is_reduction = node.op in ops and ops[node.op].shape == "reduce"
        if is_reduction:
            terms.update(node.args)
        if is_reduction or node.form == "number" or results.issuperset(node.args):
            results.update(node.results)
    return terms | results
