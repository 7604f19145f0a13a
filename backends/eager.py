"""Runs a program op by op."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..spec.dtypes import DTYPES
from ..spec.program import Node, Program


def op_by_op(program: Program, function_for: Callable[[Node], Callable[..., Any]]) -> Callable[..., Sequence[Any]]:
    """`function_for` gives each node's implementation, which takes arrays and then keyword attributes."""
    steps = [(node, function_for(node), dict(node.attrs)) for node in program.nodes]

    def run(*inputs: Any) -> Sequence[Any]:
        values = {
            given.name: np.array(value, DTYPES[given.dtype].numpy) if given.scalar else value
            for given, value in zip(program.inputs, inputs, strict=True)
        }
        for node, function, attrs in steps:
            values[node.result] = function(*(values[name] for name in node.args), **attrs)
        return tuple(values[name] for name in program.outputs)

    return run
