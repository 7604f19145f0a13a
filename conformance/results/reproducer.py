"""A standalone script and a saved case for each failure.

Names and messages from users enter a script only through `repr`, and never a path.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...spec.paths import write_atomically
from ...spec.program import frozen
from .model import BackendInfo, Cell, Failure, Results, SavedCase
from .saved import FORMAT, single_op_program, write_json

OUT = Path("opconform-out")
"""The output folder, unless another is named."""
FOLDER = "failures"
_INTERMITTENT_TRIES = 200
_INCLUDED = (
    "spec/bytecode.py",
    "spec/returned.py",
    "backends/calls.py",
    "backends/importing.py",
    "backends/worker/allocator.py",
    "backends/instrumentation/memory.py",
    "backends/instrumentation/libraries.py",
    "backends/instrumentation/bridge.py",
    "backends/instrumentation/probe.py",
    "backends/instrumentation/blocks.py",
    "backends/instrumentation/stretching.py",
    "backends/instrumentation/reproduce.py",
)
_FOOTER = """

if __name__ == "__main__":
    sys.exit(main(FOUND, KERNEL, CALLS, EXPECTED, TRIES, CONFIRMED))
"""
_DEATHS = ("the process died", "the process exited", "the kernel called exit", "the device faulted")
"""The crashes that show outside a worker too."""
_BEGINNINGS = {
    ".py": rb'"""Reproduces one failure that opconform found',
    ".json": rb'\{\s*"format":\s*\d+,\s*"backend":',
}

_HEADER = '''"""Reproduces one failure that opconform found, bit for bit. Exits 1 while the kernel still has it.

    python this_script.py [another_kernel_file.py]
"""

from __future__ import annotations

from math import inf, nan

BackendUnavailable = SystemExit

'''


@cache
def script_runtime() -> str:
    """The part that all scripts share: the worker's own code for guarded memory, then a small driver."""
    parts = [(Path(__file__).parents[2] / name).read_text(encoding="utf-8").split('"""\n', 1)[1] for name in _INCLUDED]
    code = re.sub(r"(?m)^from \..*\n", "", "\n\n".join(parts))
    return f"\n# Everything below is the same in every script.\n{code}{_FOOTER}"


def _dict(fields: Mapping[str, Any], indent: str = "") -> str:
    return "{\n" + "".join(f"{indent}    {key!r}: {value!r},\n" for key, value in fields.items()) + indent + "}"


def _source(cell: Cell, backend: BackendInfo) -> str:
    """As the user named it, if the results say from which folder."""
    return cell.backend if "folder" in backend.origin else backend.origin.get("backend", cell.backend)


def script_data(cell: Cell, failure: Failure, backend: BackendInfo, in_place: bool) -> str:
    """The part of a script that is this failure's own."""
    declared = next((each for each in cell.kernels if each.get("name") == failure.kernel), {})
    kernel = {
        "backend": _source(cell, backend),
        **{key: backend.origin[key] for key in ("folder", "module") if key in backend.origin},
        "name": failure.kernel,
        "op": cell.op,
        "mode": cell.mode,
        "settings": backend.given,
        "declared": declared,
    }
    expected = msgspec.to_builtins(failure.expected) | {
        "shape": failure.expected.shape,
        "allowed": failure.allowed,
    }
    calls = []
    for call in failure.calls:
        inputs = "".join(f"        {_dict(msgspec.to_builtins(x), ' ' * 8)},\n" for x in call.inputs)
        attrs = {name: frozen(value) for name, value in call.attr_values.items()}
        rest = f"'attrs': {attrs!r}, 'poison': {call.poison!r}"
        if call.invalid:
            rest += f", 'invalid': {call.invalid!r}, 'must_raise': {call.must_raise!r}"
        if call.wraps:
            rest += ", 'wraps': True"
        if call.outs:
            rest += f", 'outs': {msgspec.to_builtins(call.outs)!r}"
        if call.stretch:
            rest += f", 'stretch': {msgspec.to_builtins(call.stretch)!r}"
        program = call.program or single_op_program(call, cell.op, in_place, failure.expected.dtypes[-1])
        rest += f", 'program': {_dict(msgspec.to_builtins(program), '    ')}"
        calls.append(f"    {{{rest}, 'inputs': [\n{inputs}    ]}},\n")
    is_confirmed = not failure.unconfirmed and (failure.check != "crash" or failure.message.startswith(_DEATHS))
    return (
        f"{_HEADER}FOUND = {failure.message!r}\nKERNEL = {_dict(kernel)}\n"
        f"# Strides and offsets count elements. The last call is the one that fails.\nCALLS = [\n{''.join(calls)}]\n"
        f"EXPECTED = {_dict(expected)}\nTRIES = {_INTERMITTENT_TRIES if failure.intermittent else 1}\n"
        f"CONFIRMED = {is_confirmed}\n"
    )


def write_reproducers(results: Results, out: Path) -> None:
    """Writes both files for each failure, and notes their paths in it.

    They replace those of an earlier check of the same cell with the same options. All others stay, since nothing
    shows that their bugs are fixed.
    """
    if out.name == OUT.name and not (out / ".gitignore").exists():  # Any other folder may hold the user's files too.
        write_atomically(out / ".gitignore", "*\n")
    checked = [cell for cell in results.cells if cell.cases]
    names = {_name_and_mark(results, cell) for cell in checked}
    for old in (out / FOLDER).glob("*"):
        parts = re.fullmatch(r"(.*)-[a-z_]+-([0-9a-f]{6})[0-9a-f]{4}\.(?:py|json)", old.name)
        if parts and parts.groups() in names and begins_with(old, _BEGINNINGS[old.suffix]):
            old.unlink()
    for cell in results.cells:
        for failure in cell.failures:
            failure.reproducer = failure.saved_case = ""
    for cell in results.cells:
        run, backend = results.runs[cell.run], _backend_of(results, cell)
        for failure in cell.failures:
            stem = _free_stem(out, *_name_and_mark(results, cell), failure)
            script = script_data(cell, failure, backend, results.ops[cell.op].in_place) + script_runtime()
            saved = SavedCase(
                format=FORMAT,
                backend=_source(cell, backend),
                op=cell.op,
                mode=cell.mode,
                folder=backend.origin.get("folder", ""),
                specs=run.specs,
                settings=run.settings,
                failure=replace(failure, reproducer=f"{stem}.py", saved_case=f"{stem}.json"),
            )
            write_atomically(out / f"{stem}.py", script)
            write_json(out / f"{stem}.json", saved)
            failure.reproducer, failure.saved_case = f"{stem}.py", f"{stem}.json"


def begins_with(file: Path, pattern: bytes) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(re.match(pattern, stream.read(2000)))


def _backend_of(results: Results, cell: Cell) -> BackendInfo:
    return next(info for info in results.runs[cell.run].backends if info.name == cell.backend)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _name_and_mark(results: Results, cell: Cell) -> tuple[str, str]:
    """How the names of a cell's files start, and the start of their digest."""
    run, backend = results.runs[cell.run], _backend_of(results, cell)
    options = run.profile, run.seed, run.shapes, run.invalid, sorted(backend.given.items()), run.specs
    if run.large:
        options += ("large",)
    blocks = [(sweep.attrs, run.shards, run.shard_count) for sweep in cell.sweeps]
    name = re.sub(r"[^a-z0-9_]+", "-", f"{cell.op} {cell.dtype}".lower())[:80].lstrip("-")
    return name, _digest(backend.origin.get("backend", cell.backend), cell.key[1:], options, blocks)[:6]


def _free_stem(out: Path, name: str, mark: str, failure: Failure) -> str:
    check = re.sub(r"[^a-z_]+", "_", failure.check)[:20]
    stems = (f"{FOLDER}/{name}-{check}-{mark}{_digest(failure.kind, attempt)[:4]}" for attempt in count())
    return next(stem for stem in stems if not any(os.path.lexists(out / f"{stem}{suffix}") for suffix in _BEGINNINGS))
