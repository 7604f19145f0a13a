"""Replaces the parts of the real CuPy that need a driver with strict ones on the CPU. The rest of CuPy stays real.

Each replacement takes only what the signature in CuPy's own build takes. Work is queued until something waits for it,
a capture refuses what CUDA's does, and a fault is reported late and never clears.
"""

import ctypes
import inspect
import os
import re
import subprocess
import tempfile
from functools import partial, wraps
from types import SimpleNamespace

import cupy
from opconform.backends.cuda.backend import CupyBackend
from opconform.backends.cuda.device import BLOCK, Launch
from opconform.backends.cuda.fibers import Fibers
from opconform.backends.cuda.nvrtc import Nvrtc

BACKEND = CupyBackend
cuda, runtime, fibers = cupy.cuda, cupy.cuda.runtime, Fibers()
state = SimpleNamespace(queue=[], capture=None, live={}, sources={}, jobs={}, replays=0, captures=0, moved=0)
ILLEGAL_ADDRESS, NO_DEVICE = 700, 100
_C_TYPES = {"bytes": bytes, "str": str, "int": int, "intptr_t": int, "size_t": int, "unsigned int": int}


def like(real):
    """Checks calls against the real function's signature, which Cython leaves on the first line of its docstring."""
    listed = re.match(r"[\w.]+\((.*?)\)( ->.*)?$", real.__doc__.partition("\n")[0])[1]
    declared = [re.fullmatch(r"(?:(.*) )?(\w+)(=.*)?", item).groups() for item in listed.split(", ") if item]
    signature = inspect.signature(eval(f"lambda {', '.join(name + (rest or '') for _, name, rest in declared)}: 0"))

    def decorate(function):
        @wraps(function)
        def checked(*arguments, **keywords):
            given = signature.bind(*arguments, **keywords).arguments
            for kind, name, _ in declared:
                assert not kind or type(given[name]) is _C_TYPES[kind], f"{real.__name__}: {name} is no {kind}"
            return function(*arguments, **keywords)

        return checked

    return decorate


def replaces(module):
    def decorate(function):
        setattr(module, function.__name__, like(getattr(module, function.__name__))(function))

    return decorate


def outside_capture():
    assert state.capture is None, "this is not allowed during a capture"
    if fibers.fault:
        raise runtime.CUDARuntimeError(ILLEGAL_ADDRESS)


def drain():
    outside_capture()
    while state.queue and not fibers.fault:
        state.queue.pop(0)()
    outside_capture()


def require_allocated(address, size):
    assert any(start <= address and address + size <= start + room for start, room in state.live.items())


class Allocation:
    def __init__(self, size):
        self.block = fibers.allocate(size)
        state.live[self.block.address] = size

    def __del__(self, state=state):
        del state.live[self.block.address]
        state.queue.append(lambda block=self.block: None)  # Work that is queued may still use it.


@replaces(cuda)
def alloc(size):
    outside_capture()
    owner = Allocation(size)
    return cuda.MemoryPointer(cuda.UnownedMemory(owner.block.address, size, owner, 0), 0)


@replaces(runtime)
def driverGetVersion():
    return int(os.environ.get("STAND_IN_DRIVER", 13000))


@replaces(runtime)
def runtimeGetVersion():
    return 13000


@replaces(runtime)
def getDevice():
    if status := os.environ.get("STAND_IN_STATUS"):
        raise runtime.CUDARuntimeError(int(status))
    return 0


@replaces(runtime)
def getDeviceProperties(device):
    major, minor = divmod(int(os.environ.get("STAND_IN_ARCHITECTURE", 90)), 10)
    return {"name": b"a stand-in on the CPU", "major": major, "minor": minor, "multiProcessorCount": 2}


@replaces(runtime)
def deviceSynchronize():
    drain()


@replaces(runtime)
def memset(ptr, value, size):
    outside_capture()
    require_allocated(ptr, size)
    state.queue.append(partial(ctypes.memset, ptr, value, size))


@replaces(runtime)
def memcpy(dst, src, size, kind):
    on_device = {runtime.memcpyHostToDevice: [dst], runtime.memcpyDeviceToHost: [src]}
    for address in [dst, src] if kind == runtime.memcpyDeviceToDevice else on_device[kind]:
        require_allocated(address, size)
    state.moved += size * (kind in on_device)
    drain()
    ctypes.memmove(dst, src, size)


def array_equal(x, y):
    """Of vectors of bytes."""
    assert (type(x), x.shape, x.strides, x.dtype.name) == (type(y), y.shape, (1,), "uint8")
    drain()
    for each in (x, y):
        require_allocated(each.data.ptr, each.size)
    return ctypes.string_at(x.data.ptr, x.size) == ctypes.string_at(y.data.ptr, y.size)


@replaces(cuda.driver)
def launchKernel(f, blocks, grid_y, grid_z, threads, block_y, block_z, shared, stream, parameters, extra):
    assert (grid_y, grid_z, threads, block_y, block_z, shared, extra) == (1, 1, BLOCK, 1, 1, 0, 0)
    assert 0 < blocks < 2**31 and state.jobs[f] <= 4096
    job = ctypes.string_at(ctypes.c_void_p.from_address(parameters).value, state.jobs[f])
    work = partial(fibers.launch, Launch(f, blocks, job))
    if state.capture is None:
        outside_capture()
        assert stream == 0, "nothing orders this stream with the copies"
        state.queue.append(work)
    else:
        assert stream == Stream.ptr, "only the captured stream may be used"
        state.capture.append(work)


class Module:
    @like(cuda.Module.load)
    def load(self, cubin):
        outside_capture()
        assert cubin.startswith(b"\x7fELF")
        self.cubin = cubin

    @like(cuda.Module.get_function)
    def get_function(self, name):
        assert f".text.{name}\0".encode() in self.cubin and hasattr(cuda.Function, "ptr")
        source = state.sources[self.cubin]
        handle = fibers.load(source)
        state.jobs[handle] = int(re.search(r"sizeof\(Job\) == (\d+)", source)[1])
        return Function(handle)


class Function:
    def __init__(self, ptr):
        self.ptr = ptr

    def __del__(self, jobs=state.jobs):
        jobs.pop(self.ptr, None)  # Its module is unloaded.


class Graph:
    def __init__(self, work):
        self.work = work

    @like(cuda.Graph.launch)
    def launch(self, stream=None):
        outside_capture()
        assert stream is Stream.null
        state.queue += self.work
        state.replays += 1


class Stream:
    null, ptr = cuda.Stream.null, 77
    _signature = inspect.signature(cuda.Stream)

    def __init__(self, **keywords):
        assert self._signature.bind(**keywords).arguments == {"non_blocking": True}

    @like(cuda.Stream.begin_capture)
    def begin_capture(self):
        outside_capture()
        state.capture = []
        state.captures += 1

    @like(cuda.Stream.end_capture)
    def end_capture(self):
        work, state.capture = state.capture, None
        assert work, "there was no capture, or an empty one"
        return Graph(work)


class RawKernel:
    """For kernels with no barrier, whose parameters are all 64 bits wide. NVRTC must accept the source too."""

    def __init__(self, code, name):
        Nvrtc(90).compile(code)
        source = f"""struct {{ unsigned x; }} threadIdx, blockIdx, blockDim;
            #define __global__
            {code}
            extern "C" void grid(int blocks, int threads, long a, long b, long c) {{
                for (blockDim.x = threads, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
                    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
                        ((void (*)(long, long, long)){name})(a, b, c);
            }}"""
        with tempfile.TemporaryDirectory() as folder:
            command = ["g++", "-xc++", "-", "-shared", "-fPIC", "-o", f"{folder}/kernel.so"]
            subprocess.run(command, input=source, text=True, check=True)
            self.grid = ctypes.CDLL(f"{folder}/kernel.so").grid

    def __call__(self, grid, block, args):
        outside_capture()
        words = [x.data.ptr if isinstance(x, cupy.ndarray) else int(x) for x in args]
        if words[1] < 4096:
            state.queue.append(partial(setattr, fibers, "fault", "an illegal address"))
        state.queue.append(partial(self.grid, *grid, *block, *map(ctypes.c_long, words)))


def _image(self, source, real=Nvrtc.image):
    state.sources[image := real(self, source)] = source
    return image


cuda.Module, cuda.Stream, cupy.RawKernel, Nvrtc.image = Module, Stream, RawKernel, _image
cupy.array_equal = array_equal
