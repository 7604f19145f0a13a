"""Messages between the harness and a worker: a header on a pipe, and raw array bytes in shared memory.

No array is pickled, because the worker may be another interpreter with another NumPy.
"""

import json
import mmap
import os
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import DTYPES, Array, find_dtype
from ...spec.program import Program, Slot
from ..calls import Call, Observation, Operand, Out, Output, Stretch, Stretched

SHARED_BYTES = 96 << 20
"""A file that both sides map, half for each direction. A pipe is twenty times slower, and takes only what is left."""
RELOAD = -1
"""In place of a kernel's number: the next message names another backend."""

_HALF = SHARED_BYTES // 2
_LENGTH = struct.Struct("<q")
_ON_PIPE = -1
_parse_program = lru_cache(maxsize=1024)(Program.parse)
# For the headers of calls, which hold only built-in types and are most of the traffic. JSON would lose their tuples.
_pickled = partial(pickle.dumps, protocol=4)


def _as_json(value: Any) -> bytes:
    return json.dumps(value, check_circular=False).encode()


@cache
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return known.name if (known := find_dtype(dtype)) else dtype.str


@cache
def _dtype_named(name: str) -> np.dtype[Any]:
    return DTYPES[name].numpy if name in DTYPES else np.dtype(name)


class Channel:
    def __init__(self, incoming: Any, outgoing: Any, shared_file: str, is_worker: bool) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        with open(shared_file, "r+b") as file:
            self._shared = mmap.mmap(file.fileno(), SHARED_BYTES)
        self._read_only = memoryview(self._shared).toreadonly()
        self._start = self._cursor = _HALF if is_worker else 0
        self._board = np.zeros(0, np.int64)
        """For each call of a batch: 0 until it returns, then where its reply is. It outlives a worker that dies."""
        self._kept: tuple[Array | None, int] = None, 0

    def _begin_batch(self, calls: int) -> None:
        """Reuses the shared memory, since the other side is done with everything sent so far."""
        self._board = np.ndarray(calls, np.int64, self._shared)
        self._cursor = max(self._start, self._board.nbytes + -self._board.nbytes % 64)

    def _share(self, array: Array) -> int | None:
        """Where the array is in the shared memory; None if there is no room for it."""
        offset, end = self._cursor, self._cursor + array.nbytes
        if end > self._start + _HALF:
            return None
        np.ndarray(array.shape, array.dtype, self._shared, offset)[...] = array
        self._cursor = end + -end % 64
        return offset

    def keep(self, result: Array) -> Array:
        """A copy that lasts into the next call, made where the harness can read it."""
        if (offset := self._share(result)) is None:
            return result.copy()
        self._kept = np.ndarray(result.shape, result.dtype, self._shared, offset), offset
        return self._kept[0]

    def send(self, header: Any, arrays: Sequence[Array] = (), encode: Callable[[Any], bytes] = _as_json) -> None:
        distinct = {id(array): array for array in arrays}  # Calls that differ only in layout have the same ones.
        offsets = {key: self._share(array) for key, array in distinct.items()}
        forms = [(_dtype_name(array.dtype), array.shape, offsets[id(array)]) for array in arrays]
        piped = [x.ravel().view(np.uint8).data for x, form in zip(arrays, forms, strict=True) if form[2] is None]
        text = encode([header, forms])
        self._outgoing.writelines([_LENGTH.pack(len(text)) + text, *piped])  # Each write may wake the reader.
        self._outgoing.flush()

    def receive(self, decode: Callable[[bytes], Any] = json.loads) -> tuple[Any, list[Array]]:
        """The arrays last until the next batch. Raises EOFError when the other side is gone."""
        header, forms = decode(self._read(*_LENGTH.unpack(self._read(_LENGTH.size))))
        arrays = []
        for name, shape, offset in forms:
            dtype = _dtype_named(name)
            memory = self._read(prod(shape) * dtype.itemsize) if offset is None else self._shared
            arrays.append(np.ndarray(shape, dtype, memory, offset or 0))
        return header, arrays

    def _read(self, size: int) -> bytes:
        if len(content := self._incoming.read(size)) != size:
            raise EOFError
        return content

    def send_calls(self, kernel: int, calls: Sequence[Call], continues: bool) -> None:
        headers = [
            (
                call.program.text,
                [operand[1:] for operand in call.operands],
                [*map(tuple, call.outputs)],
                call.outs and [*map(tuple, call.outs)],
                call.poison,
                call.variables,
                call.repeats,
                call.invalid,
                call.must_raise,
                call.wraps,
                call.stretch and _as_tuples(call.stretch),
            )
            for call in calls
        ]
        self._begin_batch(len(calls))
        self._board.fill(0)
        self.send((kernel, continues, headers), [x.values for call in calls for x in call.operands], _pickled)

    def receive_calls(self) -> tuple[int, list[Call], bool]:
        (kernel, continues, headers), arrays = self.receive(pickle.loads)
        self._begin_batch(len(headers))
        remaining = iter(arrays)
        calls = [
            Call(
                _parse_program(text),
                tuple([Operand(next(remaining), *place) for place in places]),
                tuple(map(Output._make, outputs)),
                outs and tuple(map(Out._make, outs)),
                *rest,
                stretch=stretch and _stretch(*stretch),
            )
            for text, places, outputs, outs, *rest, stretch in headers
        ]
        return kernel, calls, continues

    def send_observations(self, calls: Sequence[Call], observations: Iterable[Observation]) -> None:
        """The usual reply, a result in the expected form and nothing else, is only its place on the board."""
        for at, (call, seen) in enumerate(zip(calls, observations, strict=True)):
            kept, offset = self._kept
            if kept is not None and _is_usual(call, seen, kept):
                os.get_inheritable(self._outgoing.fileno())  # Raises if this call closed it, so that it gets the blame.
                self._board[at] = offset
                continue
            self.send((at, seen.status, seen.detail, seen.faults, [*seen.results]), [*seen.results.values()])
            self._board[at] = _ON_PIPE
        self.send((len(calls),))

    def returned(self) -> int:
        """How many of the batch's calls have returned so far."""
        return int(np.count_nonzero(self._board))

    def receive_observations(self, calls: Sequence[Call]) -> Iterator[Observation]:
        """Results last until the next batch. If the worker dies, the calls before the fatal one still come."""
        start = 0
        while True:
            try:
                (at, *fields), arrays = self.receive()
            except (EOFError, OSError):
                yield from self._from_board(calls, start, min(self.returned(), len(calls) - 1))
                raise
            yield from self._from_board(calls, start, at)
            if not fields:
                return
            yield _observation(arrays, *fields)
            start = at + 1

    def _from_board(self, calls: Sequence[Call], start: int, end: int) -> Iterator[Observation]:
        for call, offset in zip(calls[start:end], self._board[start:end].tolist(), strict=True):
            if results := self._usual_results(call, offset):
                yield Observation("ok", results)
            else:
                yield Observation("crash", detail="a wild write reached the memory that carries the replies")

    def _usual_results(self, call: Call, offset: int) -> dict[Slot, Array]:
        """Empty if the board makes no sense."""
        for label, _, name, shape, _, _ in call.outputs[:1]:
            dtype = _dtype_named(name)
            if _HALF <= offset <= SHARED_BYTES - prod(shape) * dtype.itemsize:
                return {(0, label, ""): np.ndarray(shape, dtype, self._read_only, offset)}
        return {}


def _as_tuples(stretch: Stretch) -> Any:
    return [*map(tuple, stretch.operands)], [*map(tuple, stretch.outputs)], stretch.work


def _stretch(operands: Any, outputs: Any, work: int) -> Stretch:
    return Stretch(tuple(map(Stretched._make, operands)), tuple(map(Stretched._make, outputs)), work)


def _is_usual(call: Call, seen: Observation, kept: Array) -> bool:
    if seen.faults or len(seen.results) != 1 or not call.outputs:
        return False
    label, _, dtype, shape, _, _ = call.outputs[0]
    return seen.results.get((0, label, "")) is kept and (kept.shape, _dtype_name(kept.dtype)) == (shape, dtype)


def _observation(arrays: Sequence[Array], status: Any, detail: str, faults: Any, slots: Any) -> Observation:
    results = {tuple(slot): array.copy() for slot, array in zip(slots, arrays, strict=True)}
    return Observation(status, results, detail, [tuple(fault) for fault in faults])
