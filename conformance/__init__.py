"""Case generation, judging, shrinking and results."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .running.checking import Checked

__all__ = ["cell_tests", "check"]


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    *example_inputs: Any,
    grad: bool = False,
    dims: Mapping[str, Any] | None = None,
    profile: str = "standard",
    seed: int = 0,
    timeout: float = 20.0,
    fail_on: str = "edge",
    large: bool = False,
    **declared: Any,
) -> "Checked":
    """Raises an AssertionError unless the kernel conforms to a PyTorch or NumPy reference, on calls like the example.

    With `grad`, so must its gradients through autograd. `declared` takes `strict`, and what a kernel file can declare,
    such as `allows` and `abs_error`. Returns what was covered, with any failure that is milder than `fail_on`.
    """
    __tracebackhide__ = True
    if "OPCONFORM_IMPORTING" in os.environ:  # A worker imports the caller's module, whose checks are not its own.
        return None  # type: ignore[return-value]
    from .running.checking import run_check

    entry = {"kernel": kernel, "reference": reference, "example": example_inputs, "grad": grad, "dims": dims}
    caller = sys._getframe(1).f_globals.get("__name__", "")
    return run_check(
        entry | declared, caller, profile=profile, seed=seed, timeout=timeout, fail_on=fail_on, large=large
    )


def cell_tests(
    backend: str | PathLike[str],
    *,
    ops: Iterable[str] = (),
    dtypes: Iterable[str] = (),
    modes: Iterable[str] = (),
    specs: Iterable[str | PathLike[str]] = (),
    baseline: str | PathLike[str] | None = None,
    profile: str = "standard",
    seed: int = 0,
    timeout: float = 20.0,
    settings: Mapping[str, Any] | None = None,
    invalid: bool = False,
    large: bool = False,
    fail_on: str = "edge",
) -> Callable[..., None]:
    """A pytest function with one test per cell. Assign it to a name that starts with `test_`.

    The arguments are those of `opconform run`. Paths are looked for beside the calling file first.
    """
    from .running.suite import make_tests  # Late, because pytest imports this package whenever it starts.

    def listed(items: Any) -> tuple[Any, ...]:
        return (items,) if isinstance(items, str | PathLike) else tuple(items)

    here = Path(sys._getframe(1).f_globals.get("__file__", "")).parent
    filters = {"ops": listed(ops), "dtypes": listed(dtypes), "modes": listed(modes), "invalid": invalid}
    plan = {"profile": profile, "seed": seed, "timeout": timeout, "fail_on": fail_on, "large": large}
    return make_tests(here, backend, listed(specs), baseline, settings or {}, **plan, **filters)
