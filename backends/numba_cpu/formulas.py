"""Each op on one element, as source text, and how each dtype is loaded, converted and stored."""

from ...spec.dtypes import DTYPES, FLOAT32, DType
from ..codegen.codes import codes_of
from ..codegen.compiling import ALIASES, COMMON, ONLY_COMBINE, Formulas, chosen

_FROM_LIBM = ("exp", "expm1", "log", "log1p", "erf", "asin", "acos", "atan", "tanh")
_FROM_LIBM_IN_FLOAT64 = ("log10", "erfc", "lgamma", "sinh", "cosh", "asinh", "acosh", "atanh")
"""Widened, so as not to depend on the quality of a platform's float32 versions."""

# The first key that fits the dtype wins: "half" for a 16-bit float, its kind, then "integer", then "any".
_FORMULAS: Formulas = {
    **COMMON,
    "floor": {"integer": "{0}", "any": "np.floor({0})"},
    "round": {"integer": "{0}", "any": "np.rint({0})"},
    "ceil": {"integer": "{0}", "any": "np.ceil({0})"},
    "trunc": {"integer": "{0}", "any": "np.trunc({0})"},
    "abs": {"unsigned": "{0}", "any": "abs({0})"},
    "sign": {"unsigned": "{0} != 0", "any": "np.sign({0})"},  # Numba reads an unsigned top bit as a sign.
    "copysign": {"any": "math.copysign({0}, {1})"},
    "imag": {"any": "{0}.imag"},
    "nextafter": {
        "half": "from_{dtype}(next_half(to_{dtype}({0}), {0} < {1})) if {0} < {1} or {0} > {1}"
        " else {1} if {0} == {0} else {0}",
        "any": "np.nextafter({0}, {1})",
    },
    "negative": {"any": "-{0}"},
    # Numba tells LLVM that signed arithmetic never overflows, and x + 1 > x would then always hold.
    "square": {"signed": "np.uint64({0}) * np.uint64({0})", "any": "{0} * {0}"},
    "add": {"signed": "np.uint64({0}) + np.uint64({1})", "any": "{0} + {1}"},
    "subtract": {"signed": "np.uint64({0}) - np.uint64({1})", "any": "{0} - {1}"},
    "multiply": {"signed": "np.uint64({0}) * np.uint64({1})", "any": "{0} * {1}"},
    "sqrt": {"complex": "complex_sqrt(np.complex128({0}))", "any": "math.sqrt({0})"},
    "reciprocal": {"complex": "complex_divide(1 + 0j, np.complex128({0}))", "any": "np.float32(1) / {0}"},
    "divide": {"complex": "complex_divide(np.complex128({0}), np.complex128({1}))", "any": "{0} / {1}"},
    "remainder": {"integer": "{0} % {1}", "any": "float_remainder({0}, {1})"},
    "floor_divide": {"integer": "{0} // {1}", "any": "np.floor({0} / {1})"},
    "pow": {"integer": "integer_power({0}, {1})", "any": "math.pow({0}, {1})"},
    **{name: {"any": f"math.{name}({{0}})"} for name in _FROM_LIBM},
    **{name: {"any": f"math.{name}(np.float64({{0}}))"} for name in _FROM_LIBM_IN_FLOAT64},
    "log2": {"any": "np.log2({0})"},
    "logaddexp": {"any": "np.logaddexp(np.float64({0}), np.float64({1}))"},
    "sigmoid": {"any": "1 / (1 + np.float64(math.exp(-{0})))"},
    "rsqrt": {"any": "1 / math.sqrt(np.float64({0}))"},
    "hypot": {"any": "math.hypot({0}, {1})"},
    "atan2": {"any": "math.atan2({0}, {1})"},
    "sin": {"any": "sine(np.float64({0}), 0)"},
    "cos": {"any": "sine(np.float64({0}), 1)"},
    "tan": {"any": "tangent(np.float64({0}))"},
    "igamma": {"any": "incomplete_gamma(np.float64({0}), np.float64({1}), False)"},
    "igammac": {"any": "incomplete_gamma(np.float64({0}), np.float64({1}), True)"},
    "maximum": {"any": "{0} if {0} > {1} or {0} != {0} else {1}"},
    "minimum": {"any": "{0} if {0} < {1} or {0} != {0} else {1}"},
    "clip": {"any": "np.minimum(np.maximum({0}, {1}), {2})"},
    "truncate": {"signed": "truncating_divide({0}, {1})", "unsigned": "{0} // {1}", "any": "{0} / {1}"},
    "logical_and": {"any": "({0} != 0) & ({1} != 0)"},
    "logical_or": {"any": "({0} != 0) | ({1} != 0)"},
    "logical_xor": {"any": "({0} != 0) ^ ({1} != 0)"},
    "logical_not": {"any": "{0} == 0"},
    "isinf": {"any": "np.isinf({0})"},
    "isfinite": {"any": "np.isfinite({0})"},
    "signbit": {"any": "math.copysign(np.float32(1), {0}) < 0"},
    "bitwise_invert": {"bool": "not {0}", "any": "~{0}"},
    # LLVM leaves a shift by the width or more undefined.
    "bitwise_left_shift": {"any": "np.uint64({0}) << (np.int64({1}) & 63)"},
    "bitwise_right_shift": {"any": "{0} >> (np.int64({1}) & 63)"},
    "where": {"any": "{1} if {0} else {2}"},
    "ratio": {"any": "exact_ratio({0}, {1})"},
}

ELEMENTWISE = {op: op for op in _FORMULAS if op not in ONLY_COMBINE} | ALIASES
FOLDS = {"sum": "add", "mean": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
"""The reductions that read each term once, with the formula that joins it to a total."""
SEARCHES = {"argmax": "maximum", "argmin": "minimum"}
REDUCTIONS = (*FOLDS, *SEARCHES, "var")


def formula(name: str, dtype: DType, *operands: str) -> str:
    forms = _FORMULAS[name]
    text = forms["half"] if "half" in forms and _is_small(dtype) else chosen(forms, dtype)
    return text.format(*operands, dtype=dtype)


def accumulator(name: str, dtype: DType) -> DType:
    """The dtype of a total that the formula of that name joins terms to. It is wide only where it would round."""
    if dtype.is_inexact and name in ("add", "multiply"):
        return DTYPES["float64" if dtype.kind == "float" else "complex128"]
    return DTYPES["uint64"] if dtype.kind == "bool" else working(dtype)


def _is_small(dtype: DType) -> bool:
    """Numba has no 8-bit or 16-bit floats on the CPU, so those are stored as bits and held in float32."""
    return dtype.kind == "float" and dtype.bits <= 16


def working(dtype: DType) -> DType:
    if dtype.is_storage and dtype.is_integer:
        return DTYPES["int8" if dtype.kind == "signed" else "uint8"]
    return FLOAT32 if _is_small(dtype) else dtype


def stored_type(dtype: DType) -> str:
    return f"np.{dtype.unsigned if working(dtype) is not dtype or dtype.kind == 'bool' else dtype}"


def load(element: str, dtype: DType) -> str:
    if dtype.is_storage and dtype.is_integer:
        return held(f"(np.int64({element}) - {dtype.min} & {2**dtype.bits - 1}) + {dtype.min}", dtype)
    if dtype.is_storage:
        return f"from_storage({element}, {codes_of(dtype)})"
    if dtype.kind == "bool":
        return f"{element} != 0"
    return f"from_{dtype}({element})" if _is_small(dtype) else element


def store(value: str, dtype: DType) -> str:
    if dtype.is_storage and dtype.is_integer:
        return f"np.uint8(np.int64({value}) & {2**dtype.bits - 1})"
    if dtype.is_storage:
        return f"to_storage({value}, {codes_of(dtype)})"
    return f"to_{dtype}({value})" if _is_small(dtype) else value


def held(value: str, dtype: DType) -> str:
    """Undoes Numba's promotion, which makes integers wrap. A 16-bit float is not rounded until it is stored."""
    return value if dtype.kind == "bool" else f"np.{working(dtype)}({value})"


def converted(variable: str, source: DType, target: DType) -> str:
    """Rounded once."""
    if target.kind == "bool":
        return f"{variable} != 0"
    if target.is_storage and target.is_integer:
        return load(converted(variable, source, working(target)), target)
    if source.kind == "float" and target.is_integer:
        # LLVM leaves a conversion out of range undefined, which could remove the guard of a later division.
        signed = f"np.int64({variable}) if {-(2.0**63)} <= {variable} < {2.0**63} else 0"
        if target.name == "uint64":
            return f"np.uint64({variable}) if 0 <= {variable} < {2.0**64} else np.uint64({signed})"
        return held(signed, target)
    if not _is_small(target):
        return held(variable, target)
    if source.precision > 53:
        variable = f"odd_float64({variable})"
    single = f"odd_float32(np.float64({variable}))" if source.precision > 24 else held(variable, target)
    return load(store(single, target), target)
