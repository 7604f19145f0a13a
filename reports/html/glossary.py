"""The words that a newcomer may not know. The page explains each where it first stands in a section."""

from ...spec.relaxations import RELAXATIONS
from ...spec.severities import MEANINGS


def sentence(phrase: str) -> str:
    return f"{phrase[:1].upper()}{phrase[1:].removesuffix('.')}."


TERMS = {
    "checked cells?": "A cell is one op in one dtype and mode on one backend. It is checked if a kernel ran there.",
    "cells?": "One op in one dtype and mode on one backend. Each cell gets a verdict.",
    "backends?": "What was tested: a library, a compiler or a file of kernels.",
    "kernels?": "A backend's implementation of an op.",
    "(?<!edge )cases?": "One call of a kernel, with generated shapes, memory layouts, attributes and values.",
    "elements": "The size of a case's largest operand or result.",
    "results judged": "Each element of each output is one result, and is judged on its own.",
    "catalogue": "Each built-in op in each of its dtypes, and the backend's own ops. "
    "A run that was given a list of ops or dtypes covers less of it.",
    "profile": "How many cases a cell gets, and how large they are.",
    "seed": "The same seed gives the same cases.",
    "eager": "The mode in which ops run one by one.",
    "graph": "The mode in which a whole program is compiled or captured, and each op keeps its own limit.",
    "fused": "The mode in which a compiler may also keep intermediates wider, and use fused multiply-add.",
    "low_precision": "The mode in which float32 values and sums may be held in float16.",
    "causes?": "Failures of one backend that look like one bug, in whichever dtypes, modes and ops it shows.",
    **{severity: sentence(meaning) for severity, meaning in MEANINGS.items()},
    "reproducer": "A short script that makes the failing call again, and fails for as long as the bug is there.",
    "contract": "What the op's spec allows a correct kernel to return.",
    "accepted sets?": "The values that a correct kernel may return for one result, worked out from the op's spec and "
    "the true value. Nobody chooses a tolerance.",
    "true value": "The mathematical result, worked out in higher precision and then rounded to the dtype.",
    "ULP": "Unit in the last place: the gap between neighbouring floats at the true value. "
    "Rounding alone makes up to 0.5. In float32, 1 ULP is about 1e-7 of the value.",
    r"u(?= sum| mean|\)\^)": "The largest relative error of one rounding: 6e-8 in float32. n counts the terms.",
    "correctly rounded": "The float that is nearest to the true value.",
    "subnormals?": "A float so near zero that it has fewer digits: under 1.2e-38 in float32, and 6.1e-5 in float16.",
    "decisive": "A result whose accepted set is narrow enough to prove something: it refuses both zero and twice "
    "the true value, or pins down a zero, an infinity or a NaN.",
    "undecided": "At these sizes too few results were decisive, so the verdict says little about them.",
    "inconclusive": "Too few cases ran, or too few results were decisive, to call it a pass.",
    "pairs of factors": "A factor is one thing that varies between cases, such as a length, a layout or an attribute. "
    "This counts the combinations of two that were tried, out of those that are possible.",
    "triples with a size": "The combinations of three factors, one of them a size, that were tried.",
    "declined": "The kernel said that it does not take these inputs. They prove nothing, and are no failure.",
    "dropped": "Cases that were not judged, for want of memory or of valid values.",
    "declarations?": "What a kernel says of itself: the inputs that it takes, and the shortcuts that it allows itself. "
    "It is judged on those terms.",
    "budgeted": "The kernel limits how often it is compiled, so it got only some of the cases.",
    "baseline": "A stored list of the failures that are known and tolerated for now.",
    "known": "The baseline lists it, so it does not fail the run.",
    "gate": "The check that nothing is worse than in the baseline or the earlier run.",
    "narrowed": "The kernel declares or declines more than before, or is judged by a looser spec.",
    "abs_error": "A declaration that each result may be this far from its accepted set.",
    **{name: f"A declaration: {meaning}." for name, meaning in RELAXATIONS.items()},
}
"""By a regular expression for whole words in any case, with no capturing group. The first that matches counts."""
