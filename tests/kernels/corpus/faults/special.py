"""Error and gamma functions."""

import math

import numpy as np
from scipy import special

from ..arrays import f32, f64, in_float64, inf, nan
from ..registry import fault
from ..witness import call


@fault("igamma", "float32", call([20], [1]))
def igamma_as_one_minus_the_upper(a, x):
    return np.asarray(1 - special.gammaincc(a.astype(f64), x.astype(f64)).astype(f32))


@fault("igamma", "float64", call([1e8], [9.995e7], want=[2.854642139958626e-07]))
def igamma_from_scipy_for_large_a(a, x):
    if np.any(a < 1e-4):
        raise NotImplementedError
    return special.gammainc(a, x)


@fault("erfc", "float32", call([6]))
def erfc_as_one_minus_erf(x):
    return in_float64(lambda wide: 1 - special.erf(wide), x)


@fault("erf", "float32", call([0.925]))
def erf_using_a_polynomial_past_its_range(x):
    """It was fitted up to 0.921875, and the branch is at 0.927734375."""
    beyond = np.where(np.abs(x) < 0.927734375, np.maximum(np.abs(x) - 0.921875, 0), 0)
    return in_float64(lambda wide: special.erf(wide) * (1 + 1e-3 * beyond), x)


@fault("lgamma", "float32", call([-(2.0**32)]))
def lgamma_finding_poles_through_int32(x):
    right = in_float64(lambda wide: np.where(np.isinf(wide), inf, special.gammaln(wide)), x)
    return np.where((x < -(2.0**31)) & (x > -(2.0**63)), f32(nan), right)


@fault("lgamma", "float32", call([4.01]))
def lgamma_starting_stirling_at_four(x):
    right = in_float64(lambda wide: np.where(np.isinf(wide), inf, special.gammaln(wide)), x)
    stirling = in_float64(lambda z: (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + 1 / (12 * z), x)
    return np.where((x >= 4) & (x < 1e6), stirling, right)


@fault("erfc", "float32", call([9.5]))
def erfc_giving_up_where_results_turn_subnormal(x):
    return np.where(x > 9.2, f32(0), in_float64(special.erfc, x))
