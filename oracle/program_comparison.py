"""Compares all that a program's call left behind with its accepted sets."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..spec.dtypes import Array
from ..spec.program import Slot, slot_in_words
from .comparison import Comparison, Kind, Miss, Observer, compare
from .program_evaluation import ProgramEvaluation, Result


def expected_results(evaluation: ProgramEvaluation, got: Mapping[Slot, Array]) -> dict[Slot, Result]:
    with np.errstate(all="ignore"):
        return {result.slot: result for result in (*evaluation.results, *evaluation.recorded(got))}


def compare_program(
    evaluation: ProgramEvaluation,
    got: Mapping[Slot, Array],
    *,
    wanted: Callable[[Kind], bool] = lambda _: True,
    judge_only: Array | None = None,
    observer: Observer | None = None,
) -> Comparison:
    """An output that is not in `got` could not be read, which is reported where it is read.

    `judge_only` broadcasts against every result.
    """
    whole, misses, expected = Comparison(), {}, expected_results(evaluation, got)
    outputs = {result.slot for result in evaluation.results}

    def note(miss: Miss, slot: Slot) -> None:
        whole.conforms = False
        if wanted(miss.kind):
            misses.setdefault(miss.kind, replace(miss, slot=slot))

    for slot, result in expected.items():
        if slot not in got:
            if slot not in outputs:
                note(Miss(Kind("summary", band="missing"), f"{result.label} was not recorded"), slot)
            continue
        only = None if judge_only is None else np.broadcast_to(judge_only, result.shape)
        part = compare(
            result, got[slot], wanted=wanted, judge_only=only, observer=observer if slot in outputs else None
        )
        whole.conforms &= part.conforms
        # Edges are the backend's own choice, so they prove nothing either way.
        if slot[2] != "edges":
            whole.judged, whole.decisive = whole.judged + part.judged, whole.decisive + part.decisive
        for miss in part.misses:
            note(miss, slot)
    for slot in sorted(got.keys() - expected.keys())[:1]:
        note(Miss(Kind("summary", band="extra"), f"{slot_in_words(slot)} was recorded, and should not be"), slot)
    whole.misses = list(misses.values())
    return whole
