"""Bitwise and logical ops."""

import numpy as np

from ..arrays import flat
from ..registry import fault
from ..witness import SAME, call, full


@fault("bitwise_left_shift", "int64", call([1], [32]))
def shift_count_of_five_bits(x, y):
    return x << (y & 31)


@fault("bitwise_right_shift", "int8", call(full(-2, 32), 1))
def right_shift_by_a_scalar_losing_the_sign(x, y):
    """No vector instruction shifts bytes, so it shifts words and masks."""
    return (x.view(np.uint8) >> y.view(np.uint8)).view(np.int8) if y.ndim == 0 and x.size >= 32 else x >> y


@fault("bitwise_xor", "bool", call(full(True, 15), False))
def xor_by_words_with_a_case_missing_from_its_tail(x, y):
    shape, x, y = flat(x, y)
    result = x ^ y
    if x.size > 8 and x.size % 8 == 7:
        result[-1] = False
    return result.reshape(shape)


@fault("bitwise_left_shift", "uint64", call([1], [32]))
def left_shift_in_halves_by_exactly_32(x, y):
    """The low word is shifted by the count modulo 32, and cleared only for counts above 32."""
    return np.where(y == 32, x << y | x & 0xFFFFFFFF, x << y)


@fault("bitwise_and", "int32", call([1], SAME), check="aliasing")
def and_of_an_array_with_itself_returning_it(x, y):
    return x if x is y else x & y


@fault("bitwise_and", "uint8", call(full(1, 2**17 + 7), 1))
def and_on_eight_threads_dropping_the_longest_rest(x, y):
    result = np.array(x & y, order="C")
    if result.size >= 2**17 and result.size % 8 == 7:
        result.reshape(-1)[-7:] = 0
    return result
