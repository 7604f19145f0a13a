"""What the terminal says under a backend's table."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..conformance.results.model import Cell, Contract
from ..conformance.results.wording import step_for
from ..spec.dtypes import short_name
from ..spec.shapes import AskedShape, show_shape
from .wording import declared, some, where, with_step


def note_lines(cells: Sequence[Cell], shapes: Sequence[AskedShape]) -> list[str]:
    """Each note once, after the kernels, ops or cells that it is about."""
    notes: dict[str, dict[str, None]] = defaultdict(dict)
    exhausted: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in cells:
        for kernel in cell.kernels:
            if words := declared(kernel):
                notes[f"declared {words}"][kernel["name"]] = None
        place = where(f"{cell.op} {cell.dtype}", cell.mode)
        if cell.inconclusive:
            notes[f"inconclusive, {with_step(cell.inconclusive, cell)}"][place] = None
        elif cell.verdict in ("inconclusive", "unavailable"):
            notes[f"{cell.verdict}, {with_step(cell.reason, cell)}"][place] = None
        elif cell.reason and not cell.declined:
            notes[f"{cell.verdict}, {cell.reason}"][place] = None
        if cell.undecided:
            notes[f"undecided, {cell.undecided}"][place] = None
        for name, spec in (cell.contract or Contract()).specs.items():
            if spec.replaces:
                notes[f"judged by {spec.file} in place of the built-in {name}"][cell.op] = None
        for shape in shapes:
            if cell.cases and shape not in cell.shapes:
                notes[f"not run at {show_shape(shape)}, which the op or its kernel does not take"][place] = None
        if cell.exhaustive and not cell.sweeps:
            exhausted[cell.op][short_name(cell.dtype)] = None
        if cell.compilations:
            notes[f"the compilations covered: {', '.join(cell.covered) or 'plain cases'}"][cell.op] = None
        for failure in cell.failures:
            if failure.known:
                notes[f"known, {failure.known}; next: {step_for(failure)}"][cell.op] = None
    for op, dtypes in exhausted.items():
        notes[f"every input was tried in {', '.join(dtypes)}"][op] = None
    for op in dict.fromkeys(cell.op for cell in cells if cell.declined and not cell.inconclusive):
        partly = [cell for cell in cells if cell.op == op and cell.declined]
        declined, ran = sum(cell.declined for cell in partly), sum(cell.cases for cell in cells if cell.op == op)
        why = f" ({partly[0].reason})" if partly[0].reason else ""
        notes[f"declined {declined:,} of {declined + ran:,} cases{why}"][op] = None
    checked = Counter(cell.op for cell in cells if cell.cases)
    noted = Counter((cell.op, note) for cell in cells for note in cell.notes)
    for cell in cells:
        for note in cell.notes:
            is_of_op = noted[cell.op, note] >= checked[cell.op]
            notes[note][cell.op if is_of_op else where(f"{cell.op} {cell.dtype}", cell.mode)] = None
    return [f"{some(list(names))}: {note}" for note, names in notes.items()]
