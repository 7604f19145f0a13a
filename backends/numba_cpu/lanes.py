"""Values that fill two SIMD registers, for the loops that LLVM's vectorizer cannot make.

It does not keep a tile of totals in registers, nor leave a loop early, and it uses only half of an AVX-512 register.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from .native import primitive

_TARGET: Any = cpu_target.target_context
LANES_SIZE = 128 if "+avx512f" in _TARGET.codegen().magic_tuple()[2] else 64
"""Bytes. Numba keys its cache by the same list of features, so code for another size is never loaded."""


class _Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Any) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, 8 * LANES_SIZE // lanes.element.bitwidth))


@primitive
def repeated(typing: Any, value: Any) -> Any:
    """The value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, index = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(vector(None), args[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, vector.count)(None))

    return _Lanes(value)(value), emit


@primitive
def load_lanes(typing: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(args[0], vector.as_pointer()), align=1)

    return _Lanes(kind.instance_type)(types.int64, kind), emit


@primitive
def store_lanes(typing: Any, address: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(types.int64, lanes), emit


@primitive
def multiply_add(typing: Any, x: Any, y: Any, total: Any) -> Any:
    """x * y + total, in one rounding where the processor can. Integers wrap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(total.element, types.Integer):
            return builder.add(builder.mul(*args[:2]), args[2])
        return builder.fadd(builder.fmul(*args[:2], flags=["contract"]), args[2], flags=["contract"])

    return total(total, total, total), emit


@primitive
def all_differ(typing: Any, x: Any, y: Any) -> Any:
    """Whether each lane of x is less or greater than that of y, which a NaN is not."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.icmp_signed if isinstance(x.element, types.Integer) else builder.fcmp_ordered
        mask = ir.IntType(args[0].type.count)
        return builder.icmp_signed("==", builder.bitcast(compare("!=", *args), mask), mask(-1))

    return types.boolean(x, x), emit
