"""Checks each KernelBench problem's `Model` against itself, and then three wrong `ModelNew`s.

python benchmarks/kernelbench.py FOLDER [-j N] [--only 'level1/19_*' ...] [--json FILE] [--profile standard] [--seed N]

FOLDER holds KernelBench's level1 and level2, which are not in this repository. With --json, the problems that the file
already has are not run again, unless --only names them. Exits with 1 if a wrong kernel that changes the result is not
caught.
"""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any
from unittest import mock

from msgspec.structs import replace
from opconform.conformance.checking.judge import Judge, ObservedFailure
from opconform.conformance.generation.profiles import PROFILES
from opconform.conformance.plan import Plan
from opconform.conformance.results.model import Key
from opconform.conformance.results.wording import failure_lines, title
from opconform.conformance.running import cell as cells
from opconform.conformance.running.checking import _KeptSession
from opconform.conformance.running.session import Session
from opconform.spec.errors import OpconformError

LEVELS = ("level1", "level2")
WRONG = {
    "zeros": "result.new_zeros(result.shape)",
    "its input": "inputs[0].clone()",
    "1% off": "result * 1.01 if result.is_floating_point() else result",
}
KERNELS = ("Model", *WRONG)
_MODEL_NEW = """

class ModelNew(Model):
    def forward(self, *inputs):
        result = super().forward(*inputs)
        with open({!r}) as returned:
            return eval(returned.read())
"""
"""It reads what to return from a file, so that the four kernels share one trace, their cases and their accepted sets.
It runs the model in any case, so that it cannot fail for running statistics that it left alone."""

Outcome = dict[str, Any]


class _Caught(BaseException):
    """Ends a check at its first confirmed failure, with nothing shrunk and no relaxation tried."""


def _catch(observed: ObservedFailure, *_: object) -> None:
    raise _Caught(observed.miss.message)


def _checked(session: Session, key: Key) -> Outcome:
    try:
        cell = session.check(key)
    except _Caught as caught:
        return {"verdict": "fail", "why": str(caught)}
    lines = [line for failure in cell.failures for line in (title(failure), *failure_lines(failure))]
    why = "\n".join(lines) or cell.reason or cell.undecided
    kept = ("verdict", "cases", "declined", "dropped", "noise", "notes")
    return {"why": why} | {name: getattr(cell, name) for name in kept}


def changes_the_result(source: str) -> bool:
    """On the problem's own inputs, scaled down, or with normal values in those and in the parameters."""
    import torch
    from opconform.backends.tracing.kernelbench import kernelbench_entry

    exec(source, vars(module := ModuleType("problem")))
    entry = kernelbench_entry(module)
    kernel, reference, example = entry["kernel"], entry["reference"], entry["example"]
    with torch.no_grad():
        for _ in range(2):
            got, right = kernel(*example), reference(*example)
            if got.shape != right.shape or not torch.allclose(got.double(), right.double(), 0, 0, equal_nan=True):
                return True
            for x in (*example, *reference.parameters()):
                if torch.is_tensor(x) and x.is_floating_point():
                    x.normal_()
            kernel.load_state_dict(reference.state_dict())
    return False


def _each_kernel(text: str, plan: Plan, folder: Path) -> Iterator[tuple[str, Outcome]]:
    file, returned = folder / "problem.py", folder / "returned"
    file.write_text(source := text + _MODEL_NEW.format(str(returned)), encoding="utf-8")
    returned.write_text("result")
    session = _KeptSession(replace(plan, backends=(str(file),)))
    session.client(str(file))
    (key,) = session.cell_list().claimed
    yield "Model", _checked(session, key)
    for fault, code in WRONG.items():
        returned.write_text(code)
        with mock.patch.object(cells, "FirstFailure", _catch), mock.patch.object(Judge, "narrow", lambda *_: None):
            found = _checked(session, key)
        if found["verdict"] != "fail" and not changes_the_result(source):
            found["verdict"] = "same result"
        yield fault, found


def outcomes(folder: Path, plan: Plan, name: str) -> dict[str, Outcome]:
    """By kernel. `seconds` is CPU time, without the worker's."""
    found, started = {}, time.process_time()
    with TemporaryDirectory() as scratch, mock.patch.object(cells._KernelCheck, "_has_siblings", lambda _: True):
        try:
            for kernel, each in _each_kernel((folder / name).read_text(encoding="utf-8"), plan, Path(scratch)):
                found[kernel] = each | {"seconds": round(time.process_time() - started, 1)}
                started = time.process_time()
        except OpconformError as error:
            return {kernel: {"verdict": "error", "why": str(error)} for kernel in KERNELS} | found
    return found


def _problems(folder: Path, only: Sequence[str]) -> list[str]:
    files = [file for level in LEVELS for file in (folder / level).glob("[0-9]*_*.py")]
    files.sort(key=lambda file: (file.parent.name, int(file.name.partition("_")[0])))
    names = [file.relative_to(folder).as_posix() for file in files]
    return [name for name in names if any(fnmatch(name, pattern) for pattern in only or ["*"])]


def _exceptions(done: dict[str, dict[str, Outcome]]) -> Iterator[str]:
    for name, found in done.items():
        for kernel, each in found.items():
            if each["verdict"] != ("pass" if kernel == "Model" else "fail"):
                yield f"{name}, {kernel}: {each['verdict']}\n  {each['why']}".rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[], metavar="GLOB")
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--profile", choices=PROFILES, default="quick")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (names := _problems(options.folder, options.only)):
        parser.error(f"no such problem is in {' or '.join(str(options.folder / level) for level in LEVELS)}")
    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    done = json.loads(options.json.read_text()) if options.json and options.json.exists() else {}
    left = [name for name in names if options.only or name not in done]
    run = partial(outcomes, options.folder, Plan(profile=options.profile, seed=options.seed, is_brief=True))
    with ProcessPoolExecutor(options.jobs) if options.jobs > 1 else nullcontext() as pool:
        for name, found in zip(left, (pool.map if pool else map)(run, left), strict=True):
            done[name] = found
            print(f"{name}: {', '.join(found[kernel]['verdict'] for kernel in KERNELS)}", flush=True)
            if options.json:
                options.json.write_text(json.dumps(done, indent=1))
    done = {name: done[name] for name in names}
    print("", *_exceptions(done), f"\n{len(done)} problems", sep="\n")
    for kernel in KERNELS:
        counts = Counter(found[kernel]["verdict"] for found in done.values())
        print(f"{kernel:10}" + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    verdicts = {found[fault]["verdict"] for found in done.values() for fault in WRONG}
    return bool(verdicts - {"fail", "same result"})


if __name__ == "__main__":
    raise SystemExit(main())
