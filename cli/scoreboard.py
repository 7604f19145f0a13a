"""One report of every framework that is installed."""

import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from ..conformance.generation.profiles import PROFILES
from ..conformance.plan import Plan, backend_name
from ..reports.terminal import Terminal
from ..spec.errors import BackendUnavailable, UsageError, unknown
from ..spec.loading.registry import EXCEPT, is_chosen
from . import options
from .finishing import INTERRUPTED, finish

FRAMEWORKS = (
    "torch",
    "jax",
    "onnxruntime",
    "mindspore",
    "array-api:numpy",
    "array-api:cupy",
)
"""The other built-in backends run opconform's own kernels, and array_api_strict runs NumPy's."""

SAMPLE = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "maximum", "abs", "sign"),
    *("floor", "round", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "tanh"),
    *("erf", "lgamma", "equal", "less", "where", "clip", "astype", "sum", "mean", "prod", "max", "var", "argmax"),
    *("cumulative_sum", "sort", "top_k", "take", "scatter_add", "concat", "matmul", "relu", "sigmoid", "gelu"),
    *("silu", "softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm", "linear", "embedding"),
    *("cross_entropy", "conv1d", "max_pool2d"),
)
"""The ops that models use most, but for attention and the larger convolutions, which take most of a whole run."""


@click.command()
@click.option("-b", "--backend", "more", multiple=True, metavar="BACKEND", help="Add this backend, as for run.")
@click.option(
    "--only", multiple=True, metavar="NAME", callback=options.names, help="Look only for these of the frameworks."
)
@click.option(
    "--op", "ops", multiple=True, metavar="GLOB", callback=options.names,
    help=f"'*' for all; !GLOB leaves some out.  [default: {len(SAMPLE)} common ops]",
)  # fmt: skip
@click.option(
    "--dtype", "dtypes", multiple=True, default=["float32"], show_default=True, metavar="NAME", callback=options.names,
    help="Or all.",
)  # fmt: skip
@click.option(
    "--mode", "modes", multiple=True, default=["eager"], show_default=True, metavar="NAME", callback=options.names,
    help="Or all. fused has the compilers and each library's own layers.",
)  # fmt: skip
@click.option("--profile", type=click.Choice(list(PROFILES)), default="quick", show_default=True)
@click.option("--python", metavar="PATH", help="The interpreter in which to look for the frameworks, and run them.")
@options.fail_on
@options.jobs
@options.out
def scoreboard(
    more: tuple[str, ...],
    only: tuple[str, ...],
    ops: tuple[str, ...],
    modes: tuple[str, ...],
    jobs: int | None,
    out: Path,
    **asked: Any,
) -> int:
    """Check every installed framework, in one report."""
    from ..conformance.running.run import Runner
    from ..reports.output import check_output_folder

    check_output_folder(out)
    plan = Plan(backends=(), ops=_chosen_ops(ops), modes=() if "all" in modes else modes, **asked)
    found, missing = _look_for(_chosen_frameworks(only), plan)
    plan = replace(plan, backends=tuple(dict.fromkeys([*found, *map(backend_name, more)])))
    terminal = Terminal(stderr=True)
    for line in (f"Found: {', '.join(found.values()) or 'no framework'}.", *missing):
        terminal.say(line)
    if not plan.backends:
        raise BackendUnavailable("there is no framework to check")
    with terminal.progress() as progress:
        results = Runner(plan, jobs).run(progress)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not lose the finished cells.
    if not ops:  # Nobody named the sample's ops, so one that these frameworks lack is no error.
        results.unchecked = [words for words in results.unchecked if not words.startswith("no backend checked")]
    status = finish(results, out, [*missing, *_ways_to_widen(plan)])
    return INTERRUPTED if results.runs[0].interrupted else status


def _chosen_frameworks(only: tuple[str, ...]) -> tuple[str, ...]:
    for name in only:
        if name not in FRAMEWORKS:
            raise UsageError(unknown("framework", name, FRAMEWORKS))
    return only or FRAMEWORKS


def _chosen_ops(ops: tuple[str, ...]) -> tuple[str, ...]:
    """Globs that only leave ops out do so from the sample."""
    if all(glob.startswith(EXCEPT) for glob in ops):
        return (*(op for op in SAMPLE if is_chosen(op, ops)), *ops)
    return ops


def _look_for(frameworks: tuple[str, ...], plan: Plan) -> tuple[dict[str, str], list[str]]:
    """Each one that loads, with its version, and sentences on the others. Only a worker can tell which do."""
    from ..conformance.running.session import Session

    found, absent, broken = {}, [], []
    for name in frameworks:
        with Session(plan) as session:
            session.specs.matching(plan.ops)  # A misspelt op is refused before anything slow is loaded.
            try:
                versions = session.client(name).description.versions
            except BackendUnavailable as error:
                why = str(error).partition("\n")[0]
                if f"the package {_package(name)} is not installed" in why:
                    absent.append(name)
                else:
                    broken.append(f"Left out, since it cannot run: {name}: {why}")
            else:
                found[name] = f"{name} {versions.get(_package(name), '')}".strip()
    return found, [f"Not installed: {', '.join(absent)}.", *broken] if absent else broken


def _package(framework: str) -> str:
    return framework.rpartition(":")[2]


def _ways_to_widen(plan: Plan) -> Iterator[str]:
    ways = {
        "--op '*'": "*" not in plan.ops,
        "--dtype all": "all" not in plan.dtypes,
        "--mode all": bool(plan.modes),
        "--profile standard": plan.profile == "quick",
    }
    if wider := [option for option, is_wider in ways.items() if is_wider]:
        yield f"This was a sample. To widen it: {', '.join(wider)}."
