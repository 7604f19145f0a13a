"""Development tasks: `nox -l` lists them."""

import nox

nox.options.sessions = ["lint", "types", "tests"]
PROJECT = nox.project.load_toml("pyproject.toml")
BASELINE = ".ci/baseline.json"
NUMBA_IN_CI = (
    # Shards are dealt in turn, so this one meets each op that has 13 cells or more, and most dtypes in each mode.
    ("--shard", "1/13"),
    # The ops that have fewer, and the mode that has few.
    (
        "--op",
        "*_tuple,*_string,*_number_number,*sqrt*,igamma,assign_div",
        "--dtype",
        "uint32,float64",
        "--mode",
        "fused",
    ),
    ("--op", "fused_*,sum,random_program", "--mode", "low_precision"),
    # The dtypes that few ops take.
    ("--op", "identity", "--dtype", "bool,complex"),
)


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".[numba]", *nox.project.dependency_groups(PROJECT, *groups))


def run_tests(session: nox.Session, *arguments: str) -> None:
    session.run("pytest", "-n", "auto", "--dist", "loadgroup", *arguments)


def run_gate(session: nox.Session, name: str, *arguments: str) -> None:
    session.run("opconform", "run", "--invalid", "--baseline", BASELINE, "--out", f"opconform-out/{name}", *arguments)


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite, without the tests of `power`. Arguments after -- go to pytest."""
    install(session, "test")
    run_tests(session, "-m", "not power", *session.posargs)


@nox.session
def power(session: nox.Session) -> None:
    """Faulty kernels and compilers must be caught, and unusual correct ones must pass."""
    install(session, "test")
    run_tests(session, "-m", "power")


@nox.session
def lint(session: nox.Session) -> None:
    """Ruff, on all code."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    """Pyright, on the source."""
    install(session, "types")
    session.run("basedpyright", "--pythonpath", f"{session.bin}/python")


@nox.session
def gate(session: nox.Session) -> None:
    """All of numpy and a covering part of numba, against the baseline."""
    install(session)
    run_gate(session, "numpy-eager", "-b", "numpy", "--mode", "eager")
    # Its graph mode replays the same functions, so the quick profile is enough for the planner.
    run_gate(session, "numpy-graph", "-b", "numpy", "--mode", "graph", "--profile", "quick")
    for number, arguments in enumerate(NUMBA_IN_CI):
        run_gate(session, f"numba-{number}", "-b", "numba", *arguments)


@nox.session
def full(session: nox.Session) -> None:
    """Every cell of every built-in backend, then all the tests. Arguments after -- go to `opconform run`."""
    install(session, "test")
    for backend in ("numpy", "numba"):
        run_gate(session, backend, "-b", backend, *session.posargs)
    run_tests(session)


@nox.session(venv_backend="none")
def workflow(session: nox.Session) -> None:
    """Checks the example workflow. Needs actionlint on PATH."""
    session.run("actionlint", "examples/github-workflow.yml")


@nox.session
def schema(session: nox.Session) -> None:
    """Writes spec/op.schema.json from spec/schema.py."""
    install(session)
    session.run("python", "-m", "opconform.spec.schema")
