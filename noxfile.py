"""Development tasks: `nox -l` lists them."""

import os
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]
# Installs compile nothing, so Python must keep the bytecode of what is imported.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
ROOT = Path(__file__).resolve().parent
PROJECT = nox.project.load_toml("pyproject.toml")
BASELINE = ".ci/baseline.json"
COMPILERS = ("-b", "numba", "-b", "cuda-host", "--set", "nvrtc=sm_90")
SAMPLED = "activation network convolution pooling quantization manipulation searching sorting"
"""Families whose composites CI runs in one dtype each, since all of their cells would take it an hour."""
LIST_SAMPLED = f"""
from opconform.spec.loading.registry import builtin_specs
specs = [spec for spec in builtin_specs().values() if spec.formula and spec.family in {SAMPLED.split()}]
for number, spec in enumerate(specs):
    print(spec.name, spec.dtypes[number % len(spec.dtypes)].name)
"""
COMPILED_COMPOSITES = "conv1d,softmax,layer_norm,top_k,glu,tril,broadcast_to,mx_quantize"
"""Of those. Together they meet every primitive that the rest do."""
COMPILED_IN_CI = (
    # Ops, dtypes and a mode. Together these meet every other op, and every dtype and mode.
    ("[a-r]*", "float32", "fused"),
    ("[s-z]*", "float64", "eager"),
    ("bitwise_*,*_string", "uint32", "fused"),
    ("logical_*,imag", "bool,complex", "graph"),
    ("scatter_add,*_tuple,*_number_number", "signed,uint8,uint16,uint64,float16,bfloat16", "graph"),
    ("astype", "storage", "eager"),
    ("fused_sqrt_chain,sum", "float32", "low_precision"),
    ("add_backward,max_backward", "bfloat16", "fused"),
)


FRAMEWORKS_IN_CI = (
    # Backends and modes, dtypes, ops.
    (
        "-b torch -b array-api:numpy --mode eager",
        "float32,int64",
        "add,floor_divide,bitwise_left_shift,maximum,where,sign,astype,sum,argmax,matmul,take,assign_mul,scatter_add,"
        "scatter_nd_update,rearranging,write_order,while_loop",
    ),
    ("-b jax", "float32,int64", "multiply,maximum,argmax,matmul,take,scatter_add,while_loop"),
    ("-b torch --mode fused", "float32", "add,scatter_add"),
    ("-b onnxruntime --mode eager", "float32,int64", "add,take,scatter_add,softmax"),
)


def install(session: nox.Session, *groups: str) -> None:
    session.install("--no-compile", "-e", ".[numba]", *nox.project.dependency_groups(PROJECT, *groups))


def run_tests(session: nox.Session, *arguments: str) -> None:
    session.run("pytest", "-n", "auto", "--dist", "loadgroup", *arguments)


def run_gate(session: nox.Session, name: str, *arguments: str) -> None:
    session.run("opconform", "run", "--invalid", "--baseline", BASELINE, "--out", f"opconform-out/{name}", *arguments)


def sampled(session: nox.Session) -> dict[str, str]:
    """Each op of the SAMPLED families, with a dtype."""
    return dict(line.split() for line in str(session.run("python", "-c", LIST_SAMPLED, silent=True)).splitlines())


def run_framework(session: nox.Session, baseline: str, out: str, *arguments: str) -> None:
    files = "--baseline", ROOT / ".ci" / baseline, "--out", ROOT / "opconform-out" / out
    session.run("opconform", "run", "--profile", "quick", "--timeout", "120", *files, *arguments, *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite, without the tests that other sessions have. Arguments after -- go to pytest."""
    install(session, "test")
    run_tests(session, "-m", "not (power or cuda or frameworks or slow)", *session.posargs)


@nox.session
def power(session: nox.Session) -> None:
    """Faulty kernels and compilers must be caught, and unusual correct ones must pass."""
    install(session, "test")
    run_tests(session, "-m", "power and not slow")


@nox.session
def mutation(session: nox.Session) -> None:
    """Lists the changes to the judge that its tests miss. Arguments after -- go to benchmarks/mutation.py."""
    install(session, "mutation")
    session.run("python", "benchmarks/mutation.py", *session.posargs)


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
    python = session.run("python", "-c", "import sys; print(sys.executable, end='')", silent=True)
    session.run("basedpyright", "--pythonpath", str(python))


@nox.session
def gate(session: nox.Session) -> None:
    """Every op of numpy in the quick profile, against the baseline."""
    install(session)
    quick, dtypes = ("-b", "numpy", "--profile", "quick"), sampled(session)
    run_gate(session, "numpy", *quick, "--op", ",".join(f"!{op}" for op in dtypes))
    jobs = "-j", str(os.cpu_count() or 1)  # These cells are few, but much dearer than the default assumes.
    for dtype in sorted(set(dtypes.values())):
        ops = ",".join(op for op in dtypes if dtypes[op] == dtype)
        run_gate(session, f"numpy-{dtype}", *quick, *jobs, "--op", ops, "--dtype", dtype, "--mode", "eager")


@nox.session
def cuda(session: nox.Session) -> None:
    """The CUDA kernels' proof with no GPU, which needs g++. numba shares its covering subset of cells."""
    install(session, "test", "cuda")
    run_tests(session, "-m", "cuda and not slow")
    left_out = "".join(f",!{op}" for op in sampled(session))
    rows = [(ops + left_out, dtypes, mode) for ops, dtypes, mode in COMPILED_IN_CI]
    for number, (ops, dtypes, mode) in enumerate([*rows, (COMPILED_COMPOSITES, "float16", "fused")]):
        cells = "--op", ops, "--dtype", dtypes, "--mode", mode
        run_gate(session, f"compiled-{number}", *COMPILERS, *cells, "--profile", "quick")
    rough = (
        "--set",
        "rough_math=true",
        "--op",
        "pow,acosh,hypot,lgamma",
        "--dtype",
        "float32,float64",
        "--mode",
        "eager",
    )
    session.run("opconform", "run", "-b", "cuda-host", *rough, "--profile", "quick", "--out", "opconform-out/rough")


@nox.session
def frameworks(session: nox.Session) -> None:
    """The adapters' tests, and a sample of their cells against a baseline. Arguments after -- go to `opconform run`."""
    install(session, "test", "frameworks")
    # PyTorch's cache of compiled code does not notice a change of processor.
    session.env["TORCHINDUCTOR_CACHE_DIR"] = str(Path(session.create_tmp()).resolve())
    run_tests(session, "-m", "frameworks")
    for number, (backends, dtypes, ops) in enumerate(FRAMEWORKS_IN_CI):
        run_framework(
            session, "frameworks.json", f"frameworks-{number}", *backends.split(), "--dtype", dtypes, "--op", ops
        )


@nox.session
def mindspore(session: nox.Session) -> None:
    """A sample of MindSpore's cells, with the worker in an environment of its own. The install is 2.5 GB."""
    install(session)
    folder = Path(session.create_tmp()).resolve()
    session.run("python", "-m", "venv", folder / "worker")
    python = folder / "worker/bin/python"
    session.run(
        python, "-m", "pip", "install", "-q", *nox.project.dependency_groups(PROJECT, "mindspore"), external=True
    )
    session.env["MS_DEV_LAUNCH_BLOCKING"] = "1"
    backend = "-b", "mindspore", "--python", str(python), "--set", "allows=flush_subnormals", "--dtype", "float32"
    with session.chdir(folder):  # Its fusion writes into the current folder.
        for mode, ops in (
            ("eager,graph", "scatter_add,scatter_nd_add,csr_while,tensor_summary"),
            ("fused", "fused_sqrt_chain"),
        ):
            run_framework(session, "mindspore.json", f"mindspore-{mode[:5]}", *backend, "--op", ops, "--mode", mode)


@nox.session
def full(session: nox.Session) -> None:
    """Every cell of numpy, numba and cuda-host, then their tests. Arguments after -- go to `opconform run`."""
    install(session, "test", "cuda")
    run_gate(session, "full", "-b", "numpy", *COMPILERS, *session.posargs)
    run_tests(session, "-m", "not frameworks")


@nox.session(venv_backend="none")
def workflow(session: nox.Session) -> None:
    """Checks the example workflow. Needs actionlint on PATH."""
    session.run("actionlint", "examples/github-workflow.yml")


@nox.session
def schema(session: nox.Session) -> None:
    """Writes spec/op.schema.json from spec/schema.py."""
    install(session)
    session.run("python", "-m", "opconform.spec.schema")
