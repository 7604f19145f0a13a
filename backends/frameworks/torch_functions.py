"""PyTorch's own function for each formula that it has one for.

Where a function cannot take an argument as the op has it, a helper here does what PyTorch's users do, or declines.
"""

import importlib
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from ...spec.program import REQUIRES_GRAD
from .spelling import same_names

torch: Any = importlib.import_module("torch")
F: Any = torch.nn.functional

Function = Callable[..., Any]
Padding = Sequence[tuple[int, int]]
Axes = int | tuple[int, ...] | None

TEMPLATES = {
    **same_names("F", "relu relu6 selu silu mish hardsigmoid hardswish glu", "prelu"),
    "hardtanh": "F.hardtanh({0}, {min_val}, {max_val})",
    "leaky_relu": "F.leaky_relu({0}, {negative_slope})",
    "elu": "F.elu({0}, {alpha})",
    "softplus": "F.softplus({0}, {beta}, {threshold})",
    "log_sigmoid": "F.logsigmoid({0})",
    "gelu": "F.gelu({0}, approximate={approximate})",
    "swiglu": "F.silu({0}) * {1}",
    "geglu": "F.gelu({0}, approximate={approximate}) * {1}",
    "reglu": "F.relu({0}) * {1}",
    "silu_and_mul": "F.silu({0}.tensor_split(2, -1)[0]) * {0}.tensor_split(2, -1)[1]",
    "softmax": "torch.softmax({0}, {axis})",
    "log_softmax": "torch.log_softmax({0}, {axis})",
    "logsumexp": "torch.logsumexp({0}, {axis}, {keepdims})",
    "layer_norm": "F.layer_norm({0}, {1}.shape, {1}, {2}, {eps})",
    "rms_norm": "F.rms_norm({0}, {1}.shape, {1}, {eps})",
    "batch_norm": "F.batch_norm({0}, {1}, {2}, {3}, {4}, {training}, {momentum}, {eps})",
    "group_norm": "F.group_norm({0}, {num_groups}, {1}, {2}, {eps})",
    "linear": "F.linear({0}, {1}, {2})",
    "embedding": "F.embedding({0}, {1})",
    "cross_entropy": "F.cross_entropy({0}, {1}.long(), {2}, ignore_index={ignore_index}, reduction={reduction}, "
    "label_smoothing={label_smoothing})",
    "attention": "F.scaled_dot_product_attention({0}, {1}, {2}, is_causal={causal})",
    "scaled_dot_product_attention": "F.scaled_dot_product_attention({0}, {1}, {2}, scale={scale}, "
    "enable_gqa={enable_gqa}, **masking({0}, {1}, {3}, {is_causal}, {window_size}))",
    **{
        op: f"convolve(F.{op}, {{0}}, {{1}}, {{2}}, {{padding}}, stride={{stride}}, dilation={{dilation}}, "
        "groups={groups})"
        for op in ("conv1d", "conv2d", "conv3d")
    },
    "conv_transpose2d": "cropped(F.conv_transpose2d({0}, {1}, {2}, {stride}, even_part({padding}), {output_padding}, "
    "{groups}, {dilation}), {padding})",
    "max_pool2d": "max_pool(F.max_pool2d, {0}, {kernel_size}, {stride}, {padding}, {dilation})",
    "avg_pool2d": "avg_pool(F.avg_pool2d, {0}, {kernel_size}, {stride}, {padding}, {count_include_pad})",
    "reshape": "torch.reshape({0}, {shape})",
    "broadcast_to": "torch.broadcast_to({0}, {shape})",
    "broadcast_arrays": "torch.broadcast_tensors({0}, {1})",
    "expand_dims": "torch.unsqueeze({0}, {axis})",
    "squeeze": "torch.squeeze({0}, {axis})",
    "permute_dims": "torch.permute({0}, {axes})",
    "matrix_transpose": "torch.transpose({0}, -2, -1)",
    "moveaxis": "torch.moveaxis({0}, {source}, {destination})",
    "flip": "torch.flip({0}, each_axis({0}, {axis}))",
    "roll": "roll_along(torch.roll, {0}, {shift}, {axis})",
    "repeat": "torch.repeat_interleave({0}, {repeats}, {axis})",
    "tile": "torch.tile({0}, {repetitions})",
    "concat": "torch.cat({0}, {axis})",
    "stack": "torch.stack({0}, {axis})",
    "unstack": "torch.unbind({0}, {axis})",
    "pad": "F.pad({0}, last_axis_first({padding}), value={value})",
    "tril": "torch.tril({0}, {k})",
    "triu": "torch.triu({0}, {k})",
    "take_along_axis": "torch.take_along_dim({0}, {1}.long(), {axis})",
    "std": "torch.std({0}, some_axes({axis}), correction={correction}, keepdim={keepdims})",
    "diff": "torch.diff({0}, {n}, {axis})",
    "count_nonzero": "with_kept_axes(torch.count_nonzero({0}, some_axes({axis})), {0}, {axis}, {keepdims})",
    # These are documented to give uint8 for uint8.
    **{op: f"torch.{op}({{0}}, {{axis}}, {{keepdims}}).bool()" for op in ("any", "all")},
    "nonzero": "torch.nonzero({0}, as_tuple=True)",
    "searchsorted": "torch.searchsorted({0}, {1}, side={side})",
    "sort": "torch.sort({0}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({0}, dim={axis}, descending={descending}, stable={stable})",
    "top_k": "torch.topk({0}, {k}, {axis})",
    "quantize": "torch.quantize_per_channel(by_block({0}, {1}), *per_channel({1}, {2}), 0, torch.qint8)"
    ".int_repr().reshape({0}.shape)",
    "dequantize": "torch.dequantize(torch._make_per_channel_quantized_tensor(by_block({0}, {1}), "
    "*per_channel({1}, {2}), 0)).reshape({0}.shape)",
    "scaled_matmul": "torch._scaled_mm({0}.contiguous(), {1}.contiguous().T, *mm_scales({0}, {1}, {2}, {3}), {4}, "
    "out_dtype={result_dtype})",
    "int4_matmul": "torch._weight_int4pack_mm_for_cpu({0}.contiguous(), *int4_weight({1}, {2}, {order}))",
}
_BLOCKS_OF_ROWS = {"dtypes": ["float32"], "dims": {"column_blocks": [1]}}
LIMITS: dict[str, dict[str, Any]] = {
    "scaled_dot_product_attention": {"attrs": {"return_lse": False}},
    "quantize": {**_BLOCKS_OF_ROWS, "attrs": {"output_dtype": "int8", "saturate": True}},
    "dequantize": {**_BLOCKS_OF_ROWS, "attrs": {"input_dtype": "int8"}},
    "scaled_matmul": {"dims": {"k_blocks": [1]}, "attrs": {"a_dtype": "float8_e4m3fn", "b_dtype": "float8_e4m3fn"}},
    # It adds a float offset after scaling, which is no zero point.
    "int4_matmul": {"dims": {"n": {"multiple_of": 16}, "group_bytes": [16, 32, 64, 128]}, "without": ["zero_point"]},
    # Autograd refuses running statistics and class weights.
    "batch_norm_backward": {"attrs": {REQUIRES_GRAD: ("x", "weight", "bias")}},
    "cross_entropy_backward": {"attrs": {REQUIRES_GRAD: ("logits",)}},
}


def each_axis(x: Any, axis: Axes) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(x.ndim))
    return axis if isinstance(axis, tuple) else (axis,)


def some_axes(axis: Axes) -> Axes:
    if axis == ():
        raise NotImplementedError("the library takes an empty tuple for every axis")
    return axis


def with_kept_axes(reduced: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    if not keepdims:
        return reduced
    gone = [each % x.ndim for each in each_axis(x, axis)]
    return reduced.reshape([1 if each in gone else length for each, length in enumerate(x.shape)])


def roll_along(roll: Function, x: Any, shift: int | tuple[int, ...], axis: Axes) -> Any:
    if some_axes(axis) is None:
        return roll(x, shift)
    axes = each_axis(x, axis)
    return roll(x, shift if isinstance(shift, tuple) else (shift,) * len(axes), axes)


def last_axis_first(padding: Padding) -> list[int]:
    """As `F.pad` takes it."""
    return [width for pair in padding[::-1] for width in pair]


def even_part(padding: Padding) -> list[int]:
    """PyTorch's layers pad both ends of an axis alike."""
    return [min(pair) for pair in padding]


def _rest(padding: Padding, taken: Sequence[int]) -> Padding:
    return [(before - width, after - width) for (before, after), width in zip(padding, taken, strict=True)]


def _padded(x: Any, padding: Padding, value: float = 0) -> Any:
    """x itself if there is nothing to add, so that its layout reaches the layer."""
    widths = last_axis_first(padding)
    return F.pad(x, widths, value=value) if any(widths) else x


def convolve(conv: Function, x: Any, weight: Any, bias: Any, padding: Padding, **options: Any) -> Any:
    even = even_part(padding)
    return conv(_padded(x, _rest(padding, even)), weight, bias, padding=even, **options)


def cropped(y: Any, padding: Padding) -> Any:
    """Of a transposed convolution that has taken off the even part."""
    (top, bottom), (left, right) = _rest(padding, even_part(padding))
    return y[..., top : y.shape[-2] - bottom, left : y.shape[-1] - right]


def _pool_padding(padding: Padding, size: Sequence[int]) -> list[int]:
    """A pooling layer pads by half of its window at most."""
    return [min(width, length // 2) for width, length in zip(even_part(padding), size, strict=True)]


def max_pool(pool: Function, x: Any, size: Sequence[int], stride: Any, padding: Padding, dilation: Any) -> Any:
    own = _pool_padding(padding, size)
    return pool(_padded(x, _rest(padding, own), -inf), size, stride, own, dilation)


def avg_pool(pool: Function, x: Any, size: Sequence[int], stride: Any, padding: Padding, counts_padding: bool) -> Any:
    own = _pool_padding(padding, size)
    rest = _rest(padding, own)
    if any(map(any, rest)) and not counts_padding:
        raise NotImplementedError("F.avg_pool2d cannot leave uneven or wide padding out of its count")
    return pool(_padded(x, rest), size, stride, own, count_include_pad=counts_padding)


def masking(query: Any, key: Any, mask: Any, is_causal: bool, window_size: tuple[int, int]) -> dict[str, Any]:
    """Attention takes a mask or `is_causal`, and no window, so any more than one of them become one mask."""
    if window_size == (-1, -1) and (mask is None or not is_causal):
        return {"attn_mask": mask, "is_causal": is_causal}
    left, right = window_size
    visible = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool)
    if is_causal or right >= 0:
        visible = visible.tril(0 if is_causal else right)
    if left >= 0:
        visible = visible.triu(-left)
    if mask is None:
        return {"attn_mask": visible}
    return {"attn_mask": mask & visible if mask.dtype == torch.bool else mask.masked_fill(~visible, -inf)}


def by_block(x: Any, scale: Any) -> Any:
    """Each block of rows as one channel."""
    return x.reshape(scale.numel(), x.numel() // scale.numel())


def per_channel(scale: Any, zero_point: Any) -> tuple[Any, Any]:
    zero_point = torch.zeros_like(scale) if zero_point is None else zero_point
    return scale.reshape(-1).double(), zero_point.reshape(-1).long()


def mm_scales(a: Any, b: Any, scale_a: Any, scale_b: Any) -> tuple[Any, Any]:
    """One for each tensor, or else one for each row of both."""
    if scale_a.numel() == scale_b.numel() == 1:
        return scale_a, scale_b
    rows, columns = (scale.repeat_interleave(len(x) // len(scale)) for x, scale in ((a, scale_a), (b, scale_b)))
    return rows[:, None], columns[None]


def int4_weight(weight: Any, scale: Any, order: str) -> tuple[Any, int, Any]:
    """The codes in PyTorch's own packing, the size of a group, and each group's scale beside an offset of zero."""
    halves = [weight & 15, weight >> 4] if order == "low_first" else [weight >> 4, weight & 15]
    codes = torch.stack(halves, -1).flatten(1).int().contiguous()
    scales = torch.stack([scale.T, torch.zeros_like(scale.T)], -1).contiguous()
    return torch._convert_weight_to_int4pack_for_cpu(codes, 1), codes.shape[1] // scale.shape[1], scales


_HELPERS = (
    each_axis, some_axes, with_kept_axes, roll_along, last_axis_first, even_part, convolve, cropped, max_pool,
    avg_pool, masking, by_block, per_channel, mm_scales, int4_weight,
)  # fmt: skip
NAMES = {each.__name__: each for each in _HELPERS}
