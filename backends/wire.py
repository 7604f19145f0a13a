"""Messages between the harness and a worker: a JSON header on a pipe, and raw array bytes.

There is no pickle, because the worker may be another interpreter with another NumPy.
"""

import json
import mmap
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..spec.dtypes import DTYPES, Array, find_dtype
from ..spec.program import Program, frozen
from .calls import Call, Observation, Operand

SHARED_BYTES = 96 << 20
"""A file that both sides map, half for each direction. A pipe is twenty times slower, and takes only what is left."""

_HALF = SHARED_BYTES // 2
_LENGTH = struct.Struct("<Q")
_parse_program = lru_cache(maxsize=1024)(Program.parse)


class Channel:
    def __init__(self, incoming: Any, outgoing: Any, shared_file: str, is_worker: bool) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        with open(shared_file, "r+b") as file:
            self._shared = mmap.mmap(file.fileno(), SHARED_BYTES)
        self._start = self._cursor = _HALF * is_worker

    def rewind(self) -> None:
        """Reuses the shared memory, once the other side is done with everything sent so far."""
        self._cursor = self._start

    def send(self, header: Any, arrays: Sequence[Array] = ()) -> None:
        forms, piped = [], []
        for array in arrays:
            offset = self._cursor if self._cursor + array.nbytes <= self._start + _HALF else None
            forms.append((dtype.name if (dtype := find_dtype(array.dtype)) else array.dtype.str, array.shape, offset))
            if offset is None:
                piped.append(array.ravel().view(np.uint8).data)
            else:
                np.ndarray(array.shape, array.dtype, self._shared, offset)[...] = array
                self._cursor += -(-array.nbytes // 64) * 64
        text = json.dumps([header, forms]).encode()
        self._outgoing.writelines([_LENGTH.pack(len(text)), text, *piped])
        self._outgoing.flush()

    def receive(self) -> tuple[Any, list[Array]]:
        """The arrays last until the other side rewinds. Raises EOFError when it is gone."""
        header, forms = json.loads(self._read(_LENGTH.unpack(self._read(_LENGTH.size))[0]))
        arrays = []
        for name, shape, offset in forms:
            dtype = DTYPES[name].numpy if name in DTYPES else np.dtype(name)
            memory = self._read(prod(shape) * dtype.itemsize) if offset is None else self._shared
            arrays.append(np.ndarray(shape, dtype, memory, offset or 0))
        return header, arrays

    def _read(self, size: int) -> bytes:
        if len(content := self._incoming.read(size)) != size:
            raise EOFError
        return content

    def send_calls(self, kernel: int, calls: Sequence[Call], continues: bool) -> None:
        programs: dict[str, int] = {}
        headers = [
            (
                programs.setdefault(call.program.text, len(programs)),
                [(operand.strides, operand.offset, operand.same_as) for operand in call.operands],
                call.out_shape,
                call.out_dtype,
                (call.poison, call.outputs, call.repeats, call.invalid, call.must_raise),
            )
            for call in calls
        ]
        self.rewind()
        self.send((kernel, continues, list(programs), headers), [x.values for call in calls for x in call.operands])

    def receive_calls(self) -> tuple[int, Iterator[Call], bool]:
        (kernel, continues, programs, headers), arrays = self.receive()
        self.rewind()
        remaining = iter(arrays)
        calls = (
            Call(
                _parse_program(programs[program]),
                tuple(Operand(next(remaining), tuple(strides), *place) for strides, *place in placements),
                tuple(out_shape),
                out_dtype,
                *map(frozen, rest),
            )
            for program, placements, out_shape, out_dtype, rest in headers
        )
        return kernel, calls, continues

    def send_observation(self, seen: Observation) -> None:
        arrays = [*seen.results.values()] if seen.results is not None else [] if seen.result is None else [seen.result]
        self.send((seen.status, seen.detail, seen.faults, seen.results and [*seen.results]), arrays)

    def receive_observation(self) -> Observation:
        (status, detail, faults, slots), arrays = self.receive()
        seen = Observation(status, detail=detail, faults=[tuple(fault) for fault in faults])
        if slots is not None:
            seen.results = {tuple(slot): array.copy() for slot, array in zip(slots, arrays, strict=True)}
        elif arrays:
            seen.result = arrays[0].copy()
        return seen
