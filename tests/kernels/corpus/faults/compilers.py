"""Compilers with a faulty pass."""

from dataclasses import replace

import numpy as np
from opconform.backends.eager import op_by_op
from opconform.backends.numpy_cpu.backend import function_for
from opconform.spec.program import SUMMARIES, walk

from ..arrays import inf, nan
from ..registry import fault
from ..rewriting import ARITHMETIC, constant_of, copy_of, held_in, on_floats, peephole, rewritten, run, used_names
from ..witness import program

LOOP = "i = 0\nwhile i < count:\n    x = x + y\n    i += 1\nreturn x"


@fault("random_program", "float32", program("v += y"), mode="graph")
def dropping_unread_writes(program):
    live = used_names(program)
    return run(rewritten(program, lambda nodes: [n for n in nodes if not n.in_place or n.args[0] in live]))


@fault("random_program", "float32", program("tensor_summary('v', v, 0)"), mode="graph", check="summary")
def dropping_summaries(program):
    compiled = run(rewritten(program, lambda nodes: [n for n in nodes if n.op not in SUMMARIES]))
    return lambda *inputs: (*compiled(*inputs), *[[]] * program.records)


@fault("summary_steps", "float32", program("tensor_summary('v', v, 0); v += y"), mode="graph")
def recording_by_reference(program):
    def implementation(node):
        return (lambda x, step, tag: (tag, int(step), x)) if node.op == "tensor_summary" else function_for(node)

    return op_by_op(program, implementation)


@fault("random_program", "float32", program("old = v * x; v += y; return old"), mode="graph")
def sinking_reads(program):
    """Delays each pure node until just before its result is needed, with no regard for writes in between."""

    def sink(nodes):
        for at in reversed(range(len(nodes) - 1)):
            first, second = nodes[at : at + 2]
            if first.result and not first.in_place and second.in_place and first.result not in second.args:
                nodes[at : at + 2] = second, first
        return nodes

    return run(rewritten(program, sink))


@fault("write_order", "float32", program("old = v * x; v += y; return old, v * x"), mode="graph")
def sharing_across_writes(program):
    def share(nodes):
        seen = {}
        for node in nodes:
            key = node.op, node.args, node.attrs
            is_pure = node.op in ARITHMETIC and not any(name[0] == "%" for name in node.args)
            yield copy_of(node, seen[key]) if is_pure and key in seen else node
            seen.setdefault(key, node.result)

    return run(rewritten(program, share))


@fault("random_program", "float32", program("x * s", s=2), program("x * s", s=3), mode="graph")
def baking_scalars(program):
    compiled, first = run(program), {}
    return lambda *xs: compiled(
        *(first.setdefault(at, x) if program.inputs[at].scalar else x for at, x in enumerate(xs))
    )


@fault("random_program", "float32", program("x * s", s=0), program("x * s", s=-0.0), mode="graph", check="zero_sign")
def specializing_on_equal_scalars(program):
    compiled, seen = run(program), {}
    return lambda *xs: compiled(*(seen.setdefault((at, x), x) if type(x) is float else x for at, x in enumerate(xs)))


@fault("assign_then_read", "float32", program("v += y", v=[1]), program("v += y", v=[5]), mode="graph")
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


@fault("csr_while", "float32", program(LOOP, count=0), mode="graph")
def testing_loops_at_the_bottom(program):
    def peel(nodes):
        for node in nodes:
            yield from (*node.blocks[1], node) if node.op == "while" else [node]

    return run(rewritten(program, peel))


@fault("while_loop", "float32", program(LOOP, count=1), mode="graph")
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


@fault("random_program", "float32", program("x + y - y", y=[inf]), mode="fused")
@peephole
def cancelling(node, x=None, *_):
    if on_floats(node) and node.op == "subtract" and x and x.op == "add" and x.args[1] == node.args[1]:
        return [copy_of(node, x.args[0])]


@fault("tempting_rewrites", "float32", program("x + 0", x=[-0.0]), mode="fused", check="zero_sign")
@peephole
def dropping_plus_zero(node, _=None, y=None, *__):
    if on_floats(node) and node.op == "add" and constant_of(y) == 0:
        return [copy_of(node, node.args[0])]


@fault("fused_sqrt_chain", "float32", program("-(x + y)", y=[-1]), mode="fused", check="zero_sign")
@peephole
def distributing_minus(node, x=None, *_):
    if on_floats(node) and node.op == "negative" and x and x.op == "add":
        return [
            replace(node, args=x.args[:1], result="%minus"),
            replace(x, op="subtract", args=("%minus", x.args[1]), result=node.result),
        ]


@fault("random_program", "float32", program("x + y + v", x=[-(2**30)], y=[2**30]), mode="fused")
@peephole
def reassociating(node, x=None, *_):
    if on_floats(node) and node.op == "add" and x and x.op == "add":
        inner = replace(node, args=(x.args[1], node.args[1]), result="%inner")
        return [inner, replace(node, args=(x.args[0], "%inner"))]


@fault("fused_sqrt_chain", "float32", program("x + y", x=[2048]), mode="fused")
def undeclared_half(program):
    return held_in(np.float16, program)


@fault("fused_sqrt_chain", "float32", program("x + y - y", y=[2**30]), mode="graph")
def undeclared_double(program):
    return held_in(np.float64, program)


@fault("tempting_rewrites", "int32", program("x % 8", x=[-1]), mode="fused")
@peephole
def lowering_remainders_by_powers_of_two_as_in_c(node, _=None, y=None, *__):
    if node.op == "remainder" and not on_floats(node) and constant_of(y) in (4, 8, 16, 32):
        size = replace(node, op="abs", args=node.args[:1], result="%size")
        return [
            size,
            replace(node, args=("%size", node.args[1]), result="%rest"),
            replace(size, op="sign", result="%sign"),
            replace(node, op="multiply", args=("%rest", "%sign")),
        ]


@fault("tempting_rewrites", "float32", program("not x < y", x=[nan]), mode="graph")
@peephole
def inverting_comparisons(node, x=None, *_):
    if node.op == "logical_not" and x and x.op == "less":
        return [replace(x, op="greater_equal", result=node.result)]


@fault(
    "random_program",
    "float32",
    program("i = 0\nwhile i < count:\n    x = v + y\n    v += y\n    i += 1\nreturn x", count=2),
    mode="graph",
)
def hoisting_reads_of_what_a_loop_writes(program):
    """A node counts as invariant if the loop rebinds none of its operands."""

    def hoist(nodes):
        for node in nodes:
            if node.op == "while":
                rebound = {n.result for block in node.blocks for n in walk(block) if not n.in_place}
                moved = [n for n in node.blocks[1] if n.op in ARITHMETIC and not rebound & {*n.args}]
                yield from moved
                node = replace(node, blocks=(node.blocks[0], tuple(n for n in node.blocks[1] if n not in moved)))
            yield node

    return run(rewritten(program, hoist))


@fault("tempting_rewrites", "float64", program("x / 3", x=[5]), mode="graph")
@peephole
def multiplying_by_the_reciprocal_of_a_constant(node, _=None, y=None, *__):
    if node.op == "divide" and on_floats(node) and constant_of(y):
        return [
            replace(node, op="reciprocal", args=node.args[1:], result="%inverse"),
            replace(node, op="multiply", args=(node.args[0], "%inverse")),
        ]


@fault("tempting_rewrites", "float16", program("where(x > y, x, y)", x=[nan]), mode="fused")
@peephole
def turning_a_selection_into_a_maximum(node, test=None, *_):
    if node.op == "where" and test and test.op == "greater" and test.args == node.args[1:]:
        return [replace(node, op="maximum", args=test.args)]


@fault("write_order", "float32", program("assign(v, x); seen = v * y; assign(v, y); return seen", x=[2]), mode="graph")
def dropping_a_store_that_only_arithmetic_reads(program):
    def drop(nodes):
        for at, node in enumerate(nodes):
            later = [
                n
                for n in nodes[at + 1 :]
                if n.blocks or (node.args[:1] and node.args[0] in n.args and n.op not in ARITHMETIC)
            ]
            if not (node.op == "assign" and later and (later[0].op, later[0].args[0]) == ("assign", node.args[0])):
                yield node

    return run(rewritten(program, drop))


@fault("tempting_rewrites", "int64", program("-x < -y", x=[-(2**63)]), mode="fused")
@peephole
def cancelling_negations_in_a_comparison(node, x=None, y=None, *_):
    if node.op == "less" and x and y and x.op == y.op == "negative":
        return [replace(node, args=(*y.args, *x.args))]


@fault("if_else", "float32", program("t = y + 1\nif s > 0:\n    t = x\nx += y\nreturn t"), mode="graph")
def carrying_values_out_of_branches_by_reference(program):
    carried = {id(n) for node in walk(program.nodes) if node.op == "if" for block in node.blocks for n in block}
    return op_by_op(program, lambda n: (lambda x: x) if n.op == "carry" and id(n) in carried else function_for(n))
