"""What the compilers share. Each rewrites a program, and runs it with the numpy backend's functions."""

import functools
from dataclasses import replace

import numpy as np
from opconform.backends import Node
from opconform.backends.eager import op_by_op
from opconform.backends.numpy_cpu.backend import function_for
from opconform.spec.dtypes import DTYPES
from opconform.spec.program import walk

ARITHMETIC = {"add", "subtract", "multiply", "divide", "sqrt", "square", "reciprocal", "sum"}


def rewritten(program, rewrite):
    """`rewrite` maps a block's nodes to new ones, inner blocks first."""

    def block(nodes):
        return tuple(rewrite([replace(node, blocks=tuple(map(block, node.blocks))) for node in nodes]))

    return replace(program, nodes=block(program.nodes))


def run(program):
    return op_by_op(program, function_for)


def used_names(program):
    return {*program.outputs, *(name for node in walk(program.nodes) if not node.in_place for name in node.args)}


def copy_of(node, source):
    return Node("carry", (source,), node.result, node.dtype)


def held_in(dtype, program):
    """Keeps float temporaries in `dtype`. Any other node, and any output, rounds them to their own."""
    dtypes = {given.name: given.dtype for given in program.inputs}
    dtypes |= {node.result: node.result_dtype or node.dtype for node in walk(program.nodes)}

    def rounded(name, value):
        is_float = isinstance(value, np.ndarray) and DTYPES[dtypes[name]].kind == "float"
        if not is_float or value.dtype.name == dtypes[name]:
            return value
        return function_for(Node("astype", (), "_", ""))(value.astype(np.float64), dtypes[name])

    def implementation(node):
        function, is_float = function_for(node), DTYPES[node.dtype].kind == "float"
        if (
            node.op in ARITHMETIC
            and is_float
            and node.form == "tensor"
            and (dtype != np.float16 or node.dtype == "float32")
        ):
            return lambda *xs, **attrs: function(*(x.astype(dtype) for x in xs), **attrs)
        if node.op == "carry" and node.result not in program.outputs and node.result not in written:
            return function
        return lambda *xs, **attrs: function(*map(rounded, node.args, xs), **attrs)

    written = {node.args[0] for node in walk(program.nodes) if node.in_place}

    def stored(nodes):
        for node in nodes:
            yield node
            if node.op in ARITHMETIC and node.result in (*written, *program.outputs):
                yield Node("identity", (node.result,), node.result, node.result_dtype or node.dtype, form=node.form)

    return op_by_op(rewritten(program, stored), implementation)


def peephole(rule):
    """`rule` gets a node and the nodes that made its operands, and gives new nodes or None."""

    @functools.wraps(rule)
    def compiler(program):
        def apply(nodes):
            makers = {}
            for node in nodes:
                new = rule(node, *(makers.get(name) for name in node.args))
                yield from new or [node]
                makers = {} if node.in_place or node.blocks else makers | {node.result: node}

        return run(rewritten(program, apply))

    return compiler


def on_floats(node):
    return DTYPES[node.dtype].kind == "float"


def constant_of(node):
    """The value, if the node is a constant."""
    return dict(node.attrs)["value"] if node and node.op == "constant" else None
