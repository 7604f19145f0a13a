"""The generated CUDA C, run on the host's fibers."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from opconform.backends.cuda import fibers
from opconform.backends.cuda.cache import HEADERS
from opconform.backends.cuda.executable import Executable
from opconform.backends.cuda.maps import astype
from opconform.backends.cuda.nvrtc import Nvrtc, flushing_instructions
from opconform.backends.cuda.reductions import scan_into
from opconform.backends.cuda.tensors import Tensor, walk
from opconform.backends.cuda.work import Work, job_source
from opconform.spec.dtypes import DTYPES, FLOAT32, INT64
from opconform.spec.literals import to_array
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.program import Input, Node, Program

pytestmark = pytest.mark.cuda


class Watched(fibers.Fibers):
    def __init__(self):
        self.launches, self.captures = [], 0
        super().__init__()

    def launch(self, launch):
        self.launches.append(launch)
        super().launch(launch)

    def capture(self, launches):
        self.captures += 1
        return super().capture(launches)


@pytest.fixture
def device():
    return Watched()


def single(device, op, *arrays, mode="eager", **attrs):
    spec = builtin_specs()[op]
    program = spec.program([x.dtype.name for x in arrays], spec.with_defaults(attrs))
    return Executable(device, program, mode)(*(x if isinstance(x, Tensor) else device.tensor(x) for x in arrays))[0]


def formula(device, code, mode, count=3, ids=(2, 0, 2)):
    """A function of no arguments, with x, y and v all ones of shape (3, 4); and v."""
    x, y, v = (device.tensor(np.ones((3, 4), np.float32)) for _ in range(3))
    count, ids = (device.tensor(np.array(each, np.int32)) for each in (count, ids))
    run = Executable(device, builtin_specs()["random_program"].formula.program(FLOAT32, {"variant": code}), mode)
    return lambda: [device.read(out) for out in run(x, y, v, 2.0, count, ids)], v


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "right", "wrong", "op"),
    [
        ("combine.cuh", "while (seen != expected)", "while (false)", "scatter_add"),
        ("combine.cuh", "__syncthreads();  // The chains are whole.", "", "scatter_add"),
        ("reduce.cuh", "__syncthreads();  // The states are written.", "", "sum"),
        ("reduce.cuh", "__syncthreads();  // The states are read.", "", "sum"),
        ("map.cuh", "at < walk.count", "at <= walk.count", "negative"),
    ],
)
def test_the_harness_fails_a_broken_kernel(project, header, right, wrong, op):
    source = shutil.copytree(HEADERS, project.folder / "source") / header
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    project.kernels(
        """
        from pathlib import Path
        from opconform.backends.cuda.backend import CudaHostBackend
        from opconform.backends.cuda.fibers import Fibers

        class BACKEND(CudaHostBackend):
            def device(self):
                return Fibers(headers=Path(__file__).with_name("source"))
        """
    )
    outcome = project.check("--op", op, "--mode", "eager", "-x", "--timeout", "2")
    assert outcome.status == 1 and "refused" not in outcome.text
    assert outcome.verdicts[op, "float32"] in ("fail", "crash")
    if op == "negative":
        assert project.python(outcome.out / outcome.failures[0]["reproducer"]).returncode == 1


def test_a_reproducer_keeps_a_conversions_dtypes(project):
    project.kernels(
        """
        from opconform.backends.cuda.backend import CudaHostBackend

        class BACKEND(CudaHostBackend):
            def compile(self, program, kernel):
                run = super().compile(program, kernel)
                if program.nodes[0].result_dtype != "float8_e5m2" or __import__("os").environ.get("MENDED"):
                    return run
                return lambda x: (self.library.tensor(np.negative(self.library.read(run(x)[0]))[...]),)
        """
    )
    outcome = project.check("--op", "astype", "--mode", "eager", "-x", "--in-process")
    script = outcome.out / outcome.failures[0]["reproducer"]
    assert project.python(script).stderr.startswith("FAILS: element")
    assert project.python(script, MENDED="1").returncode == 0


def test_the_unbroken_kernels_pass_and_compile_for_a_gpu(project):
    selection = "--op", "scatter_add", "--dtype", "float32", "--mode", "eager", "--profile", "quick"
    outcome = project("run", "-b", "cuda-host", *selection, "--invalid", "-j", "1", "--set", "nvrtc=sm_90")
    assert (outcome.status, set(outcome.verdicts.values())) == (0, {"pass"})
    assert "nvrtc" in outcome.results["runs"][0]["backends"][0]["versions"]
    assert "cupy" not in (outcome.out / "results.json").read_text()


def test_nvrtc_shows_a_kernel_that_would_flush_subnormals():
    compiler, kernel = Nvrtc(90), 'extern "C" __global__ void kernel(float* x) {{ {}; }}'.format
    assert not flushing_instructions(compiler.compile(kernel("x[0] = powf(x[1], x[2]) / x[3]"))[0])
    for statement in ("atomicAdd(x, x[1])", 'asm("add.ftz.f32 %0, %0, %0;" : "+f"(x[0]))'):
        with pytest.raises(RuntimeError, match="flushes subnormals"):
            compiler.image(kernel(statement))
    with pytest.raises(RuntimeError, match=r"(?s)NVRTC refused.*nonsense"):
        compiler.image(kernel("nonsense"))


def test_aligned_float32_moves_16_bytes_at_a_time(device):
    sources, load = [], device.load
    device.load = lambda source: sources.append(source) or load(source)
    x = np.ones(64, np.float32)
    single(device, "add", x, x), single(device, "sum", x)
    add, total = (Nvrtc(90).compile(source)[0] for source in sources)
    assert "ld.global.v4.f32" in add and "st.global.v4.f32" in add and "ld.global.v4.f32" in total
    assert ".local" not in add + total


@pytest.mark.parametrize(
    ("offset", "shape", "strides", "packs"),
    [
        (0, (10,), (4,), 2),
        (4, (10,), (4,), 0),
        (4, (10,), (0,), 2),
        (0, (10,), (8,), 0),
        (48, (10,), (-4,), 0),
        (0, (2, 8), (48, 4), 4),
        (0, (2, 8), (36, 4), 0),
        (0, (2, 6), (32, 4), 0),
    ],
)
def test_only_aligned_neighbours_are_packed(offset, shape, strides, packs):
    assert walk(shape, strides).packs([Tensor(None, 256 + offset, FLOAT32, shape, strides)], 4) == packs


def test_a_misaligned_load_is_a_fault_on_the_host_too(project):
    script = """
import numpy as np
from opconform.backends.cuda import fibers, maps, tensors, work
device = fibers.Fibers()
tensors.Walk.packs = lambda *_: 1
maps.copy(work.Work(device), device.tensor(np.ones(8, np.float32)).view((4,), (4,), int(__import__("sys").argv[1])))
"""
    assert (project.python("-c", script, 16).returncode, project.python("-c", script, 4).returncode < 0) == (0, True)


def test_a_barrier_that_some_threads_skip_is_a_fault(device):
    job = "struct Skip { int64 unused; void run() const { if (threadIdx.x) __syncthreads(); } };\n"
    Work(device).launch(job_source("platform", "Skip", job), 1, [0])
    with pytest.raises(RuntimeError, match="barrier"):
        device.synchronize()


@pytest.mark.parametrize("items", [1, 700, 20_000, 100_001])
def test_every_block_of_every_wave_runs_once_on_poisoned_shared_memory(device, items):
    job = """struct Visit {
        int64* out;
        int64 count;
        void run() const {
            SHARED(uint8, byte);
            int64 seen = byte;
            __syncthreads();
            byte = 0;
            for (int64 at = first_item(); at < count; at += grid_size()) out[at] += seen;
        }
    };
    """
    out = device.tensor(np.zeros(items, np.int64))
    for _ in range(4):
        Work(device).launch(job_source("platform", "Visit", job), items, [out, items])
    assert (device.read(out) == 4 * 0xA5).all()
    assert (device.launches[0].blocks > device.blocks) == (items >= 20_000)


def test_a_job_that_python_packs_wrongly_does_not_compile(device):
    with pytest.raises(RuntimeError, match="Python packs another job"):
        Work(device).launch(job_source("fill", "Fill"), 1, [0])


def test_the_portable_fibers_run_barriers_too(project):
    compiler = project.write("cxx", '#!/bin/sh\nexec g++ -DPORTABLE_FIBERS "$@"\n')
    compiler.chmod(0o755)
    script = """
import numpy as np
from opconform.backends.cuda import executable, fibers
from opconform.spec.loading.registry import builtin_specs
device = fibers.Fibers()
run = executable.Executable(device, builtin_specs()["sum"].program(["int64"], {}), "eager")
print(device.read(run(device.tensor(np.arange(20000)))[0]))
"""
    done = project.python("-c", script, CXX=str(compiler), OPCONFORM_CACHE=str(project.folder))
    assert done.stdout == f"{sum(range(20000))}\n"


def test_a_second_process_compiles_nothing(device, monkeypatch):
    x = np.ones(3, np.float32)
    single(device, "add", x, x)
    monkeypatch.setattr(subprocess, "run", pytest.fail)
    fresh = Watched()
    assert fresh.read(single(fresh, "add", x, x)).tolist() == [2, 2, 2]


def test_a_loop_replays_its_graphs_and_eager_captures_none(device):
    code = "while count > 0:\n    x = x + y\n    count = count - 1\nreturn x"
    assert (formula(device, code, "eager", count=100)[0]()[0] == 101).all() and not device.captures
    assert (formula(device, code, "graph", count=100)[0]()[0] == 101).all() and 0 < device.captures < 20


def test_a_graph_is_not_cut_by_checking_indices_and_does_not_overwrite_a_result(device):
    run, _ = formula(device, "scatter_add(v, ids, x); return take(v, ids) * 2", "graph")
    first = run()[0]
    assert device.captures == 1
    assert (first[:, 0].tolist(), run()[0][:, 0].tolist()) == ([6, 4, 6], [10, 6, 10])


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("code", ["scatter_add(v, ids, x)", "scatter_update(v, ids, x + y)", "take(x, ids)"])
def test_a_bad_index_raises_and_writes_nothing(device, mode, code):
    run, v = formula(device, code, mode, ids=(0, 1, 3))
    with pytest.raises(IndexError):
        run()
    assert (device.read(v) == 1).all()


def test_fused_sum_chain_is_one_reduction_and_one_map(device):
    x = device.tensor(np.ones(1000, np.float32))
    program = builtin_specs()["fused_sum_chain"].formula.program(FLOAT32, {})
    assert (device.read(Executable(device, program, "fused")(x, x, x)[0]) == 2002).all()
    assert len(device.launches) == 2


def test_a_long_fused_chain_is_split_to_fit_its_parameters(device):
    run, _ = formula(device, "x + " + " + ".join(map(str, range(1, 51))), "fused")
    assert (run()[0] == 1276).all()
    assert len(device.launches) == 4 and max(len(launch.job) for launch in device.launches) <= 4096


def test_low_precision_accumulates_in_float16(device):
    x = np.array([2048, 1, 1], np.float32)
    assert [device.read(single(device, "sum", x, mode=mode)) for mode in ("fused", "low_precision")] == [2050, 2048]


def test_more_than_eight_axes_that_do_not_merge(device):
    x = np.arange(2**11, dtype=np.float32).reshape([2] * 11)
    reversed_axes = device.tensor(x).view(x.shape, x.T.strides)
    np.testing.assert_array_equal(device.read(single(device, "add", reversed_axes, x)), x.T + x)


def test_offsets_past_32_bits(device):
    far = device.empty((2**32 + 16,), DTYPES["uint8"]).view((3,), (2**31,))
    single(device, "assign", far, np.array([1, 2, 3], np.uint8))
    single(device, "scatter_add", far, np.array([2, 2]), np.array([10, 20], np.uint8))
    assert device.read(single(device, "identity", far)).tolist() == [1, 2, 33]


def test_nothing_is_launched_for_empty_tensors(device):
    x = np.ones((0, 3), np.float32)
    assert single(device, "add", x, x).shape == (0, 3) and single(device, "sum", x, axis=1).shape == (0,)
    assert not device.launches


@pytest.mark.parametrize("length", [0, 1, 32, 33, 1025, 40000])
def test_running_totals(device, length):
    x = np.random.default_rng(0).integers(-9, 9, (2, length, 3))
    out = scan_into(Work(device), device.empty(x.shape, INT64), device.tensor(x), 1)
    np.testing.assert_array_equal(device.read(out), x.cumsum(1))


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("name", [name for name, dtype in DTYPES.items() if dtype.kind == "float" and dtype.bits < 32])
def test_every_small_float_and_every_tie_converts(device, name, wide):
    def cast(values, to):
        return device.read(astype(Work(device), device.tensor(values), DTYPES[to]))

    dtype = DTYPES[name].numpy
    every = np.arange(2 ** DTYPES[name].bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        widened = every.astype(wide)
    np.testing.assert_array_equal(cast(every, wide), widened)
    sizes = np.unique(np.abs(widened[np.isfinite(widened)]))
    ties = sizes + np.diff(sizes, append=sizes[-1:]) / 2
    codes = np.arange(len(sizes))
    for values, expected in [
        (ties[:-1], (codes + (codes % 2 if DTYPES[name].precision > 1 else 1))[:-1]),
        (np.nextafter(ties[:-1], np.inf), codes[1:]),
        (np.nextafter(ties, 0), codes),
    ]:
        np.testing.assert_array_equal(cast(values, name).view(f"u{dtype.itemsize}"), expected)
    if DTYPES[name].has_sign:
        assert cast(-sizes, name).tobytes() == (-sizes).astype(dtype).tobytes()
    beyond = np.array([np.inf, -np.inf if DTYPES[name].has_sign else np.inf, np.nan, np.finfo(wide).max], wide)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(cast(beyond, name).astype(wide), beyond.astype(dtype).astype(wide))


@pytest.mark.parametrize(("x", "y"), [((2, 1, 70, 33), (3, 33, 65)), ((20, 0), (0, 20)), ((9000,), (2, 9000, 3))])
def test_matrix_products_in_tiles_and_as_reductions(device, x, y):
    x, y = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in (x, y))
    np.testing.assert_array_equal(device.read(single(device, "matmul", x, y)), x @ y)


def test_a_long_integer_is_rounded_once(device):
    ties = [sign * ((257 << shift) + nudge) for sign in (1, -1) for shift in (20, 54) for nudge in (-1, 0, 1)]
    result = device.read(astype(Work(device), device.tensor(np.array(ties)), DTYPES["bfloat16"]))
    assert result.dtype == ml_dtypes.bfloat16 and result.tobytes() == to_array(ties, DTYPES["bfloat16"]).tobytes()


def test_a_ratio_is_pythons(device):
    x, y = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 300)) >> np.arange(300) % 50
    node = Node("ratio", ("x", "y"), "z", "int64", result_dtype="float64")
    run = Executable(device, Program((Input("x", "int64"), Input("y", "int64")), (node,), ("z",)), "eager")
    assert device.read(run(device.tensor(x), device.tensor(y))[0]).tolist() == [
        *map(int.__truediv__, x.tolist(), y.tolist())
    ]
