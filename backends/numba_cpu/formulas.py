"""Each op on one element, as source text, and how each dtype is loaded and stored."""

from dataclasses import dataclass

from ...spec.dtypes import FLOAT64, DType

# The first key that fits the dtype wins: its kind, then "integer", then "any".
_FORMULAS: dict[str, dict[str, str]] = {
    "identity": {"any": "{0}"},
    "floor": {"integer": "{0}", "any": "np.floor({0})"},
    "round": {"integer": "{0}", "any": "np.rint({0})"},
    "negative": {"any": "-{0}"},
    "square": {"any": "{0} * {0}"},
    "add": {"any": "{0} + {1}"},
    "subtract": {"any": "{0} - {1}"},
    "multiply": {"any": "{0} * {1}"},
    "sqrt": {"complex": "complex_sqrt(np.complex128({0}))", "any": "math.sqrt({0})"},
    "reciprocal": {"complex": "complex_divide(1 + 0j, np.complex128({0}))", "any": "np.float32(1) / {0}"},
    "divide": {
        "integer": "np.float64({0}) / np.float64({1})",
        "complex": "complex_divide(np.complex128({0}), np.complex128({1}))",
        "any": "{0} / {1}",
    },
    "remainder": {"integer": "{0} % {1}", "any": "float_remainder({0}, {1})"},
    "floor_divide": {"integer": "{0} // {1}", "any": "np.floor({0} / {1})"},
    "pow": {"integer": "integer_power({0}, {1})", "any": "math.pow({0}, {1})"},
    "igamma": {"any": "igamma(np.float64({0}), np.float64({1}))"},
    "second": {"any": "{1}"},
    "maximum": {"any": "{0} if {0} > {1} or {0} != {0} else {1}"},
    "minimum": {"any": "{0} if {0} < {1} or {0} != {0} else {1}"},
    "truncate": {"signed": "truncating_divide({0}, {1})", "unsigned": "{0} // {1}", "any": "{0} / {1}"},
}

ELEMENTWISE = {
    **{op: op for op in _FORMULAS if op not in ("second", "maximum", "minimum", "truncate")},
    "rint": "round",
    "assign": "second",
    "assign_add": "add",
    "assign_sub": "subtract",
    "assign_mul": "multiply",
    "assign_div": "divide",
    "assign_mod": "remainder",
    "assign_pow": "pow",
    "assign_floordiv": "floor_divide",
}
SCATTERS = {
    "scatter_add": "add",
    "scatter_sub": "subtract",
    "scatter_mul": "multiply",
    "scatter_div": "truncate",
    "scatter_max": "maximum",
    "scatter_min": "minimum",
    "scatter_update": "second",
}
ND_SCATTERS = {
    "scatter_nd_add": "add",
    "scatter_nd_sub": "subtract",
    "scatter_nd_update": "second",
    "scatter_non_aliasing_add": "add",
}


def formula(name: str, dtype: DType, *operands: str) -> str:
    forms = _FORMULAS[name]
    keys = (dtype.kind, "integer" if dtype.is_integer else "any", "any")
    return next(forms[key] for key in keys if key in forms).format(*operands)


def result_dtype(name: str, dtype: DType) -> DType:
    return FLOAT64 if name == "divide" and dtype.is_integer else dtype


@dataclass(frozen=True)
class Storage:
    """Numba has no 16-bit floats on the CPU, so those travel as bits and compute in float32."""

    dtype: DType

    @property
    def _is_half(self) -> bool:
        return self.dtype.kind == "float" and self.dtype.bits == 16

    @property
    def kind(self) -> str:
        return "np.uint16" if self._is_half else "np.uint8" if self.dtype.kind == "bool" else f"np.{self.dtype}"

    def load(self, element: str) -> str:
        return f"from_{self.dtype}({element})" if self._is_half else element

    def store(self, value: str) -> str:
        return f"to_{self.dtype}(np.float32({value}))" if self._is_half else f"{self.kind}({value})"
