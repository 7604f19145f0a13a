"""What the adapters share: which kernels they offer, and the way from NumPy arrays through a program and back."""

import linecache
import re
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType, ModuleType
from typing import Any, ClassVar

import numpy as np

from ...spec.dtypes import Array
from ...spec.primitives import CLAIMED_PRIMITIVES
from ...spec.program import BACKWARD, REQUIRES_GRAD, SUMMARIES, Node, Program, walk
from ..protocol import Kernel, Signature
from .source import Dialect, Source, as_one_call

Function = Callable[..., Sequence[Any]]
_COMPILED = "compiled "
"""Starts the name of a kernel that is a library's own function with its compiler around it."""


class Adapter(ABC):
    modes: ClassVar[Mapping[str, int | None]]
    """Each mode, with how many compilations a single op's cell may cause if the mode compiles."""
    composites: Mapping[str, str] = MappingProxyType({})
    """Templates for the formulas that the library has a function for. The first dotted name in one is that function."""
    limits: Mapping[str, Mapping[str, Any]] = MappingProxyType({})
    """By op, the fields of `Kernel` that say what such a function takes, where that is less than the op does."""
    takes_none: ClassVar[bool] = False
    """Whether those templates take None for an optional operand."""
    autograd: ClassVar[str] = ""
    """The name of the function that `gradients` calls. Without one, no backward op is offered."""
    no_derivative: ClassVar[Collection[str]] = ()
    """The ops whose function it cannot differentiate."""
    refusals: ClassVar[Sequence[str]]
    """Patterns for the exceptions by which the library says that it does not implement something."""
    dialect: Dialect
    names: Mapping[str, Any]
    """What the templates may use."""

    def __init__(self) -> None:
        # Relaxations of the user's choice, to look past a known failure that would hide others.
        self.settings = {"allows": ""}

    @abstractmethod
    def to_tensor(self, array: Array, is_written: bool) -> Any: ...

    @abstractmethod
    def to_numpy(self, tensor: Any) -> Array: ...

    def declared(self, kernel: Kernel) -> Kernel:
        """With the deviations that the library documents."""
        return kernel

    def dialect_for(self, kernel: Kernel) -> Dialect:
        return self.dialect

    def compiled(self, function: Function, kernel: Kernel) -> Function:
        return function

    def gradients(self, forward: Function, count: int, wanted: Sequence[int]) -> Function:
        """A function from `count` operands and then upstream gradients to the gradients of the operands at `wanted`.

        Each upstream gradient belongs to the result of `forward` at its place.
        """
        raise NotImplementedError

    def recorded(self, summary: Node) -> Any:
        """The value that a summary op of the last call left."""
        raise NotImplementedError

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        allows = self.settings["allows"].replace(",", " ").split()
        for kernel in map(self.declared, self._offered(ops)):
            yield replace(kernel, allows=[*kernel.allows, *allows])

    def _offered(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        dtypes = list(self.dialect.dtypes)
        templates = self.dialect.templates
        # Declining every case of these would cost as much as a check.
        lacking = [family for family in ("csr", "scatter", "summary") if not any(family in op for op in templates)]
        for op, signature in ops.items():
            if signature.upstream:
                yield from self._of_autograd(op, ops)
                continue
            has_function = op in self.composites and not signature.is_custom
            # An exact op is no fusion of others, so the library's function is its only kernel.
            is_replaced = has_function and signature.plain_mode == "eager"
            # Each variant is a program of its own, so the library may lack an op that only some of them need.
            names = {*ops, *CLAIMED_PRIMITIVES} if signature.has_variants else templates
            if signature.is_covered_by(op, names) and not is_replaced and not any(family in op for family in lacking):
                for mode, compilations in self.modes.items():
                    # A formula may have a dozen variants, each a program of its own.
                    budget = 2 * compilations if compilations and signature.is_program else compilations
                    yield Kernel(op=op, mode=mode, dtypes=dtypes, compilations=budget)
            if has_function:
                yield from self._own_function(op, signature)

    def _own_function(self, op: str, signature: Signature) -> Iterator[Kernel]:
        name = re.findall(r"\w+(?:\.\w+)+", self.composites[op])[0]
        dtypes, budget = list(self.dialect.dtypes), self.modes["eager"]
        kernel = Kernel(op=op, name=name, mode=signature.plain_mode, dtypes=dtypes, compilations=budget)
        kernel = replace(kernel, **self.limits.get(op, {}))
        yield kernel
        if self.takes_none and signature.optional and not kernel.without:  # That is another path through it.
            without = signature.inputs[-signature.optional :]
            yield replace(kernel, name=f"{name} without {' and '.join(without)}", without=without)
        if signature.plain_mode == "eager":
            for mode, compilations in self.modes.items():
                if mode != "eager":
                    yield replace(kernel, name=_COMPILED + name, mode=mode, compilations=compilations)

    def _of_autograd(self, op: str, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        """The only kernel of a backward op. Its program run op by op would check our derivative, not the library's."""
        forward = op.removesuffix(BACKWARD)
        has_function = forward in self.composites or forward in self.dialect.templates
        if self.autograd and has_function and not ops[op].is_custom and forward not in self.no_derivative:
            dtypes, budget = list(self.dialect.dtypes), self.modes["eager"]
            kernel = Kernel(op=op, name=self.autograd, mode="fused", dtypes=dtypes, compilations=budget)
            yield replace(kernel, **{**self.limits.get(forward, {}), **self.limits.get(op, {})})

    def _forward(self, program: Program, kernel: Kernel) -> Function:
        if kernel.name == kernel.op:
            text = Source(program, self.dialect_for(kernel)).text
        else:
            text = as_one_call(program, self.composites[kernel.op], self.dialect, kernel.without)
            if not kernel.name.startswith(_COMPILED):  # A composite's function is fused as it stands.
                kernel = replace(kernel, mode="eager")
        if kernel.mode == "eager" and all(program.forms[given.name] != "tensor" for given in program.inputs):
            raise NotImplementedError("there is no tensor, so only Python would be checked")
        return self.compiled(_load(text, self.names), kernel)

    def _backward(self, program: Program, kernel: Kernel) -> Function:
        op, inputs, attrs = kernel.op.removesuffix(BACKWARD), program.inputs[: -program.upstream], dict(program.attrs)
        asked, dtype = attrs.pop(REQUIRES_GRAD, None), program.inputs[-program.upstream].dtype
        node = Node(op, tuple(x.name for x in inputs), "%1", dtype, tuple(attrs.items()))
        call = Program(inputs, (node,), (node.result,), attrs=node.attrs, listed=program.listed)
        name = self.autograd if op in self.composites else op
        function = self._forward(call, replace(kernel, op=op, name=name, mode="eager"))

        def forward(*operands: Any) -> Sequence[Any]:
            (returned,) = function(*operands)
            return returned if isinstance(returned, tuple | list) else [returned]

        names = node.args[: program.listed or None]
        wanted = [at for at, x in enumerate(names) if program.carries_gradient(x) and (asked is None or x in asked)]
        return self.gradients(forward, len(inputs), wanted)

    def compile(self, program: Program, kernel: Kernel) -> Function:
        function = self._backward(program, kernel) if program.upstream else self._forward(program, kernel)

        def run(*inputs: Any) -> Sequence[Any]:
            try:
                return self._call(program, function, inputs)
            except Exception as error:
                if refusal := re.search("|".join(self.refusals), f"{type(error).__name__}: {error}"):
                    raise NotImplementedError(refusal[0].strip()) from None
                raise

        return run

    def _call(self, program: Program, function: Function, inputs: Sequence[Any]) -> Sequence[Any]:
        written = [inputs[at] for at in program.written]
        arrays = {id(x): x for x in inputs if isinstance(x, np.ndarray)}  # An array passed twice is one tensor.
        tensors = {key: self.to_tensor(x, any(x is each for each in written)) for key, x in arrays.items()}
        returned = iter(function(*(tensors.get(id(x), x) for x in inputs)))
        outputs = [self.output(next(returned), program.forms[name]) for name in program.outputs]
        for array in written:
            array[...] = self.to_numpy(tensors[id(array)] if self.dialect.is_mutable else next(returned))
        summaries = (node for node in walk(program.nodes) if node.op in SUMMARIES)
        records = [
            (dict(node.attrs)["tag"], int(step), self.recorded(node))
            for node, step in zip(summaries, returned, strict=True)
        ]
        return (*outputs, records) if program.records else tuple(outputs)

    def output(self, value: Any, form: str) -> Any:
        if form == "csr":
            parts = (self.dialect.spell(f"csr_{part}", "a") for part in ("indptr", "indices", "values"))
            return (*(self.to_numpy(eval(code, {"a": value})) for code in parts), tuple(value.shape))
        if form == "tuple":
            return tuple(self.output(item, "number") for item in value)
        if form == "tensor":
            return self.to_numpy(value)
        return value if isinstance(value, int | float | complex | str) else self.to_numpy(value)


def _load(text: str, names: Mapping[str, Any]) -> Function:
    """In a module whose source `inspect` finds, since some compilers read that."""
    module = ModuleType(f"opconform_program_{len(sys.modules)}_{zlib.crc32(text.encode()):08x}")
    module.__file__ = file = f"{module.__name__}.py"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    sys.modules[module.__name__] = module
    vars(module).update(names)
    exec(compile(text, file, "exec"), vars(module))
    return module.program
