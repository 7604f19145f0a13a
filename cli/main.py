"""The `opconform` command."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from ..conformance.generation.profiles import PROFILES
from ..conformance.plan import YOUNG_OBJECTS, Plan, backend_name
from ..conformance.results.model import SavedCase
from ..conformance.results.saved import read_json
from ..conformance.running.interrupts import repeat_lost_interrupts
from ..reports.catalog import explanation, listing
from ..reports.terminal import Terminal
from ..reports.wording import where
from ..spec.errors import OpconformError, UsageError
from ..spec.loading.registry import load_specs
from ..spec.paths import cache_folder
from ..spec.program import MODES
from . import options
from .finishing import INTERRUPTED, finish
from .reporting import report
from .scoreboard import scoreboard
from .settings import project_defaults, sweep_target


def _minutes(_context: click.Context, _parameter: click.Parameter, minutes: float | None) -> float | None:
    if minutes is not None and not 0 < minutes <= 1e5:
        raise click.BadParameter(f"{minutes:g} is not a number of minutes above 0 and up to 1e5")
    return minutes


def _seed(context: click.Context, parameter: click.Parameter, seed: int) -> int:
    """Not the option's type, or the help would print this range."""
    return click.IntRange(-(2**63), 2**64 - 1).convert(seed, parameter, context)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opconform")
@click.pass_context
def cli(context: click.Context) -> None:
    """Checks tensor kernels against a reference oracle.

    Exit status: 0 conforms; 1 does not, or is inconclusive; 2 bad usage or a bad spec; 3 a backend could
    not run, or something that was asked for was not checked.
    """
    defaults = project_defaults(run)
    shared = {key: value for key, value in defaults.items() if key in ("specs", "out", "python", "timeout", "fail_on")}
    context.default_map = dict.fromkeys(cli.commands, shared) | {"run": defaults}
    context.obj = defaults


@cli.command()
@click.option(
    "-b", "--backend", "backends", multiple=True, default=["numpy"], show_default=True, metavar="BACKEND",
    help="A Python file, a module, an entry point, or one of numpy, numba, cupy, cuda-host, torch, jax, mindspore, "
    "onnxruntime and array-api:MODULE.",
)  # fmt: skip
@click.option("--op", "ops", multiple=True, metavar="GLOB", callback=options.names, help="Only these ops; !GLOB, not.")
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", callback=options.names, help="Only these dtypes.")
@click.option("--mode", "modes", multiple=True, metavar="NAME", callback=options.names, help="Only these modes.")
@options.specs
@click.option("--profile", type=click.Choice(list(PROFILES)), help="[default: standard; with --minutes, quick first]")
@click.option("--minutes", type=float, callback=_minutes, metavar="N", help="Spend this time, going ever deeper.")
@click.option(
    "--seed", type=int, callback=_seed, default=0, metavar="N", help="Another gives other cases.  [default: 0]"
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="4096x11008",
    callback=options.shapes,
    help="Test this shape too: the first operand's, or by name, as in m=1,k=4096.",
)
@options.jobs
@click.option("-x", "--exitfirst", "exit_first", is_flag=True, help="Stop at the first failing cell.")
@options.fail_on
@options.large
@click.option("--invalid", is_flag=True, help="Also try input outside the contract, which must raise or do no harm.")
@click.option("--baseline", metavar="FILE", help="Fail only on what is new since this baseline.")
@click.option("--update-baseline", is_flag=True, help="Accept what this run finds into the baseline.")
@click.option("--reason", metavar="TEXT", help="Why the newly accepted failures are accepted.")
@options.shard
@click.option("--tx", "gateways", multiple=True, metavar="GATEWAY", help="A pytest-xdist worker, such as ssh=host.")
@click.option("--send", multiple=True, type=click.Path(exists=True, path_type=Path), help="Copy this to --tx workers.")
@options.out
@options.worker
def run(
    backends: tuple[str, ...],
    jobs: int | None,
    out: Path,
    baseline: str | None,
    update_baseline: bool,
    reason: str | None,
    shard: tuple[int, int],
    profile: str | None,
    minutes: float | None,
    gateways: tuple[str, ...],
    send: tuple[Path, ...],
    **asked: Any,
) -> int:
    """Check backends against the oracle."""
    from ..conformance.running.gate import Gate
    from ..conformance.running.run import Runner
    from ..conformance.running.timed import run_for
    from ..reports.output import check_output_folder, check_writable

    if update_baseline and not (baseline and reason and reason.strip()):
        raise click.UsageError("--update-baseline needs --baseline FILE and --reason TEXT")
    if reason and not update_baseline:
        raise click.UsageError("--reason goes with --update-baseline")
    if minutes and update_baseline:
        raise click.UsageError(
            "--update-baseline does not go with --minutes, whose cases depend on the machine's speed"
        )
    asked["profile"] = profile or ("quick" if minutes else "standard")
    check_output_folder(out, kept=[Path(baseline)] if baseline else [])
    if baseline and update_baseline:
        check_writable(Path(baseline).parent)
    plan = Plan(backends=tuple(dict.fromkeys(map(backend_name, backends))), past_deaths=update_baseline, **asked)
    gate = Gate(Path(baseline), plan.backends, reason) if baseline else None
    runner = Runner(plan, jobs, gateways, send, shard, gate.entries if gate else None)
    with Terminal(stderr=True).progress() as progress:
        results = run_for(runner, minutes, progress) if minutes else runner.run(progress)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not lose the finished cells.
    try:
        notes, unwritten = gate.close(results, runner.gone) if gate else [], []
    except OSError as error:
        notes, unwritten = [], [f"cannot update {baseline}: {error.strerror}"]
    status = finish(results, out, notes, unwritten)
    return INTERRUPTED if results.runs[0].interrupted else status


@cli.command()
@click.option("-b", "--backend", metavar="BACKEND", help="As for run.  [default: the project's, or numpy]")
@click.option("--op", required=True, metavar="NAME", help="An elementwise op with up to 2^32 inputs.")
@click.option("--dtype", required=True, metavar="NAME")
@click.option("--mode", type=click.Choice(MODES), help="[default: the backend's first]")
@click.option("--attr", "attrs", multiple=True, metavar="NAME=VALUE", callback=options.attrs, help="An attribute.")
@options.specs
@options.fail_on
@options.jobs
@options.shard
@options.out
@options.worker
@click.pass_obj
def sweep(
    project: dict[str, Any],
    backend: str | None,
    op: str,
    dtype: str,
    mode: str | None,
    attrs: dict[str, Any],
    jobs: int | None,
    shard: tuple[int, int],
    out: Path,
    **asked: Any,
) -> int:
    """Try every input of one op. After a kill, the same command resumes."""
    from ..conformance.sweep.run import SweepRunner
    from ..reports.output import check_output_folder

    check_output_folder(out)
    backend, asked["settings"] = sweep_target(project, backend, asked["settings"])
    modes = (mode,) if mode else ()
    plan = Plan(backends=(backend,), ops=(op,), dtypes=(dtype,), modes=modes, **asked)
    runner = SweepRunner(plan, attrs, out, jobs, shard)
    with Terminal(stderr=True).sweep_progress() as progress:
        results = runner.run(progress)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if results.runs[0].interrupted:
        finish(results, out, [*runner.notes, "The same command resumes the sweep."])
        return INTERRUPTED
    status = finish(results, out, runner.notes)
    if (out / "summary.md").exists():  # The last report to be written.
        runner.forget()
    return status


@cli.command("list")
@options.specs
def list_ops(specs: tuple[str, ...]) -> int:
    """List the ops."""
    Terminal().say("\n".join(listing(load_specs(specs).values())))
    return 0


@cli.command()
@click.argument("op")
@options.specs
def explain(op: str, specs: tuple[str, ...]) -> int:
    """Show an op's contract."""
    Terminal().say("\n".join(explanation(load_specs(specs).require(op))))
    return 0


@cli.command()
@click.argument("cases", metavar="CASE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-b", "--backend", metavar="BACKEND", help="In place of the backend that failed.")
@options.specs
@options.worker
def replay(
    cases: tuple[Path, ...], backend: str | None, specs: tuple[str, ...], settings: dict[str, str], **worker: Any
) -> int:
    """Run saved cases again."""
    from ..conformance.running.replay import replay

    terminal, status = Terminal(), 0
    files = dict.fromkeys(case.with_suffix(".json") if case.suffix == ".py" else case for case in cases)
    for file, saved in [(file, read_json(file, SavedCase, "a saved case")) for file in files]:
        name, dtype = backend_name(backend) if backend else saved.backend, saved.failure.calls[-1].dtype
        plan = Plan(backends=(name,), specs=specs or tuple(saved.specs), settings=saved.settings | settings, **worker)
        failures = replay(plan, saved, file, is_other_backend=bool(backend))
        if failures:
            terminal.replayed(f"{saved.op} {dtype}", where(name, saved.mode), failures)
            status = 1
        else:
            terminal.say(f"{saved.op} {dtype}: pass  [{name}]", "green")
    return status


cli.add_command(report)
cli.add_command(scoreboard)


def main() -> None:
    # Hypothesis would otherwise leave a .hypothesis folder wherever the command is run.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_folder() / "hypothesis"))
    gc.set_threshold(YOUNG_OBJECTS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    repeat_lost_interrupts()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    try:
        sys.exit(cli(prog_name="opconform", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except MemoryError:
        Terminal(stderr=True).say("error: there is not enough memory for what was asked; use smaller shapes", "red")
        sys.exit(UsageError.exit_status)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except (OpconformError, OSError) as error:
        Terminal(stderr=True).say(f"error: {error}", "red")
        sys.exit(getattr(error, "exit_status", UsageError.exit_status))
