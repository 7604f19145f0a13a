"""How a run's time and memory grow with its cores, cells and cases.

python benchmarks/scaling.py        (Linux only, on an idle machine; takes a few minutes)
"""

from throughput import RUN
from timing import Timed, command

ADD = ("run", "-b", "numpy", "--mode", "eager", "--op", "add,scatter_add", "--dtype", "float32", "-j1")
TENFOLD = """
from dataclasses import replace
from opconform.conformance.generation.profiles import PROFILES
PROFILES["standard"] = replace(PROFILES["standard"], rounds=10, recipes=10 * PROFILES["standard"].recipes)
"""


def compare(what: str, small: Timed, large: Timed) -> None:
    cases = [sum(cell["cases"] for cell in run.cells) for run in (small, large)]
    print(
        f"{what}: {len(large.cells) / len(small.cells):.1f}x the cells and {cases[1] / cases[0]:.1f}x the cases take "
        f"{large.cpu / small.cpu:.1f}x the CPU time and {large.megabytes / small.megabytes:.2f}x the memory"
    )


def main() -> None:
    one, two = (command(*RUN, "--shard", "1/2", cores=cores) for cores in (1, 2))
    print(f"{len(one.cells)} cells: {one.wall:.0f} s on one core, {two.wall:.0f} s on two, {one.wall / two.wall:.2f}x")
    compare("more cells", command(*RUN, "--shard", "1/20", cores=1), one)
    compare("more cases", command(*ADD), command(*ADD, before=TENFOLD))


if __name__ == "__main__":
    main()
