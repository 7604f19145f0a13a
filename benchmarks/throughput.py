"""A standard run of 36 ops on `numpy` beside the usual Hypothesis test, per CPU second with every process counted.

python benchmarks/throughput.py        (POSIX only; takes a few minutes)
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis.extra.numpy import arrays
from opconform.spec.loading.registry import builtin_specs
from timing import command

USUAL_ELEMENTS = 1000
USUAL_CASES = 300
PAUSE_SECONDS = 5
FIGURES = {
    "cases": ("cases", 1),
    "elements": ("elements", USUAL_ELEMENTS),
    "distinct judged results": ("judged", USUAL_ELEMENTS),
}
"""Each with its field in a cell. The last leaves out large cases, and calls that repeat a result in another layout."""


def usual_test(number: int) -> tuple[int, float]:
    """Cases and CPU seconds. With one operand and no start-up, it is the usual test at its fastest."""
    ran = []

    @seed(number)
    @settings(max_examples=USUAL_CASES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(arrays(np.float32, USUAL_ELEMENTS))
    def test(x: np.ndarray) -> None:
        ran.append(x.size)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(np.sqrt(x), np.sqrt(x.astype(np.float64)), rtol=1e-5)

    started = time.process_time()
    test()
    return len(ran), time.process_time() - started


def is_measured(op: str) -> bool:
    """A fixed set of 36, so that figures compare between releases."""
    named = "identity floor round rint negative square add subtract multiply sqrt reciprocal divide remainder pow sum"
    is_named = op in (*named.split(), "floor_divide", "igamma") or op.startswith(("assign", "scatter"))
    return is_named and not builtin_specs()[op].formula


RUN = ("run", "-b", "numpy", "--mode", "eager", "--op", ",".join(filter(is_measured, builtin_specs())))


def main() -> None:
    usual_test(0)  # Its first run reads the source of every loaded module.
    turns = []
    # The usual test runs now and then on another core, so that both meet the machine at the same speeds.
    with ThreadPoolExecutor() as thread:
        running = thread.submit(command, *RUN, "-j1")
        while not running.done():
            turns.append(usual_test(len(turns)))
            time.sleep(PAUSE_SECONDS)
    run, usual = running.result(), sum(cases for cases, _ in turns) / sum(seconds for _, seconds in turns)
    print(f"{'per CPU second':24}{'usual test':>12}{'opconform':>14}{'ratio':>8}")
    for name, (key, in_a_usual_case) in FIGURES.items():
        theirs, ours = usual * in_a_usual_case, sum(cell[key] for cell in run.cells) / run.cpu
        print(f"{name:24}{theirs:12,.0f}{ours:14,.0f}{ours / theirs:7.1f}x")
    print(f"\n{len(run.cells)} cells in {run.cpu:.0f} CPU s; the largest process took {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
