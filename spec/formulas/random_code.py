"""Writes short well-typed formulas over the operands of the random program's spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..dtypes import DType

Pick = Callable[[Sequence[Any]], Any]
"""Chooses one of the options, which are listed simplest first."""

_TEMPTING = (
    "({a} + {b}) - {b}", "{a} + 0", "{a} * 0", "{a} - {a}", "0 - {a}", "{a} * 1", "-({a} + {b})", "-({a} - {b})",
    "({a} + {b}) + {c}", "{a} * {b} + {a} * {c}", "({a} + 1) - 1", "{a} * s", "{a} + s", "{a} * {b} + {c}",
    "where({a} < {b}, {a}, {b})", "{a} + sum({b})", "{a} - sum({b}, axis=0)", "{a}[::-1]", "{a}[ids]",
    "({a} - {b}) * ({b} - {a})", "-{a} + -{b}", "where({b} > 0, {a}, 0)", "where(-{a} < 0, {b}, {c})", "{a} * 3 * 5",
)  # fmt: skip
_FLOATS = (
    "{a} / {a}",
    "({a} * {b}) / {b}",
    "{a} / 3",
    "{a} / s",
    "sqrt({a} * {a})",
    "floor({a} + 0.5)",
    "{a} * -0.0",
    "{a} * 3 * 0.1",
)
_INTEGERS = ("({a} * 2) // 2", "{a} % 3", "{a} // 4", "where({a} + 1 > {a}, {b}, {c})")
_WRITES = (
    "{target} += {value}",
    "assign({target}, {value})",
    "{target} -= {value}",
    "{target} *= {value}",
    "scatter_add({target}, ids, {value})",
    "scatter_update({target}, ids, {value})",
)
_STATEMENTS = ("define", "write", "define", "reread", "loop", "branch", "record", "write")


@dataclass
class _Writer:
    pick: Pick
    dtype: DType
    names: list[str] = field(default_factory=lambda: ["x", "y", "v"])
    expressions: list[str] = field(default_factory=list)
    """Those written so far, to use again: the same text may or may not have the same value by then."""
    serial: int = 0

    def expression(self, depth: int = 1) -> str:
        if self.expressions and self.pick((False, False, False, True)):
            return self.pick(self.expressions)
        forms = ("{a} + {b}", "{a} * {b}", "{a} - {b}", *_TEMPTING, *(_FLOATS if self.dtype.is_inexact else _INTEGERS))
        form = self.pick(forms)
        operands = {name: self.pick(self.names) for name in "abc"}
        if depth and form.count("{a}") == 1 and self.pick((False, False, True)):
            operands["a"] = f"({self.expression(depth - 1)})"
        self.expressions.append(form.format(**operands))
        return self.expressions[-1]

    def define(self, value: str = "") -> list[str]:
        line = f"t{len(self.names) - 2} = {value or self.expression()}"
        self.names.append(line.partition(" ")[0])
        return [line]

    def write(self) -> list[str]:
        value = self.pick(self.names) if self.pick((True, False)) else self.expression(0)
        return [self.pick(_WRITES).format(target=self.pick(("v", "v", "x", *self.names[3:])), value=value)]

    def reread(self) -> list[str]:
        read = f"v {self.pick('+*-')} {self.pick(self.names)}"
        return [*self.define(read), self.pick(_WRITES).format(target="v", value="y"), *self.define(read)]

    def _update(self) -> list[str]:
        if self.names[3:] and self.pick((False, True)):
            return [f"    {self.pick(self.names[3:])} = {self.expression(0)}"]
        return [f"    {line}" for line in self.write()]

    def loop(self) -> list[str]:
        self.serial += 1
        i, body = f"i{self.serial}", [line for _ in range(self.pick((1, 2))) for line in self._update()]
        start, test, step = self.pick((("0", "< count", "+ 1"), ("count", "> 0", "- 1"), ("1", "<= count", "+ 2")))
        return [f"{i} = {start}", f"while {i} {test}:", *body, f"    {i} = {i} {step}"]

    def branch(self) -> list[str]:
        test = self.pick(("count > 1", "s > 0", "count == 0", "sum(x) < sum(y)"))
        return [f"if {test}:", *self._update(), *(["else:", *self._update()] if self.pick((False, True)) else [])]

    def record(self) -> list[str]:
        self.serial += 1
        return [f'tensor_summary("tag{self.serial}", {self.pick(self.names[::-1])}, 0)']


def random_code(pick: Pick, dtype: DType) -> str:
    writer = _Writer(pick, dtype)
    lines = [line for _ in range(pick((1, 3, 4, 4, 5, 5, 6))) for line in getattr(writer, pick(_STATEMENTS))()]
    # What is left out is dead code, which must not take a write or a summary with it.
    returned = [name for name in writer.names[3:] if pick((True, True, True, False))]
    return "\n".join([*lines, f"return {', '.join([*returned, writer.expression()])}"])
