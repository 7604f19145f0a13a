"""Compilers built on the numpy backend: legal ones that use their mode's freedoms, and ones with a faulty pass.

Each is a backend: `-b compilers.py --set compiler=NAME`.
"""

from dataclasses import replace

import numpy as np
from opconform.backends import Kernel, Node
from opconform.backends.eager import op_by_op
from opconform.backends.numpy_cpu.backend import NumpyBackend, function_for
from opconform.spec.dtypes import DTYPES
from opconform.spec.program import SUMMARIES, walk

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


def dropping_unread_writes(program):
    live = used_names(program)
    return run(rewritten(program, lambda nodes: [n for n in nodes if not n.in_place or n.args[0] in live]))


def dropping_summaries(program):
    compiled = run(rewritten(program, lambda nodes: [n for n in nodes if n.op not in SUMMARIES]))
    return lambda *inputs: (*compiled(*inputs), *[[]] * program.records)


def recording_by_reference(program):
    def implementation(node):
        return (lambda x, step, tag: (tag, int(step), x)) if node.op == "tensor_summary" else function_for(node)

    return op_by_op(program, implementation)


def sinking_reads(program):
    """Delays each pure node until just before its result is needed, with no regard for writes in between."""

    def sink(nodes):
        for at in reversed(range(len(nodes) - 1)):
            first, second = nodes[at : at + 2]
            if first.result and not first.in_place and second.in_place and first.result not in second.args:
                nodes[at : at + 2] = second, first
        return nodes

    return run(rewritten(program, sink))


def sharing_across_writes(program):
    def share(nodes):
        seen = {}
        for node in nodes:
            key = node.op, node.args, node.attrs
            is_pure = node.op in ARITHMETIC and not any(name[0] == "%" for name in node.args)
            yield copy_of(node, seen[key]) if is_pure and key in seen else node
            seen.setdefault(key, node.result)

    return run(rewritten(program, share))


def baking_scalars(program):
    compiled, first = run(program), {}
    return lambda *xs: compiled(
        *(first.setdefault(at, x) if program.inputs[at].scalar else x for at, x in enumerate(xs))
    )


def specializing_on_equal_scalars(program):
    compiled, seen = run(program), {}
    return lambda *xs: compiled(*(seen.setdefault((at, x), x) if type(x) is float else x for at, x in enumerate(xs)))


def baking_variables(program):
    """Reads a variable once for each array that holds it, as if nothing else could have changed it."""
    compiled, last = run(program), {}

    def call(*inputs):
        for at in program.written:
            if at in last and last[at][0] is inputs[at]:
                inputs[at][...] = last[at][1]
            last[at] = inputs[at], inputs[at].copy()
        return compiled(*inputs)

    return call


def testing_loops_at_the_bottom(program):
    def peel(nodes):
        for node in nodes:
            yield from (*node.blocks[1], node) if node.op == "while" else [node]

    return run(rewritten(program, peel))


def looping_once_too_often(program):
    def late(nodes):
        for node in nodes:
            if node.op == "while":
                node = replace(
                    node,
                    blocks=(
                        tuple(replace(n, op="less_equal") if n.op == "less" else n for n in node.blocks[0]),
                        node.blocks[1],
                    ),
                )
            yield node

    return run(rewritten(program, late))


def peephole(rule):
    """`rule` gets a node and the nodes that made its operands, and gives new nodes or None."""

    def compiler(program):
        def apply(nodes):
            makers = {}
            for node in nodes:
                new = DTYPES[node.dtype].kind == "float" and rule(node, *(makers.get(name) for name in node.args))
                yield from new or [node]
                makers = {} if node.in_place or node.blocks else makers | {node.result: node}

        return run(rewritten(program, apply))

    return compiler


@peephole
def cancelling(node, x=None, *_):
    if node.op == "subtract" and x and x.op == "add" and x.args[1] == node.args[1]:
        return [copy_of(node, x.args[0])]


@peephole
def dropping_plus_zero(node, _=None, y=None, *__):
    if node.op == "add" and y and y.attrs == (("value", 0),):
        return [copy_of(node, node.args[0])]


@peephole
def distributing_minus(node, x=None, *_):
    if node.op == "negative" and x and x.op == "add":
        return [
            replace(node, args=x.args[:1], result="%minus"),
            replace(x, op="subtract", args=("%minus", x.args[1]), result=node.result),
        ]


@peephole
def reassociating(node, x=None, *_):
    if node.op == "add" and x and x.op == "add":
        inner = replace(node, args=(x.args[1], node.args[1]), result="%inner")
        return [inner, replace(node, args=(x.args[0], "%inner"))]


LEGAL = {
    "double": ("fused", lambda program: held_in(np.float64, program)),
    "long_double": ("fused", lambda program: held_in(np.longdouble, program)),
    "op_by_op": ("fused", run),
    "half": ("low_precision", lambda program: held_in(np.float16, program)),
    "not_narrowing": ("low_precision", run),
}
FAULTY = {
    **{
        compiler.__name__: ("graph", compiler)
        for compiler in (
            dropping_unread_writes,
            dropping_summaries,
            recording_by_reference,
            sinking_reads,
            sharing_across_writes,
            baking_scalars,
            specializing_on_equal_scalars,
            baking_variables,
            testing_loops_at_the_bottom,
            looping_once_too_often,
        )
    },
    "cancelling": ("fused", cancelling),
    "dropping_plus_zero": ("fused", dropping_plus_zero),
    "distributing_minus": ("fused", distributing_minus),
    "reassociating": ("fused", reassociating),
    "undeclared_half": ("fused", LEGAL["half"][1]),
    "undeclared_double": ("graph", LEGAL["double"][1]),
}


class BACKEND:
    def __init__(self):
        self.settings = {"compiler": "double", "allows": ""}

    def kernels(self, ops):
        mode, allows = (LEGAL | FAULTY)[self.settings["compiler"]][0], self.settings["allows"].split()
        names = {kernel.op for kernel in NumpyBackend().kernels(ops)}
        return [Kernel(op=op, mode=mode, allows=allows) for op in ops if op in names and ops[op].is_program]

    def compile(self, program, kernel):
        return (LEGAL | FAULTY)[self.settings["compiler"]][1](program)
