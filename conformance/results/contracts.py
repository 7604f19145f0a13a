"""The contract that a cell is judged by, and whether one asks for less than another."""

from collections.abc import Iterator, Mapping

from ...spec.contract import allowances, demands, limits
from ...spec.describe import accuracy_in_words
from ...spec.dtypes import DTYPES
from ...spec.loading.registry import builtin_specs
from ...spec.op import OpSpec
from .model import Cell, Contract, SpecContract


def contract_of(cell: Cell, spec: OpSpec, given: Mapping[str, str], defaults: Mapping[str, str]) -> Contract:
    """`given` and `defaults` are settings."""
    return Contract(
        specs={each.name: _spec_contract(each, cell) for each in _users_specs(spec)},
        settings=dict(sorted(given.items())),
        at_default=sorted(key for key, value in given.items() if defaults.get(key) == value),
    )


def _users_specs(spec: OpSpec) -> Iterator[OpSpec]:
    if not spec.is_builtin:
        yield spec
        for op in spec.called:
            yield from _users_specs(op)


def _spec_contract(spec: OpSpec, cell: Cell) -> SpecContract:
    """Without the wider limits of other modes, and of relaxations that no kernel of the cell declares."""
    dtype = DTYPES[cell.dtype] if DTYPES[cell.dtype] in spec.dtypes else spec.dtypes[-1]
    in_force = {"always", "fused" if cell.mode == "low_precision" else cell.mode}
    in_force |= {name for kernel in cell.kernels for name in kernel.get("allows", ())}
    return SpecContract(
        file=spec.file.name,
        replaces=not spec.is_builtin and spec.name in builtin_specs(),
        words=accuracy_in_words(spec, dtype),
        limits=limits(spec, dtype, in_force),
        allowances=allowances(spec, dtype, in_force),
        demands=list(demands(spec, dtype)),
    )


def loosenings(old: Contract | None, cell: Cell) -> Iterator[str]:
    """Where the earlier contract was not recorded, its specs are taken for the built-in ones."""
    if (new := cell.contract) is None:
        return
    for name in sorted({*new.specs, *(old.specs if old else ())}):
        before, after = (_held_to(each, name, cell) for each in (old, new))
        if before and after:
            yield from (f"the spec of {name} {detail}" for detail in _looser(before, after))
    if old is None:
        return
    for key in sorted({*old.settings, *new.settings}):
        was, now = (each.settings.get(key) for each in (old, new))
        is_default = all(key not in each.settings or key in each.at_default for each in (old, new))
        if was != now and not is_default:
            yield f"the setting {key} is {now or 'its default'}, was {was or 'its default'}"


def _held_to(contract: Contract | None, op: str, cell: Cell) -> SpecContract | None:
    if contract and op in contract.specs:
        return contract.specs[op]
    return _spec_contract(builtin_specs()[op], cell) if op in builtin_specs() else None


def _looser(old: SpecContract, new: SpecContract) -> Iterator[str]:
    for name, limit in new.limits.items():
        if limit > old.limits.get(name, 0):
            yield f"raises {name} to {limit:g}, from {old.limits.get(name, 0):g}"
    if added := [each for each in new.allowances if each not in old.allowances]:
        yield f"now has {'; '.join(added)}"
    if dropped := [each for each in old.demands if each not in new.demands]:
        yield f"changes or drops {'; '.join(dropped[:3])}{' and more' if dropped[3:] else ''}"
