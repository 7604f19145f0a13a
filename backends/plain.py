"""A module of functions named after ops, as a backend."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any

from ..spec.errors import UsageError, nearest, unknown
from ..spec.program import Program
from ..spec.relaxations import RELAXATIONS, parse_allows
from .borrowed import borrowed_names, is_from_a_library
from .instrumentation.probe import plain_call
from .protocol import Kernel, Signature
from .tracing.specs import ENTRY_KEYS, TracedOp
from .tracing.subject import Subject, subject_of

_KEYS = [key.name for key in fields(Kernel) if key.name not in ("name", "is_traced")]
KEYS_WITH_A_REFERENCE = [key for key in _KEYS if key not in ("arrays", "dtypes", "ranks", "out", "attrs", "without")]
"""The example settles the others."""
_OF_KERNELBENCH = ("Model", "ModelNew", "get_inputs", "get_init_inputs")
_CONVENTIONS: dict[str, Any] = {
    **dict.fromkeys(("KERNELS", "SETTINGS", "VERSIONS"), Mapping),
    "ALLOWS": Collection,
    "ARRAYS": str,
    "BACKEND": type,
}
"""The other names that mean something in a file, with what they hold."""


def _keywords(function: Callable[..., Any], attrs: Iterable[str]) -> set[str]:
    """The attributes that the function takes, and `out` if it names that."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Compiled functions often have no signature.
        return set(attrs)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name for name in attrs if takes_any or name in parameters} | ({"out"} & parameters.keys())


def _lacking_operands(function: Callable[..., Any], signature: Signature) -> Sequence[str]:
    """The optional ones from the first that it has no parameter for.

    A parameter with a default other than None is taken for an option of the function's own, unless it has the name.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return ()
    for at in range(len(signature.inputs) - signature.optional, len(signature.inputs)):
        if any(each.kind is each.VAR_POSITIONAL for each in parameters[: at + 1]):
            break
        own = parameters[at] if at < len(parameters) else None
        if not own or own.kind in (own.KEYWORD_ONLY, own.VAR_KEYWORD) or own.name in (*signature.defaults, "out"):
            return signature.inputs[at:]
        if own.name != signature.inputs[at] and own.default is not own.empty and own.default is not None:
            return signature.inputs[at:]
    return ()


def _mismatch(function: Callable[..., Any], operands: int, keywords: Iterable[str]) -> str | None:
    """Why it cannot be called with these."""
    try:
        inspect.signature(function).bind(*range(operands), **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    except ValueError:  # It has no signature.
        pass
    return None


def _op_meant_by(name: str, value: Any, ops: Collection[str], implemented: set[Any]) -> str | None:
    """An op that it misspells, or one with no kernel that is a word of its name, as in `my_exp`."""
    words = f"_{name.lower()}_"
    is_part = any(f"_{op}_" in words for op in implemented)  # Of that kernel, as `exp_kernel` is.
    if is_part or is_from_a_library(value):
        return None
    within = [op for op in ops if f"_{op}_" in words]
    return max(within, key=len, default=None) or nearest(name, ops, 0.8)


def _check_keys(name: str, entry: Iterable[str], known: Sequence[str]) -> None:
    for key in entry:
        if key in RELAXATIONS:
            raise UsageError(f'KERNELS[{name!r}]: write "allows": ["{key}"]')
        if key not in known:
            raise UsageError(f"KERNELS[{name!r}]: {unknown('key', key, known)}")


class PlainBackend:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.settings = getattr(module, "SETTINGS", {})
        self.versions = getattr(module, "VERSIONS", {})
        self.hints: list[str] = []
        self.traced: list[TracedOp] = []
        """The ops that come from references, once `kernels` has been called."""
        self.subject = cache(self._subject)

    @cached_property
    def _declared(self) -> Mapping[str, Mapping[str, Any]]:
        declared = getattr(self.module, "KERNELS", {})
        if not isinstance(declared, Mapping) or not all(isinstance(d, Mapping) for d in declared.values()):
            raise UsageError('KERNELS maps function names to dicts, like {"fast_add": {"op": "add"}}')
        if all(hasattr(self.module, name) for name in _OF_KERNELBENCH):
            from .tracing.kernelbench import kernelbench_entry

            return {**declared, "ModelNew": kernelbench_entry(self.module) | dict(declared.get("ModelNew", {}))}
        return declared

    def _subject(self, name: str) -> Subject:
        entry = self._declared[name]
        return subject_of(entry, entry["kernel"] if "kernel" in entry else self._function(name))

    def _function(self, name: str) -> Callable[..., Any]:
        function = getattr(self.module, str(name), None)
        if not callable(function):
            functions = [key for key, value in vars(self.module).items() if callable(value)]
            raise UsageError(f"KERNELS: {unknown('function', name, functions)}")
        return function

    def _traced_kernels(self, name: str, allows: tuple[str, ...], ops: Collection[str]) -> Iterator[Kernel]:
        _check_keys(name, entry := self._declared[name], [*KEYS_WITH_A_REFERENCE, *ENTRY_KEYS])
        self.traced.append(traced := TracedOp(name, entry, self.subject(name), [*ops, *(x.op for x in self.traced)]))
        return traced.kernels(allows)

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        declared = self._declared
        allows = parse_allows(getattr(self.module, "ALLOWS", ()))
        imported = borrowed_names(self.module)
        borrowed = imported & (ops.keys() - declared.keys())
        references = [entry["reference"] for entry in declared.values() if "reference" in entry]
        found = {op: getattr(self.module, op, None) for op in ops if op not in borrowed}
        named = {op: {} for op, x in found.items() if callable(x) and not any(x is each for each in references)}
        if "ModelNew" in declared:  # Such a file's other functions are parts of its model.
            named, borrowed = {}, set[str]()
        if borrowed:
            names = ", ".join(sorted(borrowed))
            self.hints.append(f"not checked, being imported for the file's own use: {names}; KERNELS can name them")
        says_arrays = hasattr(self.module, "ARRAYS") or any("arrays" in entry for entry in declared.values())
        if inspect.ismodule(getattr(self.module, "torch", None)) and not (says_arrays or references):
            self.hints.append('the functions get NumPy arrays; with ARRAYS = "torch" they would get tensors')
        for name, entry in {**named, **declared}.items():
            if "reference" in entry:
                yield from self._traced_kernels(name, allows, ops)
            else:
                yield self._kernel(name, entry, allows, ops)
        if references:  # Their names are the user's own, and a hint for each helper would be noise.
            return
        implemented = {*named, *(entry.get("op") for entry in declared.values() if isinstance(entry.get("op"), str))}
        self.hints += self._near_misses(ops, {*declared, *imported}, implemented)

    def _near_misses(self, ops: Collection[str], accounted_for: set[str], implemented: set[Any]) -> Iterator[str]:
        """Names that look as if they were meant to be read, and are not."""
        lacking = [name for name in _CONVENTIONS if not hasattr(self.module, name)]
        for name, value in getattr(self.module, "__dict__", {}).items():
            if name.startswith("_") or name in (*ops, *_CONVENTIONS) or name in accounted_for:
                continue
            meant = nearest(name, map(str.lower, lacking), 0.8)
            if meant and isinstance(value, _CONVENTIONS[meant.upper()]):
                yield f"{name} is ignored; did you mean {meant.upper()}?"
            elif callable(value) and (op := _op_meant_by(name, value, ops, implemented)):
                yield f"{name}() is not an op and was not checked; did you mean {op}? KERNELS can give it that op"

    def _kernel(
        self, name: str, entry: Mapping[str, Any], allows: tuple[str, ...], ops: Mapping[str, Signature]
    ) -> Kernel:
        function = self._function(name)
        _check_keys(name, entry, [*_KEYS, "reference"])
        kernel = Kernel(**{"op": name, "arrays": getattr(self.module, "ARRAYS", "numpy"), **entry, "name": name})
        defaults, signature = {}, ops.get(kernel.op) if isinstance(kernel.op, str) else None
        if signature:
            defaults = {attr: value for attr, value in signature.defaults.items() if attr not in signature.implied}
            kernel = replace(kernel, mode=entry.get("mode", signature.plain_mode))
            if "without" not in entry and (lacking := _lacking_operands(function, signature)):
                names, last = " or ".join(lacking), signature.inputs[-len(lacking) - 1]
                self.hints.append(f"{name}() has no parameter for {names} right after {last}, so it is checked without")
                kernel = replace(kernel, without=lacking)
        taken = _keywords(function, defaults)
        if signature and isinstance(kernel.without, Sequence):
            operands = [x for x in signature.inputs if x not in kernel.without]
            operands = [*operands[: signature.upstream], "arrays"] if signature.passes_list else operands
            if why := _mismatch(function, len(operands), taken):
                call = ", ".join([*operands, *(f"{attr}=..." for attr in sorted(taken))])
                self.hints.append(f"{name}({call}) cannot be called: {why}. If it is a helper, start its name with _")
        if kernel.out and "out" not in taken:
            raise UsageError(f'KERNELS[{name!r}] declares "out", and {name}() has no parameter of that name')
        if isinstance(kernel.attrs, Mapping):
            missing = {attr: default for attr, default in defaults.items() if attr not in taken}
            for attr in sorted(missing.keys() - kernel.attrs.keys()):
                self.hints.append(f"{name}() has no parameter {attr!r}, so only {attr}={missing[attr]!r} is checked")
            kernel = replace(kernel, attrs={**missing, **kernel.attrs})
        return replace(kernel, allows=(*allows, *parse_allows(kernel.allows)))

    def compile(self, program: Program, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        if kernel.is_traced:
            return self.subject(kernel.name).compiled(program)
        function = getattr(self.module, kernel.name)
        taken = _keywords(function, program.attributes).difference(program.implied)
        keywords = {name: value for name, value in program.attributes.items() if name in taken}
        passed = [at for at, given in enumerate(program.inputs) if given.name not in kernel.without]
        count = len(program.outputs) + program.records
        run = plain_call(
            function, keywords, passed, program.listed, None if program.returns_list else count, program.upstream
        )
        return PlainCall(run, "out" in taken)


@dataclass(frozen=True)
class PlainCall:
    """Gets arrays even for scalars, and `out` if it asks for that."""

    run: Callable[..., Sequence[Any]]
    takes_out: bool

    def __call__(self, *operands: Any, **out: Any) -> Sequence[Any]:
        return self.run(*operands, **out)
