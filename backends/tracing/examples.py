"""The arrays of an example call, and the parameters that a reference and a kernel hold."""

import inspect
import keyword
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...spec.errors import UsageError

_STATISTICS = ("running_mean", "running_var")
"""The buffers that are data. Others, such as masks and rotary tables, are part of what a kernel may assume."""
_DEPTH = 4
"""How far closures and partials are followed."""


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def is_compiled(value: Any) -> bool:
    """By `torch.compile`."""
    return callable(value) and getattr(value, "_is_torch_compile", False) is True


def reaches_compiled(holder: Any, depth: int = _DEPTH) -> bool:
    if is_module(holder):
        return any(is_compiled(each.forward) or each._compiled_call_impl for each in holder.modules())
    return is_compiled(holder) or (depth > 0 and any(reaches_compiled(x, depth - 1) for _, x in _parts(holder)))


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in nested tuples, lists and dicts, each with its path."""
    if is_array(tree) or isinstance(tree, np.generic):
        yield path, tree
    elif isinstance(tree, Mapping | tuple | list):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(item, f"{path}_{key}")


def refilled(tree: Any, arrays: Iterator[Any]) -> Any:
    """With the next of `arrays` in place of each of its own."""
    if is_array(tree):
        return next(arrays)
    if isinstance(tree, Mapping):
        return {key: refilled(item, arrays) for key, item in tree.items()}
    if isinstance(tree, tuple | list) and any(is_array(x) for _, x in leaves(tree)):
        return getattr(type(tree), "_make", type(tree))([refilled(item, arrays) for item in tree])
    return tree


def free_name(wanted: str, taken: Collection[str]) -> str:
    """One that a spec takes."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[-48:].lstrip("_")
    name = name if name[:1].isalpha() else f"x{name}"
    while name in taken or keyword.iskeyword(name) or name in ("dtype", "inf", "nan", "pi"):
        name += "_"
    return name


def named_arrays(reference: Callable[..., Any], example: Sequence[Any]) -> dict[str, Any]:
    """By the names of the reference's parameters."""
    try:
        parameters = inspect.signature(reference.forward if is_module(reference) else reference).parameters.values()  # type: ignore[attr-defined]
    except (TypeError, ValueError):  # Compiled functions often have no signature.
        parameters = ()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    found: dict[str, Any] = {}
    for at, item in enumerate(example):
        for path, x in leaves(item, names[at] if at < len(names) else "xyzuvw"[at % 6]):
            if is_array(x):
                found[free_name(path, found)] = x
    if not found:
        raise UsageError("the example needs a torch tensor or a NumPy array among its inputs")
    return found


def held_by(holder: Any, name: str = "", depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """The parameters and running statistics that a callable reaches, and the other tensors that need a gradient."""
    if is_module(holder):
        yield from holder.named_parameters()
        yield from (each for each in holder.named_buffers() if each[0].endswith(_STATISTICS))
    elif is_tensor(holder):
        if holder.is_leaf and holder.requires_grad:
            yield name, holder
    elif depth:
        for key, item in _parts(holder):
            yield from held_by(item, key, depth - 1)


def _parts(holder: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(holder, partial):
        yield from (("", holder.func), *(("argument", x) for x in holder.args), *holder.keywords.items())
    elif inspect.ismethod(holder):
        yield "", holder.__self__
    elif inspect.isfunction(holder):
        for key, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            with suppress(ValueError):  # The enclosing function has not set that name.
                yield key, cell.cell_contents
        yield from ((key, holder.__globals__[key]) for key in holder.__code__.co_names if key in holder.__globals__)
        yield from (("default", x) for x in holder.__defaults__ or ())


def paired(own: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """The kernel's tensor for each of the reference's: the same one, that of its name, or the next of its shape."""
    found, left = {}, dict(others)
    tests = (
        lambda name, x, key, y: x is y,
        lambda name, x, key, y: name == key and x.shape == y.shape,
        lambda name, x, key, y: name.rpartition(".")[2] == key.rpartition(".")[2] and x.shape == y.shape,
        lambda name, x, key, y: x.shape == y.shape and x.requires_grad == y.requires_grad,
    )
    for test in tests:
        for name, x in own.items():
            if name not in found and (key := next((k for k, y in left.items() if test(name, x, k, y)), None)):
                found[name] = left.pop(key)
    return {name: found[name] for name in own if name in found}


def distinct(pairs: Iterator[tuple[str, Any]]) -> dict[str, Any]:
    """Each tensor once, under a name of its own."""
    found: dict[str, Any] = {}
    for name, x in pairs:
        if not any(x is other for other in found.values()):
            found[name if name not in found else f"{name}.{len(found)}"] = x
    return found
