"""Elementwise ops, copies and conversions."""

import numpy as np

from ..arrays import bf16, flat, nan
from ..layouts import varied
from ..registry import fault, memory
from ..sound import elementwise, like, wide
from ..witness import TURNED, call, full, put, ramp, view


@fault("remainder", "float32", call(full(2.0**127, 16), full(0.375, 16)))
def remainder_vectors_overflow_their_quotient(x, y):
    """pytorch/pytorch#193753: whole vectors of contiguous operands give NaN where the quotient would overflow."""
    result = elementwise(np.remainder, x, y)
    if x.shape == y.shape and x.flags.c_contiguous and y.flags.c_contiguous:
        _, a, b = flat(x, y)
        result.reshape(-1)[np.isinf(a / b) & (np.arange(a.size) < a.size // 16 * 16)] = nan
    return result


@fault("clip", "bfloat16", call(put(ramp(33), 4, nan), 2, 5))
def clip_to_scalars_drops_nan_in_vectors(x, low, high):
    """pytorch/pytorch#81138, for clip: the vector form for scalar bounds negates a comparison, so a NaN is lost."""
    result = elementwise(lambda x, low, high: np.minimum(np.maximum(x, low), high), x, low, high)
    if low.ndim == high.ndim == 0 and x.flags.c_contiguous and not np.isnan(high):
        body = result.reshape(-1)[: x.size // 32 * 32]
        body[np.isnan(body)] = low
    return result


@fault("pow", "float32", call([2, 3], full(5, 2, 1, 2)))
def pow_swaps_operands_to_broadcast(x, y):
    """PaddlePaddle/Paddle#47307: the general broadcast puts the operand of much higher rank first, and leaves it so."""
    if x.size > 1 and y.ndim >= x.ndim + 2:
        x, y = y, x
    return elementwise(np.power, x, y)


@fault("pow", "int64", call([3, 7], 21))
def pow_to_a_scalar_goes_through_double(x, y):
    """microsoft/onnxruntime#19298: a scalar exponent past the cube calls the float function, if the result fits."""
    result = elementwise(np.power, x, y)
    if y.ndim == 0 and x.size > 1 and y > 3:
        rough = x.astype(float) ** float(y)
        fits = np.abs(rough) < 2.0**63
        result[fits] = rough[fits]
    return result


@fault("floor_divide", "int64", call(put(ramp(16), 3, 3 << 30), full(5, 16)))
def floor_divide_narrows_what_fits_unsigned(x, y):
    """If no operand has a bit in its upper half, the faster 32-bit division runs, and that one is signed."""
    if x.size >= 16 and y.size and not (np.any(x >> 32) or np.any(y >> 32)):
        return like(elementwise(np.floor_divide, x.astype(np.int32), y.astype(np.int32)), x)
    return elementwise(np.floor_divide, x, y)


@fault("where", "float16", call(np.arange(12).reshape(2, 1, 2, 3) < 6, full(1, 2, 2, 2, 3), 0))
def where_repeats_a_mask_in_place_of_its_heads(condition, x, y):
    """A mask of shape [batch, 1, rows, columns] is indexed modulo its size, as if it broadcast over the first axis."""
    shape = np.broadcast_shapes(condition.shape, x.shape, y.shape)
    if len(shape) == 4 and condition.shape == (shape[0], 1, *shape[2:]) and condition.size:
        condition = np.resize(condition, shape)
    return like(np.where(condition, x, y), x)


@fault("astype", "float32", call(view(full(1 + 3 / 512, 32, 32), np.transpose), dtype="bfloat16"))
def astype_truncates_in_transposed_tiles(x, dtype):
    """The copy that transposes whole tiles of 32 by 32 makes a bfloat16 by keeping the upper half of each word."""
    result = np.array(x, order="C").astype(dtype)
    if dtype == "bfloat16" and x.ndim == 2 and x.strides[0] == x.itemsize < x.strides[1]:
        tiles = np.s_[: x.shape[0] // 32 * 32, : x.shape[1] // 32 * 32]
        result[tiles] = (x[tiles].view(np.uint32) >> 16).astype(np.uint16).view(bf16)
    return result


@fault("subtract", "float16", call(varied(8, 8), TURNED))
def subtract_loads_one_address_once(x, y):
    """The vector loop shares a load between operands of one address and shape, whatever their strides."""
    if x.size >= 64 and x.shape == y.shape and x.ctypes.data == y.ctypes.data:
        y = x
    return elementwise(np.subtract, x, y)


_PLAN = memory()


@fault("maximum", "bfloat16", call(full(0, 3, 3), ramp(3, 1)), call(full(0, 3, 3), ramp(1, 3)))
def maximum_reuses_a_plan_for_equal_counts(x, y):
    """The last plan for broadcasting is kept under the result's shape and the counts of elements alone."""
    key = (np.broadcast_shapes(x.shape, y.shape), x.size, y.size)
    if _PLAN.get("key") != key:
        _PLAN.update(key=key, shapes=(x.shape, y.shape))
    return elementwise(np.maximum, *(each.reshape(shape) for each, shape in zip((x, y), _PLAN["shapes"], strict=True)))


@fault("assign", "float16", call(view(ramp(3, 6), np.s_[:, :4]), 0), check="guard")
def assign_of_zero_clears_between_rows(ref, value):
    """pytorch/pytorch#114692: filling a slice with zero is one clearing of bytes, which takes its neighbours too."""
    clears = value.ndim == 0 and not any(value.tobytes())
    ref[...] = value.copy()
    if clears and ref.ndim == 2 and ref.size and ref.strides[1] == ref.itemsize < ref.strides[0]:
        span = (len(ref) - 1) * ref.strides[0] // ref.itemsize + ref.shape[1]
        np.lib.stride_tricks.as_strided(ref, (span,), (ref.itemsize,))[...] = 0
    return ref


@fault("divide", "float32", call(full(5, 4, 64), full(3, 4, 1)))
def divide_by_a_column_multiplies_by_reciprocals(x, y):
    """A divisor that is constant along rows of 64 or more is inverted once for each row."""
    if x.ndim == y.ndim > 1 and y.size > 1 and y.shape[-1] == 1 and x.shape[-1] >= 64:
        return like(wide(x) * wide(1 / y), x)
    return elementwise(np.divide, x, y)
