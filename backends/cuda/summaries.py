"""The nodes that make records. A record stays on the device until the program returns."""

from typing import Any, NamedTuple

from ...spec.dtypes import FLOAT32, FLOAT64, INT64
from .maps import astype, copy
from .reductions import REDUCERS, reduce
from .tensors import Tensor
from .terms import conversion
from .work import Work, job_source

_BUCKETS = 10
_HISTOGRAM = job_source("histogram", f"Histogram<{_BUCKETS}>")


class DeviceRecord(NamedTuple):
    tag: str
    step: Tensor
    value: Tensor | dict[str, Any]

    def read(self, work: Work) -> tuple[str, int, Any]:
        if isinstance(self.value, Tensor):
            return self.tag, work.number(self.step), work.read(self.value)
        fields = {name: work.read(x)[()] if isinstance(x, Tensor) else x for name, x in self.value.items()}
        return self.tag, work.number(self.step), fields


def recorded(work: Work, x: Tensor, step: Tensor, tag: str) -> DeviceRecord:
    return DeviceRecord(tag, copy(work, step), astype(work, x, FLOAT32))


def histogram(work: Work, x: Tensor, step: Tensor, tag: str) -> DeviceRecord:
    if not x.size:
        raise ValueError("a histogram needs at least one element")
    x = astype(work, x, FLOAT32)
    low, high = (reduce(work, conversion(FLOAT32, FLOAT32), REDUCERS[op], FLOAT32, x) for op in ("min", "max"))
    total = reduce(work, conversion(FLOAT32, FLOAT64), REDUCERS["sum"], FLOAT64, x)
    edges, buckets = work.device.empty((_BUCKETS + 1,), FLOAT64), work.filled((_BUCKETS,), INT64)
    work.launch(_HISTOGRAM, x.size, (x, low, high, x.size, edges, buckets))
    fields = {"count": x.size, "min": low, "max": high, "sum": total, "edges": edges, "buckets": buckets}
    return DeviceRecord(tag, copy(work, step), fields)
