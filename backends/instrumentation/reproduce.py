"""The main program of a reproducer: it makes the saved calls as a worker would, and checks the last.

Reproducers end with this file's code, so it uses nothing but NumPy and the files that they include too.
"""

import ast
import base64
import faulthandler
import importlib
import inspect
import json
import math
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...spec.returned import numpy_dtype
from ..calls import Call, Operand, Out, Output, Stretch, Stretched
from ..importing import distrust_caches, import_file, project_folder
from ..worker.allocator import keep_freed_memory
from .bridge import DeviceFault, bridge_for
from .probe import Compiled, Outcome, Probe, as_number, plain_call
from .stretching import copies_in, prepare_large

Fields = dict[str, Any]
"""A part of a saved failure, as a script writes it."""

_FIRST_WORDS = b'"""Reproduces one failure'
_CHILD_RETURNED = 77
_NO_VERDICT = 3


LoadedKernel = Callable[[Fields], Compiled]
"""Compiles the program of a saved call."""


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
    if kernel.get("declared", {}).get("is_traced"):
        return _from_backend(kernel, source, scratch)
    if source.endswith(".py") or "/" in source:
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

    def compiled(call: Fields) -> Compiled:
        program, lacking = json.loads(call["program"]["nodes"]), kernel.get("declared", {}).get("without", ())
        attrs = {name: value for name, value in call["attrs"].items() if name not in program.get("implied", ())}
        keywords = {name: value for name, value in attrs.items() if takes_any or name in parameters}
        count = None if program.get("returns_list") else len(program["outputs"]) + ("records" in call["program"])
        names, forms = zip(*((x["name"], x.get("form", "tensor")) for x in call["inputs"]), strict=True)
        passed = [at for at, name in enumerate(names) if name not in lacking]
        run = plain_call(function, keywords, passed, program.get("listed", 0), count, program.get("upstream", 0))
        return Compiled(run, names, forms, "records" in call["program"], "out" in parameters, bridge)

    return compiled


def _from_backend(kernel: Fields, source: str, scratch: str) -> LoadedKernel:
    """One that implements the protocol compiles programs, so it needs the package installed."""
    names = ("", ".loading", ".protocol")
    public, loading, protocol = (importlib.import_module(f"opconform.backends{name}") for name in names)
    backend = loading.load_backend(source, scratch)[0]
    getattr(backend, "settings", {}).update(_settings(kernel))
    declared = protocol.kernel_from_json({key: kernel[key] for key in ("op", "name", "mode")} | kernel["declared"])
    bridge = bridge_for(declared.arrays, backend)

    @cache
    def compiled(text: str) -> Compiled:
        program = public.Program.parse(text)
        names = [x.name for x in program.inputs]
        forms = [program.forms[name] for name in names]
        return Compiled(backend.compile(program, declared), names, forms, program.records, False, bridge)

    return lambda call: compiled(call["program"]["nodes"])


def _operand(x: Fields) -> Operand:
    raw = zlib.decompress(base64.b64decode(x["zlib"])) if "zlib" in x else bytes.fromhex(x.get("hex", ""))
    values = np.frombuffer(raw, numpy_dtype(x["dtype"])).reshape(x["shape"])
    return Operand(values, tuple(x["strides"]), x.get("offset", 0), x.get("same_as"), x.get("beside"))


def _outcome(probe: Probe, loaded: LoadedKernel, saved: Fields) -> Outcome:
    program = saved["program"]
    call = Call(
        program["nodes"],
        tuple(map(_operand, saved["inputs"])),
        tuple(map(Output._make, program.get("outputs", ()))),
        tuple(map(Out._make, saved.get("outs", ()))),
        variables=program.get("variables", ()),
        repeats=program.get("repeats", 1),
        **{key: saved[key] for key in ("poison", "invalid", "must_raise", "wraps") if key in saved},
    )
    if "stretch" in saved:
        operands, outputs, work = saved["stretch"]
        call.stretch = Stretch(tuple(map(Stretched._make, operands)), tuple(map(Stretched._make, outputs)), work)
        return prepare_large(loaded(saved), call)()
    try:
        return probe.prepare(loaded(saved), call)()
    except DeviceFault as error:
        if not call.invalid or "device-side assert" not in str(error):
            raise
        return {}, []


def _is_within(value: Any, spans: Sequence[Sequence[str]]) -> bool:
    """Spans are ordered -inf < -0.0 < 0.0 < inf < nan."""

    def place(x: float) -> tuple[float, ...]:
        return (1, 0, 0) if x != x else (0, x, math.copysign(1, x))

    if isinstance(value, int):
        return any(int(low) <= value <= int(high) for low, high in spans)
    return any(place(float(low)) <= place(value) <= place(float(high)) for low, high in spans)


def _past_pooled_limit(result: Any, pooled: Fields) -> str:
    truth, scale = (np.frombuffer(zlib.decompress(base64.b64decode(pooled[x])), "<f8") for x in ("truth", "scale"))
    scores = ((result.astype(np.float64).ravel() - truth) / scale)[~np.isnan(scale)]
    scores = scores.clip(-pooled["clip"], pooled["clip"]) if pooled["clip"] else scores
    figure = abs(scores.mean()) if pooled["is_mean"] else np.sqrt(np.mean(scores * scores))
    if figure <= pooled["limit"]:
        return ""
    what = "bias" if pooled["is_mean"] else "error"
    words = f"the {what} of {scores.size:,} elements is {figure:.3g} times the expected error"
    return f"{words}; allowed: {pooled['limit']:.3g}"


def wrong_result(results: Mapping[Any, Any], expected: Fields) -> str:
    """Empty if they are as expected. A lone output needs no slot, and a fault says so if it is missing."""
    slot = tuple(expected.get("slot", (0, "the result", "")))
    if (result := results.get(slot)) is None:
        return f"{slot[1]} is missing" if expected["dtypes"] and "slot" in expected else ""
    if not expected["dtypes"]:
        return f"{slot[1]} was recorded, and should not be"
    if result.dtype not in map(numpy_dtype, expected["dtypes"]):
        return f"the result has dtype {result.dtype}, not {' or '.join(expected['dtypes'])}"
    if result.shape != tuple(expected["shape"]):
        return f"the result has shape {result.shape}, not {tuple(expected['shape'])}"
    if "pooled" in expected:
        return _past_pooled_limit(result, expected["pooled"])
    if "index" not in expected:
        return ""
    got = as_number(result.flat[expected["index"]])
    if "disc" in expected:
        is_fine = abs(got - complex(expected["disc"][0])) <= float(expected["disc"][1])
    elif isinstance(got, complex):
        is_fine = _is_within(got.real, expected["spans"]) and _is_within(got.imag, expected["imaginary_spans"])
    else:
        is_fine = _is_within(got, expected["spans"])
    spans = [*expected.get("spans", ()), *expected.get("imaginary_spans", ())]
    allowed = expected.get("allowed") or expected.get("disc") or ", ".join(" to ".join(span) for span in spans)
    return "" if is_fine else f"element {expected['index']} is {got!r}; allowed: {allowed}"


def _problems(
    caller: Callable[[Fields], Outcome], calls: Sequence[Fields], expected: Fields, tries: int
) -> Iterator[str]:
    """A call that hung gets its time limit again, once a first try has had time to compile."""
    seconds = expected.get("seconds")
    for attempt in range(tries + bool(seconds)):
        results, faults = {}, []
        for call in calls:
            if seconds:
                faulthandler.dump_traceback_later(seconds if attempt else seconds + max(20, 2 * seconds), exit=True)
            try:
                results, faults = caller(call)
            except SystemExit as error:
                yield f"the kernel called exit({error.code!r})"
                return
            faulthandler.cancel_dump_traceback_later()
        checks = [] if "invalid" in calls[-1] and not results else [expected, *expected.get("others", ())]
        first, *extremes = copies_in(results) if "stretch" in calls[-1] else [results]
        tried = [(first, each) for each in checks]
        tried += ((first | copy, each) for copy in extremes for each in checks if "pooled" not in each)
        wrong = next(filter(None, (wrong_result(*each) for each in tried)), "")
        wrong = f"in a copy of the pool, {wrong}" if wrong and "stretch" in calls[-1] else wrong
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
        caller = partial(_outcome, Probe(), load_kernel(kernel, calls[-1]["attrs"], scratch))
        keep_freed_memory()
        if problems := list(_problems(caller, calls, expected, tries)):
            return "\n".join(f"FAILS: {problem}" for problem in problems)
    if not is_confirmed:
        print("The failure did not show, but it never has outside a run, so this proves nothing: run the cell again.")
        return _NO_VERDICT
    print("The failure is gone.")
    return _CHILD_RETURNED if is_child else 0
