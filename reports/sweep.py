"""A sweep's outcome in words."""

from collections.abc import Iterator

import numpy as np

from ..conformance.checking.accuracy import HISTOGRAM_BINS, finite_histogram
from ..conformance.results.model import Cell, MeasuredAccuracy, Sweep
from ..spec.bits import operands_of
from ..spec.dtypes import DTYPES
from ..spec.literals import show_number
from .wording import counted


def sweep_lines(cell: Cell) -> Iterator[str]:
    for sweep in cell.sweeps:
        yield from _kernel_lines(sweep)
    if cell.sweeps and cell.accuracy:
        yield from _accuracy_lines(cell.accuracy, sum(sweep.unmeasured for sweep in cell.sweeps))


def _kernel_lines(sweep: Sweep) -> Iterator[str]:
    attrs = "".join(f", {name}={value}" for name, value in sweep.attrs.items())
    counts = [f"judged {sweep.judged:,} of {sweep.inputs:,} inputs"]
    if sweep.outside:
        counts.append(f"{sweep.outside:,} are outside the domain")
    if sweep.declined:
        counts.append(f"{sweep.declined:,} were declined")
    yield f"{sweep.kernel}{attrs}: {'; '.join(counts)}; {sweep.bad:,} wrong"
    for first, last, count in sweep.ranges:
        share = "all " if count == last - first + 1 else ""
        stretch = f"{share}{count:,} from {_input(sweep, first)} to {_input(sweep, last)}"
        yield f"  wrong: {stretch if last > first else _input(sweep, first)}"


def _input(sweep: Sweep, number: int) -> str:
    dtypes = [DTYPES[name] for name in sweep.operands.values()]
    return ", ".join(
        f"{name}={show_number(x[0], dtype)} ({int(x.view(dtype.unsigned)[0]):#0{2 + dtype.bits // 4}x})"
        for name, dtype, x in zip(sweep.operands, dtypes, operands_of(np.array([number]), dtypes), strict=True)
    )


def _accuracy_lines(accuracy: MeasuredAccuracy, unmeasured: int) -> Iterator[str]:
    histogram = finite_histogram(accuracy)
    if accuracy.non_finite:
        yield f"worst error: not finite, in {counted(accuracy.non_finite, 'wrong result')}"
    if accuracy.worst and any(histogram[1:]):
        worst = format(accuracy.worst, ",.4f" if accuracy.worst < 1e9 else ".3g")
        name = "worst finite error" if accuracy.non_finite else "worst error"
        yield f"{name}: {worst} ULP, where {accuracy.worst_at}"
    labels = [
        "correctly rounded",
        *(f"up to {2**power:,} ULP" for power in range(HISTOGRAM_BINS - 2)),
        f"over {2 ** (HISTOGRAM_BINS - 3):,} ULP",
    ]
    rows = [
        *zip(labels, histogram, strict=False),
        ("wrong with no finite error, such as a NaN", accuracy.non_finite),
        ("in a set too wide to measure by", unmeasured),
    ]
    yield from (f"{count:15,}  {label}" for label, count in rows if count)
