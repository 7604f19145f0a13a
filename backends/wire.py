"""Messages between the harness and a worker: a JSON header on a pipe, and raw array bytes.

There is no pickle, because the worker may be another interpreter with another NumPy.
"""

import json
import mmap
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from ..spec.dtypes import DTYPES, Array, find_dtype
from ..spec.program import Program, frozen
from .calls import Call, Observation, Operand

SHARED_BYTES = 96 << 20
"""A file that both sides map, half for each direction. A pipe is twenty times slower, and takes only what is left."""

_HALF = SHARED_BYTES // 2
_NUMBER = struct.Struct("<q")
_parse_program = lru_cache(maxsize=1024)(Program.parse)


@cache
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return known.name if (known := find_dtype(dtype)) else dtype.str


class Channel:
    def __init__(self, incoming: Any, outgoing: Any, shared_file: str, is_worker: bool) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        with open(shared_file, "r+b") as file:
            self._shared = mmap.mmap(file.fileno(), SHARED_BYTES)
        self._start = self._cursor = _HALF * is_worker

    def rewind(self) -> None:
        """Reuses the shared memory, once the other side is done with everything sent so far."""
        self._cursor = self._start

    def _share(self, array: Array) -> int | None:
        """Where the array is in the shared memory; None if there is no room for it."""
        offset, end = self._cursor, self._cursor + array.nbytes
        if end > self._start + _HALF:
            return None
        np.ndarray(array.shape, array.dtype, self._shared, offset)[...] = array
        self._cursor = end + -end % 64
        return offset

    def send(self, header: Any, arrays: Sequence[Array] = ()) -> None:
        forms = [(_dtype_name(array.dtype), array.shape, self._share(array)) for array in arrays]
        piped = [x.ravel().view(np.uint8).data for x, form in zip(arrays, forms, strict=True) if form[2] is None]
        text = json.dumps([header, forms], check_circular=False).encode()
        self._write(_NUMBER.pack(len(text)), text, *piped)

    def _write(self, *parts: Any) -> None:
        self._outgoing.writelines(parts)
        self._outgoing.flush()

    def receive(self) -> tuple[Any, list[Array]]:
        """The arrays last until the other side rewinds. Raises EOFError when it is gone."""
        return self._message(self._number())

    def _number(self) -> int:
        return _NUMBER.unpack(self._read(_NUMBER.size))[0]

    def _message(self, length: int) -> tuple[Any, list[Array]]:
        header, forms = json.loads(self._read(length))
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

    def receive_calls(self) -> tuple[int, list[Call], bool]:
        (kernel, continues, programs, headers), arrays = self.receive()
        self.rewind()
        remaining = iter(arrays)
        calls = [
            Call(
                _parse_program(programs[program]),
                tuple([Operand(next(remaining), tuple(strides), offset, same) for strides, offset, same in placements]),
                tuple(out_shape),
                out_dtype,
                poison,
                frozen(outputs) if outputs else (),
                *rest,
            )
            for program, placements, out_shape, out_dtype, (poison, outputs, *rest) in headers
        ]
        return kernel, calls, continues

    def send_observation(self, call: Call, seen: Observation) -> None:
        """The usual reply, a result in the expected form and nothing else, is one negative number: its place."""
        result = None if seen.faults else seen.result
        is_usual = result is not None and (result.shape, _dtype_name(result.dtype)) == (call.out_shape, call.out_dtype)
        if result is not None and is_usual and (offset := self._share(result)) is not None:
            return self._write(_NUMBER.pack(-offset))
        arrays = [*seen.results.values()] if seen.results is not None else [] if seen.result is None else [seen.result]
        self.send((seen.status, seen.detail, seen.faults, seen.results and [*seen.results]), arrays)

    def receive_observation(self, call: Call) -> Observation:
        if (number := self._number()) < 0:
            result = np.ndarray(call.out_shape, DTYPES[call.out_dtype].numpy, self._shared, -number)
            return Observation("ok", result.copy())
        (status, detail, faults, slots), arrays = self._message(number)
        seen = Observation(status, detail=detail, faults=[tuple(fault) for fault in faults])
        if slots is not None:
            seen.results = {tuple(slot): array.copy() for slot, array in zip(slots, arrays, strict=True)}
        elif arrays:
            seen.result = arrays[0].copy()
        return seen
