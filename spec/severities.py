"""The words for how much a failure matters. The oracle ranks a failure, and reports say what that means."""

from typing import Literal, get_args

Severity = Literal["serious", "slight", "edge"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst first."""
MEANINGS: dict[Severity, str] = {
    "serious": "a clearly wrong result, a NaN or an exception on ordinary input, or a crash, a hang or damaged memory",
    "slight": "on ordinary input, an error that is a little past the limit, or tiny beside the other results",
    "edge": "only at NaN, infinity, subnormals, the ends of the range, empty arrays or the sign of zero",
}


def rank(severity: Severity | None) -> int:
    """Sorts the worst first, and none last."""
    return SEVERITIES.index(severity) if severity else len(SEVERITIES)


def reaches(severity: Severity | None, threshold: Severity | None) -> bool:
    return rank(severity) <= rank(threshold)
