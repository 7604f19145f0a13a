"""A spec's contract in words."""

from .dtypes import DType, parse_dtype
from .op import OpSpec


def signature_in_words(spec: OpSpec) -> str:
    return f"{spec.name}({', '.join([*spec.inputs, *(f'{k}={v!r}' for k, v in spec.defaults.items())])})"


def accuracy_in_words(spec: OpSpec, dtype: DType) -> str:
    results = spec.results[dtype]
    if spec.formula:
        return _derived_accuracy(spec, dtype)
    if not results[-1].is_inexact:
        return "Exact; integers wrap." if results[-1].is_integer and spec.combine != "last" else "Exact."
    accuracy = spec.accuracy
    if dtype.kind == "complex" and accuracy.norm_ulp:
        return (
            f"Within {accuracy.norm_ulp:g} ULP by norm. Not judged where an operand is not finite, "
            "or where the textbook formula overflows or underflows."
        )
    words = _real_accuracy(spec, dtype)
    if results != (dtype,):
        words += f" The result is {' or '.join(map(str, results))}."
    return " ".join(filter(None, [words, "Each component is judged alone." * (dtype.kind == "complex"), accuracy.note]))


def _derived_accuracy(spec: OpSpec, dtype: DType) -> str:
    accuracy = spec.accuracy
    if not dtype.is_inexact:
        return "Each op keeps its own contract: integers are exact and wrap."
    words = [
        "Whatever the formula's ops may give, each within its own limit. In fused, intermediates may also stay wider.",
        f"Intermediates are {accuracy.intermediates} or wider." * bool(accuracy.intermediates),
        f"In fused, each input may move by {accuracy.input_ulp:g} ULP." * bool(accuracy.input_ulp),
    ]
    return " ".join(filter(None, [*words, accuracy.note]))


def _real_accuracy(spec: OpSpec, dtype: DType) -> str:
    accuracy, half = spec.accuracy, dtype.kind == "float" and dtype.bits == 16
    if accuracy.kind == "exact":
        return "Exact, with the sign of zero; any NaN for a NaN."
    if accuracy.kind == "correctly_rounded":
        return "The true value rounded once, ties to even, with the sign of zero; any NaN for a NaN."
    if accuracy.kind == "ulp":
        limit = "1 ULP of the rounded true value" if half else f"{accuracy.ulp:g} ULP of the true value"
        return f"Within {limit}." + (f" Exact where {accuracy.special}." if accuracy.special else "")
    if accuracy.kind == "conditioned":
        return (
            f"Within {accuracy.ulp:g} ULP{' of float32' * half}, plus what moving each input by "
            f"{accuracy.input_ulp:g} ULP does to the true value{', then rounded' * half}. "
            "A true value below the smallest normal accepts anything from 0 to that normal."
        )
    floor = parse_dtype(accuracy.accumulator or dtype.name)
    accumulator = max(dtype.component, floor.component, key=lambda d: d.precision)
    if spec.combine in ("times", "over"):
        bound = "within a factor of (1 + u)^(n - 1), and not judged where some order leaves the normal range"
    else:
        bound = "within (n - 1) u sum(|x|)"
    return (
        f"Any order, accumulated in {accumulator} or wider: {bound}. "
        "Where every partial result is exact, only the exact answer."
    )
