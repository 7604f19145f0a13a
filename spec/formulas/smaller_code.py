"""Edits that make a formula's code smaller, for shrinking a random program."""

import ast
import copy
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..dtypes import DType
from ..errors import UsageError
from ..program import walk
from .formula import VARIANT, parse

if TYPE_CHECKING:
    from ..op import OpSpec


def smaller_codes(spec: "OpSpec", dtype: DType, code: str) -> Iterator[str]:
    """Those that one edit gives, if they are well typed and have fewer nodes, or as many in less text."""

    def size(code: str) -> tuple[int, int]:
        return len(list(walk(spec.program_in(dtype, {VARIANT: code}).nodes))), len(code)

    leaves = [operand.name for operand in spec.signature.operands if operand.dims and not operand.below]
    for smaller in dict.fromkeys(_edits(code, leaves)):
        try:
            if size(smaller) < size(code):
                yield smaller
        except UsageError:
            continue


def _steers(child: Any, parent: ast.AST) -> bool:
    """A condition or a loop's counter. A faulty compiler could loop for ever on what is left without them."""
    if not isinstance(parent, ast.While | ast.If):
        return False
    tested = {node.id for node in ast.walk(parent.test) if isinstance(node, ast.Name)}
    stored = {node.id for node in ast.walk(child) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return child is parent.test or (isinstance(parent, ast.While) and bool(tested & stored))


def _places(node: ast.AST) -> Iterator[tuple[ast.AST, str, int | None]]:
    """Each child, as its parent, field and position; outer ones first, since those remove the most."""
    level = deque([node])
    while level:
        for name, value in ast.iter_fields(parent := level.popleft()):
            children = reversed(list(enumerate(value))) if isinstance(value, list) else [(None, value)]
            for at, child in children:
                if isinstance(child, ast.expr | ast.stmt) and not _steers(child, parent):
                    level.append(child)
                    yield parent, name, at


def _replacements(node: Any, parent: ast.AST, leaves: list[str]) -> Iterator[Any]:
    """A list takes the place of one item of a list."""
    if isinstance(node, ast.stmt):
        yield []
        if isinstance(node, ast.While | ast.If):
            yield from filter(None, (node.body, node.orelse))
        if isinstance(node, ast.Assign):
            yield ast.Return(node.value)
    elif isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
        if isinstance(parent, ast.Tuple):
            yield []
        if not isinstance(node, ast.Constant) and getattr(node, "id", None) not in leaves:
            yield from (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            yield from (ast.Name(leaf, ast.Load()) for leaf in leaves)


def _edits(code: str, leaves: list[str]) -> Iterator[str]:
    """Not all of them are well typed. `leaves` are names that can stand in for any expression."""
    tree = ast.Module(list(parse(code)), [])
    for number, (parent, name, at) in enumerate(list(_places(tree))):
        node = getattr(parent, name) if at is None else getattr(parent, name)[at]
        for replacement in _replacements(node, parent, leaves):
            edited = copy.deepcopy(tree)
            owner = list(_places(edited))[number][0]
            if at is None:
                setattr(owner, name, replacement)
            else:
                getattr(owner, name)[at : at + 1] = replacement if isinstance(replacement, list) else [replacement]
            if isinstance(replacement, ast.Return) and owner is edited and at is not None:
                del edited.body[at + 1 :]
            yield ast.unparse(_unwrapped(edited))


def _unwrapped(tree: ast.Module) -> ast.Module:
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple) and len(last.value.elts) == 1:
        last.value = last.value.elts[0]
    return tree
