"""How a program goes on to use each value. Each function takes its text, which hashes faster than its nodes."""

from functools import lru_cache

from ...spec.primitives import PRIMITIVES
from ...spec.program import Node, Program, walk


def passes_on(node: Node) -> bool:
    """Whether it only moves or converts its operand."""
    return node.op == "astype" or (node.op in PRIMITIVES and PRIMITIVES[node.op].moves)


@lru_cache(maxsize=256)
def dividends(text: str) -> set[str]:
    """The names whose values are divided, or multiplied by a reciprocal, perhaps after being moved."""
    nodes = list(walk(Program.parse(text).nodes))
    names = {node.args[0] for node in nodes if node.op in ("divide", "assign_div")}
    inverses = {node.result for node in nodes if node.op in ("ratio", "reciprocal")}
    for node in nodes:
        if node.op == "astype" and node.args[0] in inverses:
            inverses.add(node.result)
        elif node.op == "multiply" and inverses & set(node.args):
            names.update(node.args)
    for node in reversed(nodes):
        if passes_on(node) and names & set(node.results):
            names.add(node.args[0])
    return names


@lru_cache(maxsize=256)
def computed(text: str) -> set[str]:
    """The names whose values are not just an input's, moved or converted."""
    names: set[str] = set()
    for node in walk(Program.parse(text).nodes):
        if not passes_on(node) or names & set(node.args[: None if node.op == "concat" else 1]):
            names.update(node.results)
    return names


@lru_cache(maxsize=256)
def only_moved(text: str) -> set[str]:
    """The names whose elements only nodes with `input_ulp` read."""
    nodes = [node for node in walk(Program.parse(text).nodes) if node.op != "size"]
    read = {name for node in nodes if not node.input_ulp for name in node.args}
    return {node.args[0] for node in nodes if node.input_ulp} - read


@lru_cache(maxsize=256)
def last_nodes(text: str) -> set[str]:
    """The results that no node uses, and a variable that the last node writes."""
    nodes = Program.parse(text).nodes
    used = {name for node in walk(nodes[:-1]) for name in node.args}
    written_last = {node.result for node in nodes[-1:] if node.in_place and node.result not in used}
    used |= {name for node in walk(nodes[-1:]) for name in node.args}
    return {name for node in walk(nodes) for name in node.results} - used | written_last


@lru_cache(maxsize=256)
def dying(text: str) -> list[set[str]]:
    """For each node outside any block, the names that nothing needs after it."""
    program = Program.parse(text)
    needed, dead = {*program.outputs, *(program.inputs[at].name for at in program.written)}, []
    for node in reversed(program.nodes):
        mentioned = {name for each in walk([node]) for name in (*each.args, *each.results)}
        dead.append(mentioned - needed)
        needed |= mentioned
    return dead[::-1]
