"""The launches of one call: packed, then sent at once or gathered into CUDA graphs."""

import struct
from collections.abc import Sequence
from functools import cache, lru_cache

from ...spec.dtypes import INT64, Array, DType, Shape
from .device import BLOCK, Device, Launch
from .tensors import Tensor, Walk

_USUAL_RANK = 8
"""Every walk of up to this many axes is served by one kernel."""
_MOST_JOB_BYTES = 4096

FAULTS = (
    (IndexError, "an index is negative or out of range"),
    (ValueError, "indptr must ascend from 0 to the number of entries"),
    (ValueError, "the columns within a row must ascend"),
)
OUT_OF_RANGE, BAD_INDPTR, UNSORTED = range(1, 1 + len(FAULTS))
"""What a kernel stores in the fault word."""


def job_source(header: str, job: str, definitions: str = "") -> str:
    """`job` is a C++ type whose fields are the launch's parameters, and whose `run` is the kernel."""
    return f'#include "{header}.cuh"\n{definitions}typedef {job} Job;\n'


def float_word(value: float) -> int:
    """For a field that is a float64."""
    return struct.unpack("q", struct.pack("d", value))[0]


_FILL = job_source("fill", "Fill")


@cache
def _function(device: Device, source: str, rank: int, size: int) -> int:
    if size > _MOST_JOB_BYTES:
        raise ValueError(f"{rank} axes that do not merge are too many for one kernel's parameters")
    check = f'static_assert(sizeof(Job) == {size}, "Python packs another job");\n'
    return device.load(f"constexpr int BLOCK = {BLOCK}, RANK = {rank};\n{source}{check}KERNEL(Job) {{ job.run(); }}\n")


@lru_cache(maxsize=1024)
def _packed(walks: tuple[Walk, ...]) -> tuple[int, bytes]:
    """The number of axes that each walk has room for, and the walks as the end of a job."""
    rank, words = max([_USUAL_RANK, *(len(each.axes) for each in walks)]), []
    for size, axes in walks:
        words += size, len(axes)
        for axis in axes:
            words += axis
        words += [0] * (len(axes[0]) * (rank - len(axes)))
    return rank, struct.pack(f"{len(words)}q", *words)


class Work:
    def __init__(self, device: Device, as_graphs: bool = False) -> None:
        self.device, self._as_graphs = device, as_graphs
        self._waiting: list[Launch] = []
        self._in_use: list[object] = []
        """A graph holds no reference to memory, and a pool that runs short frees whatever nothing holds."""
        self._fault: Tensor | None = None
        self._may_have_faulted = False

    def launch(self, source: str, threads: int, fields: Sequence[Tensor | int | None], *walks: Walk) -> None:
        """Kernels loop over their items, so `threads` is only how many could be kept busy."""
        if not threads:
            return
        words = [field.address if isinstance(field, Tensor) else field or 0 for field in fields]
        rank, packed_walks = _packed(walks)
        job = struct.pack(f"{len(words)}q", *words) + packed_walks
        blocks = self.device.grid(-(-threads // BLOCK))
        launch = Launch(_function(self.device, source, rank, len(job)), blocks, job)
        if self._as_graphs:
            self._waiting.append(launch)
            self._in_use.append(fields)
        else:
            self.device.launch(launch)

    def filled(self, shape: Shape, dtype: DType, word: int = 0) -> Tensor:
        out = self.device.empty(shape, dtype)
        self.fill(out, word)
        return out

    def fill(self, out: Tensor, word: int, step: int = 0) -> None:
        count = -(-out.size * out.dtype.numpy.itemsize // 8)
        self.launch(_FILL, count, (out, count, word, step))

    def fault_word(self) -> Tensor:
        """Where kernels report invalid input. Waiting for each one's verdict would cut a graph into pieces."""
        self._fault, self._may_have_faulted = self._fault or self.filled((), INT64), True
        return self._fault

    def finish(self) -> None:
        """Sends what is waiting, and raises if a kernel has met invalid input.

        A graph is found by its launches, addresses included, so it replays only on memory that is this call's.
        """
        if self._waiting:
            self.device.graph(tuple(self._waiting))()
            self._waiting, self._in_use = [], []
        if self._fault and self._may_have_faulted:
            self._may_have_faulted = False
            if code := int(self.device.read(self._fault)):
                kind, message = FAULTS[code - 1]
                raise kind(message)

    def read(self, tensor: Tensor) -> Array:
        """Of a tensor in C order."""
        if tensor.known is not None:
            return tensor.known
        self.finish()
        return self.device.read(tensor)

    def number(self, tensor: Tensor) -> int:
        if tensor.size != 1:
            raise ValueError("a condition, bound, length or step must have one element")
        return int(self.read(tensor).item())
