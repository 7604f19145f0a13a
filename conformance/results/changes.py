"""What is different about results, against a baseline or an earlier run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import sqrt
from typing import Any

from ...backends.protocol import Kernel, kernel_from_json
from ...spec.dtypes import parse_dtypes
from ...spec.loading.registry import is_chosen
from ...spec.severities import Severity
from ..generation.limits import ANY_LENGTH, Limits
from ..plan import Plan
from .baseline import Baseline, Entry
from .contracts import loosenings
from .model import BackendInfo, Cell, Change, ChangeKind, Failure, Key, Run, worst_severity
from .regression import has_grown, regressions
from .wording import title


def absent(baseline: Baseline, run: Run | Plan, infos: Iterable[BackendInfo], planned: Iterable[Key]) -> list[Key]:
    """The entries inside the run's filters for which it has no cell."""
    backends, present = {info.name for info in infos if not info.error}, set(planned)
    dtypes = {dtype.name for dtype in parse_dtypes(run.dtypes or ["all"])}
    return [
        (backend, op, dtype, mode)
        for backend, op, dtype, mode in baseline
        if backend in backends
        and (backend, op, dtype, mode) not in present
        and is_chosen(op, run.ops)
        and dtype in dtypes
        and mode in (run.modes or [mode])
    ]


def _change(key: Key, kind: ChangeKind, detail: str, run: int, severity: Severity | None = None) -> Change:
    backend, op, dtype, mode = key
    return Change(backend=backend, op=op, dtype=dtype, mode=mode, kind=kind, detail=detail, severity=severity, run=run)


def missing_changes(baseline: Baseline, keys: Iterable[Key], run: int = 0) -> list[Change]:
    return [_change(key, "lost", f"was {baseline[key].verdict}, is now missing", run) for key in keys]


def cell_changes(cell: Cell, entry: Entry | None) -> list[Change]:
    if cell.verdict == "unavailable":
        return []
    changes = [_change(cell.key, "broken", detail, cell.run, severity) for severity, detail in _broken(cell, entry)]
    if entry:
        changes += [_change(cell.key, kind, detail, cell.run) for kind, detail in _differences(cell, entry)]
    return changes


def _broken(cell: Cell, entry: Entry | None) -> Iterator[tuple[Severity | None, str]]:
    """Counts do not say which known failure has spread, so more of them is as bad as the worst."""
    known = entry.failures if entry else []
    if new := [x for x in cell.failures if not x.regressed and not any(old.covers(x) for old in known)]:
        yield worst_severity(new), f"{'new kind of failure' if known else 'new failure'}: {_titles(new)}"
    if entry and known and not cell.is_cut_short:
        for detail in _more_failures(cell, entry):
            yield cell.severity, detail


def _differences(cell: Cell, entry: Entry) -> Iterator[tuple[ChangeKind, str]]:
    is_inconclusive = cell.verdict == "inconclusive" or bool(cell.inconclusive)
    if cell.verdict == "unsupported" or (is_inconclusive and not entry.is_inconclusive):
        yield "lost", f"was {entry.verdict}, is now {'inconclusive' if is_inconclusive else cell.verdict}"
        return
    if len(cell.kernels) < len(entry.kernels):
        lost = {kernel["name"] for kernel in entry.kernels} - {kernel["name"] for kernel in cell.kernels}
        yield (
            "lost",
            f"has {len(cell.kernels)} of its {len(entry.kernels)} kernels, without {', '.join(sorted(lost)) or 'one'}",
        )
    same_cases = cell.digest == entry.digest
    narrowings = [*_narrowings(entry.kernels, cell.kernels), *loosenings(entry.contract, cell)]
    share, old_share = (each.declined / max(each.cases + each.declined, 1) for each in (cell, entry))
    # Other cases move the share by chance: allow four standard deviations, which is nothing if it was zero.
    chance = 0 if same_cases else 4 * sqrt(old_share * (1 - old_share) / max(entry.cases + entry.declined, 1))
    if share > old_share + chance and not cell.is_cut_short:
        narrowings.append(f"declines {cell.declined:,} cases ({share:.1%}), was {entry.declined:,} ({old_share:.1%})")
    narrowings += [f"declines the input of a known failure: {words}" for words in cell.dodged]
    for detail in narrowings:
        yield "narrowed", detail
    gone: dict[str, list[Failure]] = {}
    for old in entry.failures:
        still_there = any(kernel["name"] == old.kernel for kernel in cell.kernels)
        stretch = old.calls[-1].stretch
        was_tried = not cell.is_cut_short and (not stretch or stretch.elements <= cell.largest_array)
        if still_there and was_tried and not narrowings and not any(old.covers(failure) for failure in cell.failures):
            gone.setdefault("not seen this time" if old.intermittent else "no longer fails", []).append(old)
    for words, failures in gone.items():
        yield "fixed", f"{words}: {_titles(failures)}"
    if cell.verdict == entry.verdict == "pass":
        for detail in _larger_errors(cell, entry):
            yield "less_accurate", detail


def _larger_errors(cell: Cell, entry: Entry) -> Iterator[str]:
    """Other cases find another worst error, so between those only a large rise counts."""
    same_cases = cell.digest == entry.digest
    if cell.accuracy and entry.worst_ulp is not None:
        threshold = max(entry.worst_ulp, 0.5) * (1.02 if same_cases else 2)
        if cell.accuracy.worst > threshold:
            yield f"worst error {cell.accuracy.worst:g} ULP, was {entry.worst_ulp:g}"
    if cell.noise and entry.noise and cell.noise > entry.noise * (1.1 if same_cases else 1.3) + 0.05:
        yield f"{cell.noise:g} times the expected rounding error, was {entry.noise:g}"


def _titles(failures: Sequence[Failure]) -> str:
    """One bug shows in many kinds, so only the worst is named."""
    more = f", and {len(failures) - 1} more kind(s)" if failures[1:] else ""
    return title(min(failures, key=lambda failure: failure.importance)) + more


def _more_failures(cell: Cell, entry: Entry) -> Iterator[str]:
    """Where either side has only the counts of the whole cell, those are compared."""
    if entry.failing and cell.failing:
        earlier = {record.kernel: record for record in entry.failing}
        for record in cell.failing:
            if record.kernel in earlier:
                details = regressions(earlier[record.kernel], record, entry.is_race)
                yield from (detail if record.kernel == cell.op else f"{record.kernel}: {detail}" for detail in details)
        return
    counts = entry.failed_cases, entry.cases, cell.failed_cases, cell.cases
    is_exact = cell.digest == entry.digest and not entry.is_race
    if cell.failed_cases > entry.failed_cases if is_exact else has_grown(*counts):
        yield f"{cell.failed_cases:,} of {cell.cases:,} cases fail, was {entry.failed_cases:,} of {entry.cases:,}"


def _narrowings(before: Sequence[Mapping[str, Any]], after: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A kernel is compared with its namesake; one that was renamed, added or removed with the closest other."""
    olds, news = ([kernel_from_json({"op": "", **fields}) for fields in side] for side in (before, after))
    found: dict[str, None] = {}
    for old in olds:
        peers = [new for new in news if new.name == old.name] or news
        found |= dict.fromkeys(min((list(_narrower(old, new)) for new in peers), key=len, default=[]))
    for new in news:
        peers = [old for old in olds if old.name == new.name] or olds
        found |= dict.fromkeys(min((list(_looser(old, new)) for old in peers), key=len, default=[]))
    yield from found


def _looser(old: Kernel, new: Kernel) -> Iterator[str]:
    yield from (f"new relaxation {name}" for name in new.allows if name not in old.allows)
    yield from (f"{op} is now allowed {limit:g} ULP" for op, limit in new.ulp.items() if limit > old.ulp.get(op, 0))
    if old.intermediates and not new.intermediates:
        yield f"intermediates are no longer held to {old.intermediates}"
    if (new.abs_error or 0) > (old.abs_error or 0):
        yield f"results are now allowed an absolute error of {new.abs_error:g}"


def _narrower(old: Kernel, new: Kernel) -> Iterator[str]:
    if new.ranks is not None and (old.ranks is None or not set(old.ranks) <= set(new.ranks)):
        yield f"now takes only ranks {list(new.ranks)}"
    if new.contiguous is True and old.contiguous is not True:
        yield "now takes only contiguous arrays"
    elif not isinstance(new.contiguous, bool):
        yield from (f"now takes only a contiguous {x}" for x in new.contiguous if not Limits(old).is_contiguous(x))
    if any(was % now for was, now in zip(Limits(old).multiples(8), Limits(new).multiples(8), strict=True)):
        yield f"now takes only lengths that are multiples of {new.multiple_of}"
    if new.max_length is not None and new.max_length < (old.max_length or float("inf")):
        yield f"now takes only lengths up to {new.max_length}"
    for name, lengths in Limits(new).dims.items():
        if not lengths.includes(Limits(old).dims.get(name, ANY_LENGTH)):
            yield f"now takes only {name} in {new.dims[name]}"
    yield from (f"no longer takes an out that is {kind}" for kind in old.out if kind not in new.out)
    yield from (f"no longer takes {name}" for name in new.without if name not in old.without)
    if new.compilations is not None and new.compilations < (old.compilations or float("inf")):
        yield f"now takes only {new.compilations} compilations"
    for name, value in new.attrs.items():
        if name not in old.attrs or old.attrs[name] != value:
            yield f"now takes only {name}={value!r}"
