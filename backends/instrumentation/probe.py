"""Makes one call on guarded memory and checks everything but the result's values.

Reproducers include this file's code, so it uses nothing but NumPy and the files that they include too.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ...spec.errors import BackendUnavailable
from ...spec.returned import Faults, read_array
from .memory import Guarded, same_bytes


class Probe:
    def __init__(self, keep: Callable[[Any], Any] = np.ndarray.copy) -> None:
        """`keep` copies a result, to a place that lasts until it copies the next."""
        self.keep = keep
        self.earlier: tuple[Any, Any] | None = None
        """The last call's result and its copy. They must still agree after this call."""

    def call(
        self, function: Callable[[], Any], operands: dict[str, Guarded], written: str | None
    ) -> tuple[Any, Faults]:
        """The result, and (check, what happened) for each fault. `written` names the operand that takes the result."""
        earlier, self.earlier = self.earlier, None
        returned = function()
        faults: Faults = []
        result = read_array(returned, faults) if returned is not None or not written else None
        check_operands(operands, [written], faults)
        if written:
            result = _written_result(written, operands[written], result, faults)
        if earlier and not same_bytes(*earlier):
            faults.append(("overwritten", "this call changed the result that the call before it had returned"))
        kept = None if result is None else self.keep(result)
        if result is not None and not written:
            shared = [name for name, operand in operands.items() if operand.is_viewed_by(result)]
            if shared:
                faults.append(("aliasing", f"the result shares memory with the input {shared[0]}"))
            self.earlier = None if shared else (result, kept)
        return kept, faults


def check_operands(operands: dict[str, Guarded], written: Collection[str | None], faults: Faults) -> None:
    for name, operand in operands.items():
        if operand.strayed():
            faults.append(("guard", f"memory outside the elements of {name} was written"))
        if operand.reshaped():
            faults.append(("input_changed", f"the shape, strides or dtype of {name} was changed"))
        if name not in written and operand.changed():
            faults.append(("input_changed", f"the input {name} was changed"))


def invalid_call(
    function: Callable[[], Any], operands: dict[str, Guarded], reason: str, must_raise: bool
) -> tuple[Any, Faults]:
    """What it returned, or None, and the faults. Any exception will do, and only the operands' elements may change."""
    faults: Faults = []
    returned = None
    try:
        returned = function()
    except (NotImplementedError, BackendUnavailable):
        raise
    except Exception:
        must_raise = False
    check_operands(operands, operands, faults)
    if must_raise:
        faults.append(("no_error", f"the kernel must raise, and did not: {reason}"))
    return returned, faults


def _written_result(name: str, operand: Guarded, returned: Any, faults: Faults) -> Any:
    """Returning None or an equal copy is harmless, so only the values count."""
    held = operand.own
    if returned is None or returned is operand.array or _same(returned, held):
        return held
    if not operand.changed():
        faults.append(("in_place", f"the kernel returned a new array and did not write {name}"))
        return returned
    faults.append(("in_place", f"the kernel wrote {name} but returned something else"))
    return held


def _same(x: Any, y: Any) -> bool:
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        return False
    if same_bytes(x, y):
        return True
    return bool(np.all((x == y) | ((x != x) & (y != y))))
