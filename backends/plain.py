"""A module of functions named after ops, as a backend."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..spec.errors import UsageError, nearest, unknown
from ..spec.freedoms import parse_allows
from ..spec.program import Program
from .borrowed import borrowed_names
from .program_probe import plain_outputs
from .protocol import Kernel, Signature

_KEYS = [key.name for key in fields(Kernel) if key.name != "name"]


def _keywords(function: Callable[..., Any], attrs: Iterable[str]) -> set[str]:
    """The attributes that the function takes, and `out` if it names that."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Compiled functions often have no signature.
        return set(attrs)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name for name in attrs if takes_any or name in parameters} | ({"out"} & parameters.keys())


class PlainBackend:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.settings = getattr(module, "SETTINGS", {})
        self.versions = getattr(module, "VERSIONS", {})
        self.hints: list[str] = []

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        declared = getattr(self.module, "KERNELS", {})
        if not isinstance(declared, Mapping) or not all(isinstance(d, Mapping) for d in declared.values()):
            raise UsageError('KERNELS maps function names to dicts, like {"fast_add": {"op": "add"}}')
        allows = parse_allows(getattr(self.module, "ALLOWS", ()))
        borrowed = borrowed_names(self.module) & (ops.keys() - declared.keys())
        named = {op: {} for op in ops if callable(getattr(self.module, op, None)) and op not in borrowed}
        if borrowed:
            names = ", ".join(sorted(borrowed))
            self.hints.append(f"not checked, being imported for the file's own use: {names}; KERNELS can name them")
        says_arrays = hasattr(self.module, "ARRAYS") or any("arrays" in entry for entry in declared.values())
        if inspect.ismodule(getattr(self.module, "torch", None)) and not says_arrays:
            self.hints.append('the functions get NumPy arrays; with ARRAYS = "torch" they would get tensors')
        for name, entry in {**named, **declared}.items():
            yield self._kernel(name, entry, allows, ops)
        for name in dir(self.module):
            is_other = not name.startswith("_") and name not in ops and name not in declared
            if is_other and inspect.isfunction(vars(self.module).get(name)) and (op := nearest(name, ops, 0.8)):
                self.hints.append(f"{name}() is not an op and was not checked; did you mean {op}?")

    def _kernel(
        self, name: str, entry: Mapping[str, Any], allows: tuple[str, ...], ops: Mapping[str, Signature]
    ) -> Kernel:
        function = getattr(self.module, str(name), None)
        if not callable(function):
            functions = [key for key, value in vars(self.module).items() if callable(value)]
            raise UsageError(f"KERNELS: {unknown('function', name, functions)}")
        for key in entry:
            if key not in _KEYS:
                raise UsageError(f"KERNELS[{name!r}]: {unknown('key', key, _KEYS)}")
        kernel = Kernel(**{"op": name, "arrays": getattr(self.module, "ARRAYS", "numpy"), **entry, "name": name})
        defaults = {}
        if isinstance(kernel.op, str) and kernel.op in ops:
            defaults, kernel = (
                ops[kernel.op].defaults,
                replace(kernel, mode=entry.get("mode", ops[kernel.op].plain_mode)),
            )
        taken = _keywords(function, defaults)
        if isinstance(kernel.attrs, Mapping):
            missing = {attr: default for attr, default in defaults.items() if attr not in taken}
            for attr in sorted(missing.keys() - kernel.attrs.keys()):
                self.hints.append(f"{name}() has no parameter {attr!r}, so only {attr}={missing[attr]!r} is checked")
            kernel = replace(kernel, attrs={**missing, **kernel.attrs})
        return replace(kernel, allows=(*allows, *parse_allows(kernel.allows)))

    def compile(self, program: Program, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        function = getattr(self.module, kernel.name)
        taken = _keywords(function, program.attributes)
        fresh = [name for name in program.outputs if program.forms[name] == "tensor" and not program.written]
        keywords = {name: value for name, value in program.attributes.items() if name in taken}
        takes_out = "out" in taken and 0 < len(fresh) == len(program.outputs)
        return PlainCall(function, keywords, takes_out, len(program.outputs) + program.records)


@dataclass(frozen=True)
class PlainCall:
    """Gets arrays even for scalars, and `out` if it asks for that."""

    function: Callable[..., Any]
    keywords: dict[str, Any]
    takes_out: bool
    count: int

    def __call__(self, *operands: Any, **out: Any) -> Sequence[Any]:
        return plain_outputs(self.function(*operands, **self.keywords, **out), self.count)
