"""Messages between the harness and a worker: a JSON header, then raw array bytes.

There is no pickle, because the worker may be another interpreter with another NumPy.
"""

import json
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, Any

import numpy as np

from ..spec.dtypes import DTYPES, Array, find_dtype
from ..spec.program import Program
from .calls import Call, Observation, Operand

_LENGTH = struct.Struct("<Q")
_parse_program = lru_cache(maxsize=1024)(Program.parse)


def send(stream: IO[bytes], header: Any, arrays: Sequence[Array] = ()) -> None:
    forms = [(dtype.name if (dtype := find_dtype(a.dtype)) else a.dtype.str, a.shape) for a in arrays]
    text = json.dumps([header, forms]).encode()
    stream.write(_LENGTH.pack(len(text)) + text)
    for array in arrays:
        stream.write(array.ravel().view(np.uint8).data)
    stream.flush()


def receive(stream: Any) -> tuple[Any, list[Array]]:
    """Raises EOFError when the other side is gone."""
    header, forms = json.loads(_read(stream, _LENGTH.unpack(_read(stream, _LENGTH.size))[0]))
    arrays = []
    for name, shape in forms:
        array = np.empty(shape, DTYPES[name].numpy if name in DTYPES else name)
        if array.size and stream.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
            raise EOFError
        arrays.append(array)
    return header, arrays


def _read(stream: IO[bytes], size: int) -> bytes:
    if len(content := stream.read(size)) != size:
        raise EOFError
    return content


def send_calls(stream: IO[bytes], kernel: int, calls: Sequence[Call], continues: bool) -> None:
    headers = [
        (
            c.program.text,
            [(o.strides, o.offset, o.same_as) for o in c.operands],
            c.out_shape,
            c.out_dtype,
            c.poison,
        )
        for c in calls
    ]
    send(stream, (kernel, continues, headers), [operand.values for call in calls for operand in call.operands])


def read_calls(headers: Sequence[Any], arrays: Sequence[Array]) -> Iterator[Call]:
    remaining = iter(arrays)
    for text, placements, out_shape, out_dtype, poison in headers:
        operands = tuple(Operand(next(remaining), tuple(strides), *rest) for strides, *rest in placements)
        yield Call(_parse_program(text), operands, tuple(out_shape), out_dtype, poison)


def send_observation(stream: IO[bytes], seen: Observation) -> None:
    send(stream, (seen.status, seen.detail, seen.faults), [] if seen.result is None else [seen.result])


def receive_observation(stream: IO[bytes]) -> Observation:
    (status, detail, faults), arrays = receive(stream)
    return Observation(status, arrays[0] if arrays else None, detail, [tuple(fault) for fault in faults])
