"""Phrases that every report shares."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from ..conformance.results.model import Cell, Coverage
from ..conformance.results.wording import next_step

VERDICTS = ("pass", "known", "fail", "crash", "timeout", "inconclusive", "unsupported", "unavailable")


def tally(cells: Iterable[Cell]) -> str:
    counts = Counter(cell.verdict for cell in cells)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict]) or "no cells"


def compilations(cell: Cell) -> str:
    """What a budget of compilations left of a cell's cases."""
    if not cell.compilations:
        return ""
    counts = f"{cell.compilations:,} compilation(s) of {cell.programs:,} program(s)"
    return f"{counts}, covering: {', '.join(cell.covered)}" if cell.covered else counts


def share(met: int, possible: int) -> str:
    """Empty where there was nothing to meet."""
    return percent(met, possible) if possible else ""


def largest_lengths(largest: Mapping[str, int]) -> str:
    return " ".join(f"{name}={length:,}" for name, length in largest.items())


def crossings(coverage: Coverage) -> dict[str, tuple[int, int]]:
    """How many were met and how many are possible, of each sort that the cell has."""
    counts = {"pairs of factors": coverage.pairs, "triples with a size": coverage.triples}
    return {words: (met, possible) for words, (met, possible) in counts.items() if possible}


def reach(cells: Sequence[Cell]) -> str:
    """What the cases crossed, how long they got and how noisy, in one line. Each figure is the worst cell's."""
    found = [cell.coverage for cell in cells if cell.coverage]
    counts: dict[str, list[tuple[int, int]]] = {}
    for coverage in found:
        for words, pair in crossings(coverage).items():
            counts.setdefault(words, []).append(pair)
    shares = [f"{percent(*min(pairs, key=lambda x: x[0] / x[1]))} of {words}" for words, pairs in counts.items()]
    names = dict.fromkeys(name for x in found for name in x.largest)
    lengths = largest_lengths({name: min(x.largest[name] for x in found if name in x.largest) for name in names})
    elements = min((cell.largest_array for cell in cells if cell.cases), default=0)
    stretched = f"an array of {elements:,} elements" if elements else ""
    return "; ".join(filter(None, [", ".join(shares), lengths and f"up to {lengths}", stretched, noise(cells)]))


def noise(cells: Iterable[Cell]) -> str:
    """Of the noisiest case among the cells that did not fail."""
    figures = [cell.noise for cell in cells if cell.noise is not None and not cell.failures]
    return f"errors up to {max(figures):.2f} times those expected of rounding" if figures else ""


def decisive_by_size(cell: Cell) -> list[tuple[str, int, str]]:
    """For each class of sizes: its range of elements in words, the results judged, and the decisive share of them.

    A class with no results is not in the cell, so a range may run on over it.
    """
    rows = []
    for sizes, larger in zip_longest(cell.by_size, cell.by_size[1:]):
        end = f"to {larger.smallest - 1:,}" if larger else "or more"
        rows.append((f"{sizes.smallest:,} {end}", sizes.judged, share(sizes.decisive, sizes.judged)))
    return rows


def declared(kernel: Mapping[str, Any]) -> str:
    """A kernel's relaxations and limits."""
    parts = list(kernel.get("allows", ()))
    parts += [f"{op} within {limit:g} ULP" for op, limit in kernel.get("ulp", {}).items()]
    parts += [f"{name}={value!r}" for name, value in kernel.get("attrs", {}).items()]
    limits = {key: value for key, value in kernel.items() if key not in ("name", "allows", "ulp", "attrs", "is_traced")}
    if kernel.get("is_traced"):  # That it gets no empty arrays is a default, and no limit of its own.
        dims = {name: x for name, x in limits.pop("dims", {}).items() if x != {"min": 1}}
        limits |= {"dims": dims} if dims else {}
    parts += [
        key if value is True else f"{key} {list(value) if isinstance(value, tuple) else value}"
        for key, value in limits.items()
    ]
    return ", ".join(parts)


def replaced_specs(cell: Cell) -> list[str]:
    """The user's specs that stood in for built-in ops: the cell's own, or those that its formula uses."""
    specs = cell.contract.specs if cell.contract else {}
    return [f"{spec.file or 'a spec'} replaces the built-in {op}" for op, spec in specs.items() if spec.replaces]


def given_settings(cell: Cell) -> list[str]:
    if not cell.contract:
        return []
    return [
        f"--set {name}={value}{' (the default)' if name in cell.contract.at_default else ''}"
        for name, value in cell.contract.settings.items()
    ]


def declares(cell: Cell) -> bool:
    """Whether the cell was judged by anything but the plain contract and the backend's default settings."""
    contract = cell.contract
    has_settings = contract is not None and any(name not in contract.at_default for name in contract.settings)
    return has_settings or bool(replaced_specs(cell)) or any(map(declared, cell.kernels))


def why_inconclusive(cell: Cell, most: int) -> str:
    """Empty unless it is. A long reason loses its middle, since the advice comes last."""
    was_inconclusive = cell.verdict == "inconclusive" or cell.accepted_because
    why = cell.inconclusive or (cell.reason if was_inconclusive else "")
    why = why and with_step(why, cell)
    return why if len(why) <= most else f"{why[: most // 2 - 1]}…{why[-(most // 2) :]}"


def with_step(why: str, cell: Cell) -> str:
    """Why a cell has no verdict on its values, and then what to do, which a reason may end with already."""
    step = next_step(replace(cell, failures=[]))
    return why if why.endswith(step) else f"{why}; next: {step}"


def percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all. 0% means none."""
    thousandths = 1000 * part // whole
    return "<0.1%" if part and not thousandths else f"{thousandths / 10:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def where(backend: str, mode: str) -> str:
    return backend if mode == "eager" else f"{backend}, {mode}"
