"""Tells a new bug from a known one of the same kind: by which cases fail, how many, and how badly."""

import base64
import zlib
from collections.abc import Iterator
from itertools import accumulate
from math import sqrt

import numpy as np

from ...oracle.comparison import Piece
from ...oracle.results import Result
from ...spec.errors import UsageError
from ..generation.case import Case
from .model import FailingCases

_DEVIATIONS = 4
"""Chance reaches this in about one cell of 30,000."""
_DIGITS_LOST = (0.25, 0.5, 0.75, 1, 2)
"""Between the sizes of error, as shares of the precision. A wrong sign is just past 1."""
_MOST_BYTES = 1 << 20


class FailureLog:
    """Follows one kernel through a cell's cases."""

    def __init__(self, kernel: str, profile: str) -> None:
        self._record = FailingCases(kernel=kernel, profile=profile, digest="", cases=0, failed=0, which="")
        self._digest = self._which = 0
        self._wrong = np.zeros(len(_DIGITS_LOST) + 2, np.int64)

    def add(self, number: int, case: Case, seed: int | None, has_run: bool, has_failed: bool) -> None:
        """Invalid cases come last and count in `which` alone, so that runs with and without them compare.

        `seed` is that of a drawn case's values.
        """
        self._which |= has_failed << number
        if not case.call.invalid:
            self._digest = zlib.crc32(b"%d %d" % (case.elements, seed or 0), self._digest)
            self._record.cases += has_run
            self._record.failed += has_failed

    def observe(self, _: Result, piece: Piece) -> None:
        if piece.rejected.size:
            dtype, errors = piece.accepted.dtype, piece.accepted.errors(piece.got[piece.rejected], piece.rejected)
            edges = [*(2.0 ** (share * dtype.precision) for share in _DIGITS_LOST), np.finfo(float).max]
            self._wrong += np.bincount(np.searchsorted(edges, errors), minlength=self._wrong.size)

    def record(self) -> FailingCases:
        bits = self._which.to_bytes(-(-self._which.bit_length() // 8), "little")
        self._record.digest = f"{self._digest:08x}"
        self._record.which = base64.b64encode(zlib.compress(bits)).decode()
        self._record.wrong = np.trim_zeros(self._wrong, "b").tolist()
        return self._record


def failed_bits(record: FailingCases) -> int:
    """Bit N is set if case N failed."""
    try:
        return int.from_bytes(zlib.decompressobj().decompress(base64.b64decode(record.which), _MOST_BYTES), "little")
    except (ValueError, zlib.error):
        raise UsageError(f"the saved list of the cases that {record.kernel} fails is damaged") from None


def regressions(old: FailingCases, new: FailingCases, is_race: bool) -> Iterator[str]:
    """A race fails other cases each time, so only its share is compared."""
    if is_race or old.digest != new.digest:
        profile = f" in the profile {old.profile}" if old.profile != new.profile else ""
        if has_grown(old.failed, old.cases, new.failed, new.cases):
            yield f"{new.failed:,} of {new.cases:,} cases fail, was {old.failed:,} of {old.cases:,}{profile}"
    elif count := (failed_bits(new) & ~failed_bits(old)).bit_count():
        yield f"{count:,} case(s) that passed now fail; {new.failed:,} fail in all, was {old.failed:,}"
    else:
        # Counted from the largest errors down, so that errors which only shrink are no regression.
        size = max(len(old.wrong), len(new.wrong))
        before, after = (accumulate(reversed([*each.wrong, *[0] * (size - len(each.wrong))])) for each in (old, new))
        for was, now in zip(before, after, strict=True):
            if now > was + _DEVIATIONS * sqrt(was):
                yield f"the known cases fail worse: {now:,} elements are as wrong as only {was:,} were"
                break


def has_grown(old_failed: int, old_cases: int, failed: int, cases: int) -> bool:
    """Whether a share is larger by more than drawing other cases explains."""
    if not (old_cases and cases):
        return False
    pooled = (old_failed + failed) / (old_cases + cases)
    deviation = sqrt(pooled * (1 - pooled) * (1 / old_cases + 1 / cases))
    return failed / cases - old_failed / old_cases > _DEVIATIONS * deviation
