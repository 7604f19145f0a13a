"""Sends what `check` is given to a worker, as a kernel file and a pickle beside it.

Code that can be imported goes by name, so a reproducer runs the kernel as it is by then. The worker imports those
modules anew, which would draw their random tensors anew, so their data goes along and takes the place of that.
"""

import importlib
import importlib.util
import inspect
import io
import marshal
import operator
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ...spec.errors import UsageError
from .examples import is_array, is_compiled, is_module

_FILE = '''"""A kernel that `check` was given, with its reference and example. The pickle beside this file has them."""

from opconform.backends.tracing.shipping import unpacked

KERNELS = unpacked(__file__)
'''
IMPORTING = "OPCONFORM_IMPORTING"
"""Set while the caller's module is imported again, when a `check` at its top level must do nothing."""


def write_kernel_file(file: Path, kernels: Mapping[str, Mapping[str, Any]], caller: str) -> None:
    """`caller` is the name of the module that called `check`."""
    functions = (
        getattr(entry[key], "func", entry[key]) for entry in kernels.values() for key in ("kernel", "reference")
    )
    names = dict.fromkeys([caller, *(getattr(each, "__module__", None) for each in functions)])
    modules = {name: sys.modules[name] for name in names if name in sys.modules and _is_users(sys.modules[name])}
    data = {(name, key): value for name, module in modules.items() for key, value in _data_of(module)}
    header = {"path": [*map(os.path.abspath, sys.path)], "files": {name: x.__file__ for name, x in modules.items()}}
    try:
        content = _pickled((kernels, data, _torch_state()), modules)
    except Exception as error:
        advice = "define it at the top level of a module, or make it inside a function that is"
        raise UsageError(f"the kernel or its reference cannot be sent to a worker ({error}); {advice}") from None
    file.with_suffix(".pickle").write_bytes(pickle.dumps(header) + content)
    file.write_text(_FILE, encoding="utf-8")


def unpacked(file: str) -> dict[str, Any]:
    with Path(file).with_suffix(".pickle").open("rb") as stream:
        header = pickle.load(stream)
        sys.path[:] = dict.fromkeys([*header["path"], *sys.path])
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Threads that spin would take the oracle's cores.
        os.environ[IMPORTING] = "1"
        try:
            for name, source in header["files"].items():
                _import(name, source)
            kernels, data, state = pickle.load(stream)
        finally:
            del os.environ[IMPORTING]
    for (name, key), value in data.items():
        setattr(sys.modules[name], key, value)
    if state:
        torch = importlib.import_module("torch")
        torch.set_default_dtype(state[0])
        torch.set_float32_matmul_precision(state[1])
        torch.backends.cudnn.allow_tf32 = state[2]
    return kernels


def _torch_state() -> tuple[Any, ...]:
    if not (torch := sys.modules.get("torch")):
        return ()
    return torch.get_default_dtype(), torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32


def _import(name: str, source: str) -> None:
    """pytest may have imported a test's file under a name that no import statement finds."""
    if name not in sys.modules:
        with suppress(ModuleNotFoundError):
            importlib.import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) != source:
        spec = importlib.util.spec_from_file_location(name, source)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _is_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    is_installed = "-packages" in file or module.__name__.partition(".")[0] in sys.stdlib_module_names
    return file.endswith(".py") and not is_installed and module.__name__ != "__main__"


def _data_of(module: Any) -> Iterator[tuple[str, Any]]:
    for key, value in vars(module).items():
        if isinstance(value, int | float) or is_array(value) or is_module(value):
            yield key, value


def _pickled(value: Any, modules: Mapping[str, Any]) -> bytes:
    import cloudpickle  # Only the caller's side needs it.

    places = {id(x): (name, key) for name, module in modules.items() for key, x in vars(module).items()}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            """Compiled kernels, such as Triton's, `torch.compile`'s and extensions, cannot be pickled themselves."""
            if isinstance(obj, CodeType):  # With its file's name, by which errors and Triton find the source.
                return marshal.loads, (marshal.dumps(obj),)
            is_code = callable(obj) and not is_module(obj) and not hasattr(obj, "func")
            is_unlisted = isinstance(obj, ModuleType) and obj.__name__ not in sys.modules
            if (is_code or is_unlisted) and id(obj) in places:
                return _global, places[id(obj)]
            code = getattr(obj, "fn", None) if type(obj).__module__.startswith("triton.") else None
            if isinstance(code, FunctionType):
                home = sys.modules.get(code.__module__)
                if code.__module__ != "__main__" and getattr(home, code.__name__, None) is obj:
                    return _global, (code.__module__, code.__name__)
                return _jitted, (code,)
            if isinstance(obj, FunctionType) and is_compiled(obj):
                parts = inspect.getclosurevars(obj).nonlocals
                return operator.call, (parts["self"], parts["fn"])
            return super().reducer_override(obj)

    stream = io.BytesIO()
    Pickler(stream).dump(value)
    return stream.getvalue()


def _global(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _jitted(function: FunctionType) -> Any:
    return importlib.import_module("triton").jit(function)
