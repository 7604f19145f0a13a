"""Coefficients of Temme's uniform expansion of the incomplete gamma function (DLMF 8.12).

With eta^2 / 2 = x/a - 1 - log(x/a),
P(a, x) = erfc(-eta sqrt(a/2)) / 2 - exp(-a eta^2 / 2) / sqrt(2 pi a) * (c0 + c1/a).
Above LARGE, anything but 0 or 1 needs |eta| < 0.13, where these Taylor series in eta, highest power first, suffice.
"""

LARGE = 1e5
WIDEST = 0.2
"""The largest |x - a| / a for which the expansion is evaluated."""
C0 = (
    163879 / 197522841600,
    -281 / 151559100,
    -571 / 261273600,
    1 / 25515,
    -139 / 777600,
    1 / 2835,
    1 / 864,
    -2 / 135,
    1 / 12,
    -1 / 3,
)
C1 = (-2743 / 151559100, -1 / 2488320, 1 / 4860, -77 / 77760, 1 / 378, -1 / 288, -1 / 540)
LOG_TAIL = tuple((-1) ** k / (k + 2) for k in reversed(range(24)))
"""(m - log(1 + m)) / m^2 as a series in m, since the direct form cancels."""
