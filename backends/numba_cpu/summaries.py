"""The steps that make summary records, and the list in which they wait until the program returns."""

from ctypes import addressof, c_int64, memmove, sizeof
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, FLOAT64, Array
from ...spec.program import Node
from .descriptors import Descriptor, free
from .native import Words, address_of, pointer, words
from .values import DATA, DESCRIPTOR, OWNED, allocate_vector, memcpy, memset, new_memory, only_element, size_of

_BUCKETS = 10
_COUNT, _MIN, _MAX, _SUM, _EDGES = range(5)
_COUNTS = _EDGES + _BUCKETS + 1
_EARLIER, _NODE, _STEP, _VALUE = range(4)


def histogram(out: Words, x: Words) -> None:
    """From dense float32 to a float64 vector of the fields."""
    count, values = size_of(x), pointer(x[DATA], np.float32)
    if not count:
        raise ValueError("a histogram needs at least one element")
    fields = pointer(allocate_vector(out, _COUNTS + _BUCKETS, 8), np.float64)
    memset(out[DATA], 0, 8 * (_COUNTS + _BUCKETS))
    low = high = np.float64(values[0])
    for at in range(count):
        value = np.float64(values[at])
        low, high = value if value < low else low, value if value > high else high
        fields[_SUM] += value
    fields[_COUNT], fields[_MIN], fields[_MAX], fields[_EDGES], fields[_COUNTS - 1] = count, low, high, low, high
    for edge in range(1, _BUCKETS):
        fields[_EDGES + edge] = low + (high - low) * edge / _BUCKETS
    for at in range(count):
        bucket = 0
        while bucket < _BUCKETS - 1 and values[at] >= fields[_EDGES + bucket + 1]:
            bucket += 1
        fields[_COUNTS + bucket] += 1


def record(latest: Words, node: int, value: Words, step: Words) -> None:
    """The record takes over the value's memory."""
    number = words(only_element(step))[0]
    made = words(new_memory(8 * (_VALUE + DESCRIPTOR)))
    made[_EARLIER], made[_NODE], made[_STEP] = latest[0], node, number
    memcpy(address_of(made) + 8 * _VALUE, address_of(value), 8 * DESCRIPTOR)
    latest[0], value[OWNED] = address_of(made), 0


def _histogram_fields(fields: Array) -> dict[str, Any]:
    count, low, high, total = fields[:_EDGES].tolist()
    edges, buckets = fields[_EDGES:_COUNTS], fields[_COUNTS:].astype(np.int64)
    return {"count": int(count), "min": low, "max": high, "sum": total, "edges": edges, "buckets": buckets}


class Log:
    def __init__(self) -> None:
        self._latest = c_int64()
        self.address = addressof(self._latest)
        self.nodes: list[Node] = []
        """The summaries, which records name by position."""

    def drain(self) -> list[tuple[str, int, Any]]:
        records: list[tuple[str, int, Any]] = []
        while address := self._latest.value:
            self._latest.value, position, step = (c_int64 * _VALUE).from_address(address)
            node, value = self.nodes[position], Descriptor()
            memmove(value.address, address + 8 * _VALUE, sizeof(value.words))
            free(address)
            held = _histogram_fields(value.take(FLOAT64)) if node.op == "histogram_summary" else value.take(FLOAT32)
            records.append((dict(node.attrs)["tag"], step, held))
        return records[::-1]
