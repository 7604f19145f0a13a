"""Source text for the kernels. Each takes addresses, tables of offsets and the range of work that is its thread's."""

from ...spec.dtypes import DTYPES, DType
from .formulas import Storage, formula, result_dtype


def elementwise(name: str, dtype: DType, arity: int) -> str:
    """Row r of operand k starts at rows[k, r] and advances by steps[k]; the output comes last."""
    source, target = Storage(dtype), Storage(result_dtype(name, dtype))
    kinds = [source.kind] * arity + [target.kind]
    pointers = "\n".join(
        f"        p{k}, s{k} = pointer(addresses[{k}] + rows[{k}, row], {kind}), steps[{k}]"
        for k, kind in enumerate(kinds)
    )
    loads = "\n".join(f"            x{k} = {source.load(f'p{k}[i * s{k}]')}" for k in range(arity))
    value = formula(name, dtype, *(f"x{k}" for k in range(arity)))
    return f"""
def kernel(start, stop, addresses, rows, steps, length):
    for row in range(start // length, (stop + length - 1) // length):
{pointers}
        for i in range(max(start - row * length, 0), min(stop - row * length, length)):
{loads}
            p{arity}[i * s{arity}] = {target.store(value)}
"""


def accumulator(dtype: DType) -> DType:
    return DTYPES[{"signed": "int64", "unsigned": "uint64", "float": "float64", "complex": "complex128"}[dtype.kind]]


def total(dtype: DType, result: DType) -> str:
    """Output k adds the terms first..last of the rows that start at groups[k] + rows[r]."""
    source, target, wide = Storage(dtype), Storage(result), Storage(accumulator(dtype)).kind
    return f"""
def kernel(start, stop, first, last, address, out_address, groups, rows, step, length):
    out = pointer(out_address, {target.kind})
    for group in range(start, stop):
        total = {wide}(0)
        for row in range(first // length, (last + length - 1) // length):
            p = pointer(address + groups[group] + rows[row], {source.kind})
            for i in range(max(first - row * length, 0), min(last - row * length, length)):
                total += {wide}({source.load("p[i * step]")})
        out[group] = {target.store("total")}
"""


def scatter(name: str, dtype: DType) -> str:
    """A thread owns the rows start..stop and applies their updates in order, so it needs no atomics."""
    storage = Storage(dtype)
    return f"""
def kernel(start, stop, addresses, owners, targets, sources, rows, steps, length):
    for update in range(owners.size):
        if start <= owners[update] < stop:
            for row in range(rows.shape[1]):
                p0, s0 = pointer(addresses[0] + targets[update] + rows[0, row], {storage.kind}), steps[0]
                p1, s1 = pointer(addresses[1] + sources[update] + rows[1, row], {storage.kind}), steps[1]
                for i in range(length):
                    x0, x1 = {storage.load("p0[i * s0]")}, {storage.load("p1[i * s1]")}
                    p0[i * s0] = {storage.store(formula(name, dtype, "x0", "x1"))}
"""


def locate(index_dtype: DType) -> str:
    """Finds each update's row number and byte offset in the target; False if an index is out of range."""
    return f"""
def kernel(address, batch, step, lengths, strides, owners, targets):
    for update in range(batch.size):
        p = pointer(address + batch[update], np.{index_dtype})
        owner = target = 0
        for axis in range(lengths.size):
            index = p[axis * step]
            if not 0 <= index < lengths[axis]:
                return False
            owner = owner * lengths[axis] + index
            target += index * strides[axis]
        owners[update], targets[update] = owner, target
    return True
"""


OFFSETS = """
def kernel(lengths, strides, offsets):
    for operand in range(offsets.shape[0]):
        offsets[operand, 0] = 0
        filled = 1
        for axis in range(lengths.size - 1, -1, -1):
            for i in range(filled, filled * lengths[axis]):
                offsets[operand, i] = offsets[operand, i - filled] + strides[operand, axis]
            filled *= lengths[axis]
"""
