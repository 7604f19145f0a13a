"""What a spec demands of a kernel, as lines that can be compared between two versions of the spec."""

import ast
import hashlib
from collections.abc import Iterator

from .dtypes import DType
from .formulas.formula import VARIANT, parse
from .op import FileReference, OpSpec


def demands(spec: OpSpec, dtype: DType) -> Iterator[str]:
    if spec.formula:
        yield from (f"the operand {operand}" for operand in spec.formula.operands)
        for text in spec.formula.texts.values():
            yield f"the formula {_digest(*map(ast.unparse, parse(text)))}"
    else:
        yield f"the shape rule {spec.shape}{', in place' if spec.in_place else ''}"
        if isinstance(spec.reference, FileReference):
            yield f"the reference {_reference_digest(spec.reference)}"
        else:
            yield f"the reference {spec.combine or spec.reference}"
    if spec.accuracy.special:
        yield f"exact results where {spec.accuracy.special}"
    for name, attribute in spec.attrs.items():
        if name != VARIANT:
            yield from (f"{name}={value!r}" for value in (attribute.default, *attribute.values))
        if attribute.range or attribute.axis_of:
            yield f"{name} in {attribute.range or f'the axes of {attribute.axis_of}'}"
    for edge in spec.edges[dtype]:
        yield f"the edge {_digest(*(formula.text for formulas in edge.values() for formula in formulas))}"


def _reference_digest(reference: FileReference) -> str:
    """Of the function and whatever it uses of its file, so that comments and other functions may change."""
    names, used = {reference.function}, {}
    statements = ast.parse(reference.file.read_bytes()).body
    while more := [each for each in statements if id(each) not in used and names & _names_bound(each)]:
        used |= {id(each): each for each in more}
        names |= {node.id for each in more for node in ast.walk(each) if isinstance(node, ast.Name)}
    return _digest(reference.function, *(_code_of(each, names) for each in statements if id(each) in used))


def _names_bound(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Store) else set()
    if isinstance(statement, ast.alias):
        return {statement.asname or statement.name.partition(".")[0]}
    return {name for child in ast.iter_child_nodes(statement) for name in _names_bound(child)}


def _code_of(statement: ast.stmt, names: set[str]) -> str:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        statement.names = [alias for alias in statement.names if names & _names_bound(alias)]
    return ast.unparse(statement)


def _digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:8]
