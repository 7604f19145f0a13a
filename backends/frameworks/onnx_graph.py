"""Records a program's Python function as an ONNX graph, whose inputs have a rank and no fixed lengths."""

import importlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...spec.dtypes import Array

onnx: Any = importlib.import_module("onnx")

_OPSET = 28
"""The newest that ONNX Runtime 1.32 loads."""
_LAST_OPSET_WITH_KERNEL = {
    "Attention": 24,
    "Swish": 24,
    "QuantizeLinear": 27,
    "DequantizeLinear": 27,
    "ReduceLogSumExp": 27,
}
"""Past these the runtime has no kernel of its own for the operator."""
_IR_VERSION = 13
_FAR = 2**63 - 1
"""What ONNX recommends for the open end of a slice."""


def element_type(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _tensor_type(element: int, rank: int | None) -> Any:
    return onnx.helper.make_tensor_type_proto(element, None if rank is None else [None] * rank)


def _operators(op: str, dtype: Any = None) -> tuple[Any, Any]:
    """A method for a binary operator, and its reflection."""

    def apply(x: "OnnxValue", *operands: Any) -> "OnnxValue":
        return x.graph.node(op, *(x.graph.tensor(each, dtype or x.dtype) for each in operands))

    return lambda x, y: apply(x, x, y), lambda x, y: apply(x, y, x)


@dataclass(eq=False)
class OnnxValue:
    """A tensor in the graph. Its operators serve the arithmetic on lengths, which is Python's in other libraries."""

    graph: "Graph"
    name: str
    type: Any
    constant: Any = None
    """Its TensorProto, if it is one. The ranks of some results follow from such operands."""

    @property
    def dtype(self) -> np.dtype:
        return onnx.helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def rank(self) -> int | None:
        return len(self.type.tensor_type.shape.dim) if self.type.tensor_type.HasField("shape") else None

    @property
    def ndim(self) -> int:
        if self.rank is None:
            raise NotImplementedError("the graph needs a rank that depends on a length")
        return self.rank

    @property
    def shape(self) -> "_Lengths":
        return _Lengths(self)

    def with_rank(self, rank: int | None) -> "OnnxValue":
        """For a rank that ONNX's inference does not find."""
        return OnnxValue(self.graph, self.name, _tensor_type(self.type.tensor_type.elem_type, rank))

    def __getitem__(self, index: tuple[Any, ...]) -> "OnnxValue":
        """A slice of one axis, with an ellipsis first or last."""
        at, part = next((at, part) for at, part in enumerate(index) if part is not ... and part.step)
        axis, end = at - len(index) if index[0] is ... else at, _FAR if part.step > 0 else -_FAR
        start = (0 if part.step > 0 else -1) if part.start is None else part.start
        operands = (start, end if part.stop is None else part.stop, axis, part.step)
        return self.graph.node("Slice", self, *(self.graph.vector([each]) for each in operands)).with_rank(self.rank)

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __mod__, __rmod__ = _operators("Mod")
    __pow__, __rpow__ = _operators("Pow")
    __truediv__, __rtruediv__ = _operators("Div", np.float64)

    def __floordiv__(self, other: Any) -> "OnnxValue":
        return self.graph.floor_divide(self, self.graph.tensor(other, self.dtype))

    def __rfloordiv__(self, other: Any) -> "OnnxValue":
        return self.graph.tensor(other, self.dtype) // self

    def __neg__(self) -> "OnnxValue":
        return self.graph.node("Neg", self)


@dataclass
class _Lengths:
    of: OnnxValue

    def __getitem__(self, axis: int | slice) -> Any:
        if isinstance(axis, slice):
            return tuple(self[each] for each in range(self.of.ndim)[axis])
        graph = self.of.graph
        return graph.node("Gather", graph.node("Shape", self.of), graph.tensor(axis, np.int64))


class Graph:
    """Its methods add nodes to the graph or subgraph that is being recorded."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._names = (f"t{number}" for number in itertools.count())
        self._opset = _OPSET

    def operators(self) -> dict[str, Callable[..., Any]]:
        """A function for each of ONNX's operators."""
        return {each.name: partial(self.node, each.name) for each in onnx.defs.get_all_schemas() if not each.domain}

    def model(self, function: Callable[..., Sequence[Any]], arrays: Sequence[Array]) -> bytes:
        """`function` gets an OnnxValue for each array. The graph's inputs and outputs are in that function's order."""
        self._opset = _OPSET
        graph, _ = self._record(function, [_tensor_type(element_type(x.dtype), x.ndim) for x in arrays])
        opsets = [onnx.helper.make_opsetid("", self._opset)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()

    def _record(self, function: Callable[..., Sequence[Any]], types: Sequence[Any]) -> tuple[Any, list[OnnxValue]]:
        outer, self._nodes = self._nodes, []
        try:
            inputs = [OnnxValue(self, next(self._names), each) for each in types]
            outputs = [self.tensor(x) for x in function(*inputs)]
            unused = {name for node in self._nodes if node.op_type != "Constant" for name in node.output}
            for at, x in enumerate(outputs):  # Each needs a name of its own, which this graph computes.
                outputs[at] = x if x.name in unused else self.node("Identity", x)
                unused.discard(x.name)
            nodes = self._nodes
        finally:
            self._nodes = outer
        given = [onnx.helper.make_value_info(x.name, x.type) for x in inputs]
        returned = [onnx.helper.make_value_info(x.name, x.with_rank(None).type) for x in outputs]
        return onnx.helper.make_graph(nodes, next(self._names), given, returned), outputs

    def node(self, op: str, *operands: Any, outputs: int = 1, **attrs: Any) -> Any:
        """ONNX's operator `op`. A whole number or a list of them becomes an int64 tensor, and None is left out."""
        given = [
            None if x is None else self.vector(x) if isinstance(x, list | tuple) else self.tensor(x) for x in operands
        ]
        values = [x for x in given if x is not None]
        self._opset = min(self._opset, _LAST_OPSET_WITH_KERNEL.get(op, _OPSET))
        schema = onnx.defs.get_schema(op, self._opset)
        for name, value in attrs.items():
            if value is not None and schema.attributes[name].type == onnx.defs.OpSchema.AttrType.FLOAT:
                attrs[name] = float(value)
        node = self._add(op, given, outputs, attrs)
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            node,
            {x.name: x.type for x in values},
            {x.name: x.constant for x in values if x.constant is not None},
        )
        results = [OnnxValue(self, name, types[name]) for name in node.output]
        return results[0] if outputs == 1 else results

    def _add(self, op: str, operands: Sequence[OnnxValue | None], outputs: int, attrs: dict[str, Any]) -> Any:
        names = ["" if x is None else x.name for x in operands], [next(self._names) for _ in range(outputs)]
        self._nodes.append(onnx.helper.make_node(op, *names, **attrs))
        return self._nodes[-1]

    def tensor(self, x: Any, dtype: Any = None) -> OnnxValue:
        """A Python number becomes a constant, as it does in an exported model."""
        if isinstance(x, OnnxValue):
            return x if dtype is None or x.dtype == dtype else self.node("Cast", x, to=element_type(dtype))
        with np.errstate(over="ignore"):
            proto = onnx.numpy_helper.from_array(np.asarray(x, dtype))
        name = self._add("Constant", [], 1, {"value": proto}).output[0]
        return OnnxValue(self, name, onnx.helper.make_tensor_type_proto(proto.data_type, list(proto.dims)), proto)

    def vector(self, lengths: Sequence[Any]) -> OnnxValue:
        if not any(isinstance(each, OnnxValue) for each in lengths):
            return self.tensor(lengths, np.int64)
        return self.node("Concat", *(self.node("Reshape", self.tensor(x, np.int64), [1]) for x in lengths), axis=0)

    def floor_divide(self, x: OnnxValue, y: OnnxValue) -> OnnxValue:
        """Div truncates integers, so an inexact negative quotient is lowered by 1, as exporters write it."""
        if x.dtype.kind not in "iu":
            raise NotImplementedError("ONNX has no floored division of floats")
        node, zero = self.node, self.tensor(0, x.dtype)
        is_negative = node("Xor", node("Less", x, zero), node("Less", y, zero))
        is_inexact = node("Not", node("Equal", node("Mod", x, y), zero))
        return node("Sub", node("Div", x, y), self.tensor(node("And", is_negative, is_inexact), x.dtype))

    def loop(self, body: Callable[..., Sequence[OnnxValue]], state: Sequence[OnnxValue]) -> list[OnnxValue]:
        """The condition is the state's first item."""
        state = [self.tensor(x) for x in state]
        types = [x.with_rank(x.rank).type for x in (self.tensor(0), state[0], *state)]

        def turn(_count: OnnxValue, _condition: OnnxValue, *now: OnnxValue) -> Sequence[OnnxValue]:
            after = body(*now)
            return after[0], *after

        graph, after = self._record(turn, types)
        if any(x.rank not in (None, y.rank) for x, y in zip(state, after[1:], strict=True)):
            raise NotImplementedError("a value changes its rank in a loop")
        names = self._add("Loop", [None, state[0], *state], len(state), {"body": graph}).output
        return [OnnxValue(self, name, each) for name, each in zip(names, types[2:], strict=True)]

    def branch(
        self, test: OnnxValue, taken: Callable, otherwise: Callable, state: Sequence[OnnxValue]
    ) -> list[OnnxValue]:
        (first, results), (second, others) = (self._record(lambda f=f: f(*state), []) for f in (taken, otherwise))
        if not results:
            return []
        names = self._add("If", [test], len(results), {"then_branch": first, "else_branch": second}).output
        return [
            OnnxValue(self, name, x.type).with_rank(x.rank if x.rank == y.rank else None)
            for name, x, y in zip(names, results, others, strict=True)
        ]
