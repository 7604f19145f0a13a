"""A kernel beside its reference and an example, and how each is called on a program's operands."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...spec.errors import UsageError
from ...spec.program import REQUIRES_GRAD, Program
from . import autograd
from .examples import distinct, free_name, held_by, is_tensor, leaves, named_arrays, paired, reaches_compiled, refilled
from .traced import Traced

_LIBRARIES = ("numpy", "scipy", "torch", "ml_dtypes", "opconform")
_REFUSALS = (AssertionError, ValueError, NotImplementedError)
_NATIVE_REFUSAL = r"must be contiguous|Expected .*is_contiguous\(\).* to be true"
"""What TORCH_CHECK says, which is a C++ kernel's assertion."""


class Subject:
    def __init__(
        self, kernel: Callable[..., Any], reference: Callable[..., Any], example: Sequence[Any], is_strict: bool = False
    ) -> None:
        self.kernel, self.reference, self.example, self.is_strict = kernel, reference, tuple(example), is_strict
        self.arguments = named_arrays(reference, example)
        tensors = [x for x in self.arguments.values() if is_tensor(x)]
        if tensors and len(tensors) < len(self.arguments):
            raise UsageError("the example mixes torch tensors and NumPy arrays")
        self.torch: Any = sys.modules["torch"] if tensors else None
        self.arrays = self._library(tensors) if tensors else "numpy"
        self.notes: list[str] = []
        self.is_compiled = reaches_compiled(kernel)
        if self.is_compiled:  # Past these limits it would go on eagerly, and the reference would be checked.
            config = importlib.import_module("torch._dynamo").config
            config.recompile_limit = config.accumulated_recompile_limit = 1 << 20
        own, others = (
            {name: x for name, x in distinct(held_by(each)).items() if not any(x is y for y in tensors)}
            for each in (reference, kernel)
        )
        self._passes_held = bool(own) and not others and _needs_more(kernel, len(example), len(own))
        twins = own if self._passes_held else paired(own, others)
        self.held: dict[str, tuple[Any, Any]] = {}
        """By operand: the reference's tensor, and the kernel's."""
        for name, twin in twins.items():
            self.held[free_name(name, [*self.arguments, *self.held])] = own[name], twin
        self.constant = [name for name, x in own.items() if name not in twins and x.requires_grad]
        """The reference's parameters that the kernel has no tensor for, so that they must keep their values."""
        self.examples = {**self.arguments, **{name: x.detach() for name, (x, _) in self.held.items()}}
        self._limits: list[Any] = []
        """What `finfo` gave the reference as it was traced."""
        self._trained = [name for name, (x, _) in self.held.items() if x.requires_grad]

    def _library(self, tensors: Sequence[Any]) -> str:
        device = max((x.device for x in tensors), key=lambda each: each.type != "cpu")
        if device.type not in ("cpu", "cuda"):
            raise UsageError(f"the example is on {device}, and only the CPU and CUDA are supported")
        if device.type == "cuda":
            self.torch.cuda.set_device(device)
        return "torch:cuda" if device.type == "cuda" else "torch"

    @cached_property
    def tracer(self) -> Any:
        return importlib.import_module(".torch_tracer" if self.torch else ".numpy_tracer", __package__)

    def traced(self) -> Traced:
        """A real call comes first, so that a cache in the reference holds data, and not what the tracer passes."""
        copies = [x.detach().clone() if self.torch else x.copy() for x in self.examples.values()]
        try:
            with self._holding(copies[len(self.arguments) :]), self._without_gradients(), np.errstate(all="ignore"):
                self.flat(self.reference, *copies)
        except Exception as error:
            raise UsageError(f"the reference fails on the example: {type(error).__name__}: {error}") from None
        held, finfo = {name: x for name, (x, _) in self.held.items()}, (self.torch or np).finfo

        def recorded(*dtype: Any) -> Any:
            self._limits.append(finfo(*dtype))
            return self._limits[-1]

        with self._with_finfo(recorded):
            return self.tracer.trace(partial(self.flat, self.reference), self.arguments, held)

    @contextmanager
    def _with_finfo(self, stand_in: Callable[..., Any]) -> Iterator[None]:
        """Only the user's code gets the stand-in."""
        library: Any = self.torch or np
        finfo = library.finfo

        def chosen(*dtype: Any) -> Any:
            is_librarys = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES
            return finfo(*dtype) if is_librarys else stand_in(*dtype)

        library.finfo = chosen
        try:
            yield
        finally:
            library.finfo = finfo

    @contextmanager
    def _in_float64(self) -> Iterator[None]:
        """An epsilon or a mask that comes from `finfo` stays that of the narrow dtype."""
        limits, finfo = iter(self._limits), (self.torch or np).finfo
        with self._with_finfo(lambda *dtype: next(limits, None) or finfo(*dtype)), self.tracer.in_float64():
            yield

    @property
    def differentiated(self) -> list[str]:
        """The inputs that ask for a gradient, or else all the floats; and the parameters that ask for one."""
        if not self.torch:
            raise UsageError("grad=True needs torch tensors; for NumPy, write a kernel for OP_backward")
        floats = {name: x for name, x in self.arguments.items() if autograd.is_real_tensor(x)}
        return [*([name for name, x in floats.items() if x.requires_grad] or floats), *self._trained]

    def flat(self, function: Callable[..., Any], *arrays: Any) -> list[Any]:
        """Calls it as the example would, on these arrays."""
        own = [twin for _, twin in self.held.values()] if self._passes_held and function is self.kernel else []
        return [x for _, x in leaves(function(*refilled(self.example, iter(arrays)), *own))]

    def compiled(self, program: Program) -> Callable[..., Sequence[Any]]:
        def run(*operands: Any) -> Sequence[Any]:
            try:
                return self._results(self.kernel, program, operands)
            except Exception as error:
                if not self._is_refusal(error, program, operands):
                    raise
                reason = f"{type(error).__name__}: {error}".strip().removesuffix(":")
            relaid = list(map(self._in_order_of, operands, self.examples.values()))
            if program.written or all(x is y for x, y in zip(relaid, operands, strict=False)):
                raise NotImplementedError(" ".join(reason.split()))
            return run(*relaid, *operands[len(relaid) :])

        return run

    def in_float64(self, program: Program) -> Callable[..., Sequence[Any]]:
        """The reference on wide copies of the operands. It returns the written ones too, after its results."""

        def run(*operands: Any) -> Sequence[Any]:
            wide = list(map(self._widened, operands))
            results = self._results(self.reference, program, wide, self._in_float64)
            return (*results, *(wide[at] for at in program.written))

        return run

    def _widened(self, x: Any) -> Any:
        if self.torch:
            is_wide = autograd.is_real_tensor(x)
            return x.to(
                self.torch.float64 if is_wide else x.dtype, memory_format=self.torch.contiguous_format, copy=True
            )
        return self.tracer.widened(x.astype("float64")) if "float" in x.dtype.name and x.itemsize > 1 else x.copy()

    def _results(
        self,
        function: Callable[..., Any],
        program: Program,
        operands: Sequence[Any],
        mode: Callable[[], Any] = nullcontext,
    ) -> Sequence[Any]:
        is_kernel, count = function is self.kernel, len(self.arguments)
        with self._holding(operands[count:]), mode():
            if not program.upstream:
                with self._without_gradients():
                    results = self.flat(function, *operands[:count])
                if is_kernel and results:
                    _check_count(len(results), len(program.outputs))
                return tuple(results) or (None,) * len(program.outputs)
            wanted = program.attributes[REQUIRES_GRAD]
            held = {name: twin if is_kernel else x for name, (x, twin) in self.held.items()}
            found = autograd.gradients(partial(self.flat, function), program, operands, held, is_kernel, self.is_strict)
        if is_kernel:
            _check_count(len(found) - len(wanted), len(program.outputs) - len(wanted))
        lacking = [at for at in range(len(wanted)) if found[at] is None]
        if lacking and function is not self.reference:  # That is right only where the reference has none either.
            expected = self.in_float64(program)(*operands)
            lacking = [at for at in lacking if not expected[at].any()]
        named = dict(zip((x.name for x in program.inputs), operands, strict=True))
        return tuple(self.torch.zeros_like(named[wanted[at]]) if at in lacking else x for at, x in enumerate(found))

    def _without_gradients(self) -> AbstractContextManager[Any]:
        return self.torch.no_grad() if self.torch else nullcontext()

    @contextmanager
    def _holding(self, operands: Sequence[Any]) -> Iterator[None]:
        """The parameters keep their identity, by which a closure or an optimizer's hook knows them."""
        pairs = [(x, new) for twins, new in zip(self.held.values(), operands, strict=False) for x in twins]
        before = [(x, x.data, x.requires_grad) for x, _ in pairs]
        for x, new in pairs:
            x.data = new
        try:
            yield
        finally:
            for x, data, requires_grad in before:
                x.data, x.requires_grad = data, requires_grad

    def _is_refusal(self, error: Exception, program: Program, operands: Sequence[Any]) -> bool:
        """Of a call that differs from the example: an assertion, or what the reference would raise for it too."""
        if all(map(_has_form_of, operands, self.examples.values())) and _has_plain_upstream(program, operands):
            return False
        if any(isinstance(each, _REFUSALS) or _is_native_refusal(each) for each in _causes(error)):
            return True
        try:
            self._results(self.reference, program, operands)
        except Exception:
            return True
        return False

    def _in_order_of(self, x: Any, example: Any) -> Any:
        """A copy with its axes in the example's order in memory, if that is not C order. A kernel may need that."""
        order = _memory_order(example)
        if order == sorted(order) or getattr(x, "_is_relaid", False) or not self.torch:
            return x
        relaid = x.permute(order).contiguous().permute([order.index(axis) for axis in range(len(order))])
        relaid._is_relaid = True
        return relaid


def _check_count(returned: int, expected: int) -> None:
    if returned != expected:
        raise TypeError(f"the kernel returns {returned} array(s), and its reference {expected}")


def _strides(x: Any) -> Sequence[int]:
    return x.stride() if is_tensor(x) else x.strides


def _memory_order(x: Any) -> list[int]:
    """Its axes from the outermost to the innermost."""
    if is_tensor(x) and x.is_contiguous():
        return list(range(x.ndim))
    return sorted(range(x.ndim), key=lambda axis: -_strides(x)[axis])


def _has_form_of(x: Any, example: Any) -> bool:
    address = x.data_ptr() if is_tensor(x) else x.ctypes.data
    return (x.shape, _strides(x)) == (example.shape, _strides(example)) and not address % 16


def _has_plain_upstream(program: Program, operands: Sequence[Any]) -> bool:
    return all(x.is_contiguous() for x in operands[len(operands) - program.upstream :])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Triton wraps what a kernel's code raises."""
    while error:
        yield error
        error = error.__cause__


def _is_native_refusal(error: BaseException) -> bool:
    return type(error).__name__ == "CompileTimeAssertionFailure" or bool(re.search(_NATIVE_REFUSAL, str(error)))


def _needs_more(kernel: Callable[..., Any], arguments: int, held: int) -> bool:
    """Whether it takes the reference's parameters after the example's inputs."""

    def binds(count: int) -> bool:
        try:
            inspect.signature(kernel).bind(*range(count))
        except (TypeError, ValueError):
            return False
        return True

    return not binds(arguments) and binds(arguments + held)


def subject_of(entry: Mapping[str, Any], kernel: Any) -> Subject:
    """From an entry of KERNELS. Its example is the inputs, or a function that makes them."""
    if not callable(kernel) or not callable(entry["reference"]):
        raise UsageError("the kernel and its reference must be callable")
    if inspect.isclass(kernel):
        remedy = f"{kernel.__name__}.apply" if hasattr(kernel, "backward") else "an instance"
        raise UsageError(f"the kernel {kernel.__name__} is a class; give {remedy}")
    if "example" not in entry:
        raise UsageError('a "reference" needs an "example": its inputs, or a function that returns them')
    example = entry["example"]() if callable(entry["example"]) else entry["example"]
    reference, notes = entry["reference"], list(entry.get("notes", ()))
    example = example if isinstance(example, tuple | list) else [example]
    if any(is_tensor(x) for _, x in leaves(example)):
        from .scaling import scaled_down

        kernel, reference, example, scaled = scaled_down(kernel, reference, tuple(example))
        notes += scaled
    subject = Subject(partial(kernel) if kernel is reference else kernel, reference, example, bool(entry.get("strict")))
    subject.notes += notes
    return subject
