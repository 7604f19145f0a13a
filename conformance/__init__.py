"""Case generation, judging, shrinking and results."""

import sys
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

__all__ = ["cell_tests"]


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
) -> Callable[..., None]:
    """A pytest function with one test per cell. Assign it to a name that starts with `test_`.

    The arguments are those of `opconform run`. Paths are looked for beside the calling file first.
    """
    from .running.suite import make_tests  # Late, because pytest imports this package whenever it starts.

    def listed(items: Any) -> tuple[Any, ...]:
        return (items,) if isinstance(items, str | PathLike) else tuple(items)

    here = Path(sys._getframe(1).f_globals.get("__file__", "")).parent
    filters = {"ops": listed(ops), "dtypes": listed(dtypes), "modes": listed(modes), "invalid": invalid}
    return make_tests(
        here, backend, listed(specs), baseline, settings or {}, profile=profile, seed=seed, timeout=timeout, **filters
    )
