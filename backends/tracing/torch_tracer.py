"""Traces a PyTorch reference.

The reference runs on tensors that hold no data. Each ATen op that it calls meets a rule (`aten_*.py`), which gives the
result as a term. The op also runs on meta tensors of the example's shapes, which gives the result's dtype, says whether
it is a view, and checks the rule's shape. Autograd's dispatch is off, so an op such as `layer_norm` arrives whole.
"""

import importlib
import linecache
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from ...spec.dtypes import DTYPES
from ...spec.returned import from_torch
from ...spec.tables import MAX_ELEMENTS
from . import aten_elementwise, aten_indexing, aten_layers, aten_moves, aten_reductions, aten_windows
from .aten import AtenCall, Rule, Updating
from .torch_formula import Draft
from .torch_numbers import SYMBOLIC, shown, symbolic_sqrt
from .torch_terms import Term, Unsayable, full
from .traced import Flat, Traced, Untraceable

torch: Any = importlib.import_module("torch")
_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

_MODULES = (aten_elementwise, aten_indexing, aten_layers, aten_moves, aten_reductions, aten_windows)
_RULES: dict[str, Rule] = {name: rule for module in _MODULES for name, rule in module.rules.items()}
_READS_VALUES = ("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose")
_KEPT = (
    "the reference keeps a tensor from one call to the next, as a cache does; compute it in each call, or beforehand"
)
_NARROW = (torch.float16, torch.bfloat16, torch.float32)
_TORCH, _OURS = str(Path(torch.__file__).parent), str(Path(__file__).parents[1])


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _mapped(function, each) for key, each in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_mapped(function, each) for each in item)
    return function(item)


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES or DTYPES[name].kind == "complex":
        raise Unsayable(f"a formula does not compute in {name}")
    return name


def _untraceable(what: str, frames: Iterable[tuple[FrameType, int]]) -> Untraceable:
    """`frames` are innermost first. A reference that is all PyTorch's own is placed in the module's `forward`."""
    places = []
    for frame, line in frames:
        if frame.f_code is _traced.__code__:
            break
        if not (file := frame.f_code.co_filename).startswith(_OURS):
            is_torchs = file.startswith(_TORCH)
            places.append((is_torchs, is_torchs and frame.f_code.co_name != "forward", len(places), file, line))
    if not places:
        return Untraceable(f"cannot trace {what}")
    *_, file, line = min(places)
    return Untraceable(f"cannot trace {what}\n  {file}:{line}: {linecache.getline(file, line).strip()}".rstrip(": "))


class _Variable:
    """What a tensor holds now. A view holds nothing itself: it is worked out from its base, and writes to that."""

    def __init__(self, term: Term, meta: Any, base: "_Variable | None" = None, view: Any = None) -> None:
        self.meta, self._term, self._base, self._view = meta, term, base, view
        self._seen = base and base.read()

    def read(self) -> Term:
        if self._base and (now := self._base.read()) is not self._seen:
            self._seen, self._term = now, self._view(now)
        return self._term

    def write(self, new: Term) -> None:
        if not self._base:
            self._term = new
            return
        part = self.read()
        while part is not self._seen:
            if not part.put_back:
                raise Unsayable("it writes to a view whose elements overlap or are scattered")
            new, part = part.put_back(new), part.args[0]
        self._base.write(new)


class _Symbolic(torch.Tensor):
    """PyTorch asks the recorder for its sizes and strides."""

    variable: _Variable
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(variable: _Variable, device: Any) -> Any:
        options = {"dtype": variable.meta.dtype, "device": device, "dispatch_sizes_strides_policy": "sizes"}
        tensor = torch.Tensor._make_wrapper_subclass(_Symbolic, variable.meta.shape, **options)
        tensor.variable = variable
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (query := _QUERIES.get(func.overloadpacket.__name__)) is None:
            raise Untraceable(_KEPT)
        return query(args[0].variable, *args[1:], **kwargs or {})

    def data_ptr(self) -> int:
        raise _untraceable("data_ptr: only PyTorch's own ops can be followed", traceback.walk_stack(sys._getframe()))

    def __repr__(self) -> str:
        return f"traced tensor of shape {tuple(self.variable.meta.shape)}"


def _sizes(x: _Variable) -> list[Any]:
    return [shown(x.read().lengths, n) for n in x.read().shape]


def _at(items: Sequence[Any], axis: Sequence[int]) -> Any:
    return items[axis[0]] if axis else items


_QUERIES: dict[str, Callable[..., Any]] = {
    "dim": lambda x: x.meta.dim(),
    "sym_size": lambda x, *axis: _at(_sizes(x), axis),
    "size": lambda x, *axis: _at([int(n) for n in _sizes(x)], axis),
    "sym_numel": lambda x: shown(x.read().lengths, x.read().size),
    "numel": lambda x: x.read().lengths.fix(x.read().size),
    **dict.fromkeys(("stride", "sym_stride"), lambda x, *axis: x.meta.stride(*axis)),
    **dict.fromkeys(("storage_offset", "sym_storage_offset"), lambda x: x.meta.storage_offset()),
    **dict.fromkeys(
        ("is_contiguous", "sym_is_contiguous"),
        lambda x, memory_format=torch.contiguous_format: x.meta.is_contiguous(memory_format=memory_format),
    ),
    "is_strides_like_format": lambda x, memory_format: False,
    "is_non_overlapping_and_dense": lambda x: x.meta.is_contiguous(),
}


def _meta_like(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _shares_memory(x: Any, y: Any) -> bool:
    return x.untyped_storage()._cdata == y.untyped_storage()._cdata


class _Recorder(_DispatchMode):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.draft = draft
        self.real: dict[int, tuple[Any, _Variable]] = {}
        """By identity, the tensors with data that the reference reaches."""
        self._outermost = ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Which would import it, for seconds."""
        return False

    def variable(self, tensor: Any) -> _Variable:
        if isinstance(tensor, _Symbolic):
            if tensor.variable.read().lengths is not self.draft.lengths:
                raise Untraceable(_KEPT)
            return tensor.variable
        if id(tensor) not in self.real:
            if tensor.numel() > MAX_ELEMENTS:
                raise Unsayable(f"it reads a tensor of over {MAX_ELEMENTS:,} elements that is no argument or parameter")
            dtype, values = _dtype_name(tensor.dtype), from_torch(tensor)
            term = self.draft.table(values) if values.ndim else full(self.draft.lengths, (), values.item(), dtype)
            self.real[id(tensor)] = tensor, _Variable(term, _meta_like(tensor))
        return self.real[id(tensor)][1]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in _QUERIES:
            return _QUERIES[name](self.variable(args[0]), *args[1:], **kwargs or {})
        outer, self._outermost = self._outermost, self._outermost or name
        try:
            return self._dispatched(name, func, args, kwargs or {})
        except Unsayable as error:
            raise _untraceable(f"{self._outermost}: {error}", traceback.walk_stack(sys._getframe())) from None
        finally:
            self._outermost = outer

    def _dispatched(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in _READS_VALUES:
            constant = self.variable(args[0]).read().constant
            if constant is None or len(args) > 1:
                raise Unsayable("it takes a Python value from a tensor, as `.item()` and `if tensor:` do")
            return bool(constant) if name == "is_nonzero" else constant
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        is_in_place = name.endswith("_") and not name.endswith("__")
        rule = _RULES.get(name.removesuffix("_") if is_in_place else name) if func.namespace == "aten" else None
        if rule and (result := self._by_rule(rule, func, args, kwargs, is_in_place)) is not NotImplemented:
            return result
        is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd")
        if not is_composite and torch.Tag.nondeterministic_seeded in func.tags:
            raise Unsayable("it is random")
        if not is_composite and torch.Tag.dynamic_output_shape in func.tags:
            raise Unsayable("the shape of its result depends on values")
        parts = (
            func.decompose if is_composite else importlib.import_module("torch._decomp").decomposition_table.get(func)
        )
        with self:
            result = parts(*args, **kwargs) if parts else NotImplemented
        if result is NotImplemented:
            raise Unsayable(
                "no formula says it" if name == self._outermost else f"no formula says {name}, which it uses"
            )
        return result

    def _as_meta(self, item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return self.variable(item).meta
        if isinstance(item, SYMBOLIC):
            return item.node.hint
        return torch.device("meta") if isinstance(item, torch.device) else item

    def _as_term(self, item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return self.variable(item).read()
        if isinstance(item, torch.SymBool):
            return bool(item)
        if isinstance(item, complex):
            raise Unsayable("a formula does not compute in complex numbers")
        return item.node.value if isinstance(item, SYMBOLIC) else item

    def _on_meta(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = _mapped(self._as_meta, args), _mapped(self._as_meta, kwargs)
        if any(each.name == "device" and each.kwarg_only for each in func._schema.arguments):
            kwargs |= {"device": "meta", "pin_memory": None}
        if func is torch.ops.aten.view.default:  # A device may lay a result out otherwise than meta tensors do.
            return args[0].reshape(args[1])
        if func.overloadpacket is torch.ops.aten.index and any(
            x is not None and x.dtype == torch.bool for x in args[1]
        ):
            raise Unsayable("a mask selects elements, so the shape of the result depends on values; use torch.where")
        if func.overloadpacket is torch.ops.aten.repeat_interleave and torch.is_tensor(args[min(len(args) - 1, 1)]):
            raise Unsayable("the shape of its result depends on values")
        if func.overloadpacket is torch.ops.aten.one_hot and (len(args) < 2 or args[1] < 0):
            raise Unsayable("without num_classes, the shape of its result depends on values")
        if torch.Tag.inplace_view in func.tags:
            args = (args[0].view_as(args[0]), *args[1:])
        return func(*args, **kwargs)

    def _by_rule(self, rule: Rule, func: Any, args: Any, kwargs: dict[str, Any], is_in_place: bool) -> Any:
        outs = [kwargs[each.name] for each in func._schema.arguments if each.is_out]
        options = {
            each.name: kwargs[each.name] for each in func._schema.arguments if each.name in kwargs and not each.is_out
        }
        meta = self._on_meta(func, args, kwargs)
        metas = list(meta) if isinstance(meta, tuple | list) else [meta]
        device = self._device([*args, *kwargs.values()])
        call = AtenCall(self.draft, _dtype_name(metas[0].dtype), device.type == "cuda", torch)
        items, keywords = _mapped(self._as_term, args), _mapped(self._as_term, options)
        # In a custom Function's forward, both kinds of gradient are off, and the result has one all the same.
        in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        detaches = not torch.is_grad_enabled() and not in_function

        def terms(*first: Term) -> Any:
            result = rule(call, *first, *items[len(first) :], **keywords)
            if isinstance(result, Updating):
                for at, term in result.operands.items():
                    self.variable(args[at]).write(term)
                result = result.result
            if result is NotImplemented:
                return result
            found = list(result) if isinstance(result, tuple | list) else [result]
            found = [x.astype(_dtype_name(each.dtype)) for x, each in zip(found, metas, strict=True)]
            return [x.detached() for x in found] if detaches else found

        if func.overloadpacket is torch.ops.aten.detach and in_function:
            rule = _RULES["alias"]
        if (found := terms()) is NotImplemented:
            return found
        for term, each in zip(found, metas, strict=True):
            if (shape := tuple(map(self.draft.lengths.example, term.shape))) != tuple(each.shape):
                raise Unsayable(f"its result has the shape {tuple(each.shape)}, and its formula's has {shape}")
        if outs or (is_in_place and torch.Tag.inplace_view not in func.tags):
            for target, term in zip(targets := outs or args[:1], found, strict=True):
                self.variable(target).write(term.broadcast_to(self.variable(target).read().shape))
            return targets[0] if len(targets) == 1 else tuple(targets)
        base = self.variable(args[0]) if args and isinstance(args[0], torch.Tensor) else None
        variables = [
            _Variable(term, each, base, lambda now, at=at: terms(now)[at])
            if base and _shares_memory(each, base.meta)
            else _Variable(term, each)
            for at, (term, each) in enumerate(zip(found, metas, strict=True))
        ]
        if is_in_place:
            if not isinstance(args[0], _Symbolic):
                raise Unsayable("it changes the shape of a tensor that the reference holds")
            args[0].variable = variables[0]
            return args[0]
        tensors = [_Symbolic.of(variable, device) for variable in variables]
        return type(meta)(tensors) if type(meta) in (tuple, list) else tensors[0]

    def _device(self, items: Sequence[Any]) -> Any:
        flat = [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]
        named = [item for item in flat if isinstance(item, torch.device)]
        devices = named or [item.device for item in flat if isinstance(item, torch.Tensor)]
        device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
        return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def _traced(function: Flat, arguments: Mapping[str, Any], held: Mapping[str, Any], is_fixed: bool) -> Traced:
    recorder = _Recorder(draft := Draft([*arguments, *held]))
    variables = {}
    for name, tensor in {**arguments, **held}.items():
        term = draft.operand(name, tensor.shape, _dtype_name(tensor.dtype), is_fixed or name in held)
        variables[name] = _Variable(term, _meta_like(tensor))
    recorder.real = {id(tensor): (tensor, variables[name]) for name, tensor in held.items()}
    given = [_Symbolic.of(variables[name], tensor.device) for name, tensor in arguments.items()]
    views = torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView))
    with torch.inference_mode(False), torch.enable_grad(), torch._C._AutoDispatchBelowAutograd(), views:
        with symbolic_sqrt(), torch.backends.opt_einsum.flags(enabled=False), recorder:
            returned = function(*given)
        results = [recorder.variable(tensor).read() for tensor in returned]
    return draft.finished(results, {name: variable.read() for name, variable in variables.items()})


def trace(function: Flat, arguments: Mapping[str, Any], held: Mapping[str, Any]) -> Traced:
    """A reference that needs its lengths to be real ints, say as the keys of a dict, is traced with them fixed."""
    for is_fixed in (False, True):
        try:
            return _traced(function, arguments, held, is_fixed)
        except Untraceable:
            raise
        except Unsayable as error:
            raise Untraceable(f"cannot trace the reference: {error}") from None
        except Exception as error:
            if is_fixed:
                frames = reversed(list(traceback.walk_tb(error.__traceback__)))
                raise _untraceable(f"the reference, which raised {type(error).__name__}: {error}", frames) from error
    raise AssertionError


class _InFloat64(torch.overrides.TorchFunctionMode):
    """A conversion to an integer or to a float8 is kept, since that is the point of a reference that has one."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[Any, Any]] = {}
        """By identity, so that a write to a narrow tensor is read back, and leaves that tensor alone."""

    def _widened(self, item: Any) -> Any:
        if isinstance(item, torch.Tensor) and item.dtype in _NARROW:
            if id(item) not in self._copies:
                self._copies[id(item)] = item, item.double()
            return self._copies[id(item)][1]
        return torch.float64 if isinstance(item, torch.dtype) and item in _NARROW else item

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            func = torch.Tensor.double
        kwargs = kwargs or {}
        if func in (torch.rms_norm, torch.nn.functional.rms_norm):
            eps = args[3] if len(args) > 3 else kwargs.get("eps")
            if eps is None:  # It keeps the default of the narrow dtypes.
                args, kwargs = args[:3], kwargs | {"eps": torch.finfo(torch.float32).eps}
        return func(*_mapped(self._widened, args), **_mapped(self._widened, kwargs))


@contextmanager
def in_float64() -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _InFloat64():
            yield
    finally:
        torch.set_default_dtype(usual)
