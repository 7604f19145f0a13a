"""Each op on one element, as C++, and the types in which each dtype is stored and held."""

from ...spec.dtypes import DTYPES, FLOAT32, DType
from ..codegen.codes import codes_of
from ..codegen.compiling import ALIASES, COMMON, ONLY_COMBINE, Formulas, chosen

_AS_IN_C = ("exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfc", "sin", "cos", "tan", "asin", "acos", "atan")
_AS_IN_C += ("sinh", "cosh", "tanh", "asinh", "atanh")
# `chosen` says which key a dtype takes. The result is cast to its own type.
_FORMULAS: Formulas = {
    **COMMON,
    "floor": {"integer": "{0}", "any": "floor({0})"},
    "ceil": {"integer": "{0}", "any": "ceil({0})"},
    "trunc": {"integer": "{0}", "any": "trunc({0})"},
    "round": {"integer": "{0}", "any": "rint({0})"},
    "negative": {"integer": "0 - wrapping({0})", "any": "-{0}"},
    "square": {"integer": "wrapping({0}) * wrapping({0})", "any": "{0} * {0}"},
    "add": {"integer": "wrapping({0}) + wrapping({1})", "any": "{0} + {1}"},
    "subtract": {"integer": "wrapping({0}) - wrapping({1})", "any": "{0} - {1}"},
    "multiply": {"integer": "wrapping({0}) * wrapping({1})", "any": "{0} * {1}"},
    "sqrt": {"complex": "complex_sqrt(complex128({0}))", "any": "sqrt({0})"},
    "reciprocal": {"complex": "complex_divide(complex128(1), complex128({0}))", "any": "1 / {0}"},
    "divide": {
        "complex": "complex_divide(complex128({0}), complex128({1}))",
        "integer": "{result}({0}) / {result}({1})",
        "any": "{0} / {1}",
    },
    "remainder": {"integer": "integer_remainder({0}, {1})", "any": "float_remainder({0}, {1})"},
    "floor_divide": {"integer": "floored_quotient({0}, {1})", "any": "floor({0} / {1})"},
    "pow": {"integer": "integer_power({0}, {1})", "any": "pow({0}, {1})"},
    "igamma": {"any": "igamma({0}, {1}, false)"},
    "igammac": {"any": "igamma({0}, {1}, true)"},
    "lgamma": {"any": "log_gamma({0})"},
    **{op: {"any": op + "({0})"} for op in _AS_IN_C},
    **{op: {"any": op + "({0}, {1})"} for op in ("atan2", "copysign")},
    "hypot": {"any": "{0} == 0 || {1} == 0 ? fabs({0}) + fabs({1}) : hypot({0}, {1})"},
    # CUDA's acoshf and rsqrtf may be half a ULP past the limits.
    "acosh": {"any": "acosh(float64({0}))"},
    "rsqrt": {"any": "1 / sqrt({0})"},
    "sigmoid": {"any": "sigmoid({0})"},
    "logaddexp": {"any": "log_add_exp({0}, {1})"},
    "nextafter": {"any": "next_after<{stored}>({0}, {1})"},
    "abs": {"integer": "magnitude({0})", "any": "fabs({0})"},
    "sign": {"unsigned": "{0} != 0", "any": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"},
    "signbit": {"any": "sign_bit({0})"},
    "imag": {"complex": "{0}.imag"},
    "isinf": {"integer": "false", "any": "fabs({0}) == {held}(infinity())"},
    "isfinite": {"integer": "true", "any": "fabs({0}) < {held}(infinity())"},
    "maximum": {"any": "larger({0}, {1})"},
    "minimum": {"any": "smaller({0}, {1})"},
    "clip": {"any": "smaller(larger({0}, {1}), {2})"},
    "bitwise_invert": {"bool": "!{0}", "any": "~{0}"},
    "bitwise_left_shift": {"any": "wrapping({0}) << shift_count({1})"},
    "bitwise_right_shift": {"any": "{0} >> shift_count({1})"},
    "truncate": {"integer": "truncated_quotient({0}, {1})", "any": "{0} / {1}"},
    "logical_and": {"any": "bool({0}) && bool({1})"},
    "logical_or": {"any": "bool({0}) || bool({1})"},
    "logical_xor": {"any": "bool({0}) != bool({1})"},
    "logical_not": {"any": "!bool({0})"},
    "where": {"any": "{0} ? {1} : {2}"},
    "ratio": {"any": "exact_ratio({0}, {1})"},
}

ELEMENTWISE = {op: op for op in _FORMULAS if op not in ONLY_COMBINE} | ALIASES


def formula(name: str, dtype: DType, result: DType, *operands: str) -> str:
    """The operands are variables of their held types."""
    types = {"result": held_type(result), "held": held_type(dtype), "stored": stored_type(dtype)}
    return f"{held_type(result)}({chosen(_FORMULAS[name], dtype).format(*operands, **types)})"


def _is_small(dtype: DType) -> bool:
    return dtype.kind == "float" and dtype.precision < FLOAT32.precision


def stored_type(dtype: DType) -> str:
    if dtype.is_storage and dtype.is_integer:
        return f"Narrow<{held_type(dtype)}, {dtype.bits}>"
    if dtype.is_storage:
        return f"Small<uint8, {codes_of(dtype)}>"
    return "bool8" if dtype.kind == "bool" else dtype.name


def held_type(dtype: DType) -> str:
    """A small float is not rounded until it is stored."""
    if dtype.is_storage and dtype.is_integer:
        return "int8" if dtype.kind == "signed" else "uint8"
    return "float32" if _is_small(dtype) else dtype.name


def accumulator(dtype: DType) -> DType:
    if dtype.is_inexact:
        return DTYPES[held_type(dtype)]
    return DTYPES["uint64" if dtype.precision > 32 else "uint32"]


def converted(variable: str, source: DType, target: DType) -> str:
    """Rounded once."""
    if source.kind == "float" and target.is_integer:
        variable = f"whole_part({variable})"
    elif _is_small(target):
        variable = f"{stored_type(target)}({variable if source.kind == 'float' else f'odd_float64(+{variable})'})"
    if target.is_storage and target.is_integer:
        variable = f"{stored_type(target)}({held_type(target)}({variable}))"
    return f"{held_type(target)}({variable})"
