"""Makes one call on guarded memory and checks everything but the result's values.

Reproducers include this file's code, so it uses nothing but NumPy and `memory`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .memory import Guarded


class Probe:
    def __init__(self) -> None:
        self.earlier: tuple[Any, bytes] | None = None
        """The last call's result and its bytes, which must survive this call."""

    def call(
        self, function: Callable[[], Any], operands: dict[str, Guarded], written: str | None
    ) -> tuple[Any, list[tuple[str, str]]]:
        """The result, and (check, what happened) for each fault. `written` names the operand that takes the result."""
        earlier, self.earlier = self.earlier, None
        returned = function()
        faults: list[tuple[str, str]] = []
        result = _as_array(returned, faults) if returned is not None or not written else None
        for name, operand in operands.items():
            after, strayed = operand.changes()
            if strayed:
                faults.append(("guard", f"memory outside the elements of {name} was written"))
            if operand.reshaped():
                faults.append(("input_changed", f"the shape, strides or dtype of {name} was changed"))
            if name == written:
                result = _written_result(name, operand, after, result, faults)
            elif after is not None:
                faults.append(("input_changed", f"the input {name} was changed"))
        if earlier and earlier[0].tobytes() != earlier[1]:
            faults.append(("overwritten", "this call changed the result that the call before it had returned"))
        if result is not None and not written:
            shared = [name for name, operand in operands.items() if np.may_share_memory(result, operand.buffer)]
            if shared:
                faults.append(("aliasing", f"the result shares memory with the input {shared[0]}"))
            self.earlier = result, result.tobytes()
            result = np.frombuffer(self.earlier[1], result.dtype).reshape(result.shape)
        return result, faults


def _as_array(returned: Any, faults: list[tuple[str, str]]) -> Any:
    if isinstance(returned, int | float | complex) or hasattr(returned, "__array__"):
        array = np.asarray(returned)
        if array.dtype.kind not in "OSU" and array.dtype.names is None:
            return array
        faults.append(("dtype", f"the result has dtype {array.dtype}"))
    else:
        what = "None" if returned is None else f"a {type(returned).__name__}"
        faults.append(("dtype", f"the kernel returned {what}, not an array"))
    return None


def _written_result(name: str, operand: Guarded, after: Any, returned: Any, faults: list[tuple[str, str]]) -> Any:
    """Returning None or an equal copy is harmless, so only the values count."""
    held = operand.values if after is None else after
    if returned is None or returned is operand.array or _same(returned, operand.own):
        return held
    if after is None:
        faults.append(("in_place", f"the kernel returned a new array and did not write {name}"))
        return returned
    faults.append(("in_place", f"the kernel wrote {name} but returned something else"))
    return held


def _same(x: Any, y: Any) -> bool:
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        return False
    if x.tobytes() == y.tobytes():
        return True
    return bool(np.all((x == y) | ((x != x) & (y != y))))
