"""A short way to write the calls that prove a kernel wrong.

An operand is a number or list in the cell's dtype, an array, or a function from the dtype to an array. The helpers
give functions, so that importing the corpus builds nothing large.
"""

import math
from typing import NamedTuple

import numpy as np

SAME = object()
"""The first operand, passed again."""
TURNED = object()
"""The first operand's transpose, as a view of it."""


class Call(NamedTuple):
    operands: tuple
    attrs: dict
    want: object
    """The right result, where NumPy or SciPy in float64 does not give it."""
    op: str
    """For a compiler: the formula's op."""
    affected: object = None
    """For a subtle fault: an index of the results whose errors are judged together."""


def call(*operands, want=None, op="", **attrs):
    return Call(operands, attrs, want, op)


def subtle(*operands, affected=..., **attrs):
    """A call whose fault shows in the errors of many results, where no one of them need prove it."""
    return Call(operands, attrs, None, "", affected)


def program(code, x=None, y=None, v=None, s=1, count=0, ids=None):
    """A formula for a compiler, over the operands of `random_program`."""
    x, y, v = (each or [1] * len(x or [1]) for each in (x, y, v))
    return call(x, y, v, s, np.array(count, "int32"), i32(ids or [0] * len(x)), op="random_program", variant=code)


def built(operand, dtype):
    if callable(operand):
        return operand(dtype)
    return operand.copy() if isinstance(operand, np.ndarray) else np.array(operand, dtype)


def i32(values):
    return np.array(values, "int32")


def i64(values):
    return np.array(values, "int64")


def full(value, *shape):
    return lambda dtype: np.full(shape, value, dtype)


def ramp(*shape):
    """1 to 7, over and over."""
    return lambda dtype: (np.arange(math.prod(shape)) % 7 + 1).reshape(shape).astype(dtype)


def between(low, high, count=64):
    return lambda dtype: np.linspace(low, high, count).astype(dtype)


def normal(*shape, mean=0, scale=1, seed=0):
    """From the legacy generator, whose stream is the same in every NumPy."""
    return lambda dtype: np.random.RandomState(seed).normal(mean, scale, shape).astype(dtype)


def typed(operand, dtype):
    return lambda _: built(operand, dtype)


def put(operand, index, value):
    def make(dtype):
        array = built(operand, dtype)
        array[index] = value
        return array

    return make


def view(operand, how):
    """`how` is an index, or a function of the array."""
    return lambda dtype: how(built(operand, dtype)) if callable(how) else built(operand, dtype)[how]
