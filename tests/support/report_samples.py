"""Results built by hand, for the tests of the reports and for benchmarks/report_size.py."""

import base64
import json
import random
import re
import zlib

from opconform.conformance.results.model import (
    BackendInfo,
    Cell,
    Change,
    Contract,
    Coverage,
    Expected,
    Failure,
    MeasuredAccuracy,
    OpInfo,
    Results,
    Run,
    SizeClass,
    SpecContract,
)
from opconform.conformance.results.saved import FORMAT, SavedCall, SavedOperand
from opconform.spec.dtypes import DTYPES

MARKUP = (
    "</script><b id=injected>\"'&amp; ]]> {{ 7 }} \\| `a` ``` [link](page) ![image](page) @someone"
    "\n# heading\r\x00\x1b[31m"
)
"""Text that means something in HTML, XML, Markdown or a template."""
LONG_REASON = f"it declined most cases ({'rows are too long, ' * 13}); declare its limits in KERNELS"
UNDECIDED = "2% of the results were decisive from 4,096 elements up"


def failure(shown="[1.5]", data=b"\0\0\xc0?", **fields):
    stored = {"hex": data.hex()} if len(data) <= 256 else {"zlib": base64.b64encode(zlib.compress(data)).decode()}
    shape = (len(data) // 4,)
    operand = SavedOperand(name="x", dtype="float32", shape=shape, strides=(1,), shown=shown, **stored)
    defaults = {
        "check": "value",
        "input_class": "ordinary",
        "band": "slight",
        "kernel": "add",
        "message": "result[0] is 1.0; allowed: 2.0",
        "got": "1.0",
        "allowed": "2.0",
        "calls": [SavedCall(inputs=[operand], out_shape=shape)],
        "expected": Expected(dtypes=["float32"], shape=shape),
        "reproducer": "failures/add-float32-value-0123456789.py",
    }
    return Failure(**defaults | fields)


def cell(verdict="pass", op="add", **fields):
    defaults = {"backend": "mine", "dtype": "float32", "mode": "eager"}
    defaults["cases"] = 0 if verdict in ("unsupported", "unavailable") else 10
    if verdict in ("fail", "crash", "timeout", "known"):
        check = verdict if verdict in ("crash", "timeout") else "value"
        defaults["failures"] = [failure(check=check, known="vendor bug" * (verdict == "known"))]
    return Cell(op=op, verdict=verdict, **defaults | fields)


def covered(op="attention", **fields):
    defaults = {
        "coverage": Coverage(pairs=(200, 200), triples=(710, 1000), largest={"queries": 4097, "keys": 65_537}),
        "by_size": [SizeClass(smallest=0, judged=50, decisive=50), SizeClass(smallest=4096, judged=9000, decisive=180)],
        "undecided": UNDECIDED,
    }
    return cell(op=op, **defaults | fields)


def change(kind, op="add", **fields):
    defaults = {"backend": "mine", "dtype": "float32", "mode": "eager", "detail": f"it is {kind}"}
    return Change(kind=kind, op=op, **defaults | fields)


def replacing(op, file="ops/loose.yaml", words="Within 99 ULP.", **fields):
    return Contract(specs={op: SpecContract(file=file, replaces=True, words=words)}, **fields)


def results(cells, one_machine=False, **fields):
    runs = [
        Run(
            version="1.0",
            started="2025-01-01T00:00:00+00:00",
            machine=f"machine {0 if one_machine else number}",
            profile="quick",
            seed="18446744073709551615",
            backends=[
                BackendInfo(name=name, versions={"numpy": "2.0"})
                for name in dict.fromkeys(each.backend for each in cells if each.run == number)
            ],
            planned=sum(each.run == number for each in cells),
        )
        for number in range(1 + max((each.run for each in cells), default=0))
    ]
    contract = dict.fromkeys(DTYPES, "Exact.")
    ops = {each.op: OpInfo(family="arithmetic", summary="x", in_place=False, contract=contract) for each in cells}
    return Results(format=FORMAT, runs=runs, ops=ops, cells=cells, **fields)


def every_verdict():
    """One op for each verdict, named after it."""
    verdicts = ("pass", "known", "fail", "crash", "timeout", "inconclusive", "unsupported", "unavailable")
    return results([cell(verdict, op=verdict) for verdict in verdicts])


def three_backends():
    """`mine` has a failure of each severity, `other` shares one of them, and `narrow` checked only `add`."""
    nan = {"band": "special", "got": "nan", "right": "1.0", "allowed": "0.99 to 1.01", "kernel": "exp"}
    nan["message"] = "result[0] for x=90.0 is nan; allowed: 0.99 to 1.01"
    flushed = failure(input_class="subnormal", band="gross", got="0.0", right="1e-40", kernel="exp")
    zero = {"check": "zero_sign", "input_class": "", "band": "", "got": "0.0", "right": "-0.0", "kernel": "round"}
    cells = [
        cell("fail", "exp", dtype="float16", failures=[failure("[90.0]", **nan)]),
        cell("fail", "exp", failures=[flushed, failure("[90.0]", **nan)]),
        cell("fail", "log", failures=[failure(kernel="log", right="2.0")]),
        cell("fail", "round", failures=[failure(**zero)]),
        cell("known", "round", backend="other", failures=[failure(**zero, known="vendor bug")]),
        cell("unsupported", "log", backend="other", declined=5),
        *(cell(op="exp", backend="other", dtype=dtype) for dtype in ("float16", "float32")),
        *(cell(backend=backend) for backend in ("mine", "other")),
        cell("fail", backend="narrow", run=1),
    ]
    made = results(cells)
    made.runs[1].ops = ["add"]
    return made


def markup_everywhere():
    text = MARKUP
    words = ("kernel", "message", "got", "right", "allowed", "reproducer", "check", "input_class", "band")
    failures = [failure(shown=text, **dict.fromkeys(words, text)), failure(known=text)]
    key = {"backend": text, "op": text, "dtype": text, "mode": text}
    accuracy = MeasuredAccuracy(worst=1, worst_at=text, worst_true=text, histogram=[1, 1], by_magnitude=[(0, 1, 0.5)])
    kernels = [{"name": text, "allows": [text]}]
    judged = {
        "inconclusive": f"{text}2",
        "notes": [text],
        "contract": replacing(text, text, text, settings={text: text}),
    }
    made = results(
        [cell("fail", **key, **judged, reason=text, kernels=kernels, failures=failures, accuracy=accuracy)],
        unchecked=[text],
        compared_with=text,
        gaps=[text],
        changes=[change("broken", **key, detail=text)],
    )
    made.ops[text] = OpInfo(family=text, summary=text, in_place=False, contract={text: text})
    run = made.runs[0]
    run.machine = run.version = run.profile = run.seed = run.started = text
    run.backends[0].versions = run.backends[0].settings = {text: text}
    run.backends.append(BackendInfo(name=text + "2", error=text))
    return made


def large(ops, backends, failing=0.2):
    """Every op in 14 dtypes on every backend, with random numbers, which compress worse than real ones."""
    rng = random.Random(0)
    exponents = (-151, -81, -43, -23, -12, -7, -4, -2, -1, 0, 1, 2, 4, 7, 12, 23, 43, 81)

    def random_failure(op):
        x, got, allowed = (f"{rng.gauss():.8g}" for _ in range(3))
        message = f"result[0] for x={x} is {got}; allowed: {allowed}"
        data = rng.randbytes(rng.choices([8, 256, 40_000, 1_000_000], [900, 90, 9, 1])[0])
        file = f"failures/{op}-{rng.randbytes(5).hex()}.py"
        return failure(
            f"[{x}]", data, kernel=op, message=message, got=got, right=allowed, allowed=allowed, reproducer=file
        )

    def random_cell(backend, op, dtype):
        failures = [random_failure(op) for _ in range(rng.randint(1, 3) * (rng.random() < failing))]
        counts = {name: rng.randrange(10**7) for name in ("elements", "judged", "decisive")}
        made = cell("fail" if failures else "pass", op, backend=backend, dtype=dtype, failures=failures, **counts)
        if DTYPES[dtype].is_inexact:
            made.accuracy = MeasuredAccuracy(
                worst=round(rng.uniform(0, 4), 2),
                worst_at=f"x={rng.gauss():.8g}, y={rng.gauss():.8g} gave {rng.gauss():.8g}",
                worst_true=f"{rng.gauss():.8g}",
                worst_limit=round(rng.uniform(4, 5), 2),
                widths=[rng.randrange(10**digits) for digits in (7, 1, 1, 6)],
                histogram=[rng.randrange(10**digits) for digits in (7, 5, 3)],
                by_magnitude=[(e, round(rng.uniform(0, 4), 2), round(rng.uniform(4, 5), 2)) for e in exponents],
            )
        return made

    dtypes = [name for name in DTYPES if name != "bool"][:14]
    return results(
        [random_cell(f"backend{b}", f"op{o}", d) for b in range(backends) for o in range(ops) for d in dtypes]
    )


def unpacked(page, name):
    packed = re.search(rf'id="packed-{name}">([^<]*)<', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))
