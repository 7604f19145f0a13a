"""How ONNX spells each op, in the notation of spelling.py. A capitalised name is an ONNX operator."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import onnx

from .onnx_graph import Graph, OnnxValue, element_type

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Log Reciprocal Round Sigmoid
Sign Sin Sinh Sqrt Tan Tanh Identity"""
_BINARY = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "remainder": "Mod",
    "pow": "Pow",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "equal": "Equal",
    "less": "Less",
    "greater": "Greater",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    **{f"logical_{name.lower()}": name for name in ("And", "Or", "Xor")},
    **{f"bitwise_{name.lower()}": f"Bitwise{name}" for name in ("And", "Or", "Xor")},
}
_REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}
_ASSIGNS = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "mod": "Mod", "pow": "Pow"}
_AXES = "axes({axis}), keepdims={keepdims}, noop_with_empty_axes={axis} == ()"
_ROWS, _POINTS = "{0}, Unsqueeze(tensor({1}, 'int64'), [-1]), {2}", "{0}, tensor({1}, 'int64'), {2}"

TEMPLATES = {
    **{name.lower(): f"{name}({{0}})" for name in _UNARY.split()},
    **{op: f"{name}({{0}}, {{1}})" for op, name in _BINARY.items()},
    **{op: f"{name}({{0}}, {_AXES})" for op, name in _REDUCTIONS.items()},
    **{f"assign_{op}": f"{{0}} = {name}({{0}}, {{1}})" for op, name in _ASSIGNS.items()},
    **{f"scatter_{op}": f"{{0}} = ScatterND({_ROWS}, reduction='{op}')" for op in ("add", "mul", "max", "min")},
    "tensor": "tensor({0}, {dtype})",
    "negative": "Neg({0})",
    "rint": "Round({0})",
    "square": "Mul({0}, {0})",
    "divide": "Div(only({0}, {0}.dtype.kind not in 'iu', 'Div truncates integers'), {1})",
    "floor_divide": "{0} // {1}",
    "not_equal": "Not(Equal({0}, {1}))",
    "logical_not": "Not({0})",
    "bitwise_invert": "BitwiseNot({0})",
    "bitwise_left_shift": "BitShift({0}, {1}, direction='LEFT')",
    "bitwise_right_shift": "BitShift({0}, {1}, direction='RIGHT')",
    "clip": "clip({0}, {1}, {2})",
    "where": "Where({0}, {1}, {2})",
    "astype": "cast({0}, element_type({to}))",
    "argmax": "search(ArgMax, {0}, {axis}, {keepdims})",
    "argmin": "search(ArgMin, {0}, {axis}, {keepdims})",
    "cumulative_sum": "CumSum(only({0}, not {include_initial}, 'CumSum has no initial zero'), {axis})",
    "take": "Gather({0}, {1}, axis={axis})",
    "gather_nd": "GatherND({0}, tensor({1}, 'int64'))",
    "arange": "Range(0, {0}, 1)",
    "expand_dims": "Unsqueeze({0}, [{axis}])",
    "reshape": "Reshape({0}, {shape}, allowzero=1)",
    "transpose": "Transpose({0}, perm={axes} or None)",
    "concat": "Concat(*{parts}, axis={axis})",
    "split_evenly": "Split({0}, [{0}.shape[{axis}] // {parts}] * {parts}, axis={axis}, outputs={parts})",
    "pad_axis": "Pad({0}, [{2}, {3}], {1}, [{axis}]).with_rank({0}.rank)",
    "window_view": "windows({0}, {1}, {axis}, {step}, {dilation})",
    "expand_to": "Expand({0}, {shape})",
    "take_along": "GatherElements({0}, {1}, axis={axis})",
    "sort_axis": "TopK({0}, [{1}], axis={axis}, largest={descending}, outputs=2)",
    "assign": "{0} = Expand({1}, Shape({0})).with_rank({0}.rank)",
    "scatter_update": f"{{0}} = ScatterND({_ROWS})",
    "scatter_nd_update": f"{{0}} = ScatterND({_POINTS})",
    "scatter_nd_add": f"{{0}} = ScatterND({_POINTS}, reduction='add')",
    "scatter_non_aliasing_add": f"ScatterND({_POINTS}, reduction='add')",
}

_WINDOW = "strides={stride}, pads=pads({padding})"
_POOL = f"{{0}}, kernel_shape={{kernel_size}}, {_WINDOW}"
_FILTERS = f"{{0}}, {{1}}, {{2}}, {_WINDOW}, dilations={{dilation}}, group={{groups}}"
COMPOSITES = {
    **{f"conv{rank}d": f"onnx.Conv({_FILTERS})" for rank in (1, 2, 3)},
    "conv_transpose2d": f"onnx.ConvTranspose({_FILTERS}, output_padding={{output_padding}})",
    "max_pool2d": f"onnx.MaxPool({_POOL}, dilations={{dilation}})",
    "avg_pool2d": f"onnx.AveragePool({_POOL}, count_include_pad={{count_include_pad}})",
    "softmax": "onnx.Softmax({0}, axis={axis})",
    "log_softmax": "onnx.LogSoftmax({0}, axis={axis})",
    "logsumexp": "onnx.ReduceLogSumExp({0}, [{axis}], keepdims={keepdims})",
    "layer_norm": "onnx.LayerNormalization({0}, {1}, {2}, epsilon={eps})",
    "rms_norm": "onnx.RMSNormalization({0}, {1}, epsilon={eps})",
    "group_norm": "onnx.GroupNormalization({0}, {1}, {2}, num_groups={num_groups}, epsilon={eps})",
    "batch_norm": "onnx.BatchNormalization({0}, {3}, {4}, {1}, {2}, epsilon={eps})",
    "linear": "onnx.Gemm({0}, {1}, {2}, transB=1)",
    "embedding": "onnx.Gather({1}, {0})",
    "cross_entropy": "onnx.SoftmaxCrossEntropyLoss({0}, {1}, {2}, ignore_index={ignore_index}, reduction={reduction})",
    "rope": "onnx.RotaryEmbedding({0}, {1}, {2}, "
    "Expand(Range(0, {0}.shape[2], 1), [{0}.shape[0], {0}.shape[2]]), interleaved={interleaved})",
    "attention": "onnx.Attention({0}, {1}, {2}, is_causal={causal})",
    "scaled_dot_product_attention": "onnx.Attention({0}, {1}, {2}, {3}, is_causal={is_causal}, scale={scale})",
    "gelu": "onnx.Gelu({0}, approximate={approximate})",
    "silu": "onnx.Swish({0})",
    "relu": "onnx.Relu({0})",
    "leaky_relu": "onnx.LeakyRelu({0}, alpha={negative_slope})",
    "prelu": "onnx.PRelu({0}, Reshape({1}, [{1}.shape[0]] + [1] * ({0}.ndim - 2), allowzero=1))",
    "elu": "onnx.Elu({0}, alpha={alpha})",
    "selu": "onnx.Selu({0}, alpha=1.6732632423543772, gamma=1.0507009873554805)",
    "softplus": "onnx.Softplus({0})",
    "mish": "onnx.Mish({0})",
    "hardsigmoid": "onnx.HardSigmoid({0}, alpha=1 / 6, beta=0.5)",
    "hardswish": "onnx.HardSwish({0})",
    "tril": "onnx.Trilu({0}, {k}, upper=0)",
    "triu": "onnx.Trilu({0}, {k}, upper=1)",
    "nonzero": "[Gather(found, axis) for found in [onnx.NonZero({0})] for axis in range({rank})]",
    "tile": "onnx.Tile(*of_one_rank({0}, {repetitions}))",
    "quantize": "scaled(onnx.QuantizeLinear, {0}, {1}, {2}, output_dtype=element_type({result_dtype}), "
    "saturate={saturate})",
    "dequantize": "scaled(onnx.DequantizeLinear, {0}, {1}, {2})",
}
"""Reports name each kernel after the operator that has the prefix."""
_NO_FLOAT64 = {"dtypes": ["float16", "bfloat16", "float32"]}
"""For an operator whose constants or statistics ONNX holds in float32."""
LIMITS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("layer_norm", "rms_norm", "group_norm"), _NO_FLOAT64),
    **dict.fromkeys(("leaky_relu", "elu", "selu", "hardsigmoid", "hardswish"), _NO_FLOAT64),
    # In training, ONNX's running variance has no correction.
    "batch_norm": {**_NO_FLOAT64, "attrs": {"training": False}},
    "scaled_dot_product_attention": {**_NO_FLOAT64, "attrs": {"window_size": (-1, -1), "return_lse": False}},
    # Softplus has no threshold. Past 20, only float64 would show that.
    "softplus": {**_NO_FLOAT64, "attrs": {"beta": 1.0, "threshold": 20.0}},
    "cross_entropy": {"attrs": {"label_smoothing": 0.0}},
    "linear": {"ranks": [2]},
    "rope": {"ranks": [4]},
    "attention": {"ranks": [4]},
}
NEEDS_EVERY_OPERAND = ("batch_norm", "group_norm")


def _only(x: Any, holds: bool, reason: str) -> Any:
    if not holds:
        raise NotImplementedError(reason)
    return x


def _of_one_rank(x: OnnxValue, counts: Sequence[int]) -> tuple[OnnxValue, list[int]]:
    """Tile takes one count for each axis."""
    x = x.graph.node("Unsqueeze", x, [*range(len(counts) - x.ndim)]) if len(counts) > x.ndim else x
    return x, [1] * (x.ndim - len(counts)) + [*counts]


def _axes(axis: int | Sequence[int] | None) -> Sequence[int] | None:
    return [axis] if isinstance(axis, int) else axis


def _pads(padding: Sequence[Sequence[int]]) -> list[int]:
    return [before for before, _ in padding] + [after for _, after in padding]


def _clip(x: OnnxValue, low: OnnxValue, high: OnnxValue) -> OnnxValue:
    """Clip's bounds are scalars. For others, this is ONNX's own definition of it."""
    node = x.graph.node
    return node("Clip", x, low, high) if low.rank == high.rank == 0 else node("Min", high, node("Max", x, low))


def _cast(x: OnnxValue, to: int) -> OnnxValue:
    """Left to itself, Cast rounds up to a power of two. Its text does not say how a float becomes a 4-bit integer."""
    node, types = x.graph.node, onnx.TensorProto
    if to in (types.INT4, types.UINT4) and x.dtype.kind not in "biu":
        x = node("Cast", x, to=types.INT32)
    return node("Cast", x, to=to, round_mode="nearest") if to == types.FLOAT8E8M0 else node("Cast", x, to=to)


def _search(operator: Callable[..., OnnxValue], x: OnnxValue, axis: int | None, keepdims: bool) -> OnnxValue:
    """ONNX searches one axis, so all of them are made one."""
    if axis is not None:
        return operator(x, axis=axis, keepdims=keepdims)
    found = operator(x.graph.node("Reshape", x, [-1]), keepdims=0)
    return x.graph.node("Reshape", found, [1] * x.ndim) if keepdims else found


def _windows(x: OnnxValue, size: OnnxValue, axis: int, step: int, dilation: int) -> OnnxValue:
    """A Gather, as exporters write PyTorch's `unfold`."""
    node, axis = x.graph.node, axis % x.ndim
    starts = node("Range", 0, x.shape[axis] - (size - 1) * dilation, step)
    places = node("Unsqueeze", starts, [1]) + node("Range", 0, size * dilation, dilation)
    order = [each for each in range(x.ndim + 1) if each != axis + 1]
    return node("Transpose", node("Gather", x, places, axis=axis), perm=[*order, axis + 1])


def names_for(graph: Graph) -> dict[str, Any]:
    """What the templates may use."""
    helpers = {"only": _only, "of_one_rank": _of_one_rank, "axes": _axes, "pads": _pads}
    helpers |= {"cast": _cast, "clip": _clip, "search": _search, "windows": _windows}
    recording = {"tensor": graph.tensor, "loop": graph.loop, "branch": graph.branch, "element_type": element_type}
    operators = graph.operators()
    return {"onnx": SimpleNamespace(**operators), **operators, **helpers, **recording}
