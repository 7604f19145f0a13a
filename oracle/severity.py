"""How much a failure matters."""

from typing import Literal, get_args

Severity = Literal["serious", "slight", "edge"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst first."""

_DAMAGE = ("crash", "timeout", "guard", "input_changed", "overwritten")


def by_kind(check: str, input_class: str, band: str) -> Severity:
    """From the names alone."""
    if check in _DAMAGE and input_class != "invalid":
        return "serious"
    if check == "zero_sign" or input_class in ("invalid", "empty", "large", "subnormal", "infinite", "nan"):
        return "edge"
    return "slight" if band == "slight" else "serious"
