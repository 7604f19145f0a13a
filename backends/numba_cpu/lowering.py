"""Turns a plan into a table of native steps and their arguments."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from ...spec.dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, Array, DType
from ...spec.literals import to_array
from ...spec.program import CSR_PARTS, SUMMARIES, Node
from ..codegen.compiling import ND_SCATTER_FORMULAS, SCANS, SCATTER_FORMULAS
from ..codegen.planning import Schedule, Stage
from . import loops, reductions, sorting, sparse, structure, summaries, values, walks
from .control import ARGUMENTS, ROW, Branch, Flow
from .descriptors import Descriptor
from .formulas import ELEMENTWISE, FOLDS, REDUCTIONS, SEARCHES, accumulator, working
from .indexing import gather, take_along
from .matmul import matmul
from .native import entry_of
from .scatter import scatter
from .threads import MAX_THREADS

Argument = int | Descriptor | Sequence[int | Descriptor] | None
"""A sequence is passed as a list, and None as a list whose count is -1."""


def _itemsize(dtype: DType) -> int:
    return dtype.numpy.itemsize


def _as_word(value: Any, dtype: DType) -> int:
    return int(np.frombuffer(to_array(value, dtype).tobytes().ljust(8, b"\0"), "i8")[0])


def _axes(node: Node) -> Sequence[int] | None:
    axis = dict(node.attrs).get("axis")
    return [axis] if isinstance(axis, int) else axis


def _keepdims(node: Node) -> bool:
    return bool(dict(node.attrs).get("keepdims"))


def _nothing() -> None:
    """The step that only releases values."""


class Lowering:
    def __init__(self, plan: Schedule, threads: int, narrow: Collection[str]) -> None:
        """`narrow` names the results to round to float16; for a sum, that is each partial sum."""
        self.dtypes, self.threads, self.narrow = plan.dtypes, min(max(threads, 1), MAX_THREADS), narrow
        self.descriptors: list[Descriptor] = []
        self.tensors: dict[str, Descriptor] = defaultdict(self._descriptor)
        self.matrices: dict[str, list[Descriptor]] = defaultdict(lambda: [self._descriptor() for _ in CSR_PARTS])
        self.log = summaries.Log()
        self._rows: list[list[int]] = []
        self._lists: list[Array] = []
        self._spares: list[Descriptor] = []
        self._no_values = self._word([])
        self.flow = self._block(plan.stages)
        self.table = np.array(self._rows, np.int64).reshape(-1, ROW)

    def _descriptor(self) -> Descriptor:
        self.descriptors.append(Descriptor())
        return self.descriptors[-1]

    def _spare(self) -> Descriptor:
        """A value that lasts until the end of this stage."""
        self._spares.append(self._descriptor())
        return self._spares[-1]

    def _word(self, argument: Argument) -> int:
        if isinstance(argument, int | Descriptor):
            return argument if isinstance(argument, int) else argument.address
        self._lists.append(np.array([-1] if argument is None else [len(argument), *map(self._word, argument)], "i8"))
        return self._lists[-1].ctypes.data

    def _emit(self, step: Callable[..., Any], *arguments: Argument) -> int:
        padding = [0] * (ARGUMENTS - len(arguments))
        self._rows.append([entry_of(step), self._no_values, *map(self._word, arguments), *padding])
        return len(self._rows) - 1

    def _block(self, stages: Iterable[Stage]) -> Flow:
        flow: list[int | Branch] = []
        for stage in stages:
            if stage.blocks:
                test = self._emit(structure.holds, self.tensors[stage.node.args[0]])
                flow.append(Branch(stage.node.op, test, tuple(map(self._block, stage.blocks))))
            first = len(self._rows)
            if not stage.blocks:
                self._stage(stage)
            if len(self._rows) == first:
                self._emit(_nothing)
            dying = [part for name in stage.dying for part in self.matrices.get(name) or [self.tensors[name]]]
            self._rows[-1][1], self._spares = self._word([*dying, *self._spares]), []
            flow += range(first, len(self._rows))
        return tuple(flow)

    def _stage(self, stage: Stage) -> None:
        node = stage.node
        if node.op in ELEMENTWISE:
            self._elementwise(stage)
        elif node.op in REDUCTIONS:
            operands = [self.tensors[name] for name in stage.operands]
            self._reduction(node, operands, loops.stage_elements(stage, self.dtypes, self.narrow))
        elif node.op in SCANS or node.op == "matmul":
            self._in_working_dtype(node)
        elif node.op in SCATTER_FORMULAS or node.op in ND_SCATTER_FORMULAS:
            self._scatter(node)
        elif node.op in SUMMARIES:
            self._summary(node)
        elif node.form == "csr":
            self._new_matrix(node)
        elif node.op.startswith("csr_"):
            self._from_matrix(node)
        else:
            self._structure(node)

    def _map(self, out: Descriptor, dtype: DType, operands: Sequence[Descriptor], loop: int) -> Descriptor:
        self._emit(walks.map_new, out, _itemsize(dtype), operands, loop, self.threads, self._spare())
        return out

    def _converted(self, value: Descriptor, source: DType, target: DType, out: Descriptor | None = None) -> Descriptor:
        """A dense copy."""
        return self._map(out or self._spare(), target, [value], loops.conversion_loop(source, target))

    def _as(self, name: str, dtype: DType) -> Descriptor:
        return self._converted(self.tensors[name], self.dtypes[name], dtype)

    def _number(self, name: str) -> Descriptor:
        return self.tensors[name] if self.dtypes[name] is INT64 else self._as(name, INT64)

    def _constant(self, out: Descriptor, value: Any, dtype: DType) -> Descriptor:
        self._emit(values.set_scalar, out, _as_word(value, dtype), _itemsize(dtype))
        return out

    def _elementwise(self, stage: Stage) -> None:
        node, loop = stage.node, loops.map_loop(loops.stage_elements(stage, self.dtypes, self.narrow))
        out, operands = self.tensors[node.result], [self.tensors[name] for name in stage.operands]
        if node.in_place:
            self._emit(walks.map_in_place, out, operands, loop, self.threads, self._spare())
        else:
            self._map(out, self.dtypes[node.result], operands, loop)

    def _fold(
        self, node: Node, name: str, operands: Sequence[Descriptor], terms: loops.Elements, keepdims: bool
    ) -> tuple[Descriptor, Descriptor]:
        """The totals over the node's axes, in the accumulator's dtype, and the number of terms in each."""
        axes, wide = _axes(node), accumulator(name, terms.dtype)
        lowest, highest = (-inf, inf) if wide.is_inexact else (wide.min, wide.max)
        start = _as_word({"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest}[name], wide)
        if node.op in SEARCHES:
            loop, merge, size = partial(loops.search_loop, name, terms.dtype), 0, reductions.SEARCH_TOTAL_SIZE
        else:
            loop, size = partial(loops.fold_loop, name, terms, node.result in self.narrow), _itemsize(wide)
            merge = loops.fold_loop(name, loops.stored_elements(wide), across=True)
        # Only a transposed operand needs a loop across its last axis: too rare to compile one for each fused chain.
        is_fused = bool(terms.lines) and node.op != "var"
        across = 0 if axes is None or (is_fused and -1 in axes) else loop(across=True)
        method = loop(), across, merge, name in SEARCHES.values(), size, start, 0
        results, spares = (self._spare(), self._spare()), (self._spare(), self._spare())
        self._emit(reductions.fold, *results, operands, axes, keepdims, method, self.threads, *spares)
        return results

    def _average(self, out: Descriptor, dtype: DType, folded: Sequence[Descriptor], correction: float = 0) -> None:
        lost = self._constant(self._spare(), correction, FLOAT64)
        self._map(out, dtype, [*folded, lost], loops.average_loop(dtype))

    def _reduction(self, node: Node, operands: Sequence[Descriptor], terms: loops.Elements) -> None:
        out, dtype, keepdims = self.tensors[node.result], self.dtypes[node.result], _keepdims(node)
        if node.op in SEARCHES:
            self._emit(reductions.positions, out, self._fold(node, SEARCHES[node.op], operands, terms, keepdims)[0])
        elif node.op == "var":
            means = self._spare()
            self._average(means, FLOAT64, self._fold(node, "add", operands, terms, True))
            squares = self._fold(node, "add", [*operands, means], loops.squared_distances(terms.dtype), keepdims)
            self._average(out, dtype, squares, dict(node.attrs).get("correction", 0))
        elif node.op == "mean":
            self._average(out, dtype, self._fold(node, "add", operands, terms, keepdims))
        else:
            totals, _ = self._fold(node, FOLDS[node.op], operands, terms, keepdims)
            if (wide := accumulator(FOLDS[node.op], terms.dtype)) is dtype:
                self._copy([out], [totals])
            else:
                self._converted(totals, wide, dtype, out)

    def _in_working_dtype(self, node: Node) -> None:
        """These ops accumulate in their result, so that of a 16-bit float is rounded afterwards."""
        out, dtype = self.tensors[node.result], self.dtypes[node.result]
        wide = working(dtype)
        totals = out if wide is dtype else self._spare()
        operands = [self.tensors[name] if wide is dtype else self._as(name, wide) for name in node.args]
        if node.op == "matmul":
            both_loops = loops.tile_loop(wide), loops.matrix_vector_loop(wide)
            self._emit(matmul, totals, *operands, *both_loops, self.threads, self._spare(), self._spare())
        else:
            (x,) = operands
            (name, start), has_initial = SCANS[node.op], bool(dict(node.attrs).get("include_initial"))
            initial, loop = self._constant(self._spare(), start, wide), loops.update_loop(name, wide)
            self._emit(reductions.running_totals, totals, x, _axes(node), has_initial, initial, loop, self._spare())
        if totals is not out:
            self._converted(totals, wide, dtype, out)

    def _scatter(self, node: Node) -> None:
        (ref, indices, updates), out, is_nd = node.args, self.tensors[node.result], node.op in ND_SCATTER_FORMULAS
        if not node.in_place:
            self._emit(values.copy, out, self.tensors[ref])
        loop = loops.update_loop((ND_SCATTER_FORMULAS if is_nd else SCATTER_FORMULAS)[node.op], self.dtypes[ref])
        positions = self._as(indices, INT64)
        self._emit(scatter, out, positions, self.tensors[updates], is_nd, loop, self.threads, self._spare())

    def _summary(self, node: Node) -> None:
        value = self._as(node.args[0], FLOAT32)
        if node.op == "histogram_summary":
            elements, value = value, self._spare()
            self._emit(summaries.histogram, value, elements)
        self._emit(summaries.record, self.log.address, len(self.log.nodes), value, self._number(node.args[1]))
        self.log.nodes.append(node)

    def _structure(self, node: Node) -> None:
        out, args, attrs = self.tensors[node.result], [self.tensors[name] for name in node.args], dict(node.attrs)
        match node.op:
            case "constant":
                self._constant(out, attrs["value"], self.dtypes[node.result])
            case "arange":
                self._emit(structure.arange, out, self._number(node.args[0]))
            case "carry":
                self._copy([out], args)
            case "size":
                self._emit(structure.size, out, args[0], attrs["axis"])
            case "slice":
                bounds = map(self._number, node.args[1:])
                self._emit(structure.slice_axis, out, args[0], *bounds, attrs["axis"], attrs["step"])
            case "take" | "gather_nd":
                indices = self._as(node.args[1], INT64)
                self._emit(gather, out, args[0], indices, attrs.get("axis", 0), node.op == "gather_nd", self._spare())
            case "expand_dims":
                self._emit(structure.expand_dims, out, args[0], attrs["axis"])
            case "reshape":
                like, batch = (0, -1) if attrs["batch"] is None else (1, attrs["batch"])
                lengths = [self._number(name) for name in node.args[like + 1 :]]
                self._emit(structure.reshape, out, args[0], args[like], batch, lengths)
            case "transpose":
                self._emit(structure.transpose, out, args[0], attrs["axes"])
            case "concat":
                self._emit(structure.concat, out, args, attrs["axis"], self._spare())
            case "pad_axis":
                before, after = self._spare(), self._spare()
                for part, width in zip((before, after), node.args[2:], strict=True):
                    self._emit(structure.margin, part, *args[:2], self._number(width), attrs["axis"])
                self._emit(structure.concat, out, [before, args[0], after], attrs["axis"], self._spare())
            case "window_view":
                size = self._number(node.args[1])
                self._emit(structure.windows, out, args[0], size, attrs["axis"], attrs["step"], attrs["dilation"])
            case "expand_to":
                self._emit(structure.expand_to, out, args[0], [self._number(name) for name in node.args[1:]])
            case "take_along":
                self._emit(take_along, out, args[0], self._as(node.args[1], INT64), attrs["axis"], self._spare())
            case "sort_axis":
                self._sort(node)
            case _:
                raise NotImplementedError(f"no kernel for {node.op}")

    def _sort(self, node: Node) -> None:
        (x, count), attrs, dtype = node.args, dict(node.attrs), self.dtypes[node.args[0]]
        out, order = (self.tensors[name] for name in node.results)
        if dtype.kind == "float":
            keys, kind = self._as(x, FLOAT64), sorting.FLOAT
        elif dtype.kind == "unsigned":
            keys, kind = self._as(x, DTYPES["uint64"]), sorting.UNSIGNED
        else:
            keys, kind = self._as(x, INT64), sorting.SIGNED
        options = attrs["axis"], kind, attrs["descending"]
        self._emit(sorting.argsort, order, keys, self._number(count), *options, self._spare())
        self._emit(take_along, out, self.tensors[x], order, attrs["axis"], self._spare())

    def _copy(self, targets: Sequence[Descriptor], sources: Sequence[Descriptor]) -> None:
        for target, source in zip(targets, sources, strict=True):
            if target is not source:
                self._emit(values.copy, target, source)

    def _new_matrix(self, node: Node) -> None:
        parts, first = self.matrices[node.result], node.args[0]
        if node.op == "csr_make":
            self._copy(parts, [self.tensors[name] for name in node.args])
            self._emit(sparse.check, *parts)
        elif node.op == "csr_from_dense":
            self._emit(sparse.from_dense, *parts, self.tensors[first], self._as(first, BOOL), self._spare())
        else:
            self._copy(parts, self.matrices[first])

    def _from_matrix(self, node: Node) -> None:
        out, attrs, dtype = self.tensors[node.result], dict(node.attrs), self.dtypes[node.args[0]]
        _, indices, entries, shape = parts = self.matrices[node.args[0]]
        if node.op == "csr_attribute":
            self._copy([out], [parts[CSR_PARTS.index(attrs["name"])]])
        elif node.op == "csr_to_dense":
            self._emit(sparse.to_dense, out, *parts)
        elif node.op == "csr_matvec":
            met, wide = self._spare(), accumulator("add", dtype)
            self._emit(sparse.at_columns, met, self.tensors[node.args[1]], indices, shape)
            self._totals(node, self._map(self._spare(), wide, [entries, met], loops.product_loop(dtype)), wide, True)
        elif attrs["axis"] is None:
            self._reduction(replace(node, op="sum"), [entries], loops.stored_elements(dtype))
        else:
            self._totals(node, entries, dtype, by_row=attrs["axis"] == 1)

    def _totals(self, node: Node, terms: Descriptor, dtype: DType, by_row: bool) -> None:
        indptr, indices, _, shape = self.matrices[node.args[0]]
        totals, wide = self._spare(), accumulator("add", dtype)
        loop = loops.fold_loop("add", loops.stored_elements(dtype))
        if by_row:
            self._emit(sparse.row_totals, totals, _itemsize(wide), indptr, terms, loop)
        else:
            self._emit(sparse.column_totals, totals, _itemsize(wide), indices, shape, terms, loop)
        self._converted(totals, wide, self.dtypes[node.result], self.tensors[node.result])
