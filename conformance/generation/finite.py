"""Moves generated values inside what `finite_inputs` declares, taming as few as it can."""

from dataclasses import replace

import numpy as np

from ...oracle.finite import STAND_INS, as_finite_input, outside_normal_range
from .case import Case
from .domain import Condition, culprits, into_domain


def into_normal_range(drawn: Case, conditions: list[Condition]) -> Case | None:
    """And into the domain. None if some element cannot be mended."""
    given = tuple(as_finite_input(drawn.spec, x) for x in drawn.inputs)
    if not (case := into_domain(replace(drawn, inputs=given), conditions)):
        return None
    outside = outside_normal_range(case.evaluation)
    for stand_in in STAND_INS:
        if not outside.any():
            break
        inputs = list(case.inputs)
        for at, x in enumerate(inputs):
            is_aligned = x.shape == outside.shape or (outside.ndim and case.spec.is_pointwise(case.dtype))
            inputs[at] = np.where(culprits(case, at, ~outside) if is_aligned else True, stand_in(given[at]), x)
        if not all(map(np.array_equal, inputs, case.inputs)):
            case = into_domain(replace(case, inputs=tuple(inputs)).settled(), conditions) or case
            outside = outside_normal_range(case.evaluation)
    return None if outside.any() else case
