"""A spec's contract in words."""

from .dtypes import DType
from .op import OpSpec
from .shapes import GATHERS

_STATISTICS = {
    "mean": "a sum in any order that is divided, or a running mean; within (n + 5 + 6 log n) u mean(|x|)",
    "variance": "the error of the two-pass algorithm or of Welford's, and not that of mean(x * x) - mean(x) ** 2",
}


def signature_in_words(spec: OpSpec) -> str:
    operands = [x.name if x.default is None else f"[{x.name}]" for x in spec.signature.inputs]
    if spec.formula and spec.formula.passes_list:
        operands = [f"[{', '.join(operands[:2])}, ...]"]
    if spec.forward:
        operands = [*spec.inputs[len(spec.forward.inputs) :], signature_in_words(spec.forward).partition("(")[2][:-1]]
        return f"{spec.name}({', '.join(operands)})"
    attrs = [f"{name}={value!r}" for name, value in spec.defaults.items() if not spec.attrs[name].implied]
    return f"{spec.name}({', '.join([*operands, *attrs])})"


def accuracy_in_words(spec: OpSpec, dtype: DType) -> str:
    results = spec.results[dtype]
    if spec.formula:
        return _derived_accuracy(spec, dtype)
    accuracy = spec.accuracy
    if spec.result_attribute:
        return f"Rounded once, ties to even. {accuracy.note}"
    if not results[-1].is_inexact:
        wraps = results[-1].is_integer and spec.combine != "last" and spec.shape not in ("search", *GATHERS)
        return "Exact; integers wrap." if wraps else "Exact."
    if dtype.kind == "complex" and accuracy.norm_ulp:
        return (
            f"Within {accuracy.norm_ulp:g} ULP by norm. Not judged where an operand is not finite, "
            "or where the textbook formula overflows or underflows."
        )
    words = _real_accuracy(spec, dtype)
    if results != (dtype,):
        words += f" The result is {' or '.join(map(str, results))}."
    if dtype.kind == "complex":
        words += " Each component is judged alone."
    return f"{words} {accuracy.note}" if accuracy.note else words


def _derived_accuracy(spec: OpSpec, dtype: DType) -> str:
    accuracy = spec.accuracy
    if accuracy.kind == "exact":
        return "Exact, with the sign of zero; any NaN for a NaN."
    if not dtype.is_inexact:
        return "Each op keeps its own contract: integers are exact and wrap."
    words = "Whatever the formula's ops may give, each within its own limit."
    words += " In fused, intermediates may also stay wider."
    if accuracy.intermediates:
        words += f" Intermediates are {accuracy.intermediates} or wider."
    if accuracy.statistics:
        words += f" Statistics are {accuracy.statistics} or wider."
    if accuracy.input_ulp:
        smaller = f" smaller than {accuracy.moved_below:g}" if accuracy.moved_below else ""
        words += f" In fused, each input{smaller} may move by {accuracy.input_ulp:g} ULP."
    if accuracy.any_zero_sign:
        words += " A zero may have either sign."
    return f"{words} {accuracy.note}" if accuracy.note else words


def _real_accuracy(spec: OpSpec, dtype: DType) -> str:
    accuracy, half = spec.accuracy, dtype.kind == "float" and dtype.bits == 16
    unit, rounded = ("ULP of float32", ", then rounded") if half else ("ULP", "")
    if accuracy.kind == "exact":
        return "Exact, with the sign of zero; any NaN for a NaN."
    if accuracy.kind == "correctly_rounded":
        return "The true value rounded once, ties to even, with the sign of zero; any NaN for a NaN."
    if accuracy.kind == "ulp":
        limit = "1 ULP of the rounded true value" if half else f"{accuracy.ulp:g} ULP of the true value"
        plus = f", plus {accuracy.extra['always']} {unit}" if "always" in accuracy.extra else ""
        return f"Within {limit}{plus}." + (f" Exact where {accuracy.special}." if accuracy.special else "")
    if accuracy.kind == "conditioned":
        return (
            f"Within {accuracy.ulp:g} {unit}, plus what moving each input by "
            f"{accuracy.input_ulp:g} ULP does to the true value{rounded}. "
            "A true value below the smallest normal accepts anything from 0 to that normal."
        )
    accumulator = spec.accumulator(dtype)
    if spec.combine in _STATISTICS:
        return f"Accumulated in {accumulator} or wider: {_STATISTICS[spec.combine]}."
    if spec.shape == "matmul":
        bound = "within 2 n u sum(|x y|)" if half else "within n u sum(|x y|)"
    elif spec.combine in ("times", "over"):
        bound = "within a factor of (1 + u)^(n - 1), and not judged where some order leaves the normal range"
    else:
        bound = "within (n - 1) u sum(|x|)"
    return (
        f"Any order, accumulated in {accumulator} or wider: {bound}. "
        "Where every partial result is exact, only the exact answer."
    )
