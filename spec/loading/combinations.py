"""Loading tries a spec's attributes one at a time, with int64 indices. Cases combine them, and have int32 too."""

from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Any

from ..dtypes import INDEX_DTYPES, DType
from ..errors import SpecError, UsageError
from ..formulas.formula import VARIANT
from ..formulas.operands import INDEX
from ..op import OpSpec
from ..program import frozen

_MOST_COMBINATIONS = 256


def attribute_values(spec: OpSpec) -> dict[str, list[object]]:
    """Those that the spec names, the default first. The ends of a range count if they are numbers."""
    values = {}
    for name, attribute in spec.attrs.items():
        if name != VARIANT:
            ends = [end for end in attribute.range or () if isinstance(end, int)]
            values[name] = [frozen(value) for value in (attribute.default, *attribute.values, *ends)]
    return values


def check_combinations(spec: OpSpec, dtype: DType, variants: Sequence[Mapping[str, Any]]) -> None:
    """Raises SpecError if one has no program. Each of `variants` is the attributes that choose it."""
    values = attribute_values(spec)
    indices = INDEX_DTYPES if any(x.dtype == INDEX for x in spec.signature.inputs) else INDEX_DTYPES[-1:]
    combinations = islice(product(*values.values()), _MOST_COMBINATIONS)
    for variant, combination, index in product(variants, combinations, indices):
        attrs = dict(zip(values, combination, strict=True), **variant)
        try:
            spec.program_in(dtype, attrs, index)
        except SpecError:
            raise
        except UsageError as error:
            given = [f"{name} = {value!r}" for name, value in attrs.items()]
            if len(indices) > 1:
                given.append(f"{index} indices")
            raise SpecError(spec.file, spec.line, f"in {dtype} with {', '.join(given)}: {error}") from None
