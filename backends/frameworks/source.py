"""Writes a program as the Python function that a library's user would write.

Compilers read source or bytecode, and keep their caches and limits by function, so each program gets one of its own.
"""

import cmath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...spec.dtypes import DTYPES
from ...spec.forms import as_python
from ...spec.literals import to_array
from ...spec.program import SUMMARIES, VIEWS, Node, Program, walk
from ..codegen.splitting import without_splits
from .spelling import ARITHMETIC, OPERATORS

_PYTHON_DTYPES = ("int64", "float64")
_OPEN_BOUND = 2**62
"""What a formula has for a slice's missing start or stop."""


@dataclass(frozen=True)
class Dialect:
    """How one library spells things. The templates are described in spelling.py."""

    templates: Mapping[str, str]
    dtypes: Mapping[str, str]
    is_mutable: bool
    floats_only: Collection[str] = ()
    """Ops that the library defines otherwise for integers."""
    takes_no_axes: bool = True
    """Whether a reduction can be over no axes. In some libraries an empty tuple means all of them."""
    traces_control_flow: bool = False
    """Loops and branches become calls of `loop` and `branch`, which the library's module provides."""

    def dtype(self, name: str) -> str:
        if name not in self.dtypes:
            raise NotImplementedError(f"the library has no {name}")
        return self.dtypes[name]

    def spell(self, op: str, *operands: Any, **fields: Any) -> str:
        if op not in self.templates:
            raise NotImplementedError(f"the library has no {op}")
        return self.templates[op].format(*operands, **fields)


@dataclass(frozen=True)
class _Value:
    code: str
    as_tensor: str = ""
    """For a Python value, the code that makes a tensor of it."""

    def __format__(self, spec: str) -> str:
        return self.code if spec == "n" else self.as_tensor or self.code


def _literal(value: Any) -> str:
    is_bare = isinstance(value, bool) or (cmath.isfinite(value) and repr(value)[0].isdigit())
    return repr(value) if is_bare else f"({value!r})" if cmath.isfinite(value) else f"float('{value}')"


def _listed(codes: Sequence[str]) -> str:
    return f"({''.join(f'{code}, ' for code in codes).rstrip()})"


def _assigned(nodes: Sequence[Node]) -> list[str]:
    return list(dict.fromkeys(name for node in walk(nodes) for name in node.results))


class Source:
    """The function `program` returns its outputs, then an immutable library's written inputs, then summaries' steps."""

    def __init__(self, program: Program, dialect: Dialect) -> None:
        if "split_evenly" not in dialect.templates:
            program = without_splits(program)
        self._program, self._dialect = program, dialect
        self._targets = {node.args[0] for node in walk(program.nodes) if node.in_place}
        self._values: dict[str, _Value] = {}
        self._variables: dict[str, str] = {}
        self._steps: list[str] = []
        for given in program.inputs:
            self._bind(given.name, self._variable(given.name), given.dtype if given.scalar else None)
        parameters = ", ".join(self._variables.values())
        body = self._block(program.nodes)
        written = [program.inputs[at].name for at in program.written if not dialect.is_mutable]
        returned = [
            format(self._values[name], "" if program.forms[name] == "tensor" else "n")
            for name in (*program.outputs, *written)
        ]
        self.text = "\n".join([f"def program({parameters}):", *body, f"    return {_listed(returned + self._steps)}\n"])

    def _variable(self, name: str) -> str:
        return self._variables.setdefault(name, f"v{len(self._variables)}")

    def _bind(self, name: str, code: str, python_dtype: str | None = None) -> None:
        dialect = self._dialect
        self._values[name] = _Value(
            code, dialect.spell("tensor", code, dtype=dialect.dtype(python_dtype)) if python_dtype else ""
        )

    def _block(self, nodes: Sequence[Node]) -> list[str]:
        return [f"    {line}" for node in nodes for line in self._lines(node)]

    def _lines(self, node: Node) -> list[str]:
        if node.blocks:
            if any(inner.op in SUMMARIES for inner in walk([node])):
                raise NotImplementedError("the library takes one step for a whole call, so none in a loop or branch")
            return self._while(node) if node.op == "while" else self._if(node)
        if node.op == "constant":
            value = as_python(to_array(dict(node.attrs)["value"], DTYPES[node.dtype]), "number")
            self._bind(node.result, _literal(value), node.dtype)
            return self._define(node, format(self._values[node.result])) if node.result in self._targets else []
        args = [self._values[name] for name in node.args]
        if code := self._in_python(node, args):
            is_number = node.form == "number"
            return self._define(node, code, (node.result_dtype or node.dtype) if is_number else None)
        if node.op in SUMMARIES:
            self._steps.append(args[1].code)
        if node.op in OPERATORS and all(x.as_tensor for x in args):
            args[0] = _Value(args[0].as_tensor)
        code = self._call(node, args)
        if node.in_place or not node.result:
            self._values[node.result] = args[0]
            return [code]
        # In a program no two names share memory, which matters once something is written.
        if node.op in VIEWS and node.form == "tensor" and self._targets and self._dialect.is_mutable:
            copied = self._dialect.spell("identity", "part" if node.later_results else code)
            code = f"[{copied} for part in {code}]" if node.later_results else copied
        return self._define(node, code)

    def _define(self, node: Node, code: str, python_dtype: str | None = None) -> list[str]:
        for name in node.results:
            self._bind(name, self._variable(name), python_dtype)
        return [f"{', '.join(map(self._variable, node.results))} = {code}"]

    def _in_python(self, node: Node, args: Sequence[_Value]) -> str:
        """The code for a node that needs no tensor op, such as arithmetic on lengths."""
        if node.op == "size":
            return f"{args[0]}.shape[{dict(node.attrs)['axis']}]"
        if node.op == "concat" and node.form != "tensor":
            return " + ".join(x.code for x in args)
        if node.form == "number" and node.dtype in _PYTHON_DTYPES and all(x.as_tensor for x in args):
            return ARITHMETIC.get(node.op, "").format(*(_Value(x.code) for x in args))
        return ""

    def _call(self, node: Node, args: Sequence[_Value]) -> str:
        is_inexact = DTYPES[node.dtype].is_inexact
        if node.op in self._dialect.floats_only and not is_inexact:
            raise NotImplementedError(f"the library's {node.op} converts integers to floats")
        attrs, x = dict(node.attrs), args[0]
        if attrs.get("axis") == () and not self._dialect.takes_no_axes:
            raise NotImplementedError("the library has no reduction over no axes")
        fields = {name: repr(value) for name, value in attrs.items()} | {"dtype": self._dialect.dtype(node.dtype)}
        fields["unwidened"] = "None" if is_inexact else fields["dtype"]
        match node.op:
            case "carry":
                return format(x)
            case "slice":
                return self._slice(x, args[1:], attrs["axis"], attrs["step"])
            case "csr_attribute":
                return self._dialect.spell(f"csr_{attrs['name']}", x)
            case "astype":
                fields["to"] = self._dialect.dtype(attrs.get("to") or attrs["dtype"])
            case "concat":
                fields["parts"] = _listed([*map(format, args)])
            case "expand_to":
                fields["shape"] = _listed([length.code for length in args[1:]])
            case "reshape" if attrs["batch"] is None:
                fields["shape"] = _listed([length.code for length in args[1:]])
            case "reshape":
                leading = f"tuple({args[1]}.shape[:{args[1]}.ndim - {attrs['batch']}])"
                fields["shape"] = f"{leading} + {_listed([length.code for length in args[2:]])}"
            case "transpose" if (axes := attrs["axes"]) is not None:
                last = _listed([f"{x}.ndim - {len(axes) - axis}" for axis in axes])
                fields["axes"] = f"tuple(range({x}.ndim - {len(axes)})) + {last}"
            case "transpose":
                fields["axes"] = f"tuple(range({x}.ndim))[::-1]"
        has_spelling = node.in_place and node.spelling in self._dialect.templates
        return self._dialect.spell(node.spelling if has_spelling else node.op, *args, **fields)

    def _slice(self, x: _Value, ends: Sequence[_Value], axis: int, step: int) -> str:
        bounds = ["" if str(_OPEN_BOUND) in end.code else end.code for end in ends]
        if step < 0 and "flip" in self._dialect.templates:  # The library has no negative steps.
            x, step = _Value(self._dialect.spell("flip", x, axis=axis)), -step
            bounds = [bound and f"-1 - {bound}" for bound in bounds]
        part = ":".join([*bounds, str(step)])
        return f"{x}[{':, ' * axis}{part}, ...]" if axis >= 0 else f"{x}[..., {part}{', :' * (-1 - axis)}]"

    def _while(self, node: Node) -> list[str]:
        (condition, body), (test,) = node.blocks, node.args
        first = [line for each in condition for line in self._lines(each)]
        if not self._dialect.traces_control_flow:
            return [*first, f"while {self._values[test]}:", *self._block((*body, *condition))]
        changed = [name for name in _assigned(body) if name in self._values]
        state = _listed([self._values[name].code for name in (test, *changed)])
        function = [f"def body{state}:", *self._block((*body, *condition)), f"    return {state}"]
        return [*first, *function, f"{state} = loop(body, {state})"]

    def _if(self, node: Node) -> list[str]:
        test, known = self._values[node.args[0]], set(self._values)
        first, second = (self._block(block) or ["    pass"] for block in node.blocks)
        if not self._dialect.traces_control_flow:
            return [f"if {test}:", *first, "else:", *second]
        in_both = set(_assigned(node.blocks[0])) & set(_assigned(node.blocks[1]))
        changed = [name for name in _assigned([node]) if name in known | in_both]
        before = _listed([self._values[name].code for name in changed if name in known])
        after = _listed([self._values[name].code for name in changed])
        ending = f"    return {after}"
        functions = [f"def taken{before}:", *first, ending, f"def otherwise{before}:", *second, ending]
        return [*functions, f"{after} = branch({test}, taken, otherwise, {before})"]


def as_one_call(program: Program, template: str, dialect: Dialect, without: Collection[str] = ()) -> str:
    """The text of `program` as `Source` would return it, for a library that has one function for the whole op."""
    names = (*(x.name for x in program.inputs), *program.outputs)
    # This also declines an operand or an output in a dtype that the library lacks.
    spelt = {name: dialect.dtype(program.dtypes[name]) for name in names}
    parameters = [f"v{at}" for at in range(len(program.inputs))]
    operands = ["None" if x.name in without else name for x, name in zip(program.inputs, parameters, strict=True)]
    if program.listed:
        operands = [f"[{', '.join(operands[: program.listed])}]"]
    fields = {name: repr(value) for name, value in program.attrs}
    call = template.format(*operands, **fields, result_dtype=spelt[program.outputs[0]])
    count = len(program.outputs) + (0 if dialect.is_mutable else len(program.written))
    returned = f"tuple({call})" if count > 1 or program.returns_list else _listed([call])
    return f"def program({', '.join(parameters)}):\n    return {returned}\n"
