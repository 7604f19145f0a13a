"""The main program of a reproducer: it makes the saved calls as a worker would, and checks the last.

Reproducers end with this file's code, so it uses nothing but NumPy and the files that they include too.
"""

import ast
import base64
import faulthandler
import importlib
import inspect
import math
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...spec.returned import Faults, numpy_dtype
from ..importing import distrust_caches, import_file, project_folder
from ..worker.allocator import keep_freed_memory
from .bridge import Bridge, DeviceFault, bridge_for
from .memory import Guarded, dirty_allocator, placed
from .probe import Probe, invalid_call
from .program_probe import ProgramProbe, out_operands, plain_outputs

Fields = dict[str, Any]
"""A part of a saved failure, as a script writes it."""

_FIRST_WORDS = b'"""Reproduces one failure'
_CHILD_RETURNED = 77
_NO_VERDICT = 3


class LoadedKernel(NamedTuple):
    run: Callable[[Fields, Sequence[Any], Fields], Any]
    """From a call, its arrays and any `out` to what the kernel returns."""
    takes_out: bool
    bridge: Bridge | None


def load_kernel(kernel: Fields, attrs: Fields, scratch: str) -> LoadedKernel:
    source = os.path.abspath(sys.argv[1]) if sys.argv[1:] else kernel["backend"]
    if "folder" in kernel:
        os.chdir(project_folder(kernel["folder"], kernel["backend"], Path(sys.argv[0])))
    distrust_caches(scratch)
    if source.endswith(".py") or "/" in source:
        if not os.path.isfile(source):
            print(f"There is no file {os.path.abspath(source)}; give the kernel's file as the argument.")
            sys.exit(_NO_VERDICT)
        print(f"Calling {kernel['name']!r} of {os.path.abspath(source)!r}")
        module = import_file(Path(source).resolve(), scratch)
    elif "module" in kernel:
        sys.path.insert(0, os.getcwd())
        module = importlib.import_module(kernel["module"])
    else:
        return _from_backend(kernel, source, scratch)
    return _from_backend(kernel, source, scratch) if hasattr(module, "BACKEND") else _from_module(kernel, module, attrs)


def _settings(kernel: Fields) -> Fields:
    return {key: ast.literal_eval(text) for key, text in kernel["settings"].items()}


def _from_module(kernel: Fields, module: Any, attrs: Fields) -> LoadedKernel:
    getattr(module, "SETTINGS", {}).update(_settings(kernel))
    function = getattr(module, kernel["name"])
    try:
        parameters: Any = inspect.signature(function).parameters
    except ValueError:  # Compiled functions often have no signature.
        parameters = attrs
    takes_any = any(getattr(each, "kind", None) is inspect.Parameter.VAR_KEYWORD for each in parameters.values())
    declared = getattr(module, "KERNELS", {}).get(kernel["name"], {})
    bridge = bridge_for(declared.get("arrays", getattr(module, "ARRAYS", "numpy")))
    called = partial(bridge.call, function) if bridge else function

    def run(call: Fields, arrays: Sequence[Any], out: Fields) -> Any:
        keywords = {name: value for name, value in call["attrs"].items() if takes_any or name in parameters}
        returned = called(*map(_in_its_form, call["inputs"], arrays), **keywords, **out)
        if program := call.get("program"):
            return plain_outputs(returned, len(program.get("outputs", ())) + ("records" in program))
        return returned

    return LoadedKernel(run, "out" in parameters and not kernel["in_place"], bridge)


def _from_backend(kernel: Fields, source: str, scratch: str) -> LoadedKernel:
    """One that implements the protocol compiles programs, so it needs the package installed."""
    names = ("", ".loading", ".protocol")
    public, loading, protocol = (importlib.import_module(f"opconform.backends{name}") for name in names)
    backend = loading.load_backend(source, scratch)[0]
    getattr(backend, "settings", {}).update(_settings(kernel))
    declared = protocol.kernel_from_json({key: kernel[key] for key in ("op", "name", "mode")} | kernel["declared"])
    compiled, bridge = {}, bridge_for(declared.arrays, backend)

    def program_of(call: Fields) -> Any:
        if text := call.get("program", call).get("nodes"):
            return public.Program.parse(text)
        inputs = tuple(public.Input(x["name"], x["dtype"], x.get("scalar", False)) for x in call["inputs"])
        names, attrs = tuple(x.name for x in inputs), tuple(call["attrs"].items())
        node = public.Node(kernel["op"], names, "%0", inputs[0].dtype, attrs, kernel["in_place"])
        return public.Program(inputs, (node,), ("%0",))

    def run(call: Fields, arrays: Sequence[Any], out: Fields) -> Any:
        program = program_of(call)
        if program.text not in compiled:
            compiled[program.text] = backend.compile(program, declared)
        function, pairs = compiled[program.text], zip(call["inputs"], arrays, strict=True)
        arguments = [_as_number(array) if "scalar" in x else _in_its_form(x, array) for x, array in pairs]
        returned = bridge.call(function, *arguments) if bridge else function(*arguments)
        return returned if "program" in call else returned[0]

    return LoadedKernel(run, False, bridge)


def _as_number(value: Any) -> Any:
    return float(value) if value.dtype.name.startswith(("bfloat", "float8")) else value.item()


def _in_its_form(given: Fields, array: Any) -> Any:
    """A tuple or a string from its items; any other input stays an array."""
    if given.get("form") == "string":
        return "".join(map(chr, array.tolist()))
    return tuple(map(_as_number, array)) if given.get("form") == "tuple" else array


class Caller:
    """Makes calls on guarded memory, and keeps what a worker keeps between them."""

    def __init__(self, loaded: LoadedKernel, is_in_place: bool, out_dtypes: Sequence[str]) -> None:
        self.loaded, self.is_in_place, self.out_dtypes = loaded, is_in_place, out_dtypes
        self.probe, self.program_probe = Probe(), ProgramProbe()
        self.last: dict[str, Guarded] = {}

    def _place(self, call: Fields) -> tuple[dict[str, Guarded], list[Any]]:
        operands, arrays, bridge = {}, [], self.loaded.bridge
        for position, x in enumerate(call["inputs"]):
            if "same_as" in x:
                array, original = arrays[x["same_as"]], call["inputs"][x["same_as"]]
                is_same = all(x[key] == original[key] for key in ("shape", "strides"))
                arrays.append(array if is_same else array.swapaxes(-1, -2))
                continue
            raw = zlib.decompress(base64.b64decode(x["zlib"])) if "zlib" in x else bytes.fromhex(x.get("hex", ""))
            values = np.frombuffer(raw, numpy_dtype(x["dtype"])).reshape(x["shape"])
            name, strides = x["name"], bridge.strides(x["strides"]) if bridge else tuple(x["strides"])
            operand = placed(self.last.get(name), values, strides, x.get("offset", 0), call["poison"] + position)
            operands[name] = self.last[name] = operand
            arrays.append(operand.array)
        return operands, arrays

    def __call__(self, call: Fields) -> tuple[Any, Faults]:
        operands, arrays = self._place(call)
        poison, program, bridge, out = call["poison"] + len(arrays), call.get("program", {}), self.loaded.bridge, {}
        outputs = program.get("outputs", [])
        if not program:
            outputs = [("out", "tensor", self.out_dtypes[-1], call["out_shape"], "", False)]
        is_fresh = outputs and "variables" not in program and all(output[1] == "tensor" for output in outputs)
        if self.loaded.takes_out and is_fresh:
            outs = out_operands(outputs, numpy_dtype, poison)
            operands |= outs
            buffers = tuple(each.array for each in outs.values())
            out = {"out": buffers if buffers[1:] else buffers[0]}
        if bridge:
            bridge.mirror(operands)
        for _, _, dtype, shape, _, _ in outputs[:1]:
            size = math.prod(shape) * numpy_dtype(dtype).itemsize
            (bridge.dirty_allocator if bridge else dirty_allocator)(size, poison)
        function = partial(self.loaded.run, call, arrays, out)
        if program:
            state = program.get("variables", []), outputs, "records" in program, program.get("repeats", 1)
            probed = partial(self.program_probe.call, function, operands, *state)
        else:
            written = "out" if out else call["inputs"][0]["name"] if self.is_in_place else None
            probed = partial(self.probe.call, function, operands, written)
        if "invalid" not in call:
            return probed()
        try:
            tried = probed if "wraps" in call else function
            outcome, faults = invalid_call(tried, operands, call["invalid"], call["must_raise"])
        except DeviceFault as error:
            if "device-side assert" not in str(error):
                raise
            return None, []
        return outcome if "wraps" in call and outcome else (None, faults)


def _is_within(value: Any, spans: Sequence[Sequence[str]]) -> bool:
    """Spans are ordered -inf < -0.0 < 0.0 < inf < nan."""

    def place(x: float) -> tuple[float, ...]:
        return (1, 0, 0) if x != x else (0, x, math.copysign(1, x))

    if isinstance(value, int):
        return any(int(low) <= value <= int(high) for low, high in spans)
    return any(place(float(low)) <= place(value) <= place(float(high)) for low, high in spans)


def wrong_result(result: Any, expected: Fields) -> str:
    """Empty if it is as expected. A formula's is all that it left behind, by slot."""
    if isinstance(result, dict):
        if "slot" not in expected:
            return ""
        result, label = result.get(tuple(expected["slot"])), expected["slot"][1]
        if result is None:
            return f"{label} is missing" if expected["dtypes"] else ""
        if not expected["dtypes"]:
            return f"{label} was recorded, and should not be"
    if result.dtype not in map(numpy_dtype, expected["dtypes"]):
        return f"the result has dtype {result.dtype}, not {' or '.join(expected['dtypes'])}"
    if result.shape != tuple(expected["shape"]):
        return f"the result has shape {result.shape}, not {tuple(expected['shape'])}"
    if "index" not in expected:
        return ""
    got = _as_number(result.flat[expected["index"]])
    if "disc" in expected:
        is_fine = abs(got - complex(expected["disc"][0])) <= float(expected["disc"][1])
    elif isinstance(got, complex):
        is_fine = _is_within(got.real, expected["spans"]) and _is_within(got.imag, expected["imaginary_spans"])
    else:
        is_fine = _is_within(got, expected["spans"])
    spans = [*expected.get("spans", ()), *expected.get("imaginary_spans", ())]
    allowed = expected.get("allowed") or expected.get("disc") or ", ".join(" to ".join(span) for span in spans)
    return "" if is_fine else f"element {expected['index']} is {got!r}; allowed: {allowed}"


def _problems(caller: Caller, calls: Sequence[Fields], expected: Fields, tries: int) -> Iterator[str]:
    """A call that hung gets its time limit again, once a first try has had time to compile."""
    seconds = expected.get("seconds")
    for attempt in range(tries + bool(seconds)):
        result, faults = None, []
        for call in calls:
            if seconds:
                faulthandler.dump_traceback_later(seconds if attempt else seconds + max(20, 2 * seconds), exit=True)
            try:
                result, faults = caller(call)
            except SystemExit as error:
                yield f"the kernel called exit({error.code!r})"
                return
            faulthandler.cancel_dump_traceback_later()
        checks = [] if result is None else [expected, *expected.get("others", ())]
        wrong = next(filter(None, (wrong_result(result, each) for each in checks)), "")
        if found := [*(message for _, message in faults), *filter(None, [wrong])]:
            yield from found
            return


def _is_reproducer(path: str) -> bool:
    return os.path.isfile(path) and Path(path).read_bytes().startswith(_FIRST_WORDS)


def main(found: str, kernel: Fields, calls: Sequence[Fields], expected: Fields, tries: int, is_confirmed: bool) -> Any:
    """The exit status, or a message for status 1."""
    if sys.argv[1:] and all(map(_is_reproducer, sys.argv[1:])):  # As in `python failures/*.py`.
        statuses = [subprocess.run([sys.executable, script], check=False).returncode for script in sys.argv]
        return int(any(statuses))
    is_child = "OPCONFORM_IN_CHILD" in os.environ
    if found.startswith("the process exited with status 0") and not is_child:  # That would pass for a fix.
        environment = os.environ | {"OPCONFORM_IN_CHILD": "1"}
        status = subprocess.run([sys.executable, *sys.argv], env=environment, check=False).returncode
        return 0 if status == _CHILD_RETURNED else status or f"FAILS: {found}"
    faulthandler.enable()
    np.seterr(all="ignore")
    with tempfile.TemporaryDirectory(prefix="opconform-") as scratch:
        caller = Caller(load_kernel(kernel, calls[-1]["attrs"], scratch), kernel["in_place"], expected["dtypes"])
        keep_freed_memory()
        if problems := list(_problems(caller, calls, expected, tries)):
            return "\n".join(f"FAILS: {problem}" for problem in problems)
    if not is_confirmed:
        print("The failure did not show, but it never has outside a run, so this proves nothing: run the cell again.")
        return _NO_VERDICT
    print("The failure is gone.")
    return _CHILD_RETURNED if is_child else 0
