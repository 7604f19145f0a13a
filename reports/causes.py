"""Groups a backend's failures by their likely cause, since one fault shows in many dtypes, modes and ops."""

from cmath import isfinite
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from math import log10, prod

from ..conformance.results.model import Cell, Failure
from ..conformance.results.wording import is_contiguous
from ..spec.loading.registry import builtin_specs
from ..spec.program import Program, walk
from ..spec.severities import SEVERITIES, reaches
from .columns import Column

CellFailure = tuple[Cell, Failure]
_VALUES = "value", ""
_SMALL = 16
"""Elements."""


@dataclass
class Cause:
    cell: Cell
    failure: Failure
    """The clearest of its failures."""
    others: list[CellFailure] = field(default_factory=list)

    @property
    def members(self) -> list[CellFailure]:
        return [(self.cell, self.failure), *self.others]


def clearest(cell: Cell, failure: Failure) -> tuple[object, ...]:
    """Sorts new failures first, then the worst, then those that are easiest to read."""
    call = failure.calls[-1]
    elements = sum(prod(x.shape) for x in call.inputs)
    is_plain = cell.dtype == "float32", cell.mode == "eager", not failure.intermittent
    severity, *kind = failure.importance
    order = bool(failure.known), severity, -_harm(failure), *kind
    return *order, len(_ops_in(failure)) > 1, elements > _SMALL, -sum(is_plain), len(cell.op), elements


def _harm(failure: Failure) -> float:
    """About the logarithm of its error, up to 0 for one as large as the result. A NaN or damage is past that."""
    try:
        got, right = complex(failure.got), complex(failure.right)
    except ValueError:
        return 2 if failure.check in ("crash", "timeout", "guard") else -20 if failure.check == "zero_sign" else 0
    if not isfinite(right):  # Nobody uses such a result, so another failure says more.
        return -20
    if not isfinite(got):
        return 1
    return min(round(log10(max(abs(got - right) / max(abs(right), 1), 1e-30))), 0)


def causes(column: Column) -> list[Cause]:
    """The worst first. A failure joins another only on a sign that the two share code, and is still listed there."""
    found = sorted(((cell, x) for cell in column.cells for x in cell.failures), key=lambda pair: clearest(*pair))
    by_op: dict[Hashable, list[CellFailure]] = {}
    for cell, failure in found:
        of_values = by_op.get((cell.op, failure.kernel, _VALUES, failure.known))
        # A kernel that gives wrong numbers gives wrong zeros too. Otherwise their signs are a fault of their own.
        if failure.check == "zero_sign" and of_values and of_values[0][1].severity == "serious":
            of_values.append((cell, failure))
        else:
            by_op.setdefault((cell.op, failure.kernel, _family(failure), failure.known), []).append((cell, failure))
    # A plain file has a function for each op. Other backends run a formula by the ops in it.
    runs_programs = column.backend.origin.keys().isdisjoint({"file", "module"})
    result: list[Cause] = []
    by_sign: dict[Hashable, Cause] = {}
    for (cell, failure), *others in sorted(by_op.values(), key=lambda group: len(_ops_in(group[0][1])) > 1):
        signs = [(sign, failure.known) for sign in _signs(cell, failure)]
        parts = [(("op", op, _family(failure)), failure.known) for op in _ops_in(failure) if runs_programs]
        candidates = (by_sign[sign] for sign in (*signs, *parts) if sign in by_sign)
        if cause := next((each for each in candidates if _explains(each, cell, failure)), None):
            cause.others += [(cell, failure), *others]
        else:
            result.append(cause := Cause(cell, failure, others))
        for sign in (*signs, (("op", cell.op, _family(failure)), failure.known)):
            by_sign.setdefault(sign, cause)
    return sorted(result, key=lambda cause: clearest(cause.cell, cause.failure))


def by_severity(found: Iterable[Cause]) -> str:
    counts = Counter("known" if cause.failure.known else cause.failure.severity for cause in found)
    return ", ".join(f"{counts[name]:,} {name}" for name in (*SEVERITIES, "known") if counts[name])


def _family(failure: Failure) -> tuple[str, str]:
    """A kernel that computes the wrong thing fails every check of values, on every class of input."""
    return _VALUES if failure.check in ("value", "noise") else (failure.check, failure.band)


def _ops_in(failure: Failure) -> list[str]:
    program = failure.calls[-1].program
    return [node.op for node in walk(Program.parse(program.nodes).nodes) if node.form != "number"] if program else []


def _signs(cell: Cell, failure: Failure) -> Iterator[Hashable]:
    """Two failures of different ops that have one of these in common are taken to have one cause."""
    yield "function", failure.kernel, _family(failure)
    if failure.check == "raised":
        lines = failure.message.splitlines()
        yield "exception", *lines[:1], *lines[-2:]
    if failure.passes_with and failure.severity == "edge":
        yield "declaration", failure.check, failure.input_class, *failure.passes_with
    if (spec := builtin_specs().get(cell.op)) and failure.got:
        # Sums and products have too many ways to be wrong for the kind alone to be a sign.
        values = (spec.combine, failure.got, failure.right) if spec.combine else (spec.reference or spec.name,)
        yield "arithmetic", failure.kind[1:], *values
    # What survives shrinking is what brings the fault out, such as a length just past a block.
    inputs = failure.calls[-1].inputs
    odd = frozenset((x.shape, x.strides) for x in inputs if prod(x.shape) > _SMALL or not is_contiguous(x))
    if odd and failure.check != "noise":
        yield "trigger", _family(failure), odd, failure.expected.index


def _explains(cause: Cause, cell: Cell, failure: Failure) -> bool:
    """A worse failure is never folded into a milder one, nor one in a dtype where the other op is right."""
    dtypes = {each.dtype for each, other in cause.members if reaches(other.severity, failure.severity)}
    return cell.dtype in dtypes
